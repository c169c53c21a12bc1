"""The lasso's fits along a lattice of λ, and the criterion that chooses among them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.elastic_net import penalty_of, unpenalised_gain
from streamsim.models.linear.predictor import Linear
from streamsim.models.newton import Solution, descend
from streamsim.models.penalty import Penalty
from streamsim.numerics.arrays import Floats

Measure = Callable[[Fit, bool], Solution]

_PER_DECADE = 20
# A path ends where the penalty offsets less than this many standard errors of any gradient.
_LEAST_PULL = 0.01
# A quadratic serves while the linear predictor has moved by less, in root mean square.
_REACH = 0.1
# Of the deviance that a quadratic starts from. Less is lost in the subtraction.
_LEAST_DEVIANCE = 1e-14
# More columns than this seldom leave as λ falls, unless others enter.
_LEAVING = 5


class Stop(NamedTuple):
    """The fit at one λ."""

    fit: Fit[Linear]
    deviance: float
    freedom: float
    is_near: bool
    """Whether it lies within the reach of the quadratic that gave it."""


def on_lattice(strength: float, steps: int = 0) -> float:
    """The same λ are tried whatever the sample, so that the table alone decides among them."""
    return 10 ** ((round(_PER_DECADE * math.log10(strength)) + steps) / _PER_DECADE)


@dataclass(frozen=True)
class Path:
    """Walks both ways from a point, on its quadratic and then on those that `measure` gives.

    Without `measure`, it ends at the first fit that is beyond the point's reach.
    """

    point: Solution[Linear]
    rows: int
    """How many the totals stand for."""
    dispersion: float | None = None
    """Where it is known."""
    measure: Measure | None = None

    def rival(self) -> tuple[Fit[Linear], float]:
        """The best fit at another λ, and by how much it beats the point's own.

        One with the same columns counts only if it is better, since that is never in doubt.
        """
        own, stops = self._own, self._stops(prunes=True)
        is_on_path = any(stop.fit.penalty == own.fit.penalty for stop in stops)
        to_beat = self._criterion(own) if is_on_path else np.inf
        rivals = [
            stop
            for stop in stops
            if stop.fit.penalty != own.fit.penalty
            and (abs(stop.freedom - own.freedom) > 0.5 or self._criterion(stop) < to_beat)
        ]
        best = min(rivals, key=self._criterion, default=own)
        return best.fit, to_beat - self._criterion(best) if rivals else -np.inf

    def table(self) -> dict[str, Floats]:
        """In the user's units, from the largest λ down."""
        stops, chosen = self._stops(prunes=False) or [self._own], self._criterion(self._own)
        lines = [stop.fit.predictor for stop in stops]
        coef = np.array([line.slopes / line.scaling.scale for line in lines]) + 0.0
        return {
            "lambda": np.array([stop.fit.penalty.strength for stop in stops]),
            "df": np.array([stop.freedom for stop in stops], float),
            "deviance": np.array([stop.deviance for stop in stops]),
            "bic": np.array([self._criterion(stop) - chosen for stop in stops]),
            "intercept": [line.intercept for line in lines] - coef @ lines[0].scaling.centre,
            "coef": coef,
        }

    @cached_property
    def _own(self) -> Stop:
        return self._stop(self.point, self.point.fit.penalty.strength, None)

    def _criterion(self, stop: Stop) -> float:
        """BIC, but for a constant. Its last factor matters only where rows are few."""
        spare = max(self.rows - stop.freedom - 2, 1e-3)
        return self._misfit(stop) + math.log(self.rows) * stop.freedom * self.rows / spare

    def _hope_below(self, stop: Stop) -> float:
        """The criterion that no smaller λ will beat.

        A deviance that levels off can fall twice as far as its quadratic, and columns can leave.
        """
        deviance = max(self.point.totals.deviance - 2 * self._to_gain, 0.0)
        freedom = max(stop.freedom - _LEAVING, 0.0)
        return self._criterion(stop._replace(deviance=deviance, freedom=freedom))

    @cached_property
    def _to_gain(self) -> float:
        return unpenalised_gain(self.point.fit.predictor, self.point.totals)

    def _misfit(self, stop: Stop) -> float:
        """−2 log likelihood, with a dispersion that is known or else follows the deviance."""
        own = self.point.totals.deviance + self.point.allowed_gain(0.0) + 1e-300
        if self.dispersion:
            return (stop.deviance - own) / self._noise(own)
        return own / self._noise(own) * math.log(max(stop.deviance / own, _LEAST_DEVIANCE))

    def _noise(self, deviance: float) -> float:
        """What a column without any effect takes off the deviance, on average."""
        totals = self.point.totals
        dispersion = self.dispersion or totals.dispersion * deviance / (totals.deviance + 1e-300)
        dispersion = max(dispersion, self.point.fit.family.least_dispersion, 1e-300)
        return dispersion * totals.weight / self.rows + self.point.allowed_gain(0.0)

    def _stops(self, prunes: bool) -> list[Stop]:
        """From the least λ that keeps no column, down. `prunes` those that cannot be best."""
        stops: list[Stop] = []
        least = np.inf
        for stop in self._walk(count(0, -1)):
            if self._is_past_the_end(stop) or (prunes and self._hope_below(stop) > least):
                break
            stops.append(stop)
            least = min(least, self._criterion(stop))
        for stop in self._walk(count(1)):
            if (stops and not stops[0].freedom) or (prunes and self._misfit(stop) > least):
                break
            if not self._is_past_the_end(stop):
                stops.insert(0, stop)
                least = min(least, self._criterion(stop))
        empty = sum(not stop.fit.predictor.slopes.any() for stop in stops)
        return stops[max(empty - 1, 0) :]

    def _is_past_the_end(self, stop: Stop) -> bool:
        line, penalty, totals = stop.fit.predictor, penalty_of(stop.fit), self.point.totals
        error = math.sqrt(self._noise(stop.deviance) * totals.information) / totals.weight
        if line.kept.sum() > self.rows - 3 and stop.freedom > self.rows / 2:
            return True  # on the way to a perfect fit, which no criterion can judge
        if not line.slopes.any():  # a column may have no gradient at all
            return penalty.strength < _LEAST_PULL * error * _LEAST_DEVIANCE
        return penalty.pull(line.slopes) < _LEAST_PULL * error

    def _walk(self, steps: Iterator[int]) -> Iterator[Stop]:
        anchor, hint = self.point, self._own.fit.predictor.slopes
        for step in steps:
            strength = on_lattice(self.point.fit.penalty.strength, step)
            stop = self._stop(anchor, strength, hint)
            if self.measure and not stop.is_near:
                anchor = _nearer(anchor, stop.fit.penalty, self.measure)
                if anchor.problem:
                    return
                stop = self._stop(anchor, strength, None)
            yield stop
            if not (stop.is_near or self.measure):
                return
            hint = stop.fit.predictor.slopes

    def _stop(self, anchor: Solution[Linear], strength: float, hint: Floats | None) -> Stop:
        fit, totals = anchor.fit, anchor.totals
        penalty = replace(penalty_of(fit), strength=strength)
        change, _, freedom = penalty.move(fit.predictor, totals, hint)
        fall = float(change @ (2 * totals.gradient - (totals.hessian + totals.bend) @ change))
        deviance = max(totals.deviance - fall, _LEAST_DEVIANCE * totals.deviance)
        fit = replace(fit, predictor=fit.predictor.moved(change), penalty=penalty)
        return Stop(fit, deviance, freedom, _is_near(anchor, change))


def _nearer(anchor: Solution, penalty: Penalty, measure: Measure) -> Solution:
    """A point whose quadratic reaches this penalty's optimum."""
    start = Solution(replace(anchor.fit, penalty=penalty), anchor.totals)
    end = descend(start, measure, 0.0, is_close=lambda at: _is_near(at, at.step.change))
    return replace(end)  # without its step, which holds a square matrix


def _is_near(anchor: Solution, change: Floats) -> bool:
    hessian = anchor.totals.hessian
    is_short = change @ hessian @ change <= _REACH**2 * hessian[-1, -1]
    return bool(anchor.fit.family.has_even_noise or is_short)
