"""From one starting index to its local minimum, with the link profiled out."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.index.likelihood import Likelihood
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.smoothing import Smoother
from streamsim.models.index.smooths import Smooths
from streamsim.models.index.sweep import ONE, SQUARES, Hints, Reading, Sweep
from streamsim.models.spline import Spline
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import NotDefinite, inverse_root, solve

_STEP_LENGTHS = (1.0, 0.4, 0.1, 0.02, 2e-3)
_NEAR = 1e-3  # a step that gains less than this share of the objective
_SLOW = 0.05  # of the gain before: then Gauss-Newton's steps give way to Newton's
_MOST_EXTRAPOLATION = 5  # steps
LEVEL_SCALE = 2.0
"""Of the Cauchy prior on a level's shift of the index: about the width of a link's rise."""
# Below these shares, a gain and a curvature are rounding error.
_ROUNDING, _FLATTEST = 1e-24, 1e-13
_LEAST_INFORMATION = 1e-10  # of a linear term's own, where the link could stand in for it


class Rules(NamedTuple):
    """What stays as it is while the index moves."""

    basis: str
    penalty: float | None
    """λ, if the user gave it."""
    layout: tuple[int, str] | None
    """The number of knots and their spacing, if the user gave either."""
    rows: int
    """The table's."""
    spans: Floats
    """For a column of the index that has two values, their distance; for the others 0."""
    family: Family = SQUARES
    level: float = 0.0
    """About that of a flat link."""
    smooths: Smooths | None = None

    def tuning(self, rows: int) -> Rules:
        """With the smooths' λ chosen for so many rows, or held if there are none."""
        return self._replace(smooths=self.smooths and replace(self.smooths, rows=rows))


@dataclass(frozen=True, eq=False)
class Point:
    """An index with its sweep, and the penalties by which it is judged."""

    swept: SingleIndex
    smoother: Smoother
    rules: Rules
    penalty: float
    noise: float
    """A row's share of the deviance."""
    span: tuple[float, float]
    """The rows' least and greatest index."""

    @staticmethod
    def of(index: SingleIndex, reading: Reading, rules: Rules, hints: Hints) -> Point:
        kind = Smoother if rules.family.has_even_noise else Likelihood
        smoother = kind.of(index, reading.sweep, rules.basis, hints)
        if rules.smooths:  # their columns steer no row onto a bend
            own = len(index.slopes) - rules.smooths.first
            smoother = replace(smoother, slopes=smoother.slopes - own)
        penalty = smoother.for_index() if rules.penalty is None else smoother.bounded(rules.penalty)
        noise = float(smoother.deviance(penalty)) / rules.rows
        point = Point(index, smoother, rules, penalty, noise, (reading.low, reading.high))
        return point._tuned(rules.smooths) if rules.smooths and rules.smooths.rows else point

    def _tuned(self, smooths: Smooths) -> Point:
        """By REML, on Gauss-Newton's quadratic in the linear terms."""
        index, weight, own = self.swept, self.sweep.weight, self.swept.outside
        along = self.smoother.axes.T @ self.sweep.cross(index)
        absorbed = along.T / self.smoother.stiffness(self.penalty) @ along
        hessian = self.sweep.hessian - absorbed + np.diag(self.ridge)
        gradient = self.gradient(self.penalty) + self.smoothing_pull
        turns = self.free[:, : int(index.kept[index.inside].sum()) - 1]
        curvature = self.definite(hessian, turns)
        follows = solve(curvature, turns.T @ hessian[:, own]).T @ turns.T
        hessian = hessian[own, own] - follows @ hessian[:, own]
        hessian += _LEAST_INFORMATION * np.diag(np.diagonal(self.sweep.hessian)[own])
        sums = (self.noise * self.rules.rows, 0.0, self.smoother.explained, 0.0, 0.0)
        totals = Totals(self.sweep.rows, weight, *sums, gradient[own] - follows @ gradient, hessian)
        noise = self.dispersion * self.rules.rows / smooths.rows
        with contextlib.suppress(NotDefinite):
            smooths = smooths.tuned(index, totals, noise)
        return replace(self, rules=self.rules._replace(smooths=smooths))

    @property
    def sweep(self) -> Sweep:
        return self.smoother.sweep

    @cached_property
    def dispersion(self) -> float:
        """What a step of one standard error gains. Under least squares it is the noise."""
        least = self.rules.family.least_dispersion * self.sweep.weight
        return max(self.smoother.dispersion(self.penalty), least) / self.rules.rows

    @property
    def is_bent(self) -> bool:
        return bool(np.ndim(self.sweep.curving))

    def link_change(self, penalty: float) -> Floats:
        return self.smoother.axes @ self.smoother.change(penalty)

    @cached_property
    def index(self) -> SingleIndex:
        """With its best link."""
        return self.swept.with_link_moved(self.link_change(self.penalty))

    @cached_property
    def levels(self) -> Floats:
        """How far each column of two values moves the index, in the prior's scale."""
        return self.swept.slopes * self._reach

    @cached_property
    def level_cost(self) -> float:
        """What their prior adds to the objective, in dispersions."""
        return float(np.log1p(self.levels**2).sum())

    @cached_property
    def _reach(self) -> Floats:
        return self.rules.spans / self.swept.scaling.scale / LEVEL_SCALE

    @cached_property
    def ridge(self) -> Floats:
        """The Cauchy prior on each level, as the ridge that has its gradient here."""
        return self.dispersion * self._reach**2 / (1 + self.levels**2)

    @cached_property
    def smoothing(self) -> Floats:
        """The root of the smooths' penalty."""
        if not self.rules.smooths:
            return np.zeros((0, len(self.ridge)))
        return np.asarray(np.sqrt(self.sweep.weight) * self.rules.smooths.root(self.swept))

    @cached_property
    def smoothing_pull(self) -> Floats:
        return self.smoothing.T @ (self.smoothing @ self.swept.slopes)

    @cached_property
    def stiffness(self) -> Floats:
        """What the penalties add to the slopes' Hessian."""
        return np.diag(self.ridge) + self.smoothing.T @ self.smoothing

    def roughness(self, judge: Self) -> float:
        return float(np.square(judge.smoothing @ self.swept.slopes).sum())

    def objective(self, judge: Self) -> float:
        prior = judge.dispersion * self.level_cost
        return float(self.smoother.objective(judge.penalty) + prior + self.roughness(judge))

    @cached_property
    def freedom(self) -> float:
        """The link's."""
        return float(self.smoother.freedom(self.penalty))

    @property
    def effective_rows(self) -> float:
        return self.smoother.effective_rows

    def criterion(self, effective_rows: float) -> float:
        prior = self.level_cost / self.rules.rows * (self.dispersion / self.noise)
        return float(self.smoother.criterion(self.penalty, effective_rows) + prior)

    def gradient(self, penalty: float) -> Floats:
        """In the slopes, of this point's link, at the residuals of the link that has `penalty`."""
        index, sweep = self.index, self.sweep
        link = (index.steering or index.spline).coefficients
        pull = (link - link[len(link) // 2]) @ self._bend
        pull[index.outside] = sweep.total(index.outside, pulled=True)
        pull -= self.smoothing_pull
        return pull - self.link_change(penalty) @ self.cross - self.ridge * index.slopes

    def hints(self, bent: bool) -> Hints:
        smoother, knots = self.smoother, self.swept.spline.knots
        detail = self.link_change(smoother.loosest) - self.link_change(self.penalty)
        pressure = float(1.5 * smoother.bending(self.penalty) / self.sweep.weight) if bent else None
        tails = smoother.tails if smoother.hints.detail else None
        return Hints(Spline(knots, detail), pressure, smoother.loosest, tails)

    @cached_property
    def cross(self) -> Floats:
        return self.sweep.cross(self.index)

    @cached_property
    def _bend(self) -> Floats:
        return self.sweep.bend(self.swept)

    @cached_property
    def _coupling(self) -> Floats:
        """Between the link, in the smoother's coordinates, and the slopes."""
        return self.smoother.axes.T @ (self.sweep.cross(self.swept) - self.is_bent * self._bend)

    @cached_property
    def hessian(self) -> Floats:
        """In the slopes, with the link following them."""
        absorbed = self._coupling.T / self.smoother.stiffness(self.penalty) @ self._coupling
        return self.sweep.hessian + self.sweep.curving - absorbed + self.stiffness

    @cached_property
    def free(self) -> Floats:
        """An orthonormal basis of the ways in which the slopes can move."""
        return self.swept.directions(self.swept.kept)[: len(self.ridge)]

    def definite(self, hessian: Floats, free: Floats | None = None) -> Floats:
        """In the free directions. Where it curves down, it is taken to curve up as much."""
        free = self.free if free is None else free
        sizes = ((self.sweep.hessian + self.stiffness) @ free * free).sum(axis=0)
        scale = np.sqrt(np.maximum(sizes, self.allowed_gain(1e-12) or 1.0))
        unit = free.T @ hessian @ free / scale / scale[:, None]
        try:
            np.linalg.cholesky(unit - _FLATTEST * np.eye(len(unit)))
        except np.linalg.LinAlgError:
            values, axes = np.linalg.eigh(unit)
            unit = axes * np.maximum(np.abs(values), _FLATTEST) @ axes.T
        return unit * scale * scale[:, None]

    @cached_property
    def whitener(self) -> Floats:
        return inverse_root(self.definite(self.hessian)) @ self.free.T

    @cached_property
    def white_step(self) -> Floats:
        return self.whitener @ self.gradient(self.penalty)

    @property
    def gain(self) -> float:
        return float(self.white_step @ self.white_step + self.smoother.error(self.penalty))

    def is_within(self, slack: float) -> bool:
        return self.gain <= self.allowed_gain(slack)

    def allowed_gain(self, slack: float) -> float:
        """That of a step of √slack standard errors."""
        link = self.swept.spline.coefficients
        rounding = self.smoother.explained + self.sweep.total(ONE) * link[len(link) // 2] ** 2
        return slack * self.dispersion + _ROUNDING * rounding

    @cached_property
    def step(self) -> Floats:
        return self.whitener.T @ self.white_step

    def moved(self, step: Floats) -> SingleIndex:
        follows = -self._coupling @ step / self.smoother.stiffness(self.penalty)
        return self.index.moved(np.append(step, self.smoother.axes @ follows))


Measure = Callable[[SingleIndex, Hints], Point]


def descend(
    point: Point, measure: Measure, is_close: Callable[[Point], bool], most_steps: int
) -> Point:
    """Gauss-Newton's steps, and Newton's once those slow down. λ is chosen again after each."""
    bent, earlier = point.is_bent, None
    for count in range(most_steps):
        if is_close(point):
            break
        before = point.objective(point)
        is_near = point.gain < _NEAR * before
        step = _extrapolated(point, *earlier) if earlier and is_near else point.step
        step = step * min(2 * before / point.gain, 1.0)
        # λ and the index's scale shift under a step, so a short one need not lower the objective.
        allowed = before + is_near * (point.gain + _NEAR**1.5 * before)
        for length in _STEP_LENGTHS:
            with contextlib.suppress(NotDefinite, np.linalg.LinAlgError):  # rows thrown far off
                trial = measure(point.moved(length * step), point.hints(bent))
                if trial.objective(point) < allowed:
                    break
        else:
            if bent:
                break
            bent, earlier, point = True, None, measure(point.index, point.hints(True))
            continue
        earlier = (point, length * step) if point.is_bent else None
        bent = bent or (count >= 1 and trial.gain > _SLOW * point.gain)
        point = trial
    return point


def _extrapolated(point: Point, earlier: Point, taken: Floats) -> Floats:
    """Anderson's step. Newton's does not foresee that λ moves, so it falls short."""
    change = point.whitener @ (point.gradient(point.penalty) - earlier.gradient(earlier.penalty))
    share = change @ point.white_step / (change @ change or 1.0)
    if not -_MOST_EXTRAPOLATION < share < 1:
        return point.step
    return point.step - share * (taken + point.whitener.T @ change)
