"""A linear predictor for any family, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamsim.compiled.primitives import LARGEST_EXPONENT
from streamsim.interface.errors import DataError
from streamsim.models.families.family import Family
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge, kept_covariance
from streamsim.models.linear.separation import runaway_rows, separation
from streamsim.models.model import PILOT_SLACK, Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution, descend
from streamsim.models.rank import independent_columns, is_well_conditioned
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import NARROW
from streamsim.numerics.linear_algebra import solve
from streamsim.numerics.precision import Precision, in_least_precision, suits_singles

# Tight enough that only a runaway still takes long steps; loose enough that it has not underflowed.
_SEPARATION_SLACK = 1e-5
_SHORT_MOVE = 0.01
_LARGEST_INTERCEPT = LARGEST_EXPONENT - 30
_WARM_STEPS = 10


@dataclass(frozen=True)
class Glm(Model):
    predictor, penalty = Linear, Ridge
    exact_slack = 1e-17

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        moments = self._rough_moments(rows)
        flat, information = self._flat(
            rows, moments.scaling(), independent_columns(rows, moments, self.schema.intercept)
        )
        # About one row's worth of ridge keeps a separated pilot finite.
        flat = replace(flat, penalty=Ridge(max(flat.penalty.strength, information / len(rows))))
        if rows.y.min() == rows.y.max():  # no ridge holds the intercept, which would run away
            return Solution(flat, flat.totals(rows))
        # The pilot's own error is one squared standard error for each column.
        slack = PILOT_SLACK * max(len(self.columns) / 10, 1)
        return newton_fit(rows, flat, previous, slack / len(rows), suits_singles(moments.cross))

    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution:
        moments, is_sample = self._rough_moments(rows), len(rows) < table.rows
        flat, _ = self._flat(
            rows, table.scaling, independent_columns(rows, moments, self.schema.intercept)
        )
        is_rough = is_sample and suits_singles(moments.cross)
        solution = newton_fit(rows, flat, start, _SEPARATION_SLACK / table.rows, is_rough)
        problem, move = self._separation(solution, rows)
        if problem:
            return replace(solution, problem=problem, is_stuck=True)
        # A small gain can hide a long way to go: for a far row, or for rows with little weight.
        if is_sample and not solution.problem and np.abs(move).max() < _SHORT_MOVE:
            return solution
        return newton_fit(rows, solution.fit, None, self.exact_slack / table.rows, is_rough)

    def tilted_fit(self, rows: Block, point: Solution) -> Solution:
        line, tilt = point.fit.predictor, tilt_to(point, rows)
        flat = replace(self._flat(rows, line.scaling, line.kept)[0], family=point.fit.family)
        return newton_fit(rows, flat, point.fit, self.exact_slack / point.totals.rows, tilt=tilt)

    def _separation(self, solution: Solution, rows: Block) -> tuple[str | None, Floats]:
        """Why no fit is finite, if none is; and how far the next step moves each row."""
        runaway, move = runaway_rows(solution, rows)
        if solution.fit.penalty.strength or not runaway.any():
            return None, move
        line, step = solution.fit.predictor, solution.step.change
        return separation(line, rows, runaway, step, self.schema), move

    def _rough_moments(self, rows: Block) -> Moments:
        """Good enough to standardise by, and to tell which columns are independent."""

        def compute(precision: Precision) -> Moments:
            return self.moments(rows) if precision is np.float64 else Moments.of(rows, precision)

        return in_least_precision(compute, lambda moments: moments.cross, rows.x.shape[1] > NARROW)

    def _flat(self, rows: Block, scaling: Scaling, kept: Bools) -> tuple[Fit[Linear], float]:
        """The fit without slopes, and a row's information under it."""
        family, intercept, information = flat_level(self, rows)
        line = Linear(scaling, np.zeros(len(kept)), kept, intercept)
        if not self.schema.intercept:
            line = _through_zero(line, rows)
        return Fit(family, line, Ridge(self.method.lambda_ or 0.0)), information


def tilt_to(point: Solution, rows: Block) -> Callable[[Fit[Linear], Totals], Totals]:
    """Adds to these rows' objective the plane that gives it the point's value and gradient."""
    line, table, own = point.fit.predictor, point.totals, point.fit.totals(rows)
    gap = line.unmixed_gradient(table.gradient - own.gradient)

    def tilt(fit: Fit[Linear], totals: Totals) -> Totals:
        fall = 2 * float(gap @ (fit.predictor.unmixed - line.unmixed))
        return totals._replace(
            deviance=totals.deviance + table.deviance - own.deviance - fall,
            gradient=totals.gradient + fit.predictor.mixed(gap),
        )

    return tilt


def flat_level(model: Model, rows: Block) -> tuple[Family, float, float]:
    """The family, about the intercept of a fit without slopes, and a row's information under it."""
    family = model.family_for(rows.y)
    y = family.encode(rows.y)
    if family.has_even_noise:
        y = rows.less_offset(y)
        return family, float(np.average(y, weights=rows.weight)), 1.0
    mean = float(np.average(y, weights=rows.weight))
    if y.min() == y.max():  # a stream's first rows: keep the intercept finite
        mean = abs(y[0] - 0.1 / len(rows))
    intercept = family.link(mean)
    if abs(intercept) > _LARGEST_INTERCEPT:
        raise DataError(f"the response's mean is {mean:.1g}, too far from 1. Change its unit")
    information = family.derivatives(mean, intercept, mean)[2]
    if rows.offset is not None:
        peak = rows.offset.max()
        intercept -= peak + np.log(np.average(np.exp(rows.offset - peak), weights=rows.weight))
    return family, intercept, information


def _through_zero(flat: Linear, rows: Block) -> Linear:
    """The nearest line without an intercept."""
    moments, scaling, kept = Moments.of(rows), flat.scaling.about(False), flat.kept
    squares = kept_covariance(moments.about(False), scaling, kept)[:-1, :-1]
    slopes = np.zeros(len(kept))
    slopes[kept] = flat.intercept * solve(squares, (moments.mean[:-1] / scaling.scale)[kept])
    return Linear(scaling, slopes, kept, 0.0, has_intercept=False)


def newton_fit(
    rows: Block,
    start: Fit[Linear],
    earlier: Fit | None,
    tolerance: float,
    is_rough: bool = False,
    tilt: Callable[[Fit[Linear], Totals], Totals] = lambda fit, totals: totals,
) -> Solution[Linear]:
    """From an earlier fit if that gets there quickly, else from `start`."""

    def evaluate(fit: Fit[Linear], bent: bool) -> Solution[Linear]:
        totals = in_least_precision(partial(fit.totals, rows, False), lambda t: t.hessian, is_rough)
        used = np.ix_(*2 * [fit.predictor.used])
        root = np.sqrt(totals.weight) * fit.penalty.root(fit.predictor)
        if is_well_conditioned((totals.hessian + root.T @ root)[used]):
            return Solution(fit, tilt(fit, totals))
        curvature = rows.weights() * fit.derivatives(rows)[1]
        fit = replace(fit, predictor=fit.predictor.conditioned(rows, curvature))
        return Solution(fit, tilt(fit, fit.totals(rows)))

    if earlier and earlier.family == start.family:
        line = earlier.predictor.rescaled(start.predictor.scaling, start.predictor.kept)
        warm = replace(start, predictor=line)
        if warm.deviance(rows) < start.deviance(rows):  # one far row can make it far worse
            solution = descend(warm, evaluate, tolerance, False, _WARM_STEPS)
            if not solution.problem:
                return solution
    return descend(start, evaluate, tolerance)
