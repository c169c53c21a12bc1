"""A family, a predictor and a penalty, with their parameters; and what they make of some rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.penalty import Penalty
from streamsim.models.predictor import Predictor
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import Precision
from streamsim.numerics.rowmatrix import RowMatrix, sum_over_parts


class Linearised(NamedTuple):
    """A fit at some rows. A row's gradient is score × jacobian."""

    jacobian: RowMatrix
    predictor: Floats
    """With the offset."""
    mean: Floats
    y: Floats
    """As the family counts it."""
    score: Floats
    curvature: Floats
    information: Floats


@dataclass(frozen=True)
class Fit[AnyPredictor: Predictor]:
    family: Family
    predictor: AnyPredictor
    penalty: Penalty

    def linearise(self, rows: Block) -> Linearised:
        jacobian, predictor = self.predictor.jacobian(rows.x)
        at = self._at(rows, predictor)
        each = self.family.derivatives(at[2], *at[:2])
        return Linearised(
            jacobian, *at, *(d if np.ndim(d) else np.full(len(rows), d) for d in each)
        )

    def deviance(self, rows: Block) -> float:
        predictor, mean, y = self._at(rows, self.predictor(rows.x))
        return float(rows.weights() @ self.family.deviance(y, predictor, mean))

    def derivatives(self, rows: Block) -> tuple[Any, Any, Any]:
        predictor, mean, y = self._at(rows, self.predictor(rows.x))
        return self.family.derivatives(y, predictor, mean)

    def gradient_factors(self, rows: Block) -> tuple[Floats, Floats]:
        """A row's gradient is each of its scores times each of its features."""
        at = self.linearise(rows)
        return at.score[None], at.jacobian.full()

    def information(self, summed: Floats, totals: Totals, whitener: Floats) -> Floats:
        """Whitened, given the whitened sum of the linearised rows' information."""
        return summed

    def events(self, totals: Totals) -> Floats | float:
        """The information in the mean: overall, or in that which each parameter belongs to."""
        return totals.information

    def totals(self, rows: Block, bent: bool = False, precision: Precision = np.float64) -> Totals:
        def of_part(part: slice) -> Totals:
            return self.totals_at(self.linearise(rows[part]), rows[part], bent, precision)

        return sum_over_parts(of_part, len(rows), rows.x.shape[1] + 8)

    def state(self) -> dict[str, Any]:
        return {"family": self.family.state(), **self.predictor.state(), **self.penalty.state()}

    def _at(self, rows: Block, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        if rows.offset is not None:
            predictor += rows.offset
        return predictor, self.family.mean(predictor), self.family.encode(rows.y)

    def totals_at(self, at: Linearised, rows: Block, bent: bool, precision: Precision) -> Totals:
        weight = rows.weights()
        weighted_score = weight * at.score
        bend: Floats | float = 0.0
        curvature = weight * at.curvature
        if at.curvature is not at.information and curvature.min(initial=0) < 0:
            bend = bend - at.jacobian.gram(np.maximum(-curvature, 0))
            curvature = np.maximum(curvature, 0)
        return Totals(
            rows=len(rows),
            weight=weight.sum(),
            deviance=float(weight @ self.family.deviance(at.y, at.predictor, at.mean)),
            squares=float(weighted_score @ at.score),
            rounding=float(weight @ (at.information * np.square(at.predictor))),
            information=float(weight @ at.information),
            pearson=float(weighted_score @ (at.score / np.maximum(at.information, 1e-100))),
            gradient=at.jacobian.total(weighted_score),
            hessian=at.jacobian.gram(curvature, precision),
            bend=bend,
        )
