"""A response with two values, and the logit link."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.models.families.family import Errors, Family
from streamsim.numerics.arrays import Floats


@dataclass(frozen=True)
class Binomial(Family):
    other: float
    event: float

    title = "Logistic regression"
    constant_response = "the response has one class only"
    ratio = "odds ratio"
    takes_text = True
    dispersion = 1.0
    least_dispersion = 0.1

    @step
    def is_valid(self, y: Any) -> Any:
        return (y == self.constants[0]) | (y == self.constants[1])

    @step
    def counted(self, y: Any) -> Any:
        return 1.0 * (y == self.constants[1])

    @step
    def mean(self, predictor: Any) -> Any:
        return 1 / (1 + exp(-predictor))

    def link(self, mean: float) -> float:
        return math.log(mean / (1 - mean))

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        wrong_way = predictor * (1 - 2 * y)
        return 2 * (np.maximum(wrong_way, 0) - log(np.maximum(mean, 1 - mean)))

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        variance = mean * (1 - mean)
        return y - mean, variance, variance

    @classmethod
    def of(cls, y: Floats) -> Self:
        """The larger of the two values is the event."""
        other, event = float(y.min()), float(y.max())
        return cls(other, event if event > other else other + 1)

    @classmethod
    def classes(cls, known: tuple[float, ...], y: Floats) -> tuple[float, ...]:
        if (len(y) == 1 and y[0] in known) or sum(np.count_nonzero(y == k) for k in known) == len(
            y
        ):
            return known
        values = np.unique(np.append(y[np.isfinite(y)], known))
        if len(values) > 2:
            cls.of(values).encode(values)
        return tuple(values.tolist())

    def refusal(self, y: float) -> str:
        values = ", ".join(f"{value:g}" for value in sorted([self.other, self.event, y]))
        return f"a logistic response has two values, but this has {values}"

    def event_name(self, labels: Sequence[str] | None) -> float | str:
        return labels[int(self.event)] if labels else self.event

    def quality(self, errors: Errors) -> dict[str, float]:
        return {"log_loss": errors.deviance / errors.weight / 2, "deviance": errors.deviance}
