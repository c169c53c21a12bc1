"""A plain in-memory elastic net, and how far a result lies from it. Shares no code with ours."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from streamsim.numerics.arrays import Floats

from .reference_fit import (
    FAMILIES,
    Undecided,
    has_finite_fit,
    independent_columns,
    reference_fit,
)

# In standard errors: a column so near to entering may be kept or not.
VERGE = 0.05


class Problem(NamedTuple):
    model: str
    x: Floats
    y: Floats
    weights: Floats
    offset: Floats

    def standardised(self) -> tuple[Floats, Floats, Floats]:
        """[1, z], with the columns' means and spreads."""
        shifted = self.x - self.x[0]
        mean = np.average(shifted, 0, self.weights)
        spread = np.sqrt(np.average((shifted - mean) ** 2, 0, self.weights))
        spread[spread == 0] = 1.0
        return np.c_[np.ones(len(self.y)), (shifted - mean) / spread], mean + self.x[0], spread


class Gap(NamedTuple):
    """Between a result and the reference, in the unpenalised fit's standard errors."""

    distance: float
    worst: float
    mispicked: list[int]


def elastic_net(
    problem: Problem, z: Floats, strength: float, ratio: float, start: Floats
) -> Floats:
    """Newton's method on the columns that are not 0, which enter and leave one at a time.

    The objective is convex and it ends only at the optimum's conditions, so any start will do.
    """
    family, share = FAMILIES[problem.model], problem.weights / problem.weights.sum()
    coef, is_slope = start.copy(), np.arange(len(start)) > 0
    signs, ridge = np.sign(coef) * is_slope, strength * (1 - ratio) * is_slope
    eta, moved = problem.offset + z @ coef, np.inf

    def pull(length: float = 0.0, step: Floats | float = 0.0, move: Floats | float = 0.0) -> Floats:
        score = family.slopes(problem.y, eta + length * move).score
        return (share * score) @ z - ridge * (coef + length * step) - strength * ratio * signs

    for _ in range(500 + 20 * len(coef)):
        used, step = (signs != 0) | ~is_slope, np.zeros(len(coef))
        rooted = z[:, used] * np.sqrt(share * family.slopes(problem.y, eta).curvature)[:, None]
        prior = np.diag(np.sqrt(ridge[used] + 1e-22 * np.square(rooted).sum(axis=0)))
        factor = np.linalg.qr(np.r_[rooted, prior], "r")
        step[used] = solve_triangular(factor, solve_triangular(factor, pull()[used], "T"))
        move, length = z @ step, 1.0
        with np.errstate(all="ignore"):
            to_zero = np.where(signs * step < 0, -coef / step, np.inf)
        length = min(length, to_zero.min())
        while not family.quadratic and length * np.abs(move).max() > 0.1:
            if pull(length, step, move) @ step > 0:
                break
            length /= 2
        coef, eta = coef + length * step, eta + length * move
        before, moved = moved, np.max(np.abs(move) / (1 + np.abs(eta)) ** (not family.quadratic))
        if length == to_zero.min():
            coef[to_zero.argmin()], signs[to_zero.argmin()], moved = 0.0, 0.0, np.inf
        elif before <= moved < 1e-4 * (np.abs(eta).max() if family.quadratic else 1) or (
            moved < 1e-9 * (eta.std() if family.quadratic else 1)
        ):
            left = pull() * ~used
            if np.abs(left).max() <= strength * ratio * (1 + 1e-6):
                return coef
            signs[np.abs(left).argmax()], moved = np.sign(left[np.abs(left).argmax()]), np.inf
    raise Undecided("the elastic net did not settle")


class Yardstick:
    """The unpenalised fit's errors; or, if it has none, those at the penalised fit."""

    def __init__(self, problem: Problem) -> None:
        self.problem, (self.z, self.mean, self.spread) = problem, problem.standardised()
        self.basis = independent_columns(problem.x)
        self.unpenalised = None
        model, x, y, weights, offset = problem._replace(x=problem.x[:, self.basis])
        if has_finite_fit(model, x, y):
            coef = reference_fit(model, x, y, weights, offset).coef
            level = coef[0] + coef[1:] @ self.mean[self.basis]
            self.unpenalised = offset + level + (x - self.mean[self.basis]) @ coef[1:]

    def gap(self, intercept: float, coef: Floats, strength: float, ratio: float) -> Gap:
        problem, z = self.problem, self.z
        ours = np.r_[intercept + coef @ self.mean, coef * self.spread]
        exact = elastic_net(problem, z, strength, ratio, ours)
        family, weights, own = FAMILIES[problem.model], problem.weights, problem.offset + z @ exact
        eta = own if self.unpenalised is None else self.unpenalised
        score, curvature, variance = family.slopes(problem.y, eta)

        # In independent columns, which also tell how dependent ones shift the predictor.
        columns, root = z[:, [0, *np.add(self.basis, 1)]], np.sqrt(weights * curvature)
        white, factor = np.linalg.qr(columns * root[:, None])
        leverage = np.square(white).sum(axis=1)
        dispersion = (weights @ score**2) / (weights @ variance)
        noise = weights * np.sqrt(score**2 + leverage * dispersion * variance)
        inverse = solve_triangular(factor, np.eye(len(factor)))
        se = np.linalg.norm((columns @ inverse * noise[:, None]) @ inverse.T, axis=0)
        misses = inverse @ (root * (z @ (ours - exact)) @ white) / se

        gradient = weights * family.slopes(problem.y, own).score @ z
        outside = (strength * ratio * weights.sum() - np.abs(gradient)) / np.maximum(
            np.sqrt(noise**2 @ z**2), 1e-300
        )
        inside = np.full(len(exact), np.inf)
        inside[[0, *np.add(self.basis, 1)]] = np.abs(exact[[0, *np.add(self.basis, 1)]]) / se
        is_wrong = ((ours != 0) != (exact != 0)) & (np.where(exact, inside, outside) > VERGE)
        return Gap(np.mean(misses**2), np.abs(misses).max(), np.flatnonzero(is_wrong[1:]).tolist())
