"""From a weighted sample to a fit and its variance."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.least_squares import Linear
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments
from streamsim.models.newton import Point, Solution
from streamsim.models.scoring import auxiliaries
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import Precision, cheaply, suits_singles
from streamsim.numerics.rowmatrix import RowMatrix
from streamsim.passes.passes import Tally
from streamsim.sampling.calibration import Calibration
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Influence, Variance, variance

_LEAST_SHRINKAGE = 0.05


@dataclass(frozen=True)
class Evidence:
    """All that the final fit rests on. Stored with a sample, it gives the same fit again."""

    sample: Sample
    table: Population
    tally: Tally
    start: Fit | None = None
    whitener: Floats | None = None
    """Of the calibration, if there was one."""
    auxiliaries: Floats | None = None
    """What the sample was calibrated on, unless that was its gradient at `start`."""
    moments: list[Moments] | None = None
    """The whole table's, where they are known: then a least-squares fit is exact."""

    def auxiliary_rows(self, part: slice) -> RowMatrix:
        if self.auxiliaries is not None:
            return RowMatrix(np.ascontiguousarray(self.auxiliaries[:, part]))
        assert self.start is not None
        return auxiliaries(self.start, self.sample.rows[part])


@dataclass(frozen=True)
class Estimate:
    solution: Solution[Fit]
    variance: Variance
    """In the coordinates of `solution.whitener`."""
    evidence: Evidence
    facts: dict[str, Any] = field(default_factory=dict)
    """Fields of the result that say how it was reached."""

    def covariance(self) -> Variance:
        """Of the fit's parameters."""
        root = self.solution.whitener
        return Variance(*(root.T @ part @ root for part in self.variance))

    def coefficient_variances(self) -> Variance:
        """In the user's units."""
        to_user = self.solution.fit.coefficients().jacobian @ self.solution.whitener.T
        return Variance(
            *(np.maximum(((to_user @ v) * to_user).sum(axis=1), 0) for v in self.variance)
        )

    @property
    def distance(self) -> float:
        """The variance that subsampling adds, over the full fit's own.

        The larger of two measures: that in H's metric, which one wild row can dominate, and the
        mean over the coefficients.
        """
        fit = self.solution.fit
        reported = slice(-fit.directions(fit.kept).shape[1], None)
        in_metric = np.array([[np.diagonal(part)[reported].sum()] for part in self.variance])
        measures = (in_metric, self.coefficient_variances())
        ratios = [subsampling[full > 0] / full[full > 0] for full, subsampling in measures]
        return max((float(ratio.mean()) for ratio in ratios if len(ratio)), default=0.0)


def estimate(model: Model, evidence: Evidence) -> Estimate:
    sample = evidence.sample
    if evidence.moments is not None and isinstance(model, Linear):
        solution = model.from_moments(evidence.moments, evidence.table)
    else:
        solution = model.fit(sample.weighted(), evidence.table, evidence.start)
    calibration = None
    if evidence.whitener is not None and evidence.moments is None:
        calibration = Calibration(evidence.auxiliary_rows, evidence.whitener)
    parts = cheaply(
        partial(variance, sample, _Influences(solution, sample), calibration),
        lambda found: found.full + found.subsampling,
        calibration is not None and suits_singles(solution.terms.hessian),
    )
    if evidence.moments is not None:
        parts = parts._replace(subsampling=np.zeros_like(parts.full))
    return Estimate(solution, parts, evidence)


@dataclass(frozen=True)
class _Influences:
    point: Point[Fit]
    sample: Sample

    @property
    def whitener(self) -> Floats:
        return self.point.whitener

    def gradients(self, part: slice, precision: Precision) -> np.ndarray:
        rows = self.sample.rows[part]
        at = self.point.fit.linearise(rows)
        return at.jacobian.full(at.residual * rows.weights(), precision)

    def of(self, part: slice, precision: Precision) -> Influence:
        return influence(self.point, self.sample.rows[part], self.sample.weight[part], precision)


def influence(
    point: Point[Fit],
    rows: Block,
    stands_for: Floats | float = 1.0,
    precision: Precision = np.float64,
) -> Influence:
    """In the coordinates of `point.whitener`, where rounding cannot grow with H's condition."""
    at = point.fit.linearise(rows)
    own_weight = 1.0 if rows.weight is None else rows.weight
    white = point.whitener.astype(precision, copy=False) @ at.jacobian.full(None, precision)
    pull = np.maximum(stands_for - 1 + point.fit.own_leverage, 0) * own_weight
    shrinkage: Floats | float = 1.0
    if np.any(pull):
        leverage = pull * at.variance * np.einsum("ji,ji->i", white, white)
        shrinkage = np.maximum(1 - leverage, _LEAST_SHRINKAGE)
    white *= (own_weight * at.residual).astype(precision, copy=False)
    return Influence(white, shrinkage)
