"""Positive amounts whose spread grows with their mean, with the log link."""

from typing import Any

import numpy as np

from streamsim.compiled.primitives import LARGEST_EXPONENT, log
from streamsim.compiled.routine import step
from streamsim.models.families.log_linked import LogLinked


class Gamma(LogLinked):
    title = "Gamma regression"
    ratio = "mean ratio"

    @step
    def is_valid(self, y: Any) -> Any:
        return y > 0

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        clipped = np.maximum(predictor - LARGEST_EXPONENT, 0)
        return 2 * (y / mean - 1 - log(y / mean) + clipped)

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        return y / mean - 1, y / mean, 1.0

    def refusal(self, y: float) -> str:
        return f"a Gamma response must be above 0, but this has {y:g}. Leave it out with --where"
