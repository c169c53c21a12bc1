"""How far each row moves a fit, and what that makes of each kind of standard error."""

from dataclasses import dataclass

import numpy as np

from streamsim.models.fit import Fit, Linearised
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve
from streamsim.numerics.precision import Precision, in_least_precision, suits_singles
from streamsim.numerics.rowmatrix import sum_over_parts
from streamsim.passes.check_kernels import Noise, row_noise
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Influence

_LEAST_SHRINKAGE = 0.05


@dataclass(frozen=True)
class Sandwich:
    """In the coordinates of the point's whitener, where rounding cannot grow with H's condition."""

    point: Solution
    errors: str
    rows: int
    """How many the point's totals stand for."""

    @property
    def whitener(self) -> Floats:
        return self.point.step.whitener

    def influence(
        self,
        rows: Block,
        stands_for: Floats | float = 1.0,
        precision: Precision = np.float64,
        at: Linearised | None = None,
    ) -> Influence:
        """`at` may be that of a fit nearby."""
        at, weight = at or self.point.fit.linearise(rows), rows.weights()
        white = self.whitener.astype(precision, copy=False) @ at.jacobian.full(None, precision)
        leverage = weight * at.curvature * np.einsum("ji,ji->i", white, white)
        # A curve bends to single rows even in the full fit, so their leverage counts (HC3).
        is_robust = self.errors == "robust"
        others = np.maximum(
            stands_for - 1 + (is_robust and self.point.fit.predictor.is_flexible), 0
        )
        shrinkage = np.maximum(1 - others * leverage, _LEAST_SHRINKAGE) if np.any(others) else 1.0
        pull = weight * at.score
        spread = row_noise(self.noise, pull / shrinkage, weight, at.information, leverage)
        return Influence(white, pull, spread, shrinkage)

    @property
    def noise(self) -> Noise:
        if self.errors == "classical":
            return Noise(expected=1.0)
        # The share of a row's noise that the fit absorbs, its leverage, is missing from e².
        totals, (by_weights, by_trials) = self.point.totals, self.point.fit.family.noise_shares()
        unit = float(totals.dispersion / self._freedom) * (self.errors == "robust")
        return Noise(1.0, 0.0, unit * self.rows * by_weights, unit * totals.weight * by_trials)

    def variance(self, total: Floats) -> Floats:
        """The full fit's, from the sum of the rows' `Influence.sandwich`."""
        if self.errors != "classical":
            return total + self._lost_event() + self.point.doubt
        # Expected information takes the Hessian's place.
        fit, totals = self.point.fit, self.point.totals
        total = fit.information(total, totals, self.whitener)
        root = np.sqrt(totals.weight) * fit.penalty.root(fit.predictor) @ self.whitener.T
        inverse = solve(total + root.T @ root, np.eye(len(total)))
        dispersion = fit.family.dispersion or totals.pearson / self._freedom
        return dispersion * inverse @ total @ inverse + self.point.doubt

    def _lost_event(self) -> Floats | float:
        """Where k events hold the information, fitting takes up the spread of one of them.

        No row has much leverage, yet at k = 1 the sandwich is 0 for every slope.
        """
        fit, totals, noise = self.point.fit, self.point.totals, self.noise
        unit = max(noise.absorbed * totals.weight / self.rows, noise.absorbed_by_trials)
        if fit.family.has_even_noise or not unit:
            return 0.0
        events = np.maximum(fit.events(totals) / unit, 1.0)
        if not np.ndim(events):
            return unit / events * np.eye(len(self.whitener))
        scaled = self.whitener / np.sqrt(events)
        return unit * scaled @ totals.hessian @ scaled.T

    def from_sample(self, sample: Sample) -> Floats:
        """The variance of a point that is the table's fit, and so not bent to the sample."""

        def compute(precision: Precision) -> Floats:
            def of_part(part: slice) -> Floats:
                return self.influence(sample.rows[part], 1.0, precision).sandwich(
                    sample.weight[part]
                )

            return sum_over_parts(of_part, len(sample), 2 * len(self.whitener))

        is_hopeful = suits_singles(self.point.totals.hessian)
        return self.variance(in_least_precision(compute, lambda total: total, is_hopeful))

    @property
    def _freedom(self) -> int:
        return max(self.rows - len(self.whitener), 1)


@dataclass(frozen=True)
class SampleInfluences:
    sandwich: Sandwich
    sample: Sample

    @property
    def whitener(self) -> Floats:
        return self.sandwich.whitener

    def gradients(self, part: slice, precision: Precision) -> np.ndarray:
        return row_gradients(self.sandwich.point.fit, self.sample.rows[part], precision)

    def of(self, part: slice, precision: Precision) -> Influence:
        return self.sandwich.influence(self.sample.rows[part], self.sample.weight[part], precision)


def row_gradients(fit: Fit, rows: Block, precision: Precision = np.float64) -> np.ndarray:
    at = fit.linearise(rows)
    return at.jacobian.full(at.score * rows.weights(), precision)
