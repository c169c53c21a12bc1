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
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block

# Of a row. It stands for a class that the rows lack, whose intercept would otherwise run away.
_STAND_IN = 0.1


@dataclass(frozen=True)
class Classes(Glm):
    predictor, fit_type = Lines, ClassFit  # type: ignore[assignment]

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        absent = np.flatnonzero(self._class_weights(rows) == 0)
        if len(absent):
            weight = rows.weights()
            typical = np.repeat(np.argsort(weight)[[len(rows) // 2]], len(absent))
            more = replace(
                rows[typical], y=absent.astype(float), weight=_STAND_IN * weight[typical]
            )
            rows = Block.concatenate([replace(rows, weight=weight), more])
        return super()._guide(rows, previous)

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
        return class_separation(solution, rows, self.schema)

    def _class_weights(self, rows: Block) -> Floats:
        return np.bincount(rows.y.astype(int), rows.weights(), self.schema.lines + 1).astype(float)
