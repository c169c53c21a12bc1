"""One Newton solver for every model, on a sample in memory or on passes over the table."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from streamsim.models.fit import Fit, Terms
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import NotDefinite, inverse_root

AnyFit = TypeVar("AnyFit", bound=Fit, covariant=True)
SomeFit = TypeVar("SomeFit", bound=Fit)

MOST_STEPS = 100
# A gain below this share of Σy² is rounding error in the residuals.
_ROUNDING = 1e-26
_STEP_LENGTHS = (1.0, 0.4, 0.1, 0.02, 2e-3, 1e-4, 1e-6)
# A gain below this share of the objective is lost in its rounding, so the step is just taken.
_UNRESOLVED = 1e-9
_SLOW = 0.05


@dataclass(frozen=True)
class Point(Generic[AnyFit]):
    """A fit with its sums over some rows."""

    fit: AnyFit
    terms: Terms

    @cached_property
    def _penalty_root(self) -> Floats:
        return np.sqrt(self.terms.weight) * self.fit.penalty_root()

    @cached_property
    def objective(self) -> float:
        return float(
            self.terms.deviance + np.square(self._penalty_root @ self.fit.parameters).sum()
        )

    @cached_property
    def whitener(self) -> Floats:
        """R with RᵀR the inverse of the penalised Hessian, within the free directions.

        The last rows belong to the reported coefficients, with the nuisance profiled out.
        """
        free, root = self.fit.free(), self._penalty_root
        hessian = free.T @ (self.terms.hessian + root.T @ root) @ free
        if np.ndim(self.terms.curvature):
            curvature = free.T @ self.terms.curvature @ free
            for share in (1.0, 0.5):
                with contextlib.suppress(NotDefinite):
                    return inverse_root(hessian + share * curvature, ridges=(0.0,)) @ free.T
        return inverse_root(hessian) @ free.T

    @cached_property
    def _white_gradient(self) -> Floats:
        root = self._penalty_root
        return self.whitener @ (self.terms.gradient - root.T @ (root @ self.fit.parameters))

    @property
    def step(self) -> Floats:
        return self.whitener.T @ self._white_gradient

    @property
    def gain(self) -> float:
        """How far the objective would fall, were it quadratic."""
        return float(self._white_gradient @ self._white_gradient)

    def is_optimal(self, tolerance: float) -> bool:
        terms = self.terms
        dispersion = max(terms.dispersion, self.fit.family.least_dispersion)
        return self.gain <= tolerance * dispersion * terms.weight + _ROUNDING * terms.rounding


@dataclass(frozen=True)
class Solution(Point[AnyFit]):
    problem: str | None = None
    """Why this is not the optimum, if it is not."""
    is_stuck: bool = False
    """Whether further steps, on however many rows, would leave the problem as it is."""


def descend(
    start: SomeFit,
    evaluate: Callable[[SomeFit, bool], Point[SomeFit]],
    tolerance: float,
    curved: bool = False,
    most_steps: int = MOST_STEPS,
) -> Solution[SomeFit]:
    """Damped Gauss-Newton, turning to full Newton where that is slow.

    `evaluate(fit, curved)` may improve on the fit it is given. The step left at the end is
    √(n·tolerance) standard errors of a fit to n rows.
    """
    point = evaluate(start, curved)
    for count in range(most_steps):
        if point.is_optimal(tolerance):
            return Solution(point.fit, point.terms)
        for length in _STEP_LENGTHS:
            trial = evaluate(point.fit.moved(length * point.step), curved)
            allowance = _UNRESOLVED * point.objective
            if trial.objective < point.objective + (allowance if point.gain < allowance else 0.0):
                break
        else:
            if curved:
                return Solution(point.fit, point.terms, "no step lowers the objective")
            curved, point = True, evaluate(point.fit, True)
            continue
        curved = curved or (count >= 2 and trial.gain > _SLOW * point.gain)
        point = trial
    return Solution(point.fit, point.terms, f"the optimum was not reached in {most_steps} steps")
