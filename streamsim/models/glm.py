"""Generalised linear models: the fit that they share, and logistic and Poisson regression."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from streamsim.models.families import Binomial, Family, Poisson
from streamsim.models.fit import Coefficients, Fit
from streamsim.models.model import PILOT_SLACK, Model, Population
from streamsim.models.moments import Scaling
from streamsim.models.newton import Point, Solution, descend
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import cheaply, suits_singles
from streamsim.numerics.rowmatrix import RowMatrix

# Tight enough that only a runaway still takes long steps; loose enough that it has not underflowed.
_SEPARATION_SLACK = 1e-5
_RUNAWAY_STEP = 0.3
_WARM_STEPS = 10


@dataclass(frozen=True)
class GlmFit(Fit):
    kind: ClassVar[str] = "glm"
    own_leverage: ClassVar[float] = 0.0
    intercept: float

    @property
    def parameters(self) -> Floats:
        return np.append(self.slopes, self.intercept)

    def moved(self, step: Floats) -> Self:
        return replace(self, slopes=self.slopes + step[:-1], intercept=self.intercept + step[-1])

    def directions(self, columns: Bools) -> Floats:
        return np.eye(len(columns) + 1)[:, np.append(columns, True)]

    def penalty_root(self) -> Floats:
        return np.sqrt(self.penalty) * np.eye(len(self.slopes), len(self.slopes) + 1)

    def predictor(self, x: Floats) -> Floats:
        return self.scaling.project(x, self.slopes) + self.intercept

    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        z = self.scaling.apply(x, spare=1)
        z[-1] = 1.0
        return RowMatrix(z), self.parameters @ z

    def control_features(self, rows: Block) -> RowMatrix:
        """z and 1, both again times v, then y and μ."""
        width = len(self.parameters)
        features = self.scaling.apply(rows.x, spare=width + 3)
        features[width - 1] = 1.0
        predictor = self.parameters @ features[:width]
        mean = self.family.mean(predictor if rows.offset is None else predictor + rows.offset)
        np.multiply(features[:width], self.family.variance(mean), out=features[width:-2])
        features[-2], features[-1] = rows.y, mean
        return RowMatrix(features)

    def coefficients(self) -> Coefficients:
        to_user = np.diag(np.append(1 / self.scaling.scale, 1.0))
        to_user[-1, :-1] = -self.scaling.centre / self.scaling.scale
        return Coefficients(to_user @ self.parameters, to_user)

    def link(self) -> dict[str, Any]:
        return {"intercept": float(self.intercept)}

    def gradient_total(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        return dense, np.empty(0)

    def state(self) -> dict[str, Any]:
        return {"intercept": float(self.intercept)}

    @classmethod
    def from_state(cls, shared: dict[str, Any], own: dict[str, Any]) -> Self:
        return cls(**shared, intercept=float(own["intercept"]))

    def rescaled(self, scaling: Scaling, kept: Bools) -> Self:
        """The same model on another standardisation, less the columns that are not kept."""
        intercept = self.predictor(scaling.centre[None])[0]
        slopes = self.slopes / self.scaling.scale * scaling.scale * kept
        return replace(self, scaling=scaling, slopes=slopes, kept=kept, intercept=intercept)


@dataclass(frozen=True)
class IteratedGlm(Model):
    """A GLM that is fitted by Newton's method."""

    exact_slack: ClassVar[float] = 1e-17

    @abstractmethod
    def family(self, y: Floats) -> Family: ...

    def guide(self, rows: Block, previous: Fit | None = None) -> Solution[Fit]:
        moments = self.rough_moments(rows)
        flat, mean = self._flat(rows, moments.scaling(), moments.independent)
        # About one row's worth of ridge keeps a separated pilot finite.
        ridge = float(flat.family.variance(np.array([mean]))[0]) / len(rows)
        flat = replace(flat, penalty=max(flat.penalty, ridge))
        # The pilot's own error is one squared standard error for each column.
        slack = PILOT_SLACK * max(len(self.columns) / 10, 1)
        return _descend(rows, flat, previous, slack / len(rows), suits_singles(moments.cross))

    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution[Fit]:
        moments, is_sample = self.rough_moments(rows), len(rows) < table.rows
        flat, _ = self._flat(rows, table.scaling, moments.independent)
        is_rough = is_sample and suits_singles(moments.cross)
        solution = _descend(rows, flat, start, _SEPARATION_SLACK / table.rows, is_rough)
        if separation := self._separation(solution, rows):
            return replace(solution, problem=separation, is_stuck=True)
        if solution.problem or is_sample:
            return solution
        return _descend(rows, solution.fit, None, self.exact_slack / table.rows)

    def _separation(self, solution: Solution[GlmFit], rows: Block) -> str | None:
        """Under separation the gradient vanishes, yet each step moves some rows on by about 1."""
        step = solution.step
        movement = solution.fit.scaling.project(rows.x, step[:-1]) + step[-1]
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

    def _flat(self, rows: Block, scaling: Scaling, kept: Bools) -> tuple[GlmFit, float]:
        """The fit without slopes, and the mean response."""
        family = self.family(np.append(rows.y, self.responses))
        y = family.encode(rows.y)
        mean = float(np.average(y, weights=rows.weight))
        if y.min() == y.max():  # a stream's first rows: keep the intercept finite
            mean = abs(y[0] - 0.1 / len(rows))
        intercept = family.predictor(mean)
        if rows.offset is not None:
            peak = rows.offset.max()
            intercept -= peak + np.log(np.average(np.exp(rows.offset - peak), weights=rows.weight))
        penalty = self.method.lambda_ or 0.0
        return GlmFit(family, scaling, np.zeros(len(kept)), kept, penalty, intercept), mean


def _descend(
    rows: Block, start: GlmFit, earlier: Fit | None, tolerance: float, is_rough: bool = False
) -> Solution[GlmFit]:
    """From an earlier fit if that gets there quickly, else from `start`."""

    def evaluate(fit: GlmFit, curved: bool) -> Point[GlmFit]:
        return Point(fit, cheaply(partial(fit.terms, rows, False), lambda t: t.hessian, is_rough))

    if isinstance(earlier, GlmFit) and earlier.family == start.family:
        warm = replace(earlier.rescaled(start.scaling, start.kept), penalty=start.penalty)
        solution = descend(warm, evaluate, tolerance, most_steps=_WARM_STEPS)
        if not solution.problem:
            return solution
    return descend(start, evaluate, tolerance)


class Logistic(IteratedGlm):
    constant_response: ClassVar[str] = "the response has one class only"
    takes_text: ClassVar[bool] = True

    def family(self, y: Floats) -> Family:
        """The larger of the two values is the event."""
        other, event = float(y.min()), float(y.max())
        return Binomial(other, event if event > other else other + 1)

    def having_seen(self, y: Floats) -> Self:
        if sum(np.count_nonzero(y == value) for value in self.responses) == len(y):
            return self
        values = np.unique(np.append(y[np.isfinite(y)], self.responses))
        if len(values) > 2:
            self.family(values).encode(values)
        return replace(self, responses=tuple(values.tolist()))


class PoissonRegression(IteratedGlm):
    def family(self, y: Floats) -> Family:
        return Poisson()

    def having_seen(self, y: Floats) -> Self:
        Poisson().encode(y)
        return self
