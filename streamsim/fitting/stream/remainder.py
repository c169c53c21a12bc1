"""The fit of a stream of short rows: its sample estimates only what the quadratics leave out."""

import contextlib
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from streamsim.fitting.evidence import Checked
from streamsim.fitting.influence import Sandwich
from streamsim.fitting.short_start import (
    cross_validated,
    first_point,
    guide_for,
    keeps_digits,
    shown_rows,
)
from streamsim.fitting.stream.quadratics import Quadratics
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.model import FINAL_SLACK, Model, Population
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.linear_algebra import NotDefinite
from streamsim.passes.short_matrix import ShortMatrix
from streamsim.passes.short_sums import Leverages, summed_in_memory
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

# Of a row's predictor. Once the objective has stopped falling, only a runaway still moves so far.
_RUNAWAY = 0.1
_LEAST_UNEXPLAINED = 1e-8


@dataclass(frozen=True)
class Remainder:
    model: Model
    sample: Sample
    quadratics: Quadratics
    """The sample's."""
    folds: list[Moments]
    """Of every row's quadratic."""
    rows: int

    @property
    def is_exact(self) -> bool:
        """A least squares loss is its own quadratic."""
        return self.model.family.has_even_noise and sum(f.rows for f in self.folds) == self.rows

    def checked(self, varies: Bools) -> Checked | None:
        """None where it takes dense rows to fit the sample, or to say what is wrong with it."""
        with contextlib.suppress(NotDefinite):
            start = self._start()
            if start is None or (varies > start.fit.predictor.scaling.varies).any():
                return None
            return self._corrected(start)
        return None

    def _start(self) -> Solution[Linear] | None:
        """The sample's own fit, but least squares has no need of that."""
        model, rows, layout = self.model, self.sample.weighted(), self.model.schema.layout
        guide = guide_for(model, layout, rows)
        first = summed_in_memory(layout, rows, guide)
        if self.is_exact:
            gram = _expanded(guide.predictor, reduce(Moments.merge, self.folds))[2]
            first = first._replace(second=gram, totals=first.totals._replace(hessian=gram))
        point = first_point(model, guide, first, shown_rows(layout, self.sample).rows.x)
        if point is None or self.is_exact:
            return point
        point = model.optimum(point.fit, self._own, FINAL_SLACK / self.rows, len(rows))
        moves = self._matrix(point).project(replace(rows, offset=None), point.step.change).predictor
        is_held = point.fit.penalty.strength or model.schema.has_smooths
        return None if point.problem or (not is_held and np.abs(moves).max() > _RUNAWAY) else point

    def _corrected(self, start: Solution[Linear]) -> Checked | None:
        model, line, tolerance = self.model, start.fit.predictor, FINAL_SLACK / self.rows
        table, every = Population(self.rows, line.scaling), reduce(Moments.merge, self.folds)
        own = self.quadratics.moments(model.schema.layout, self.sample.weighted())
        theirs, ours = _expanded(line, every), _expanded(line, own)
        deviance, gradient, hessian = theirs[0] - ours[0], theirs[1] - ours[1], theirs[2] - ours[2]

        def evaluate(fit: Fit[Linear], bent: bool = False) -> Solution[Linear]:
            totals, move = self._own(fit).totals, fit.predictor.unmixed - line.unmixed
            slope = gradient - hessian @ move
            total = max(totals.deviance + deviance - float(move @ (gradient + slope)), 0.0)
            if fit.family.has_even_noise:
                totals = totals._replace(squares=total, pearson=total)
            totals = totals._replace(
                gradient=totals.gradient + slope, hessian=totals.hessian + hessian
            )
            return Solution(fit, totals._replace(rows=self.rows, deviance=total))

        if model.method.folds:
            start = cross_validated(model, start, table, self.folds)
        point = model.optimum(start.fit, evaluate, tolerance, self.rows)
        # The draw's noise would pass for signal, so λ is for as many rows as the stream is worth.
        full, left, _ = self._variances(point)
        worth = int(self.rows / (1 + np.trace(left) / (np.trace(full) or 1.0)))
        tuned = model.retuned(point, replace(table, rows=max(worth, len(self.sample))))
        point = model.optimum(tuned.fit, evaluate, tolerance, max(worth, len(self.sample)))
        full, left, alone = self._variances(point)
        has_digits = point.totals.deviance > _LEAST_UNEXPLAINED * every.cross[-1, -1]
        if (
            point.problem
            or np.trace(left) > alone
            or not (has_digits and keeps_digits(model, point))
        ):
            return None
        return Checked(point.after_step(), Variance(full, left))

    def _own(self, fit: Fit[Linear], bent: bool = False) -> Solution[Linear]:
        layout = self.model.schema.layout
        return Solution(fit, summed_in_memory(layout, self.sample.weighted(), fit).totals)

    def _matrix(self, point: Solution[Linear]) -> ShortMatrix:
        return ShortMatrix(self.model.schema.layout, point.fit.predictor.scaling)

    def _variances(self, point: Solution[Linear]) -> tuple[Floats, Floats, float]:
        """The full fit's, the draw's, and the trace of the draw's without the quadratics."""
        fit, root, layout = point.fit, point.step.whitener, self.model.schema.layout
        sample, rows, matrix = self.sample, self.sample.rows, self._matrix(point)
        sandwich = Sandwich(point, self.model.method.errors, self.rows)
        # A squared pull counts once for each row that its own stands for, not that number squared.
        counted = rows.weights() * sample.weight ** (0.5 if sandwich.noise.seen else 1.0)
        leverages = Leverages.of(layout, fit.predictor, root, 0.0)
        sums = summed_in_memory(
            layout, replace(rows, weight=counted), fit, sandwich.noise, leverages
        )
        value = matrix.project(rows, fit.predictor.unmixed).predictor
        score = fit.family.derivatives(fit.family.encode(rows.y), value, fit.family.mean(value))[0]
        foreseen = self.quadratics.at(value if rows.offset is None else value - rows.offset)[1]
        factors = sample.noise * np.square(rows.weights() * np.stack([score - foreseen, score]))
        left, alone = matrix.sums(rows, np.vstack([factors, factors]))[1]
        left, alone = (root @ matrix @ root.T for matrix in (left * (not self.is_exact), alone))
        return sandwich.variance(root @ sums.second @ root.T), left, float(np.trace(alone))


def _expanded(line: Linear, moments: Moments) -> tuple[float, Floats, Floats]:
    """The deviance, the gradient and the Hessian of their least squares, at this line."""
    weight, cross = moments.weight, moments.weight * moments.covariance(line.scaling)
    mean = np.append((moments.mean[:-1] - line.scaling.centre) / line.scaling.scale, 1.0)
    residual, bias = np.append(-line.slopes, 1.0), moments.mean[-1] - mean @ line.unmixed
    pull, hessian = cross @ residual, weight * np.outer(mean, mean)
    hessian[:-1, :-1] += cross[:-1, :-1]
    gradient = np.append(pull[:-1], 0.0) + weight * bias * mean
    return float(residual @ pull + weight * bias**2), gradient, hessian
