"""A response with two values, or a proportion, and the normal distribution function Φ as link."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.models.families.binomial import Binomial, Proportion, entropy

_ROOT_OF_TWO_PI = math.sqrt(2 * math.pi)
# (z + 4)·(φ(z)/Φ(−z) − z) for all z ≥ 0, in falling powers of (z − 4)/(z + 4): least squares at
# Chebyshev's nodes, good to 12 digits.
_HIGH = (
    2.3854457712658055e-06, -2.35477406080651e-06, -2.0595707837550013e-05, 2.5070904664191038e-05,
    9.15117615035587e-05, -0.00014846354896423016, -0.00027887015869325474,
)  # fmt: skip
_MIDDLE = (
    0.0006636074782471663, 0.0005895246792762442, -0.0024847502417799706, -0.00037181198302158644,
    0.007961069832824363, -0.0044889608607705635, -0.02080038882070481,
)  # fmt: skip
_LOW = (
    0.03165657298891376, 0.03370366084270439, -0.13822449435178397, 0.06751792824484865,
    0.4019567038771569, -1.182204501523741, 1.8048571559154798,
)  # fmt: skip


@step
def _horner(value: Any, t: Any, c: tuple[float, ...]) -> Any:
    """Seven further terms. A loop over them would keep the loop over rows from vectorising."""
    value = ((value * t + c[0]) * t + c[1]) * t + c[2]
    return (((value * t + c[3]) * t + c[4]) * t + c[5]) * t + c[6]


@step
def _tail(z: Any) -> tuple[Any, Any, Any]:
    """For z ≥ 0: the density φ(z), Φ(−z), and what the first over the second has beyond z."""
    inverse = 1 / (z + 4)
    t = 1 - 8 * inverse
    excess = _horner(_horner(_horner(0.0, t, _HIGH), t, _MIDDLE), t, _LOW) * inverse
    root = exp(-z * z / 16)  # the eighth, or `exp` would clip what a double can hold
    density = np.square(np.square(np.square(root))) / _ROOT_OF_TWO_PI
    return density, density / (z + excess), excess


@step
def _unlikely(y: Any, predictor: Any) -> Any:
    """The share of the outcome that has the smaller chance."""
    return np.abs(1.0 * (predictor > 0) - y)


@step
def _loss(y: Any, predictor: Any) -> Any:
    z, share = np.abs(predictor), _unlikely(y, predictor)
    _, tail, excess = _tail(z)
    return share * (z * z / 2 + log(_ROOT_OF_TWO_PI * (z + excess))) - (1 - share) * log(1 - tail)


class Probit(Binomial):
    title = "Probit regression"
    ratio = ""
    name = "probit"

    @step
    def mean(self, predictor: Any) -> Any:
        tail = _tail(np.abs(predictor))[1]
        return (predictor > 0) * (1 - tail) + (predictor <= 0) * tail

    def link(self, mean: float) -> float:
        return NormalDist().inv_cdf(mean)

    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        return 2 * _loss(y, predictor)

    @step
    def derivatives(self, y: Any, predictor: Any, mean: Any) -> tuple[Any, Any, Any]:
        z, share = np.abs(predictor), _unlikely(y, predictor)
        density, tail, excess = _tail(z)
        inward, outward = z + excess, density / (1 - tail)
        score = (2.0 * (predictor > 0) - 1) * ((1 - share) * outward - share * inward)
        curvature = share * inward * excess + (1 - share) * outward * (outward + z)
        return score, curvature, inward * outward

    @classmethod
    def for_proportions(cls) -> type[Proportion]:
        return ProbitProportion


class ProbitProportion(Probit, Proportion):
    @step
    def deviance(self, y: Any, predictor: Any, mean: Any) -> Any:
        return 2 * (_loss(y, predictor) - entropy(y))
