"""A response with two values, or a proportion, and the logit link."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.design.schema import Schema
from streamsim.interface.options import Method
from streamsim.models.families.family import Errors, Family, Unforeseen
from streamsim.numerics.arrays import Floats

# Among a model's classes, these stand for every proportion.
_PROPORTIONS = (0.0, 0.5, 1.0)


@step
def entropy(y: Any) -> Any:
    """What a proportion's loss cannot fall below. It is 0 for 0 and for 1."""
    return -y * log(y + (y == 0)) - (1 - y) * log(np.maximum(1 - y, 1e-300))


def _are_proportions(values: Floats) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


@dataclass(frozen=True)
class Binomial(Family):
    other: float
    event: float

    title = "Logistic regression"
    constant_response = "the response has one class only"
    ratio = "odds ratio"
    takes_text = True
    takes_trials = True
    dispersion = 1.0
    least_dispersion = 0.1
    name: ClassVar[str] = "logistic"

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
    def for_proportions(cls) -> type[Proportion]:
        return Proportion

    @classmethod
    def forms(cls) -> list[type[Family]]:
        return [cls, cls.for_proportions()]

    @classmethod
    def of(cls, y: Floats) -> Any:
        """The larger of two values is the event. More values must be proportions."""
        other, event = float(y.min()), float(y.max())
        if other >= 0 and event <= 1 and ((y > other) & (y < event)).any():
            return cls.for_proportions()()
        return cls(other, event if event > other else other + 1)

    def given(self, method: Method, schema: Schema) -> Family:
        if not schema.trials:
            return self
        return self.for_proportions()(has_trials=True, has_weights=bool(schema.weights))

    @classmethod
    def classes(cls, known: tuple[float, ...], y: Floats) -> tuple[float, ...]:
        if known == _PROPORTIONS:
            cls.for_proportions()().encode(y)
            return known
        if (len(y) == 1 and y[0] in known) or sum(np.count_nonzero(y == k) for k in known) == len(
            y
        ):
            return known
        values = np.unique(np.append(y[np.isfinite(y)], known))
        if len(values) > 2:
            cls.of(values).encode(values)
            return _PROPORTIONS
        return tuple(values.tolist())

    def refuse(self, y: float) -> Exception:
        if _are_proportions(np.array([self.other, self.event, y])):
            return Unforeseen(self._third_value(y), _PROPORTIONS)
        return super().refuse(y)

    def refusal(self, y: float) -> str:
        advice = "Proportions lie between 0 and 1, and counts of successes need --trials"
        return f"{self._third_value(y)}. {advice}"

    def _third_value(self, y: float) -> str:
        values = ", ".join(f"{value:g}" for value in sorted([self.other, self.event, y]))
        return f"a {self.name} response has two values, but this has {values}"

    def event_name(self, labels: Sequence[str] | None) -> float | str | None:
        return labels[int(self.event)] if labels else self.event

    def quality(self, errors: Errors) -> dict[str, float]:
        return {"log_loss": errors.deviance / errors.weight / 2, "deviance": errors.deviance}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Family:
        return (cls.for_proportions() if "has_trials" in state else cls)(**state)


@dataclass(frozen=True)
class Proportion(Binomial):
    """A class of its own, so that two classes do not pay for the logarithms of its deviance.

    With trials, a row's y is its share of successes, and its weight is multiplied by its trials.
    """

    other: float = 0.0
    event: float = 1.0
    has_trials: bool = False
    has_weights: bool = False

    # Below any that real proportions have, and above where a separated fit's loss underflows.
    least_dispersion = 1e-7
    implied_classes = _PROPORTIONS

    @property
    def dispersion(self) -> float | None:  # type: ignore[override]
        """Only their trials say how much proportions vary."""
        return 1.0 if self.has_trials else None

    @classmethod
    def of(cls, y: Floats) -> Any:
        return cls()

    @step
    def is_valid(self, y: Any) -> Any:
        return (y >= 0) & (y <= 1)

    @step
    def counted(self, y: Any) -> Any:
        return y

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        wrong_way = predictor * (1.0 * (predictor > 0) - y)
        return 2 * (wrong_way - log(np.maximum(mean, 1 - mean)) - entropy(y))

    def noise_shares(self) -> tuple[bool, bool]:
        return self.has_weights or not self.has_trials, self.has_trials

    def refuse(self, y: float) -> Exception:
        return Family.refuse(self, y)

    def refusal(self, y: float) -> str:
        return (
            f"a {self.name} response has two values, or proportions between 0 and 1, but this has "
            f"{y:g} among proportions. Counts of successes need --trials"
        )

    def event_name(self, labels: Sequence[str] | None) -> None:
        return None

    def quality(self, errors: Errors) -> dict[str, float]:
        return Family.quality(self, errors)

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        kind = "Successes out of trials" if self.has_trials else "The response is a proportion"
        return f"{kind}. {super().remark(deviance, weight, dispersion)}"
