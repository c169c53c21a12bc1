"""One Newton solver for every model, on a sample in memory or on passes over the table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from streamsim.models.fit import Fit
from streamsim.models.penalty import Step
from streamsim.models.predictor import Predictor
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats

MOST_STEPS = 100
# A gain below this share of `Totals.rounding` is rounding error.
_ROUNDING = 1e-26
_STEP_LENGTHS = (1.0, 0.4, 0.1, 0.02, 2e-3, 1e-4, 1e-6)
# A gain below this share of the objective is lost in its rounding, so the step is just taken.
_UNRESOLVED = 1e-9
_SLOW = 0.05
# A step can lower the objective and yet throw a few rows far out, where they have no curvature.
_OVERSHOT = 10
# Steps that are lost in rounding, and no shorter than the one before, are rounding themselves.
_IDLE_STEPS, _IDLE_SLACK = 5, 1e-6


@dataclass(frozen=True)
class Solution[AnyPredictor: Predictor]:
    """A fit with its sums over some rows."""

    fit: Fit[AnyPredictor]
    totals: Totals
    problem: str | None = None
    """Why this is not the optimum, if it is not."""
    is_stuck: bool = False
    """Whether further steps, on however many rows, would leave the problem as it is."""
    doubt: Floats | float = 0.0
    """Variance that is not the rows' noise, in the coordinates of the step's whitener."""

    @cached_property
    def objective(self) -> float:
        return self.totals.deviance + self.fit.penalty.value(self.fit.predictor, self.totals.weight)

    @cached_property
    def step(self) -> Step:
        return self.fit.penalty.step(self.fit.predictor, self.totals)

    @property
    def to_coefficients(self) -> Floats:
        """From the whitener's coordinates to the coefficients in the user's units."""
        return self.fit.predictor.coefficients().jacobian @ self.step.whitener.T

    def is_optimal(self, tolerance: float) -> bool:
        return self.step.gain <= self.allowed_gain(tolerance)

    def allowed_gain(self, tolerance: float) -> float:
        totals = self.totals
        # Far from the optimum, one row's squared score can dwarf the whole deviance.
        dispersion = min(totals.dispersion, totals.deviance / totals.weight)
        allowed = tolerance * max(dispersion, self.fit.family.least_dispersion)
        return allowed * totals.weight + _ROUNDING * totals.rounding

    def stepped(self, length: float) -> Fit[AnyPredictor]:
        return replace(self.fit, predictor=self.fit.predictor.moved(length * self.step.change))

    def after_step(self, gradient_change: Floats | None = None) -> Solution[AnyPredictor]:
        """Without reading the rows again, for a step so short that the Hessian stays as it is."""
        fit, totals = self.stepped(1.0), self.totals
        if gradient_change is None:
            gradient_change = -(totals.hessian + totals.bend) @ self.step.change
        moved = fit.predictor.parameters - self.fit.predictor.parameters
        fall = float(moved @ (2 * totals.gradient + gradient_change))
        deviance, gradient = max(totals.deviance - fall, 0.0), totals.gradient + gradient_change
        if fit.family.has_even_noise:
            totals = totals._replace(squares=deviance, pearson=deviance)
        return Solution(fit, totals._replace(deviance=deviance, gradient=gradient))


def descend[SomePredictor: Predictor](
    start: Fit[SomePredictor] | Solution[SomePredictor],
    evaluate: Callable[[Fit[SomePredictor], bool], Solution[SomePredictor]],
    tolerance: float,
    bent: bool = False,
    most_steps: int = MOST_STEPS,
    is_close: Callable[[Any], bool] = lambda point: False,
) -> Solution[SomePredictor]:
    """Damped Gauss-Newton, turning to full Newton (`bent`) where that is slow.

    `evaluate(fit, bent)` may improve on the fit it is given. The step left at the end is
    √(n·tolerance) standard errors of a fit to n rows, unless `is_close` accepts a point sooner.
    """
    point, idle = start if isinstance(start, Solution) else evaluate(start, bent), 0
    for count in range(most_steps):
        if point.is_optimal(tolerance) or is_close(point) or idle == _IDLE_STEPS:
            return point
        gain, allowance = point.step.gain, _UNRESOLVED * point.objective
        # Where the loss is nearly straight, the quadratic promises more than there is to gain.
        longest = min(2 * point.objective / gain, 1.0) if point.objective > 0 else 1.0
        for length in _STEP_LENGTHS:
            trial = evaluate(point.stepped(longest * length), bent)
            is_lower = trial.objective < point.objective + (allowance if gain < allowance else 0.0)
            if is_lower and trial.step.gain < _OVERSHOT * max(point.objective, gain):
                break
        else:
            if bent and point.is_optimal(_IDLE_SLACK / point.totals.rows):
                return point
            if bent:
                return replace(point, problem="no step lowers the objective")
            bent, point = True, evaluate(point.fit, True)
            continue
        bent = bent or (count >= 2 and trial.step.gain > _SLOW * gain)
        if point.is_optimal(_IDLE_SLACK / point.totals.rows) and trial.objective >= point.objective:
            idle += trial.step.gain > gain / 2
        point = trial
    return replace(point, problem=f"the optimum was not reached in {most_steps} steps")
