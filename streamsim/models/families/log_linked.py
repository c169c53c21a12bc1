"""What families of counts and amounts share."""

import math
from typing import Any

from streamsim.compiled.primitives import exp
from streamsim.compiled.routine import step
from streamsim.models.families.family import Family


class LogLinked(Family):
    takes_exposure = True

    @step
    def is_valid(self, y: Any) -> Any:
        return y >= 0

    @step
    def mean(self, predictor: Any) -> Any:
        return exp(predictor)

    def link(self, mean: float) -> float:
        return math.log(mean)
