"""A linear predictor with an L1 penalty, for any family."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.elastic_net import ElasticNet, penalty_of, unpenalised_gain
from streamsim.models.linear.glm import flat_level, tilt_to
from streamsim.models.linear.path import Measure, Path, on_lattice
from streamsim.models.linear.predictor import Linear
from streamsim.models.model import FINAL_SLACK, PILOT_SLACK, Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import MOST_STEPS, Solution, descend
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import in_least_precision, suits_singles

# A guide's λ is for a table so many times its pilot, since it should keep what the table will.
_GUIDE_ROWS = 10
# Leaves a hundredth of a standard error, so that a twentieth decides whether a slope is 0.
_CHECK_SLACK = 0.01
# Of the deviance. A sample's Hessian cannot tell how much less an unpenalised fit would leave.
_LEAST_SHARE = 0.1
# In BIC: more than a quadratic misjudges a λ whose fit is a few standard errors away.
_CLOSE_CALL = 1.0
# Squared standard errors from its optimum, within which a fit can speak for its λ.
_SETTLED = 0.02


@dataclass(frozen=True)
class Lasso(Model):
    """It fits every column that varies, and lets the penalty decide among dependent ones."""

    predictor, penalty = Linear, ElasticNet
    exact_slack = 1e-17

    @property
    def least_rows(self) -> int:
        return 1 + self.spare_rows

    @property
    def follows_path(self) -> bool:
        return self.method.lambda_ is None

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        scaling = self.moments(rows).scaling()
        if rows.y.min() == rows.y.max():  # no penalty holds the intercept, which would run away
            return self._start(rows, scaling, None)
        start, measure = self._start(rows, scaling, previous), _measure(rows, True)
        return self._tuned(start, measure, _GUIDE_ROWS * len(rows), PILOT_SLACK / len(rows))

    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution:
        is_sample, count = len(rows) < table.rows, table.rows
        slack = FINAL_SLACK if is_sample else self.exact_slack
        count = count if self.method.calibrate else len(rows)
        point = self._start(rows, table.scaling, start)
        return self._tuned(point, _measure(rows, is_sample), count, slack / table.rows)

    def penalised(self, strength: float, moments: Moments, information: float) -> ElasticNet:
        """A path starts where a column needs about one standard error to enter."""
        strength = strength or on_lattice(math.sqrt(max(information, 1e-100) / moments.rows))
        return ElasticNet(strength, self.method.l1_share)

    def fitted_columns(self, moments: Moments, some_rows: Floats) -> Bools:
        return moments.scaling().varies

    def check_slack(self, point: Solution) -> float:
        """Less where the penalty has added to the residuals, and so to the standard errors."""
        added = unpenalised_gain(point.fit.predictor, point.totals)
        share = 1 - added / (point.totals.deviance + 1e-300)
        return _CHECK_SLACK * share if share > _LEAST_SHARE else 0.0

    def retuned(self, point: Solution, table: Population) -> Solution:
        chosen = self._chosen(point, table.rows, None)
        return replace(point, fit=replace(point.fit, penalty=chosen.penalty)) if chosen else point

    def tilted_fit(self, rows: Block, point: Solution) -> Solution:
        return descend(point.fit, tilted_measure(rows, point), FINAL_SLACK / point.totals.rows)

    def with_path(self, point: Solution, table: Population, measure: Measure) -> Solution:
        penalty = penalty_of(point.fit)
        if penalty.path or point.problem or not self.follows_path:
            return point
        penalty = replace(penalty, path=self._path(point, table.rows, measure).table())
        return replace(point, fit=replace(point.fit, penalty=penalty))

    def _path(self, point: Solution, rows: int, measure: Measure | None) -> Path:
        """Only a response of two values cannot be more or less dispersed than its family says."""
        family = point.fit.family
        is_known = family.event_name(None) is not None and not self.schema.weights
        return Path(point, rows, family.dispersion if is_known else None, measure)

    def _chosen(self, point: Solution, rows: int, measure: Measure | None) -> Fit | None:
        """About the fit at the λ to try next, unless the point's is the best.

        A quadratic misjudges another λ a little, so two can each favour themselves, or each other.
        Both are then fitted, and the one that does better by its own account is kept.
        """
        now = penalty_of(point.fit)
        if not self.follows_path or len(now.abandoned) == MOST_STEPS:
            return None
        rival, regret = self._path(point, rows, measure).rival()
        strength, regrets = rival.penalty.strength, dict(now.abandoned)
        is_settled = now.strength in regrets or point.is_optimal(_SETTLED / rows)
        if regret <= -_CLOSE_CALL * is_settled or regrets.get(strength, -math.inf) >= regret:
            return None
        abandoned = (*now.abandoned, (now.strength, regret if is_settled else -math.inf))
        return replace(rival, penalty=ElasticNet(strength, now.l1_ratio, abandoned))

    def _tuned(self, start: Solution, measure: Measure, rows: int, tolerance: float) -> Solution:
        def settled(point: Solution, aim: Fit | None) -> Solution:
            if aim:  # which its quadratic may have thrown far out, for a rare level
                here = Solution(replace(point.fit, penalty=aim.penalty), point.totals)
                point = min(here, measure(aim, False), key=lambda at: at.objective)
            return descend(point, measure, tolerance)

        point = settled(start, self._chosen(start, rows, measure))
        while not point.problem and (better := self._chosen(point, rows, measure)):
            point = settled(point, better)
        if point.problem:
            return point
        point = point.after_step()  # a whole step makes the zeros exact
        penalty = ElasticNet(point.fit.penalty.strength, self.method.l1_share, rows=rows)
        return replace(point, fit=replace(point.fit, penalty=penalty))

    def _start(self, rows: Block, scaling: Scaling, earlier: Fit | None) -> Solution:
        """An earlier fit, or the one without slopes, with the least λ that keeps it so."""
        has_intercept, ratio = self.schema.intercept, self.method.l1_share
        kept = scaling.varies | ((scaling.centre != 0) & (not has_intercept))
        family, level, _ = flat_level(self, rows)
        scaling, level = scaling.about(has_intercept), level * has_intercept
        line = Linear(scaling, np.zeros(len(kept)), kept, level, None, has_intercept)
        fit = Fit(family, line, ElasticNet(self.method.lambda_ or 0.0, ratio))
        if earlier and earlier.family == family:
            strength = self.method.lambda_ or earlier.penalty.strength
            line = earlier.predictor.rescaled(scaling, kept)
            warm = Fit(family, line, ElasticNet(strength, ratio))
            if strength and warm.deviance(rows) < fit.deviance(rows):  # a far row can spoil it
                return Solution(warm, warm.totals(rows))
        totals = fit.totals(rows)
        top = float(np.abs(totals.gradient[:-1]).max()) / totals.weight / ratio
        penalty = ElasticNet(self.method.lambda_ or on_lattice(top or 1.0, 1), ratio)
        return Solution(replace(fit, penalty=penalty), totals)


def _measure(rows: Block, may_be_rough: bool) -> Measure:
    """Hessians are in single precision for as long as the last one would have allowed it."""
    is_rough = False

    def measure(fit: Fit, bent: bool) -> Solution:
        nonlocal is_rough
        totals = in_least_precision(
            lambda precision: fit.totals(rows, False, precision), lambda t: t.hessian, is_rough
        )
        is_rough = may_be_rough and suits_singles(totals.hessian)
        return Solution(fit, totals)

    return measure


def tilted_measure(rows: Block, point: Solution) -> Measure:
    """Of these rows' objective, tilted to have the value and the gradient of a table's point."""
    tilt, measure = tilt_to(point, rows), _measure(rows, True)
    return lambda fit, bent: Solution(fit, tilt(fit, measure(fit, bent).totals))
