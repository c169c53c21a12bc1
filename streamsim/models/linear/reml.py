"""Restricted maximum likelihood for diagonal penalties on a quadratic, by Newton's method."""

from typing import NamedTuple

import numpy as np

from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.linear_algebra import inverse_root

_MOST_STEPS, _LONGEST_STEP = 80, 4.0
# Of the criterion, in log λ. It is about the degrees of freedom that are still to gain or lose.
_LEVEL = 1e-7
# Of log λ, from the usual start. Rows within a small part of the knots need a far smaller λ, and
# the criterion is level on the way there.
_DROPS = (0.0, 10.0, 20.0, 30.0)


class Quadratic(NamedTuple):
    """A step s from `parameters` changes the deviance by sᵀ·hessian·s − 2·gradientᵀ·s."""

    hessian: Floats
    gradient: Floats
    parameters: Floats
    deviance: float
    rounding: float
    """Of the deviance."""

    def profiled(self, kept: Bools) -> Quadratic:
        """With the other parameters at their best."""
        root = inverse_root(self.hessian[np.ix_(~kept, ~kept)])
        cross, white = root @ self.hessian[np.ix_(~kept, kept)], root @ self.gradient[~kept]
        hessian = self.hessian[np.ix_(kept, kept)] - cross.T @ cross
        gradient, deviance = self.gradient[kept] - white @ cross, self.deviance - white @ white
        return Quadratic(hessian, gradient, self.parameters[kept], float(deviance), self.rounding)


class _Criterion(NamedTuple):
    """−2 log restricted likelihood, with its derivatives in the logs of the λ."""

    value: float
    gradient: Floats
    hessian: Floats
    noise: float


def best_strengths(
    fit: Quadratic, roughness: Floats, ranges: Floats, rows: int, noise: float | None
) -> tuple[Floats, float]:
    """A λ for each row of `roughness`, within its range; and the noise, if that was to be found."""
    is_bent = np.asarray(roughness.any(axis=0))
    fit, roughness = fit.profiled(is_bent), roughness[:, is_bent]
    freedom, (least, logs, most) = max(rows - int((~is_bent).sum()), 1), np.log(ranges).T
    starts = [logs - drop for drop in _DROPS]
    tried = [_criterion(fit, np.exp(at)[:, None] * roughness, freedom, noise) for at in starts]
    logs, here = min(zip(starts, tried, strict=True), key=lambda pair: pair[1].value)
    for _ in range(_MOST_STEPS):
        is_free = np.where(here.gradient > 0, logs > least, logs < most)
        is_free &= np.abs(here.gradient) > _LEVEL
        if not is_free.any():
            break
        step = np.zeros(len(logs))
        step[is_free] = _descent(here.hessian[np.ix_(is_free, is_free)], here.gradient[is_free])
        for length in (1.0, 0.3, 0.1, 0.01):
            moved = np.clip(logs + length * step, least, most)
            trial = _criterion(fit, np.exp(moved)[:, None] * roughness, freedom, noise)
            # Close to the optimum, the value's rounding hides what the gradient still shows.
            is_level = np.abs(trial.gradient[is_free]).max() < np.abs(here.gradient[is_free]).max()
            if trial.value < here.value + is_level * (1e-6 + 1e-13 * abs(here.value)):
                break
        else:
            break
        logs, here = moved, trial
    return np.exp(logs), here.noise


def _descent(hessian: Floats, gradient: Floats) -> Floats:
    """Newton's step, turned downhill where the criterion is concave."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(hessian)), np.abs(gradient) / _LONGEST_STEP))
    values, axes = np.linalg.eigh(hessian * scale * scale[:, None])
    step = -scale * (axes @ ((scale * gradient) @ axes / np.maximum(np.abs(values), 0.05)))
    return np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)


def _criterion(fit: Quadratic, penalties: Floats, freedom: int, noise: float | None) -> _Criterion:
    stiffness = penalties.sum(axis=0)
    root = inverse_root(fit.hessian + np.diag(stiffness))
    inverse = root.T @ root
    best = inverse @ (fit.gradient + fit.hessian @ fit.parameters)
    step, rough = best - fit.parameters, penalties @ np.square(best)
    change = float(step @ (fit.hessian @ step - 2 * fit.gradient) + rough.sum())
    if noise is None:
        noise = max(fit.deviance + change, fit.rounding, 1e-300) / freedom
        misfit = freedom * np.log(noise)
    else:
        misfit = change / noise
    value = misfit - 2 * np.log(np.diagonal(root)).sum() - np.log(stiffness).sum()
    shares, pulls = penalties / stiffness, penalties * best
    gradient = rough / noise + penalties @ np.diagonal(inverse) - shares.sum(axis=1)
    hessian = np.diag(gradient) + shares @ shares.T - penalties @ np.square(inverse) @ penalties.T
    return _Criterion(value, gradient, hessian - 2 * pulls @ inverse @ pulls.T / noise, noise)
