"""Counts, with the log link."""

from typing import Any

from streamsim.compiled.primitives import log
from streamsim.compiled.routine import step
from streamsim.models.families.log_linked import LogLinked


class Poisson(LogLinked):
    title = "Poisson regression"
    ratio = "rate ratio"
    dispersion = 1.0

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        return 2 * (y * (log(y + (y == 0)) - predictor) - y + mean)

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        return y - mean, mean, mean

    def refusal(self, y: float) -> str:
        return f"a Poisson response cannot be negative, but this has {y:g}"
