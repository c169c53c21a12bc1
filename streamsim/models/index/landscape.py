"""The objective on some rows in memory, as a function of the index."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamsim.models.index.descent import Point, Rules, descend
from streamsim.models.index.lattice import FINEST, lattice, spaced_knots
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.standard import Gap, standardised
from streamsim.models.index.sweep import NO_HINTS, Hints, Reader
from streamsim.models.spline import Knots
from streamsim.numerics.arrays import Floats, weighted_quantiles
from streamsim.numerics.block import Block

SHARES = np.linspace(0, 1, 1001)


@dataclass
class Landscape:
    rows: Block
    rules: Rules
    step: float = FINEST
    """The lattice's."""
    gap: Gap | None = None

    def placed(self, index: SingleIndex, is_fresh: bool = False) -> SingleIndex:
        """Standard, and on its knots. A user's knots stay for a descent."""
        index, u = standardised(index, self.rows, self.gap)
        knots: Knots = index.spline.knots
        if self.rules.layout is None:
            knots = lattice(self.step, *self.span(u))
        elif is_fresh:
            knots = spaced_knots(self.quantiles(index, u), *self.rules.layout)
        if knots is not index.spline.knots:
            index = replace(index, spline=index.spline.on(knots))
        return index

    def span(self, u: Floats) -> tuple[float, float]:
        return u.min(), u.max()

    def quantiles(self, index: SingleIndex, u: Floats) -> Floats:
        """At `SHARES`."""
        return weighted_quantiles(u, self.rows.weights(), SHARES)

    def measure(self, index: SingleIndex, hints: Hints) -> Point:
        return self.measure_at(self.placed(index), hints)

    def measure_at(self, index: SingleIndex, hints: Hints = NO_HINTS) -> Point:
        """Just as it is."""
        return Point.of(index, Reader(index, hints).read(self.rows), self.rules, hints)

    def entered(self, start: SingleIndex, bent: bool = False) -> Point:
        """At an index whose link may be far off."""
        rough = self.measure_at(self.placed(start, is_fresh=True))
        return self.measure_at(rough.index, rough.hints(bent))

    def settled(self, point: Point, is_close: Callable[[Point], bool], most_steps: int) -> Point:
        """With tiny noise, the last digits of the knots' places can keep a descent astir."""
        point = descend(point, self.measure, is_close, most_steps)
        return descend(point, self.measure_at, is_close, most_steps // 3)

    def minimum(self, start: SingleIndex, slack: float, most_steps: int) -> Point:
        for _ in range(1 if self.rules.layout is None else 2):
            point = self.entered(start, bent=True)
            point = self.settled(point, lambda at: at.is_within(slack), most_steps)
            start = point.index
        return point
