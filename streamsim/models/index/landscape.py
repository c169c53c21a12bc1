"""The objective on some rows in memory, as a function of the index."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamsim.models.index.descent import Point, Rules, descend
from streamsim.models.index.families import deviances
from streamsim.models.index.lattice import FINEST, lattice, spaced_knots
from streamsim.models.index.likelihood import Likelihood
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.standard import Gap, standardised
from streamsim.models.index.sweep import NO_HINTS, Hints, Reader
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Floats, weighted_quantiles
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import NotDefinite

SHARES = np.linspace(0, 1, 1001)
_SURE = 3e-4  # of the deviance: an error in its forecast that misleads no descent
_WILD, _TAIL = 0.1, 0.01  # of the deviance, and of the rows
_MOST_RELINKS, _RELINK_LENGTHS = 10, (1.0, 0.2, 0.02)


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
        """Where it is, with a link so near the best that the sweep can foresee that."""
        point = self.swept(index, hints)
        if _is_wild(point):
            levelled = self.swept(_levelled(point), hints)
            point = min(point, levelled, key=_measured)
        return self.relinked(point, lambda at: _SURE * at.noise * at.rules.rows)

    def swept(self, index: SingleIndex, hints: Hints = NO_HINTS) -> Point:
        """Just as it is."""
        reading = Reader(index, hints, self.rules.family).read(self.rows)
        return Point.of(index, reading, self.rules, hints)

    def relinked(self, point: Point, allowed_error: Callable[[Point], float]) -> Point:
        """Damped Newton steps of the link alone, which least squares does not need."""
        for _ in range(_MOST_RELINKS):
            here, penalty = point.smoother, point.penalty
            if not isinstance(here, Likelihood) or here.error(penalty) <= allowed_error(point):
                break
            change = here.axes @ here.safe_change(penalty)
            for length in _RELINK_LENGTHS:
                with contextlib.suppress(NotDefinite, np.linalg.LinAlgError):
                    trial = self.swept(point.swept.with_link_moved(length * change), here.hints)
                    assert isinstance(trial.smoother, Likelihood)
                    if trial.smoother.measured(penalty) < here.measured(penalty):
                        break
            else:
                break
            point = trial
        return point

    def rough(self, start: SingleIndex) -> Point:
        """Under a family, from a flat link if that is nearer."""
        index, family = self.placed(start, is_fresh=True), self.rules.family
        if not family.has_even_noise:
            knots, rows = index.spline.knots, self.rows
            flat = replace(index, spline=Spline(knots, np.full(knots.size, self.rules.level)))
            index = min(
                flat, index, key=lambda one: rows.weights() @ deviances(family, rows, one(rows.x))
            )
        return self.measure_at(index)

    def entered(self, start: SingleIndex, bent: bool = False) -> Point:
        """At an index whose link may be far off."""
        rough = self.rough(start)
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


def _measured(point: Point) -> float:
    assert isinstance(point.smoother, Likelihood)
    return float(point.smoother.measured(point.penalty))


def _is_wild(point: Point) -> bool:
    """Whether the link's best change is mostly doubt, or far out costs more than all the rows."""
    if not isinstance(link := point.smoother, Likelihood):
        return False
    deviance = point.sweep.losses[0]
    return bool(max(link.error(point.penalty) / _WILD, _measured(point) - deviance) > deviance)


def _levelled(point: Point) -> SingleIndex:
    """With its link flat beyond the bulk of the rows.

    A step throws far rows to where the link is absurd, and Newton's way back is a unit a sweep.
    """
    spline = point.swept.spline
    mass = np.cumsum(np.tensordot(spline.knots.wide, point.sweep.mass, 2))
    first, last = np.searchsorted(mass, mass[-1] * np.array([_TAIL, 1 - _TAIL]))
    held = spline.coefficients[np.clip(np.arange(len(mass)), first, last)]
    return replace(point.swept, spline=Spline(spline.knots, held))
