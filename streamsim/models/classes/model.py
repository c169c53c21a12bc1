"""The multinomial model, by the GLMs' Newton steps."""

from dataclasses import dataclass, replace

import numpy as np

from streamsim.models.classes.fit import ClassFit
from streamsim.models.classes.predictor import Lines
from streamsim.models.classes.separation import class_separation
from streamsim.models.fit import Fit
from streamsim.models.linear.glm import Glm
from streamsim.models.linear.ridge import Ridge
from streamsim.models.moments import Scaling
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Bools, Floats, Ints
from streamsim.numerics.block import Block

# Of a row. It stands for a class that the rows lack, whose intercept would otherwise run away.
_STAND_IN = 0.1
# Centring by so many times a column's usual spread leaves the other rows under four digits.
_FARTHEST_CENTRE = 1e12


@dataclass(frozen=True)
class Classes(Glm):
    predictor, fit_type = Lines, ClassFit  # type: ignore[assignment]

    def guide(self, rows: Block, previous: Fit | None = None) -> Solution:
        absent = np.flatnonzero(self._class_weights(rows) == 0)
        if len(absent):
            weight = rows.weights()
            typical = np.repeat(np.argsort(weight)[[len(rows) // 2]], len(absent))
            more = replace(
                rows[typical], y=absent.astype(float), weight=_STAND_IN * weight[typical]
            )
            rows = Block.concatenate([replace(rows, weight=weight), more])
        return super().guide(rows, previous)

    def _flat(self, rows: Block, scaling: Scaling, kept: Bools) -> tuple[ClassFit, float]:
        weights, has_intercept = self._class_weights(rows), self.schema.intercept
        shares = np.where(weights > 0, weights, _STAND_IN * rows.weights().min()) / weights.sum()
        slopes, intercept = np.zeros((len(kept), len(shares) - 1)), np.log(shares[1:] / shares[0])
        lines = Lines(
            scaling.about(has_intercept),
            slopes,
            kept,
            intercept * has_intercept,
            None,
            has_intercept,
        )
        fit = ClassFit(self.family.of(rows.y), lines, Ridge(self.method.lambda_ or 0.0))
        return fit, float(np.mean(shares * (1 - shares)))

    def _separation(self, solution: Solution, rows: Block) -> tuple[str | None, Floats]:
        problem, move = class_separation(solution, rows, self.schema)
        for j in _drowned_columns(rows.x, solution.fit.predictor)[:1]:
            problem = (
                f'"{self.columns[j]}" has values so far out that the others are lost in rounding. '
                "If one stands for missing, give --missing"
            )
        return problem, move

    def _class_weights(self, rows: Block) -> Floats:
        return np.bincount(rows.y.astype(int), rows.weights(), self.schema.lines + 1).astype(float)


def _drowned_columns(x: Floats, lines: Lines) -> Ints:
    """Those whose mean a fill value, such as 1e30, has carried far from the other rows."""
    some = x[:: len(x) // 1000 + 1]
    low, middle, high = np.quantile(some, [0.01, 0.5, 0.99], axis=0)
    is_far = np.abs(lines.scaling.centre - middle) > _FARTHEST_CENTRE * (high - low) / 4
    return np.flatnonzero(is_far & (high > low))
