"""Least squares."""

from typing import Any

import numpy as np

from streamsim.compiled.routine import step
from streamsim.models.families.family import Errors, Family


class Gaussian(Family):
    title = "Linear regression"
    has_even_noise = True

    @step
    def is_valid(self, y: Any) -> Any:
        return True

    @step
    def mean(self, predictor: Any) -> Any:
        return predictor

    def link(self, mean: float) -> float:
        return mean

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        return (y - mean) ** 2

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        return y - mean, 1.0, 1.0

    def quality(self, errors: Errors) -> dict[str, float]:
        spread = errors.shifted_squares - errors.shifted**2 / errors.weight
        r_squared = 1 - errors.deviance / spread if spread > 0 else np.nan
        return {"r_squared": r_squared, "rmse": np.sqrt(errors.deviance / errors.weight)}

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        return f"Root mean squared error {np.sqrt(deviance / weight):.4g}"
