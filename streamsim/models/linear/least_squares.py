"""Linear and ridge regression, which need only the cross-products of their rows."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge, best_strength, kept_covariance
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.models.totals import Totals
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve


@dataclass(frozen=True)
class LeastSquares(Model):
    predictor, penalty = Linear, Ridge
    moments_suffice = True

    def guide(self, rows: Block, previous: Fit | None = None) -> Solution:
        moments = self.moments(rows)
        return self.fit(rows, Population(len(rows), moments.scaling(), [moments]))

    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution:
        folds = table.moments or self.fold_moments(rows)
        moments = reduce(Moments.merge, folds)
        kept, scaling = moments.independent, table.scaling
        strength = self.method.lambda_ or 0.0
        if self.method.lambda_ is None and "lambda_" in self.method.parts.takes:
            strength = best_strength(folds, table, kept)
        covariance, slopes = kept_covariance(moments, scaling, kept), np.zeros(len(kept))
        penalised = covariance[:-1, :-1] + strength * np.eye(kept.sum())
        slopes[kept] = solve(penalised, covariance[:-1, -1])
        intercept = moments.mean[-1] - scaling.project(moments.mean[None, :-1], slopes)[0]
        line = Linear(scaling, slopes, kept, intercept)
        return Solution(Fit(self.family(), line, Ridge(strength)), _totals(line, moments))


def _totals(line: Linear, moments: Moments) -> Totals:
    """What `Fit.totals` would find in the rows, given that its residuals have mean zero."""
    weight, cross = moments.weight, moments.weight * moments.covariance(line.scaling)
    with_residual = cross @ np.append(-line.slopes, 1.0)
    squares = max(with_residual[-1] - line.slopes @ with_residual[:-1], 1e-15 * cross[-1, -1])
    mean = np.append((moments.mean[:-1] - line.scaling.centre) / line.scaling.scale, 1.0)
    hessian = weight * np.outer(mean, mean)
    hessian[:-1, :-1] += cross[:-1, :-1]
    return Totals(
        rows=moments.rows,
        weight=weight,
        deviance=squares,
        squares=squares,
        rounding=cross[-1, -1] + weight * moments.mean[-1] ** 2,
        information=weight,
        pearson=squares,
        gradient=np.append(with_residual[:-1], 0.0),
        hessian=hessian,
    )
