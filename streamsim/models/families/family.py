"""What a family declares. Its steps run on NumPy arrays, and on single values inside kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamsim.compiled.routine import step
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import Method
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block


class Unforeseen(DataError):
    """A response that this fit cannot have, but one that knew of these classes could."""

    def __init__(self, message: str, classes: tuple[float, ...] = ()) -> None:
        super().__init__(message)
        self.classes = classes


class Errors(NamedTuple):
    """Weighted sums over rows that have both a prediction and a response."""

    rows: int = 0
    weight: float = 0.0
    deviance: float = 0.0
    shifted: float = 0.0
    """Of the response less some typical value, which keeps the digits."""
    shifted_squares: float = 0.0
    hits: float = 0.0
    """Of the rows whose class is the likeliest."""
    own: Floats | float = 0.0
    """The family's `own_errors`."""


class ShapeSums(NamedTuple):
    """Weighted sums of the log-likelihood's derivatives in a family's own shape."""

    rows: int = 0
    weight: float = 0.0
    score: float = 0.0
    curvature: float = 0.0
    information: float = 0.0
    """Roughly the curvature's expectation, and above 0."""
    squares: float = 0.0
    """Of each row's weighted score."""


@dataclass(frozen=True)
class Family(ABC):
    """Its module's name is its stored name. Inside a kernel, `self` has only `constants`."""

    title: ClassVar[str]
    constant_response: ClassVar[str] = "the response is constant"
    ratio: ClassVar[str] = ""
    """What the exponential of a coefficient is called, if it means anything."""
    has_even_noise: ClassVar[bool] = False
    """Whether the response's spread is the same at every mean."""
    takes_text: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    takes_trials: ClassVar[bool] = False
    implied_classes: ClassVar[tuple[float, ...]] = ()
    """Those that lead `of` to this class, which some of the table's rows alone may not."""
    has_shape: ClassVar[bool] = False
    """Whether it has a parameter to be estimated, by `shape_sums` and `reshaped`."""
    dispersion: ClassVar[float | None] = None
    """Where the distribution fixes it, as classical standard errors assume."""
    least_dispersion: ClassVar[float] = 0.0
    """Residuals smaller than this allows do not tighten the solver's tolerance."""

    @abstractmethod
    def is_valid(self, y: Any) -> Any:
        """A step: whether the family has this response."""

    @step
    def counted(self, y: Any) -> Any:
        """A valid response, as `derivatives` and `deviance` take it."""
        return y

    @abstractmethod
    def mean(self, predictor: Any) -> Any:
        """A step: the inverse of `link`."""

    @abstractmethod
    def link(self, mean: float) -> float: ...

    @abstractmethod
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        """A step: a row's loss."""

    @abstractmethod
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        """A step: the score e, the curvature, and the information v, which is its expectation.

        The score is −½ ∂deviance/∂predictor, and the curvature −∂e/∂predictor.
        """

    @classmethod
    def of(cls, y: Floats) -> Self:
        """The family for these responses."""
        return cls()

    def given(self, method: Method, schema: Schema) -> Family:
        """With what the options say of it."""
        return self

    @classmethod
    def forms(cls) -> list[type[Family]]:
        """The classes that `of` and `given` may return, each of which has its own kernels."""
        return [cls]

    @classmethod
    def classes(cls, known: tuple[float, ...], y: Floats) -> tuple[float, ...]:
        """Refuses invalid responses, and returns the values that later ones must match."""
        cls().encode(y)
        return known

    @property
    def constants(self) -> Floats:
        return np.array(list(vars(self).values()), float)

    def encode(self, y: Floats) -> Floats:
        """`counted`, for any responses: missing ones stay missing, and other invalid ones raise."""
        valid = self.is_valid(y)
        if np.all(valid):
            return self.counted(y)
        for odd in y[~valid & np.isfinite(y)][:1]:
            raise self.refuse(odd)
        return np.where(valid, self.counted(y), np.nan)

    def refuse(self, y: float) -> Exception:
        return DataError(self.refusal(y))

    def refusal(self, y: float) -> str:
        """What is wrong with a response that is not valid."""
        return f"the response cannot be {y:g}"

    def noise_shares(self) -> tuple[bool, bool]:
        """Whether a row's weight has a sampling weight in it, and whether it has trials."""
        return True, False

    def shape_sums(self, y: Floats, predictor: Floats, weight: Floats) -> ShapeSums:
        """Over the complete rows."""
        raise NotImplementedError

    def reshaped(self, measure: Callable[[Self], ShapeSums], slack: float) -> tuple[Self, bool]:
        """With the most likely shape, and whether it had to move.

        It does not if a step would gain no more than `slack` for each unit of weight.
        """
        return self, False

    def reshaped_for(self, rows: Block, predictor: Floats, slack: float) -> tuple[Self, bool]:
        y, weight = np.ascontiguousarray(rows.y), np.ascontiguousarray(rows.weights())
        return self.reshaped(lambda family: family.shape_sums(y, predictor, weight), slack)

    def reported(self) -> dict[str, Any]:
        """Fields of the result that only this family has."""
        return {}

    def event_name(self, labels: Sequence[str] | None) -> float | str | None:
        """The response whose chance is modelled, if any is."""
        return None

    def own_errors(
        self, y: Floats, mean: Floats, offset: Floats | float, weight: Floats
    ) -> Floats | float:
        """Any further sums over rows that `quality` needs."""
        return 0.0

    def quality(self, errors: Errors) -> dict[str, float]:
        return {"mean_deviance": errors.deviance / errors.weight, "deviance": errors.deviance}

    def remark(self, deviance: float, weight: float, dispersion: float) -> str:
        """How well it fits, for a summary."""
        return f"Deviance {deviance:,.0f}, dispersion {dispersion:.3g}"

    def notes(self, quality: dict[str, float], rows: int, coefficients: int) -> list[str]:
        """What a summary says of the measures that a fit reports."""
        return []

    def residuals(self, y: Floats, mean: Floats, score: Floats, information: Floats) -> Floats:
        """For plots. Pearson's."""
        return score / np.sqrt(np.maximum(information, 1e-12))

    def statistic(self, values: Floats) -> tuple[str, float]:
        """What is modelled, by its name in the plural and for some values."""
        return "means", float(values.mean())

    def state(self) -> dict[str, Any]:
        return {"name": type(self).__module__.rpartition(".")[2], **vars(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Family:
        return cls(**state)
