"""The lasso's and the elastic net's penalty, and the step that minimises with it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.active_set import Quadratic, minimise
from streamsim.models.linear.predictor import Linear
from streamsim.models.penalty import Penalty, Step
from streamsim.models.predictor import Predictor
from streamsim.models.rank import is_well_conditioned
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.linear_algebra import inverse_root, solve

# Each column pays this share more than the one before, so that of equal ones the first is picked.
_TIE_BREAK = 1e-9
# Keeps the whitener's shape and digits where columns are dependent. It changes no step.
_WHITENING_RIDGE = 1e-10


class Move(NamedTuple):
    change: Floats
    """Of the parameters. It takes a slope exactly to 0."""
    gain: float
    freedom: float
    """The slopes' degrees of freedom where it ends."""


class _SparseStep(Step):
    """Its whitener is that of all columns, so that a fit is measured as if it had no L1 part."""

    move: Move

    @property
    def change(self) -> Floats:
        return self.move.change

    @property
    def gain(self) -> float:
        return self.move.gain


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """λ·(2R·‖slopes‖₁ + (1 − R)·‖slopes‖²), on a line without mixing."""

    l1_ratio: float = 1.0
    abandoned: tuple[tuple[float, float], ...] = ()
    """The λ that were chosen before this one, each with how much better its rival looked."""
    rows: int = 0
    """How many a sample was taken to be worth when it chose λ."""
    path: dict[str, Floats] | None = field(default=None, compare=False)
    """The one that λ was chosen from, if a route has traced it."""

    def root(self, predictor: Predictor) -> Floats:
        return np.sqrt(self.strength * (1 - self.l1_ratio)) * predictor.slope_jacobian()

    def value(self, predictor: Predictor, weight: float) -> float:
        slopes, ridge = predictor.slopes, self.strength * (1 - self.l1_ratio)
        return float(weight * (2 * self._thresholds(slopes) + ridge * abs(slopes)) @ abs(slopes))

    def pull(self, slopes: Floats) -> float:
        """The most by which it offsets a column's mean gradient."""
        return self.strength * (self.l1_ratio + (1 - self.l1_ratio) * float(np.abs(slopes).max()))

    def step(self, predictor: Any, totals: Totals) -> Step:
        move = self.move(predictor, totals)
        used, hessian = _held_hessian(predictor, totals, self._ridge(totals))
        whitener = np.zeros((len(used), len(move.change)))
        whitener[:, used] = root = inverse_root(hessian)
        step = _SparseStep(whitener, root @ (hessian @ move.change[used]))
        step.move = move
        return step

    def move(self, line: Linear, totals: Totals, hint: Floats | None = None) -> Move:
        """To the optimum of the totals' quadratic. `hint` has slopes that lie near it."""
        full, kept = _hessian(totals), np.flatnonzero(line.kept)
        ridge, origin, level = self._ridge(totals), line.slopes[kept], max(full[-1, -1], 1e-300)
        # The intercept is not penalised, so it just follows the slopes.
        means, shift = line.has_intercept * full[-1, kept] / level, totals.gradient[-1] / level
        hessian = full[np.ix_(kept, kept)] - np.outer(level * means, means)
        hessian[np.diag_indices(len(kept))] += ridge
        gradient = totals.gradient[kept] - means * totals.gradient[-1] - ridge * origin
        quadratic = Quadratic(hessian, gradient, origin, _sizes(totals)[kept] + ridge)
        thresholds = totals.weight * self._thresholds(line.slopes)[kept]
        slopes = minimise(quadratic, thresholds, origin if hint is None else hint[kept])

        change, moved = np.zeros(len(full)), slopes - origin
        change[kept], change[-1] = moved, line.has_intercept * shift - means @ moved
        # As terms that cannot cancel: the last is 0 for a slope that keeps its sign.
        held = np.where(slopes, np.sign(slopes) * thresholds, quadratic.pull(slopes))
        gain = quadratic.curvature(moved) + line.has_intercept * shift**2 * level
        gain += 2 * np.maximum(thresholds * np.abs(origin) - held * origin, 0).sum()
        active = np.flatnonzero(slopes)
        shrunk = ridge and ridge * np.square(quadratic.inverse_root(active)).sum()
        return Move(change, float(gain), max(len(active) - shrunk, 0.0))

    def state(self) -> dict[str, Any]:
        return {"penalty": self.strength, "l1_ratio": self.l1_ratio}

    def _ridge(self, totals: Totals) -> float:
        return self.strength * (1 - self.l1_ratio) * totals.weight

    def _thresholds(self, slopes: Floats) -> Floats:
        return self.strength * self.l1_ratio * (1 + _TIE_BREAK * np.arange(len(slopes)))


def penalty_of(fit: Fit) -> ElasticNet:
    assert isinstance(fit.penalty, ElasticNet)
    return fit.penalty


def unpenalised_gain(line: Linear, totals: Totals) -> float:
    """How far the totals' quadratic would fall without any penalty."""
    used, hessian = _held_hessian(line, totals, 0.0)
    return float(totals.gradient[used] @ solve(hessian, totals.gradient[used]))


def _held_hessian(line: Linear, totals: Totals, ridge: float) -> tuple[Ints, Floats]:
    """The parameters that are fitted, and a definite Hessian for them."""
    used = np.flatnonzero(np.append(line.kept, line.has_intercept))
    hessian = _hessian(totals)[np.ix_(used, used)]
    more = ridge * (used < len(line.slopes)) + _WHITENING_RIDGE * _sizes(totals)[used]
    hessian[np.diag_indices(len(used))] += more
    return used, hessian


def _hessian(totals: Totals) -> Floats:
    """With the bend, if that leaves it definite."""
    if np.ndim(totals.bend) and is_well_conditioned(totals.hessian + totals.bend):
        return totals.hessian + totals.bend
    return totals.hessian


def _sizes(totals: Totals) -> Floats:
    """The Hessian's diagonal, but positive for a column that is 0 in these rows."""
    return totals.hessian.diagonal() + _WHITENING_RIDGE * max(totals.information, 1e-100)
