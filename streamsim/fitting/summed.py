"""Newton's method on every row. Where rows are short, that costs less than drawing a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.evidence import Checked, Evidence, Provenance
from streamsim.fitting.influence import Sandwich
from streamsim.fitting.pilot import draw_pilot
from streamsim.fitting.shape import table_shape
from streamsim.fitting.short_start import (
    cross_validated,
    first_point,
    guide_for,
    keeps_digits,
    shown_rows,
)
from streamsim.fitting.sufficiency import check_enough, check_varies
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.separation import separated_by_levels
from streamsim.models.model import MOST_TUNINGS, Model, Population
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.rowmatrix import add
from streamsim.numerics.short_rows import Layout
from streamsim.passes.job import Job
from streamsim.passes.short_matrix import plain_moments
from streamsim.passes.short_sums import Leverages, ShortSums, Summed, summed_in_memory
from streamsim.passes.sums import FoldMoments
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_MOST_STEPS = 25
_STEP_LENGTHS = (0.4, 0.1, 0.02, 1e-3)
# A step that moves no row's predictor further changes no standard error by more than half of that.
_STEADY = 0.04
# A curve moves most in its sparse ends, where its band is the penalty's rather than the rows'.
_STEADY_CURVES = 0.3
# What a last step may leave: of any coefficient's variance, and of the deviance.
_LEFT, _DEVIANCE_ERROR = 0.002, 0.1
# A leverage below this changes no standard error by more than half a percent.
_LEAST_LEVERAGE = 0.01
_STALE_LEVERAGE = 0.01
_EXACT, _EXACT_MOVE = 1e-14, 1e-6
_UNRESOLVED = 1e-9
# On the link's scale: so far out that the level's rows no longer pull at any other coefficient.
_FAR_OUT = 25.0
_SKIMMED = 8  # one span in so many


@dataclass
class _Passes:
    job: Job
    layout: Layout
    last: Summed
    least_leverage: float
    misjudged: float = np.inf
    """By what share the last pass's dispersion was off."""

    def __call__(self, fit: Fit[Linear], near: Solution[Linear]) -> Solution[Linear]:
        """Leverages come from the point `near`."""
        expected = near.after_step() if fit.family.has_even_noise else near
        noise = Sandwich(expected, self.job.method.errors, near.totals.rows).noise
        leverages = Leverages()
        if noise.absorbed or noise.absorbed_by_trials:
            leverages = Leverages.of(
                self.layout, fit.predictor, near.step.whitener, self.least_leverage
            )
        self.last = _sum(self.job, ShortSums(self.layout, fit, noise, leverages))
        before, now = expected.totals.dispersion, self.last.totals.dispersion
        self.misjudged = max(abs(before - now) - near.allowed_gain(0.0), 0) / (now or 1.0)
        return Solution(fit, self.last.totals)

    def has_fresh_leverages(self, earlier_move: float) -> bool:
        staleness = earlier_move + self.misjudged
        return staleness < np.inf and staleness * self.last.leverage < _STALE_LEVERAGE


def fit_by_sums(job: Job, model: Model, layout: Layout) -> Conclusion | None:
    """None if cross-products cannot settle the fit, so that dense rows have to."""
    pilot = draw_pilot(job, model)
    if len(pilot) == job.tally.used or not len(pilot):
        check_enough(model, job.tally)
    check_varies(model, pilot.rows.y)
    with job.timed("fit"):
        guide, shown = guide_for(model, layout, pilot.weighted()), shown_rows(layout, pilot)
    guide = _sharpened(job, model, guide, pilot)
    del pilot
    first = _sum(job, ShortSums(layout, guide))
    check_enough(model, job.tally)
    with job.timed("fit"):
        point = first_point(model, guide, first, shown.rows.x)
    if point is None:
        return None
    table = Population(job.tally.used, point.fit.predictor.scaling)
    if job.method.folds:
        folds = job.run("check", FoldMoments(model, partial(plain_moments, layout))).folds
        point = cross_validated(model, point, table, folds)
    is_exact = job.method.exact or table.rows <= job.plan.whole
    reach = first.reach * np.append(guide.predictor.scaling.scale / table.scaling.scale, 1.0)
    side, problem = separated_by_levels(point.fit, model.schema, first.responses, first.second[-1])
    passes = _Passes(job, layout, first, 0.0 if is_exact else _LEAST_LEVERAGE)
    del first
    if problem:
        line = point.fit.predictor
        slopes = np.where(side, side * _FAR_OUT * line.scaling.scale, line.slopes)
        point = passes(replace(point.fit, predictor=replace(line, slopes=slopes)), point)
        reach[:-1][side != 0] = 0.0

    earlier_move, is_plain = np.inf, np.append(~model.schema.is_smooth, True)
    tunings = 0
    for _ in range(_MOST_STEPS):
        with job.timed("fit"):
            if tunings < MOST_TUNINGS or model.follows_path:
                point = model.retuned(point, table)
            move = _largest_move(layout, point, reach)
            plain_move = _largest_move(layout, point, reach * is_plain)
        tunings += plain_move <= _STEADY  # those on the way there say nothing of λ
        is_steady = plain_move <= _STEADY and move <= _STEADY_CURVES
        if (
            is_steady
            and passes.has_fresh_leverages(earlier_move)
            and _is_last(point, move, is_exact and not problem)
        ):
            family, has_moved = table_shape(job, point.stepped(1.0), is_exact and not problem)
            point = replace(point, fit=replace(point.fit, family=family))
            if not has_moved:
                break
            point, earlier_move = passes(point.stepped(1.0), point), plain_move
            continue
        lower = _lower_point(
            point,
            _steps(layout, point, reach * is_plain),
            passes,
        )
        if lower is None:
            return None
        point, earlier_move = lower, plain_move
    else:
        return None

    with job.timed("fit"):
        if not (problem or keeps_digits(model, point)):
            return None
        root, left = point.step.whitener, point.step.white * (0.0 if is_exact else move / 2)
        full = Sandwich(point, job.method.errors, table.rows).variance(
            root @ passes.last.second @ root.T
        )
        solution = replace(point.after_step(), problem=problem, is_stuck=bool(problem))
    solution = model.with_path(
        solution,
        table,
        lambda fit, _: Solution(fit, _sum(job, ShortSums(layout, fit)).totals),
    )
    with job.timed("fit"):
        checked = Checked(solution, Variance(full, np.outer(left, left)), is_surveyed=True)
        checks = job.passes["check"] + job.passes["exact"]
        provenance = Provenance.of(job, exact=is_exact, checks=checks, sample_rows=table.rows)
        return conclude(model, Evidence(shown, table, job.tally, provenance, checked=checked))


def _sharpened(job: Job, model: Model, guide: Fit[Linear], pilot: Sample) -> Fit[Linear]:
    """After a step on some of a long table's spans, which usually saves a whole pass."""
    layout, stands_for = model.schema.layout, float(pilot.weight.mean())
    # Least squares needs no start, and a curve's sparse ends take their passes from any.
    is_useless = guide.family.has_even_noise or model.schema.has_smooths
    if is_useless or job.setting.client or stands_for < 4 * _SKIMMED:
        return guide
    if not (sums := job.skim("pilot", ShortSums(layout, guide), _SKIMMED)).rows:
        return guide
    with job.timed("fit"):
        some, own = sums.summed(), replace(pilot, weight=pilot.weight / stands_for).weighted()
        totals = add(some.totals, summed_in_memory(layout, own, guide).totals)
        growth = totals.rows / len(pilot)
        penalty = replace(guide.penalty, strength=guide.penalty.strength / growth)
        point = Solution(replace(guide, penalty=penalty), totals)
        point = model.retuned(point, Population(totals.rows, guide.predictor.scaling))
        # The pilot's own error is a unit for each column. Any more, and the spans are not typical.
        if not point.step.gain < point.allowed_gain(3 * layout.width / len(pilot)):
            return guide
        step = next(_steps(layout, point, some.reach))
        return replace(point.fit, predictor=guide.predictor.moved(step))


def _sum(job: Job, sums: ShortSums) -> Summed:
    is_odd = bool((job.passes["check"] + job.passes["exact"]) % 2)
    return job.run("exact" if job.method.exact else "check", sums, backwards=is_odd).summed()


def _largest_move(layout: Layout, point: Solution, reach: Floats) -> float:
    """A bound on what the step adds to a row's predictor, where that changes its curvature."""
    if point.fit.family.has_even_noise:
        return 0.0
    moves = np.abs(point.step.change) * reach
    # A row's values of one term are a category's 1, or B-splines that sum to it.
    return float(sum(moves[group].max() for group in layout.coded) + moves[layout.groups[-1]].sum())


def _is_last(point: Solution, move: float, is_exact: bool) -> bool:
    """A Newton step leaves at most half its largest move, times itself."""
    if is_exact:
        return point.is_optimal(_EXACT) and (move < _EXACT_MOVE or point.is_optimal(0.0))
    unit, gain = point.allowed_gain(1 / point.totals.rows), point.step.gain
    if point.fit.family.has_even_noise:  # the sandwich needs the residuals of the fit itself
        return gain <= _LEFT * unit
    return (move / 2) ** 2 * gain <= _LEFT * unit and move / 3 * gain <= _DEVIANCE_ERROR * unit


def _steps(layout: Layout, point: Solution[Linear], reach: Floats) -> Iterator[Floats]:
    """Newton's first, but for a level that the pilot misjudged, which it would throw far out."""
    change = point.step.change
    if not point.fit.family.has_even_noise:
        moves = np.abs(change) * reach
        moves[layout.groups[-1]] = 0.0
        if (far := moves > 2).any():
            tempered = change.copy()
            tempered[far] *= (1 + np.log(moves[far])) / moves[far]
            yield tempered
    yield change
    yield from (length * change for length in _STEP_LENGTHS)


def _lower_point(
    point: Solution[Linear],
    steps: Iterator[Floats],
    evaluate: Callable[[Fit[Linear], Solution[Linear]], Solution[Linear]],
) -> Solution[Linear] | None:
    allowed = point.objective * (1 + _UNRESOLVED) + point.allowed_gain(0.0)
    for step in steps:
        trial = evaluate(replace(point.fit, predictor=point.fit.predictor.moved(step)), point)
        if trial.objective <= allowed and trial.totals.rows == point.totals.rows:
            return trial
    return None
