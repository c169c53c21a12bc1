"""Linear and ridge regression, which need only the cross-products of their rows."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.glm import newton_fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge, best_strength, kept_covariance
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.models.rank import are_clear, independent_columns
from streamsim.models.totals import Totals
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve

_REFINED = 1e-9
_LEAST_UNEXPLAINED = 1e-8


@dataclass(frozen=True)
class LeastSquares(Model):
    predictor, penalty = Linear, Ridge
    moments_suffice = True
    exact_slack = 1e-17

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        moments = self.moments(rows)
        return self._solved(rows, [moments], Population(len(rows), moments.scaling()))

    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution:
        return self._solved(rows, table.moments or self.fold_moments(rows), table)

    def trusts(self, folds: list[Moments], rows: Block) -> bool:
        has_intercept = self.schema.intercept
        moments = reduce(Moments.merge, folds).about(has_intercept)
        kept = moments.independent
        if not are_clear(moments, kept):
            return False
        if (kept >= moments.scaling().varies).all():
            return True
        # Rows have to bear out that a column depends on others.
        return bool(
            len(rows)
            and (independent_columns(rows, self.moments(rows), has_intercept) <= kept).all()
        )

    def retuned(self, point: Solution, table: Population) -> Solution:
        if not self._chooses_penalty or self.method.folds:
            return point
        line = point.fit.predictor
        strength = best_strength([_moments(line, point.totals)], table, line.kept)
        return replace(point, fit=replace(point.fit, penalty=Ridge(strength)))

    @property
    def _chooses_penalty(self) -> bool:
        return self.method.lambda_ is None and "lambda_" in self.method.parts.takes

    def _solved(self, rows: Block, folds: list[Moments], table: Population) -> Solution:
        has_intercept, centred = self.schema.intercept, reduce(Moments.merge, folds)
        moments, scaling = centred.about(has_intercept), table.scaling.about(has_intercept)
        kept = (
            moments.independent
            if table.moments
            else independent_columns(rows, centred, has_intercept)
        )
        strength = self.method.lambda_ or 0.0
        if self._chooses_penalty:
            strength = best_strength([fold.about(has_intercept) for fold in folds], table, kept)
        covariance, slopes = kept_covariance(moments, scaling, kept), np.zeros(len(kept))
        penalised = covariance[:-1, :-1] + strength * np.eye(kept.sum())
        slopes[kept] = solve(penalised, covariance[:-1, -1])
        intercept = moments.mean[-1] - scaling.project(moments.mean[None, :-1], slopes)[0]
        line = Linear(scaling, slopes, kept, intercept, None, has_intercept)
        fit = Fit(self.family(), line, Ridge(strength))
        totals = _totals(line, centred)
        has_digits = totals.deviance > _LEAST_UNEXPLAINED * moments.cross[-1, -1]
        if table.moments or (has_digits and are_clear(moments, kept)):
            return Solution(fit, totals)
        # Cross-products have lost digits here, which steps on the rows bring back.
        return newton_fit(rows, fit, None, _REFINED / table.rows)


def _totals(line: Linear, moments: Moments) -> Totals:
    """What `Fit.totals` would find in the rows. With an intercept, residuals have mean zero."""
    weight, cross = moments.weight, moments.weight * moments.covariance(line.scaling)
    with_residual = cross @ np.append(-line.slopes, 1.0)
    squares = max(with_residual[-1] - line.slopes @ with_residual[:-1], 1e-15 * cross[-1, -1])
    mean = np.append((moments.mean[:-1] - line.scaling.centre) / line.scaling.scale, 1.0)
    bias = 0.0 if line.has_intercept else moments.mean[-1] - mean[:-1] @ line.slopes
    squares += weight * bias**2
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
        gradient=np.append(with_residual[:-1], 0.0) + weight * bias * mean,
        hessian=hessian,
    )


def _moments(line: Linear, totals: Totals) -> Moments:
    """The reverse of `_totals`, but for the means."""
    hessian, gradient = totals.hessian, totals.gradient
    if line.mixing is not None:
        unmixing = np.linalg.inv(line.mixing)
        hessian, gradient = unmixing @ hessian @ unmixing.T, unmixing @ gradient
    sums, width = (
        np.block([[hessian, gradient[:, None]], [gradient, totals.deviance]]),
        len(hessian),
    )
    sums -= line.has_intercept * np.outer(sums[-2], sums[-2] / sums[-2, -2])
    to_user = np.zeros((width, width + 1))  # from z, 1 and the residual, to x and y
    to_user[:-1, :-2], to_user[-1] = np.diag(line.scaling.scale), np.append(line.slopes, [0, 1])
    return Moments(totals.rows, totals.weight, np.zeros(width), to_user @ sums @ to_user.T)
