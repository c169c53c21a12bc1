"""A quantile: keep the rows near the fit, sum the others, solve exactly, and again.

A row adds only a straight line to the loss until the fit crosses it. So the table's sums and a
sample of the rows that may be crossed give the whole loss, and exactly once all those are kept.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.evidence import Checked, Evidence, Provenance
from streamsim.fitting.pilot import draw_pilot
from streamsim.fitting.quantile_start import (
    HOLD,
    Start,
    pilot_fit,
    plain_responses,
    quantile_of,
    table_frame,
    used_parameters,
)
from streamsim.fitting.sufficiency import check_enough, check_varies
from streamsim.fitting.summed import shown_rows
from streamsim.models.families.family import Errors
from streamsim.models.fit import Fit
from streamsim.models.linear.ridge import Ridge
from streamsim.models.model import Model, Population, check_squares
from streamsim.models.newton import Solution
from streamsim.models.quantile.features import Features, few_axes, linearised
from streamsim.models.quantile.kernels import bandwidth
from streamsim.models.quantile.programme import Programme, used_root
from streamsim.models.quantile.spread import Spread, error_axes
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.short_rows import Layout
from streamsim.passes.job import Job
from streamsim.passes.nearby import Nearby
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_MOST_PASSES = 16
# The variance that the last sample may add to any coefficient, as a share of its own.
_LEFT, _EXACT_LEFT = 0.04, 1e-4
# Of a row's bandwidth. After a longer step the sandwich is no longer that of the fit.
_STEADY = 0.5
_WIDEST_FOCUS, _FINEST_FOCUS = 0.3, 0.02
# Calibration leaves a row at least this share of the weight that it has for others.
_LEAST_TILT = 0.1
_RIDGE = 1e-6
_CROSSED = 1e-3
# Of the resolution: far less than what parts tied rows.
_FINEST = 1e-5


def fit_quantile(job: Job, model: Model) -> Conclusion | None:
    """None if short rows cannot settle the rank, so that dense rows have to."""
    width = len(model.columns)
    layout = model.schema.layout if job.plan.is_short else Layout(width, (), np.arange(width))
    sample = draw_pilot(job, model)
    if len(sample) == job.tally.used or not len(sample):
        check_enough(model, job.tally)
    check_varies(model, sample.rows.y)
    shown, pilot = shown_rows(layout, sample), _thinned(sample, job.plan.pilot).weighted()
    del sample
    if (frame := table_frame(job, model, layout, pilot, shown.rows.x)) is None:
        return None
    with job.timed("fit"):
        start = pilot_fit(layout, *frame, pilot, job.method.tau)
    responses = plain_responses(pilot), pilot.weights()
    del pilot, frame

    is_exact = job.method.exact or job.tally.used <= job.plan.whole
    line, family, spread, focus, flat = *start[:3], _WIDEST_FOCUS, (np.inf, start.family.level)
    problem: str | None = f"the fit had not settled in {_MOST_PASSES} passes; raise --size"
    for number in range(_MOST_PASSES):
        key = stream_key(job.seed, "nearby", number)
        nearby = Nearby(layout, line, family, spread, key, job.plan.size, focus, number > 0)
        job.run("exact" if job.method.exact else "check", nearby, backwards=number % 2 == 0)
        tallies = nearby.tallies
        check_squares(np.array([tallies.loss]))
        flat = min(flat, (tallies.flat_loss, family.level))
        with job.timed("fit"):
            found = _Round(nearby, start)
            if number and found.is_last(_EXACT_LEFT if is_exact else _LEFT):
                problem = None
                break
            line, spread, focus = found.line, found.spread(), found.focus() if number else focus
            # The pilot's quantile, corrected by the share of the table that lay below it.
            missed = family.tau - tallies.flat_below / tallies.weight
            share = np.average(responses[0] < family.level, weights=responses[1]) + missed
            family = replace(family, level=quantile_of(*responses, float(share)))

    with job.timed("fit"):
        checked, errors = found.outcome(*flat, job.tally.used)
        solution, variance = replace(checked.solution, problem=problem), checked.variance
        is_exact = is_exact and not problem
        checked = Checked(
            solution, Variance.of_full_fit(variance.full) if is_exact else variance, True
        )
        table = Population(job.tally.used, line.scaling)
        provenance = Provenance.of(job, exact=is_exact, checks=number + 1, sample_rows=table.rows)
        conclusion = conclude(model, Evidence(shown, table, job.tally, provenance, checked=checked))
        return replace(conclusion, quality=family.quality(errors))


def _thinned(sample: Sample, size: int) -> Sample:
    """A table that came whole needs no more than a pilot's rows for a start."""
    if (stride := len(sample) // size) < 2:
        return sample
    rows = sample.rows[np.arange(0, len(sample), stride)]
    return Sample.included_with(rows, np.full(len(rows), 1 / stride))


class _Round:
    """The minimum of the loss as one pass has it."""

    def __init__(self, nearby: Nearby, start: Start) -> None:
        self._nearby, self._start, self._used = nearby, start, used_parameters(nearby.line)
        sample, residual = nearby.drawn()
        self._features = features = linearised(nearby.layout, nearby.line, sample.rows)[0]
        self._own, tau = sample.rows.weights(), nearby.family.tau
        weight, pull = sample.weighted().weights(), np.zeros(features.width)
        for is_on_side, total, score in zip(
            (residual >= 0, residual < 0), nearby.tallies.sides, (tau, tau - 1), strict=True
        ):
            weight = _calibrated(features, weight, self._own, is_on_side, total, self._used)
            pull += score * (total - features.total(weight * is_on_side))
        for_others = weight - self._own
        hold = features.gram(HOLD * for_others / (np.abs(residual) + nearby.spread.sparsity))
        self._programme = Programme(features, residual, weight, tau, self._used, pull, hold)
        self._minimum = self._programme.minimum(start.scale, _FINEST * nearby.family.resolution)
        self._move = features.times(self._minimum.change)
        is_crossed = self._minimum.sign * np.sign(residual) < 1 - _CROSSED
        self._noise = features.gram(weight * for_others * is_crossed)
        self.line = nearby.line.moved(self._minimum.change)

    def spread(self) -> Spread:
        """From the pilot's, so that nothing rests on a round that went astray."""
        programme = self._programme
        weight = np.array([self._own, programme.weight])
        left = programme.residual - self._move
        return self._start.spread.settled(self._features, left, weight, self._noise, self._used)

    def focus(self) -> float:
        size = np.sqrt(np.mean(np.square(self._move / self._errors)))
        return float(np.clip(size, _FINEST_FOCUS, _WIDEST_FOCUS))

    def is_last(self, allowed: float) -> bool:
        spread = self._nearby.spread
        leverage = self._own * self._features.squared_lengths(spread.leverage_axes)
        width = bandwidth(self._errors, leverage, spread.widening)
        is_steady = (np.abs(self._move) <= _STEADY * width).all()
        full, left = self._coefficient_variances(*self._variance)
        return self._minimum.is_reached and bool(is_steady and (left <= allowed * full).all())

    def outcome(self, flat_loss: float, level: float, rows: int) -> tuple[Checked, Errors]:
        tallies, programme, family = self._nearby.tallies, self._programme, self._nearby.family
        loss = min(max(tallies.loss - programme.gain(self._minimum.change), 0.0), tallies.loss)
        totals = self._solution.totals._replace(rows=rows, deviance=2 * loss, pearson=loss)
        fit = Fit(replace(family, level=level), self.line, Ridge(0.0))
        before, after = (
            family.own_errors(programme.residual, move, 0.0, programme.weight)[:2]
            for move in (0 * self._move, self._move)
        )
        counts = np.clip(np.array([tallies.below, tallies.on]) + after - before, 0, tallies.weight)
        errors = Errors(rows, tallies.weight, 2 * loss, own=np.append(counts, flat_loss))
        return Checked(Solution(fit, totals), self._variance), errors

    @cached_property
    def _solution(self) -> Solution:
        """Of a pass that summed the sandwich."""
        family, (weight, *_, hessian, _) = self._nearby.family, self._nearby.tallies
        totals = Totals(0, weight, 0.0, 0.0, 0.0, weight, 0.0, np.zeros(len(hessian)), hessian)
        return Solution(Fit(family, self.line, Ridge(0.0)), totals)

    @cached_property
    def _blur(self) -> Floats:
        """Axes of the error that parting the ties may leave in any prediction."""
        nearby = self._nearby
        return nearby.family.resolution * np.sqrt(nearby.tallies.weight) * self._start.root

    @cached_property
    def _errors(self) -> Floats:
        """The standard error of each row's prediction."""
        axes = error_axes(self._solution.step.whitener, self._nearby.tallies.middle, self._used)
        parts = map(self._features.squared_lengths, (axes, few_axes(self._blur)))
        return np.sqrt(sum(parts) + 1e-300)

    @cached_property
    def _variance(self) -> Variance:
        root, tallies = self._solution.step.whitener, self._nearby.tallies
        to_white = root @ tallies.hessian
        blur, step = to_white @ self._blur.T, to_white @ self._minimum.change
        full, noise = root @ tallies.middle @ root.T + blur @ blur.T, root @ self._noise @ root.T
        # Tied rows cross in thousands while the fit hardly moves, and it errs by no more than that.
        own, drawn, moved = self._coefficient_variances(full, noise, np.outer(step, step))
        drawn, moved = (float(np.max(part[own > 0] / own[own > 0])) for part in (drawn, moved))
        return Variance(full, noise * (moved / drawn if moved < drawn else 1.0))

    def _coefficient_variances(self, *white: Floats) -> list[Floats]:
        to_user = self._solution.to_coefficients
        return [((to_user @ one) * to_user).sum(axis=1) for one in white]


def _calibrated(
    features: Features, weight: Floats, own: Floats, is_on_side: Bools, total: Floats, used: Bools
) -> Floats:
    """Tilts what the rows of one side weigh for others, until they sum to the table's side.

    Without that, a level whose rows all lie on one side may be pulled harder than they can hold.
    """
    others = (weight - own) * is_on_side
    lean = others / np.maximum(weight, 1e-300) * others
    gram = features.gram(others * lean)
    root = used_root(gram + _RIDGE * np.diag(np.diagonal(gram)), used & (np.diagonal(gram) > 0))
    gap = total - features.total(weight * is_on_side)
    return weight + others * np.maximum(
        lean * features.times(root.T @ (root @ gap)), _LEAST_TILT - 1
    )
