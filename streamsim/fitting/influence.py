"""How far each row moves a fit."""

from dataclasses import dataclass

import numpy as np

from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import Precision
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Influence

_LEAST_SHRINKAGE = 0.05


@dataclass(frozen=True)
class SampleInfluences:
    point: Solution
    sample: Sample

    @property
    def whitener(self) -> Floats:
        return self.point.step.whitener

    def gradients(self, part: slice, precision: Precision) -> np.ndarray:
        rows = self.sample.rows[part]
        at = self.point.fit.linearise(rows)
        return at.jacobian.full(at.score * rows.weights(), precision)

    def of(self, part: slice, precision: Precision) -> Influence:
        return influence(self.point, self.sample.rows[part], self.sample.weight[part], precision)


def influence(
    point: Solution,
    rows: Block,
    stands_for: Floats | float = 1.0,
    precision: Precision = np.float64,
) -> Influence:
    """In the coordinates of the point's whitener, where rounding cannot grow with H's condition."""
    at = point.fit.linearise(rows)
    own_weight = 1.0 if rows.weight is None else rows.weight
    white = point.step.whitener.astype(precision, copy=False) @ at.jacobian.full(None, precision)
    # A curve bends to single rows even in the full fit, so their leverage counts (HC3).
    pull = np.maximum(stands_for - 1 + point.fit.predictor.is_flexible, 0) * own_weight
    shrinkage: Floats | float = 1.0
    if np.any(pull):
        leverage = pull * at.curvature * np.einsum("ji,ji->i", white, white)
        shrinkage = np.maximum(1 - leverage, _LEAST_SHRINKAGE)
    white *= (own_weight * at.score).astype(precision, copy=False)
    return Influence(white, shrinkage)
