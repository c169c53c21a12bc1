"""A penalty on a predictor's parameters, and the step that minimises with it."""

import contextlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.models.predictor import Predictor
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import NotDefinite, inverse_root


class Step(NamedTuple):
    whitener: Floats
    """R with RᵀR the inverse of the penalised Hessian, within the free directions.

    The last rows belong to the reported coefficients, with the nuisance profiled out.
    """
    white: Floats
    """The step in the whitener's coordinates."""

    @property
    def change(self) -> Floats:
        return self.whitener.T @ self.white

    @property
    def gain(self) -> float:
        """How far the objective would fall, were it quadratic."""
        return float(self.white @ self.white)


@dataclass(frozen=True)
class Penalty(ABC):
    """The objective is the mean deviance + ‖root·parameters‖²."""

    strength: float
    """λ."""

    @abstractmethod
    def root(self, predictor: Any) -> Floats: ...

    def value(self, predictor: Predictor, weight: float) -> float:
        return float(np.square(np.sqrt(weight) * self.root(predictor) @ predictor.parameters).sum())

    def step(self, predictor: Predictor, totals: Totals) -> Step:
        root = np.sqrt(totals.weight) * self.root(predictor)
        whitener = _whitener(predictor.free(), totals.hessian + root.T @ root, totals.bend)
        white = whitener @ (totals.gradient - root.T @ (root @ predictor.parameters))
        return Step(whitener, white)

    def state(self) -> dict[str, Any]:
        own = dict(vars(self))
        return {"penalty": own.pop("strength"), **own}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        own = {field.name: state[field.name] for field in fields(cls)[1:] if field.name in state}
        return cls(float(state["penalty"]), **own)


def _whitener(free: Floats, hessian: Floats, bend: Floats | float) -> Floats:
    """With as much of the bend as leaves the Hessian definite."""
    hessian = free.T @ hessian @ free
    for share in (1.0, 0.5) if np.ndim(bend) else ():
        with contextlib.suppress(NotDefinite):
            return inverse_root(hessian + share * (free.T @ bend @ free), ridges=(0.0,)) @ free.T
    return inverse_root(hessian) @ free.T
