"""A linear predictor for any family, by Newton's method."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge
from streamsim.models.model import PILOT_SLACK, Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution, descend
from streamsim.numerics.arrays import Bools
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import NARROW
from streamsim.numerics.precision import Precision, in_least_precision, suits_singles

# Tight enough that only a runaway still takes long steps; loose enough that it has not underflowed.
_SEPARATION_SLACK = 1e-5
_RUNAWAY_STEP = 0.3
_WARM_STEPS = 10


@dataclass(frozen=True)
class Glm(Model):
    predictor, penalty = Linear, Ridge
    exact_slack = 1e-17

    def guide(self, rows: Block, previous: Fit | None = None) -> Solution:
        moments = self._rough_moments(rows)
        flat, information = self._flat(rows, moments.scaling(), moments.independent)
        # About one row's worth of ridge keeps a separated pilot finite.
        flat = replace(flat, penalty=Ridge(max(flat.penalty.strength, information / len(rows))))
        # The pilot's own error is one squared standard error for each column.
        slack = PILOT_SLACK * max(len(self.columns) / 10, 1)
        return _descend(rows, flat, previous, slack / len(rows), suits_singles(moments.cross))

    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution:
        moments, is_sample = self._rough_moments(rows), len(rows) < table.rows
        flat, _ = self._flat(rows, table.scaling, moments.independent)
        is_rough = is_sample and suits_singles(moments.cross)
        solution = _descend(rows, flat, start, _SEPARATION_SLACK / table.rows, is_rough)
        if separation := self._separation(solution, rows):
            return replace(solution, problem=separation, is_stuck=True)
        if solution.problem or is_sample:
            return solution
        return _descend(rows, solution.fit, None, self.exact_slack / table.rows)

    def _rough_moments(self, rows: Block) -> Moments:
        """Good enough to standardise by, and to tell which columns are independent."""

        def compute(precision: Precision) -> Moments:
            return self.moments(rows) if precision is np.float64 else Moments.of(rows, precision)

        return in_least_precision(compute, lambda moments: moments.cross, rows.x.shape[1] > NARROW)

    def _separation(self, solution: Solution, rows: Block) -> str | None:
        """Under separation the gradient vanishes, yet each step moves some rows on by about 1."""
        step = solution.step.change
        movement = solution.fit.predictor.scaling.project(rows.x, step[:-1]) + step[-1]
        if np.abs(movement).max() < _RUNAWAY_STEP:
            return None
        size = np.abs(step[:-1])
        names = [f'"{self.columns[j]}"' for j in np.argsort(-size) if size[j] >= 0.3 * size.max()]
        cause = ", ".join(names[:5]) + (" and others" if len(names) > 5 else "")
        cause += f" in these {len(rows)} rows" if len(rows) < 20 * len(size) else ""
        return (
            f"perfect separation by {cause}: some responses are predicted exactly, so no finite "
            "coefficients fit best. Leave the column out, or add a penalty with --lambda"
        )

    def _flat(self, rows: Block, scaling: Scaling, kept: Bools) -> tuple[Fit[Linear], float]:
        """The fit without slopes, and a row's information under it."""
        family = self.family.of(np.append(rows.y, self.classes))
        y = family.encode(rows.y)
        mean = float(np.average(y, weights=rows.weight))
        if y.min() == y.max():  # a stream's first rows: keep the intercept finite
            mean = abs(y[0] - 0.1 / len(rows))
        intercept = family.link(mean)
        information = family.derivatives(mean, intercept, mean)[2]
        if rows.offset is not None:
            peak = rows.offset.max()
            intercept -= peak + np.log(np.average(np.exp(rows.offset - peak), weights=rows.weight))
        line = Linear(scaling, np.zeros(len(kept)), kept, intercept)
        return Fit(family, line, Ridge(self.method.lambda_ or 0.0)), information


def _descend(
    rows: Block, start: Fit[Linear], earlier: Fit | None, tolerance: float, is_rough: bool = False
) -> Solution[Linear]:
    """From an earlier fit if that gets there quickly, else from `start`."""

    def evaluate(fit: Fit[Linear], bent: bool) -> Solution[Linear]:
        compute = partial(fit.totals, rows, False)
        return Solution(fit, in_least_precision(compute, lambda found: found.hessian, is_rough))

    if earlier and earlier.family == start.family:
        warm = earlier.predictor.rescaled(start.predictor.scaling, start.predictor.kept)
        solution = descend(replace(start, predictor=warm), evaluate, tolerance, False, _WARM_STEPS)
        if not solution.problem:
            return solution
    return descend(start, evaluate, tolerance)
