"""A response with several classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from streamsim.models.families.binomial import Binomial
from streamsim.models.families.family import Errors
from streamsim.numerics.arrays import Floats


@dataclass(frozen=True)
class Multinomial(Binomial):
    """Each row is a binomial event, that of its own class; `models/classes` gives its log-odds."""

    title = "Multinomial regression"
    takes_trials = False

    @classmethod
    def of(cls, y: Floats) -> Self:
        return cls(0.0, 1.0)

    @classmethod
    def classes(cls, known: tuple[float, ...], y: Floats) -> tuple[float, ...]:
        return known  # the schema lists them

    def encode(self, y: Floats) -> Floats:
        return y  # positions in that list

    def event_name(self, labels: Sequence[str] | None) -> Any:
        return None

    def quality(self, errors: Errors) -> dict[str, float]:
        log_loss, accuracy = errors.deviance / errors.weight / 2, errors.hits / errors.weight
        return {"log_loss": log_loss, "accuracy": accuracy, "deviance": errors.deviance}

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        return f"Deviance {deviance:,.0f}, log loss {deviance / weight / 2:.4g}"
