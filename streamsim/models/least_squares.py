"""Linear and ridge regression, which need only the cross-products of their rows."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from streamsim.models.families import Gaussian
from streamsim.models.fit import Fit, Terms
from streamsim.models.glm import GlmFit
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve

# On standardised predictors. The low end is no penalty to speak of, even at 10¹² rows.
_PENALTIES = np.logspace(-14, 4, 1801)


@dataclass(frozen=True)
class Linear(Model):
    def guide(self, rows: Block, previous: Fit | None = None) -> Solution[Fit]:
        moments = self.moments(rows)
        return self.from_moments([moments], Population(len(rows), moments.scaling()))

    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution[Fit]:
        return self.from_moments(self.fold_moments(rows), table)

    def fold_moments(self, rows: Block) -> list[Moments]:
        """One for each fold of a cross-validation, into which rows are dealt in turn."""
        folds = self.method.folds
        if folds is None:
            return [self.moments(rows)]
        return [self.moments(rows[rows.row % folds == fold]) for fold in range(folds)]

    def from_moments(self, folds: list[Moments], table: Population) -> Solution[Fit]:
        moments = reduce(Moments.merge, folds)
        kept, scaling = moments.independent, table.scaling
        covariance = _covariance(moments, scaling, kept)
        penalty = self.penalty(folds, covariance, kept, table)
        slopes = np.zeros(len(kept))
        slopes[kept] = solve(
            covariance[:-1, :-1] + penalty * np.eye(kept.sum()), covariance[:-1, -1]
        )
        intercept = moments.mean[-1] - scaling.project(moments.mean[None, :-1], slopes)[0]
        fit = GlmFit(Gaussian(), scaling, slopes, kept, penalty, intercept)
        return Solution(fit, _terms(fit, moments))

    def penalty(
        self, folds: list[Moments], covariance: Floats, kept: Bools, table: Population
    ) -> float:
        return 0.0


class Ridge(Linear):
    def penalty(
        self, folds: list[Moments], covariance: Floats, kept: Bools, table: Population
    ) -> float:
        if self.method.lambda_ is not None:
            return self.method.lambda_
        folds = [fold for fold in folds if fold.rows]
        if len(folds) > 1:
            error = sum(_held_out(folds, k, table.scaling, kept) for k in range(len(folds)))
        else:
            error = _log_gcv(covariance, table.rows)
        return float(_PENALTIES[np.argmin(error)])


def _terms(fit: GlmFit, moments: Moments) -> Terms:
    """What `fit.terms` would find in the rows, given that its residuals have mean zero."""
    weight, cross = moments.weight, moments.weight * moments.covariance(fit.scaling)
    with_residual = cross @ np.append(-fit.slopes, 1.0)
    squares = max(with_residual[-1] - fit.slopes @ with_residual[:-1], 1e-15 * cross[-1, -1])
    mean = np.append((moments.mean[:-1] - fit.scaling.centre) / fit.scaling.scale, 1.0)
    hessian = weight * np.outer(mean, mean)
    hessian[:-1, :-1] += cross[:-1, :-1]
    return Terms(
        rows=moments.rows,
        weight=weight,
        deviance=squares,
        squares=squares,
        rounding=cross[-1, -1] + weight * moments.mean[-1] ** 2,
        variance=weight,
        pearson=squares,
        gradient=np.append(with_residual[:-1], 0.0),
        hessian=hessian,
        curvature=0.0,
    )


def _covariance(moments: Moments, scaling: Scaling, kept: Bools) -> Floats:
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
    values, axes, along = _spectrum(_covariance(training, scaling, kept))
    error = np.vstack([-axes @ (along / (values + _PENALTIES)), np.ones(len(_PENALTIES))])
    gap = ((held.mean - training.mean) / np.append(scaling.scale, 1.0))[np.append(kept, True)]
    second_moments = _covariance(held, scaling, kept) + np.outer(gap, gap)
    return held.weight * np.einsum("ij,ij->j", error, second_moments @ error)
