"""Amounts that may be 0, with a variance of φ·μ^power and the log link."""

from dataclasses import dataclass, replace
from typing import Any, Self

from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.design.schema import Schema
from streamsim.interface.options import Method
from streamsim.models.families.log_linked import LogLinked


@step
def _powers(power: float, y: Any, predictor: Any) -> tuple[Any, Any]:
    """y·μ^(1 − power) and μ^(2 − power). Neither comes from μ, which is clipped sooner."""
    return y * exp((1 - power) * predictor), exp((2 - power) * predictor)


@dataclass(frozen=True)
class Tweedie(LogLinked):
    power: float = Method.power

    title = "Tweedie regression"
    ratio = "mean ratio"

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        power = self.constants[0]
        seen, expected = _powers(power, y, predictor)
        own = (y > 0) * exp((2 - power) * log(y + (y == 0)))
        return 2 * ((seen - own) / (power - 1) + (expected - own) / (2 - power))

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        power = self.constants[0]
        seen, expected = _powers(power, y, predictor)
        return seen - expected, (power - 1) * seen + (2 - power) * expected, expected

    def given(self, method: Method, schema: Schema) -> Self:
        return replace(self, power=method.power)

    def refusal(self, y: float) -> str:
        return f"a Tweedie response cannot be negative, but this has {y:g}"

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        return f"Power {self.power:g}. {super().remark(deviance, weight, dispersion)}"
