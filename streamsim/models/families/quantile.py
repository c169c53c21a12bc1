"""A quantile of the response, by the pinball loss. It has a kink where others have curvature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamsim.models.families.family import Errors, Family
from streamsim.numerics.arrays import Floats

# Of the rows. A continuous response leaves one on the fit for each coefficient.
_NOTABLE_TIES = 0.01


@dataclass(frozen=True)
class Quantile(Family):
    tau: float = 0.5
    level: float = 0.0
    """The same quantile of the response less its offset, without any predictor."""
    resolution: float = 0.0
    """A response that is no further from its prediction lies on the fit."""

    title = "Quantile regression"
    has_even_noise = True

    def is_valid(self, y: Any) -> Any:
        return True

    def mean(self, predictor: Any) -> Any:
        return predictor

    def link(self, mean: float) -> float:
        return mean

    def loss(self, residual: Any) -> Any:
        return residual * (self.tau - (residual < 0))

    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        """At the median, the absolute error."""
        return 2 * self.loss(y - mean)

    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        return self.tau - (y < mean), 0.0, 0.0

    def own_errors(self, y: Floats, mean: Floats, offset: Floats | float, weight: Floats) -> Floats:
        """The weight below the fit and on it, and the loss of `level`."""
        residual = y - mean
        is_below, is_on = residual < -self.resolution, np.abs(residual) <= self.resolution
        return np.array([is_below, is_on, self.loss(y - offset - self.level)]) @ weight

    def quality(self, errors: Errors) -> dict[str, float]:
        (below, on, flat), loss = np.asarray(errors.own) / errors.weight, errors.deviance / 2
        return {
            "pinball_loss": loss / errors.weight,
            "share_below": float(below),
            "share_on": float(on),
            "pseudo_r_squared": float(1 - loss / errors.weight / flat) if flat else np.nan,
        }

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        return f"The {self.tau:g} quantile: mean pinball loss {deviance / weight / 2:.4g}"

    def notes(self, quality: dict[str, float], rows: int, coefficients: int) -> list[str]:
        on, explained = quality["share_on"], quality["pseudo_r_squared"]
        notes = [f"{100 * quality['share_below']:.4g}% of the rows lie below the fit."]
        if explained is not None and np.isfinite(explained):
            notes[0] += f" Pseudo-R^2 {round(explained, 4) + 0.0:.4f}."
        if on > _NOTABLE_TIES + 2 * coefficients / rows:
            notes.append(
                f"Another {on:.1%} lie on it. Among tied responses a quantile stays put or jumps, "
                "so standard errors may be near 0, and say nothing of a jump."
            )
        if (beyond := rows * min(self.tau, 1 - self.tau)) < 10 * coefficients:
            notes.append(
                f"Only about {beyond:.2g} rows lie on the quantile's thinner side, for "
                f"{coefficients:,} coefficients, so the standard errors are rough."
            )
        return notes

    def residuals(self, y: Floats, mean: Floats, score: Floats, information: Floats) -> Floats:
        return y - mean

    def statistic(self, values: Floats) -> tuple[str, float]:
        return f"{self.tau:g} quantiles", float(np.quantile(values, self.tau, method="weibull"))
