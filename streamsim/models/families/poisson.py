"""Counts, with the log link."""

import math
from typing import Any

from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.models.families.family import Family


class Poisson(Family):
    title = "Poisson regression"
    ratio = "rate ratio"
    takes_exposure = True
    dispersion = 1.0

    @step
    def is_valid(self, y: Any) -> Any:
        return y >= 0

    @step
    def mean(self, predictor: Any) -> Any:
        return exp(predictor)

    def link(self, mean: float) -> float:
        return math.log(mean)

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        return 2 * (y * (log(y + (y == 0)) - predictor) - y + mean)

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        return y - mean, mean, mean

    def refusal(self, y: float) -> str:
        return f"a Poisson response cannot be negative, but this has {y:g}"
