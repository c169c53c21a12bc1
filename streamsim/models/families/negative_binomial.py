"""Counts with a variance of μ + α·μ² (NB2), and the log link."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamsim.compiled.primitives import LARGEST_EXPONENT, log
from streamsim.compiled.routine import step
from streamsim.models.families.family import ShapeSums
from streamsim.models.families.log_linked import LogLinked
from streamsim.numerics.arrays import Floats

_MOST_STEPS = 60
# Far from its optimum the likelihood is nothing like a parabola, so α changes by this at most.
_STRIDE = 8.0
# Beyond the first, nearly every count is 0. Below the second, α's curvature is lost in rounding.
_LARGEST, _LEAST = 1e8, 1e-9


@step
def _log_over_gap(ratio: Any, gap: Any) -> Any:
    """log(ratio)/gap, where the ratio is 1 + gap. It keeps its digits however small the gap."""
    is_small = 1.0 * (np.abs(gap) < 0.003)
    t = gap * is_small
    series = 1 - t * (1 / 2 - t * (1 / 3 - t * (1 / 4 - t * (1 / 5 - t / 6))))
    return is_small * series + (1 - is_small) * log(ratio) / (gap + is_small)


@dataclass(frozen=True)
class NegativeBinomial(LogLinked):
    alpha: float = 1.0
    """A start must not be near 0, where a few large counts could take over the first fit."""
    alpha_se: float | None = None

    title = "Negative binomial regression"
    ratio = "rate ratio"
    dispersion = 1.0
    has_shape = True

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        """In terms that stay small for large counts, and finite for α = 0."""
        alpha = self.constants[0]
        seen, expected = 1 + alpha * y, 1 + alpha * mean
        gap, score = (y - mean) / (mean * seen), (y - mean) / expected
        first = y * gap * _log_over_gap(y * expected / (mean * seen) + (y == 0), gap)
        below, above = -LARGEST_EXPONENT - predictor, predictor - LARGEST_EXPONENT
        clipped = y * np.maximum(below, 0) + mean / expected * np.maximum(above, 0)
        return 2 * (first - score * _log_over_gap(seen / expected, alpha * score) + clipped)

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        alpha = self.constants[0]
        damping = 1 / (1 + alpha * mean)
        return (y - mean) * damping, mean * damping * damping * (1 + alpha * y), mean * damping

    def shape_sums(self, y: Floats, predictor: Floats, weight: Floats) -> ShapeSums:
        from streamsim.models.families.kernels import sum_dispersion

        sums = np.zeros(5)
        rows = sum_dispersion(y, predictor, weight, self.alpha, sums)
        return ShapeSums(rows, *sums.tolist())

    def reshaped(self, measure: Callable[[Self], ShapeSums], slack: float) -> tuple[Self, bool]:
        """By Newton's steps, kept between the values that were found too small and too large.

        It comes to 0 only from nearby, since a few large counts that are fitted closely give the
        likelihood a lesser peak there. It is convex beside such a peak.
        """
        low, high, alpha = -1.0, np.inf, self.alpha
        for _ in range(_MOST_STEPS):
            sums = measure(replace(self, alpha=alpha))
            if not alpha and high == np.inf and max(sums.score, sums.curvature) <= 0:
                alpha = NegativeBinomial.alpha
                continue
            curvature = sums.curvature if sums.curvature > 0 else sums.information
            target = min(max(alpha + sums.score / curvature, 0.0), _LARGEST)
            per_row = curvature / sums.weight
            is_close = sums.curvature > 0 and (target - alpha) ** 2 * per_row <= slack
            low, high = (alpha, high) if sums.score > 0 else (low, alpha)
            if is_close or target == alpha or high - low <= _LEAST * (alpha + 1):
                break
            if alpha and (target > 1.25 * alpha or sums.curvature <= 0 < sums.score):
                target = min(alpha * (_STRIDE if high == np.inf else 2), _LARGEST)
            elif alpha and target < alpha / _STRIDE:
                is_near_zero = alpha**2 * sums.information * sums.rows / sums.weight < 1
                target = 0.0 if is_near_zero else alpha / _STRIDE
            if not low < target < high:
                target = math.sqrt(max(low, high / _STRIDE**2) * high)
            if not (alpha or target >= _LEAST):
                break
            alpha = target * (target >= _LEAST)
        if abs(alpha - self.alpha) <= 2 * _LEAST * (alpha + 1):  # only rounding is left
            alpha = self.alpha
        se = math.sqrt(sums.squares) / curvature if alpha else None
        return replace(self, alpha=alpha, alpha_se=se), alpha != self.alpha

    def refusal(self, y: float) -> str:
        return f"a negative binomial response cannot be negative, but this has {y:g}"

    def reported(self) -> dict[str, Any]:
        return dict(vars(self))

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        found = "The counts are not overdispersed, so alpha is 0 and this is the Poisson fit"
        if self.alpha_se is not None:
            found = (
                f"The variance is mean + alpha * mean^2, with the dispersion alpha {self.alpha:.5g}"
                f" (se {self.alpha_se:.2g})"
            )
        return f"{found}. Deviance {deviance:,.0f}"
