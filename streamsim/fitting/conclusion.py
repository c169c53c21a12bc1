"""From evidence to a fit, its variance and its verdict: one way for every route."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from streamsim.fitting.evidence import Evidence
from streamsim.fitting.influence import SampleInfluences, Sandwich
from streamsim.fitting.verdict import Verdict, judge
from streamsim.models.model import Model
from streamsim.models.newton import Solution
from streamsim.numerics.precision import in_least_precision, suits_singles
from streamsim.sampling.variance import Calibration, Variance, variance


@dataclass(frozen=True)
class Conclusion:
    """However it was reached, it is judged."""

    model: Model
    evidence: Evidence
    solution: Solution
    measured: Variance | None = None
    """Where the variance is not the sample's to tell."""
    quality: dict[str, float] | None = None
    """The family's measures on the table, where the route has summed them."""

    @cached_property
    def verdict(self) -> Verdict:
        return judge(
            self.model,
            self.evidence,
            self.solution,
            lambda: np.add(*self.coefficient_variances()),
            lambda: self.variance.subsampling,
        )

    @property
    def sandwich(self) -> Sandwich:
        return Sandwich(self.solution, self.model.method.errors, self.evidence.table.rows)

    @cached_property
    def variance(self) -> Variance:
        """In the coordinates of the solution's whitener."""
        if self.measured:
            return self.measured
        evidence, sample, calibration = self.evidence, self.evidence.sample, None
        if evidence.whitener is not None:
            calibration = Calibration(evidence.auxiliary_rows, evidence.whitener)
        total, subsampling = in_least_precision(
            partial(variance, sample, SampleInfluences(self.sandwich, sample), calibration),
            lambda found: found.full + found.subsampling,
            calibration is not None and suits_singles(self.solution.totals.hessian),
        )
        full = self.sandwich.variance(total)
        return Variance.of_full_fit(full) if evidence.table.moments else Variance(full, subsampling)

    def covariance(self) -> Variance:
        """Of the fit's parameters."""
        root = self.solution.step.whitener
        return Variance(*(root.T @ part @ root for part in self.variance))

    def coefficient_variances(self) -> Variance:
        """In the user's units."""
        return self._coefficient_variances

    @cached_property
    def _coefficient_variances(self) -> Variance:
        to_user = self.solution.to_coefficients
        return Variance(
            *(np.maximum(((to_user @ v) * to_user).sum(axis=1), 0) for v in self.variance)
        )

    @property
    def distance(self) -> float:
        """The variance that subsampling adds, over the full fit's own.

        The larger of two measures: that in H's metric, which one wild row can dominate, and the
        mean over the coefficients.
        """
        predictor = self.solution.fit.predictor
        reported = slice(-predictor.directions(predictor.kept).shape[1], None)
        in_metric = np.array([[np.diagonal(part)[reported].sum()] for part in self.variance])
        measures = (in_metric, self.coefficient_variances())
        ratios = [subsampling[full > 0] / full[full > 0] for full, subsampling in measures]
        return max((float(ratio.mean()) for ratio in ratios if len(ratio)), default=0.0)


def conclude(model: Model, evidence: Evidence) -> Conclusion:
    if checked := evidence.checked:
        return Conclusion(model, evidence, checked.solution, checked.variance)
    if evidence.start and (classes := evidence.start.family.implied_classes):
        model = replace(model, classes=classes)
    solution = model.fit(evidence.sample.weighted(), evidence.table, evidence.start)
    found = Conclusion(model, evidence, solution)
    is_sampled = model.method.calibrate and evidence.sample.noise.any()
    if (model.schema.has_smooths or model.follows_path) and is_sampled and not solution.problem:
        # The draw's noise would pass for signal, so λ is for as many rows as the sample is worth.
        worth = max(int(evidence.table.rows / (1 + found.distance)), len(evidence.sample))
        table = replace(evidence.table, rows=worth)
        found = Conclusion(
            model, evidence, model.fit(evidence.sample.weighted(), table, solution.fit)
        )
    return found
