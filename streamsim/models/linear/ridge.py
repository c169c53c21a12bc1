"""The ridge penalty, and its λ by GCV or cross-validation."""

from functools import reduce
from typing import Any

import numpy as np

from streamsim.models.model import Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.penalty import Penalty, Step
from streamsim.models.predictor import Predictor
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.linear_algebra import inverse_root

# On standardised predictors. The low end is no penalty to speak of, even at 10¹² rows.
_PENALTIES = np.logspace(-14, 4, 1801)


class Ridge(Penalty):
    def root(self, predictor: Predictor) -> Floats:
        if not self.strength:
            return np.zeros((0, len(predictor.parameters)))
        return np.sqrt(self.strength) * predictor.slope_jacobian()

    def step(self, predictor: Any, totals: Totals) -> Step:
        """Without products of whole matrices, where the penalty is a diagonal."""
        if not predictor.is_plain or np.ndim(totals.bend):
            return super().step(predictor, totals)
        used = np.flatnonzero(np.append(predictor.kept, predictor.has_intercept))
        ridge = np.append(np.full(len(predictor.slopes), self.strength * totals.weight), 0.0)
        hessian = totals.hessian[np.ix_(used, used)]
        hessian[np.diag_indices(len(used))] += ridge[used]
        whitener = np.zeros((len(used), len(ridge)))
        whitener[:, used] = inverse_root(hessian)
        return Step(whitener, whitener @ (totals.gradient - ridge * predictor.parameters))


def best_strength(folds: list[Moments], table: Population, kept: Bools) -> float:
    folds = [fold for fold in folds if fold.rows]
    if len(folds) > 1:
        error = sum(_held_out(folds, k, table.scaling, kept) for k in range(len(folds)))
    else:
        error = _log_gcv(kept_covariance(folds[0], table.scaling, kept), table.rows)
    return float(_PENALTIES[np.argmin(error)])


def kept_covariance(moments: Moments, scaling: Scaling, kept: Bools) -> Floats:
    used = np.append(kept, True)
    return moments.covariance(scaling)[np.ix_(used, used)]


def _spectrum(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """The predictors' eigenvalues and axes, and the response's covariance with each axis."""
    values, axes = np.linalg.eigh(covariance[:-1, :-1])
    return np.maximum(values, 1e-15)[:, None], axes, (covariance[-1, :-1] @ axes)[:, None]


def _log_gcv(covariance: Floats, rows: int) -> Floats:
    """Up to a constant, which keeps the tiny differences that matter on a large table."""
    values, _, along = _spectrum(covariance)
    explained = along**2 / values
    unexplained = max(covariance[-1, -1] - explained.sum(), 1e-15 * covariance[-1, -1], 1e-300)
    shrunk = _PENALTIES / (values + _PENALTIES)
    freedom_left = max(rows - len(values) - 1, 1)
    misfit = np.log1p((explained * shrunk**2).sum(axis=0) / unexplained)
    return misfit - 2 * np.log1p(shrunk.sum(axis=0) / freedom_left)


def _held_out(folds: list[Moments], k: int, scaling: Scaling, kept: Bools) -> Floats:
    """Fold k's squared error under each penalty, when the others are fitted."""
    training, held = reduce(Moments.merge, folds[:k] + folds[k + 1 :]), folds[k]
    values, axes, along = _spectrum(kept_covariance(training, scaling, kept))
    error = np.vstack([-axes @ (along / (values + _PENALTIES)), np.ones(len(_PENALTIES))])
    gap = ((held.mean - training.mean) / np.append(scaling.scale, 1.0))[np.append(kept, True)]
    second_moments = kept_covariance(held, scaling, kept) + np.outer(gap, gap)
    return held.weight * np.einsum("ij,ij->j", error, second_moments @ error)
