"""The response distributions of generalised linear models, each with its canonical link."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.models.kernels import IDENTITY, LARGEST_PREDICTOR, LOG, LOGIT
from streamsim.numerics.arrays import Floats


@dataclass(frozen=True)
class Gaussian:
    name: ClassVar[str] = "gaussian"
    link: ClassVar[int] = IDENTITY
    least_dispersion: ClassVar[float] = 0.0
    """Residuals smaller than this allows do not tighten the solver's tolerance."""

    def encode(self, y: Floats) -> Floats:
        """The response as the model counts it. Missing values stay missing."""
        return y

    def support(self) -> dict[str, Any]:
        """The fields of the scan kernel's `Link` that say which responses there can be."""
        return {}

    def mean(self, predictor: Floats) -> Floats:
        return predictor

    def predictor(self, mean: float) -> float:
        return mean

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def deviance(self, y: Floats, predictor: Floats, mean: Floats) -> Floats:
        return np.square(y - mean)


@dataclass(frozen=True)
class Binomial:
    name: ClassVar[str] = "binomial"
    link: ClassVar[int] = LOGIT
    least_dispersion: ClassVar[float] = 0.1
    other: float
    event: float

    def encode(self, y: Floats) -> Floats:
        is_event = y == self.event
        known = is_event | (y == self.other)
        if known.all():
            return is_event.astype(float)
        for third in y[~known & np.isfinite(y)][:1]:
            values = ", ".join(f"{value:g}" for value in sorted([self.other, self.event, third]))
            raise DataError(f"a logistic response has two values, but this has {values}")
        return np.where(known, is_event, np.nan)

    def support(self) -> dict[str, Any]:
        return {"responses": np.array([self.other, self.event], float)}

    def mean(self, predictor: Floats) -> Floats:
        return 1 / (1 + np.exp(-np.maximum(predictor, -LARGEST_PREDICTOR)))

    def predictor(self, mean: float) -> float:
        return float(np.log(mean / (1 - mean)))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def deviance(self, y: Floats, predictor: Floats, mean: Floats) -> Floats:
        wrong_way = predictor * (1 - 2 * y)
        return 2 * (np.maximum(wrong_way, 0) - np.log(np.maximum(mean, 1 - mean)))


@dataclass(frozen=True)
class Poisson:
    name: ClassVar[str] = "poisson"
    link: ClassVar[int] = LOG
    least_dispersion: ClassVar[float] = 0.1

    def encode(self, y: Floats) -> Floats:
        negative = y[y < 0]
        for count in negative[np.isfinite(negative)][:1]:
            raise DataError(f"a Poisson response cannot be negative, but this has {count:g}")
        return y

    def support(self) -> dict[str, Any]:
        return {"least_response": 0.0}

    def mean(self, predictor: Floats) -> Floats:
        return np.exp(np.clip(predictor, -LARGEST_PREDICTOR, LARGEST_PREDICTOR))

    def predictor(self, mean: float) -> float:
        return float(np.log(mean))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def deviance(self, y: Floats, predictor: Floats, mean: Floats) -> Floats:
        return 2 * (y * (np.log(np.where(y > 0, y, 1.0)) - predictor) - y + mean)


Family = Gaussian | Binomial | Poisson
FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in (Gaussian, Binomial, Poisson)}
