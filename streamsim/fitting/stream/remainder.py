"""The fit of a stream of short rows: its sample estimates only what the quadratics leave out."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.evidence import Checked
from streamsim.fitting.influence import Sandwich
from streamsim.fitting.shape import short_values
from streamsim.fitting.short_start import (
    cross_validated,
    first_point,
    guide_for,
    keeps_digits,
    shown_rows,
)
from streamsim.fitting.stream.quadratics import Quadratics, corrected, expanded
from streamsim.models.fit import Fit
from streamsim.models.linear.glm import Glm
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.separation import separated_by_levels
from streamsim.models.model import FINAL_SLACK, Model, Population
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution, descend
from streamsim.models.shape import in_turn
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.linear_algebra import NotDefinite
from streamsim.passes.short_matrix import ShortMatrix
from streamsim.passes.short_sums import Leverages, summed_in_memory
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_SHORT_MOVE = 0.01
_LEAST_UNEXPLAINED = 1e-8


@dataclass(frozen=True)
class Remainder:
    model: Model
    sample: Sample
    quadratics: Quadratics
    """The sample's."""
    raked: Floats
    """Its weights for the sandwich."""
    folds: list[Moments]
    """Of every row's quadratic."""
    rows: int

    @property
    def is_exact(self) -> bool:
        """A least squares loss is its own quadratic."""
        return self.model.family.has_even_noise and sum(f.rows for f in self.folds) == self.rows

    def checked(self, varies: Bools, level_means: Floats) -> Checked | None:
        """None where it takes dense rows to fit the sample, or to say what is wrong with it."""
        with contextlib.suppress(NotDefinite):
            start = self._start()
            if start is None or (varies > start.fit.predictor.scaling.varies).any():
                return None
            point = in_turn(
                self.model,
                lambda _, near: self._optimum(replace(start, fit=near or start.fit)),
                self.sample.weighted(),
                None,
                self.rows,
                partial(short_values, self.model.schema.layout),
            )
            full, left, alone = self._variances(point)
            if self._is_sound(point, left, alone):
                problem = _separation(point.fit, self.model.schema, level_means)
                after = replace(point.after_step(), problem=problem, is_stuck=bool(problem))
                return Checked(after, Variance(full, left))
        return None

    @cached_property
    def _every(self) -> Moments:
        return reduce(Moments.merge, self.folds)

    def _start(self) -> Solution[Linear] | None:
        model, rows, layout = self.model, self.sample.weighted(), self.model.schema.layout
        guide = guide_for(model, layout, rows)
        first = summed_in_memory(layout, rows, guide)
        if self.is_exact:
            gram = expanded(guide.predictor, self._every)[2]
            first = first._replace(second=gram, totals=first.totals._replace(hessian=gram))
        return first_point(model, guide, first, shown_rows(layout, self.sample).rows.x)

    def _optimum(self, start: Solution[Linear]) -> Solution[Linear]:
        model, line, rows = self.model, start.fit.predictor, self.sample.weighted()
        table, tolerance = Population(self.rows, line.scaling), FINAL_SLACK / self.rows
        evaluate = corrected(
            model.schema.layout, line, rows, self.quadratics, self._every, self.rows
        )
        if model.method.folds:
            start = cross_validated(model, start, table, self.folds)
        point = model.optimum(start.fit, evaluate, tolerance)
        if model.schema.has_smooths:  # the draw's noise would pass for signal
            full, left, _ = self._variances(point)
            worth = int(self.rows / (1 + np.trace(left) / (np.trace(full) or 1.0)))
            table = replace(table, rows=max(worth, len(rows)))
        tuned = model.retuned(point, table)
        if tuned is not point:
            point = model.optimum(tuned.fit, evaluate, tolerance, table.rows)
        if self._moves(point):  # a small gain can hide a long way to go, where a far row holds it
            point = descend(point.fit, evaluate, Glm.exact_slack / self.rows)
        return point

    def _moves(self, point: Solution[Linear]) -> bool:
        """Whether the step in the numbers' slopes is still long for some row."""
        numbers = self.model.schema.layout.groups[-1][0]
        step, rows = np.zeros(len(point.step.change)), replace(self.sample.rows, offset=None)
        step[numbers] = point.step.change[numbers]
        return bool(np.abs(self._matrix(point).project(rows, step).predictor).max() > _SHORT_MOVE)

    def _is_sound(self, point: Solution[Linear], left: Floats, alone: Floats) -> bool:
        """Whether digits are left, and no number separates the responses.

        If one does, the fit either runs away or ends so far out that the quadratics add noise.
        """
        along = point.step.whitener[:, self.model.schema.layout.groups[-1][0]]
        with_them, without = ((matrix @ along * along).sum(axis=0) for matrix in (left, alone))
        return bool(
            not (point.problem or self._moves(point))
            and (with_them <= 2 * without).all()
            and np.trace(left) <= np.trace(alone)
            and point.totals.deviance > _LEAST_UNEXPLAINED * self._every.cross[-1, -1]
            and keeps_digits(self.model, point)
        )

    def _matrix(self, point: Solution[Linear]) -> ShortMatrix:
        return ShortMatrix(self.model.schema.layout, point.fit.predictor.scaling)

    def _variances(self, point: Solution[Linear]) -> tuple[Floats, Floats, Floats]:
        """The full fit's, the draw's, and the draw's without the quadratics."""
        fit, root, layout = point.fit, point.step.whitener, self.model.schema.layout
        sample, rows, matrix = self.sample, self.sample.rows, self._matrix(point)
        sandwich = Sandwich(point, self.model.method.errors, self.rows)
        middle = point.totals.hessian  # the information's stand-in, and far better known
        if sandwich.noise.seen:
            # A squared pull counts once for each row that it stands for, not that number squared.
            counted = replace(rows, weight=rows.weights() * np.sqrt(self.raked))
            leverages = Leverages.of(layout, fit.predictor, root, 0.0)
            middle = summed_in_memory(layout, counted, fit, sandwich.noise, leverages).second
        value = matrix.project(rows, fit.predictor.unmixed).predictor
        score = fit.family.derivatives(fit.family.encode(rows.y), value, fit.family.mean(value))[0]
        foreseen = self.quadratics.at(rows.less_offset(value))[1]
        factors = sample.noise * np.square(rows.weights() * np.stack([score - foreseen, score]))
        left, alone = matrix.sums(rows, np.vstack([factors, factors]))[1]
        left, alone = (root @ matrix @ root.T for matrix in (left * (not self.is_exact), alone))
        return sandwich.variance(root @ middle @ root.T), left, alone


def _separation(fit: Fit[Linear], schema: Schema, means: Floats) -> str | None:
    family, means = fit.family, np.append(np.round(means, 12), np.nan)
    counted = np.where(np.isfinite(means) & family.is_valid(means), family.counted(means), np.nan)
    return separated_by_levels(fit, schema, counted, np.ones(len(counted)))[1]
