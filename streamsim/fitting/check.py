"""From a sample's fit to the table's: measure the gradient there, step, and repeat."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamsim.fitting.adequacy import agrees, is_precise, is_steady
from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.evidence import Checked, Evidence
from streamsim.fitting.influence import Sandwich, row_gradients
from streamsim.fitting.survey import exact_tolerance, least_precision, survey
from streamsim.models.fit import Fit
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import solve
from streamsim.numerics.rowmatrix import cross_products, sum_over_parts
from streamsim.passes.check import Check, Measures, sample_measures
from streamsim.passes.job import Job
from streamsim.passes.sums import FoldMoments
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

# What may be left, over the full fit's variance: on average, and of any one coefficient.
_DISTANCE, _WORST = 0.01, 0.04
# The deviance's standard error, so that the difference of two is good to 0.5.
_DEVIANCE_ERROR = 0.1
# Unless each check leaves less than this share of the one before, the table's Hessian is faster.
_SLOW = 0.25
_MOST_CHECKS = 12
# Up to this many columns, exact cross-products cost no more than a second check would.
_FEW_COLUMNS = 100
# The table contradicts a sample with so many times the gain, or the deviance, that it expects.
_BEYOND_CHANCE, _UNFORESEEN = 10, 2
# Of a column's gradient, against its own size: well above the rounding of singles.
_UNEXPLAINED = 1e-6


class _Change(NamedTuple):
    """Of the sample's gradient."""

    total: Floats
    noise: Floats


def check(job: Job, found: Conclusion, may_search: bool) -> tuple[Conclusion, bool]:
    """And whether the table has rows of a kind that the sample lacks, and cannot do without."""
    model, evidence, start = found.model, found.evidence, found.solution
    if model.predictor.is_flexible:
        from streamsim.fitting.index_check import check_index

        return check_index(job, found)
    takes_moments = model.moments_suffice and (
        job.method.folds or len(model.columns) <= _FEW_COLUMNS
    )
    moments = FoldMoments(model)
    table = job.run("check", Check(start.fit), *[moments] * bool(takes_moments), backwards=True)
    point = Solution(start.fit, table.measures.totals(start.fit, start.totals.hessian))
    if moments.folds and model.trusts(moments.folds, evidence.sample.weighted()):
        evidence = _by_moments(job, found, table.measures, moments.folds)
    elif found.verdict.is_stuck:
        expected = np.trace(np.add(*found.variance))
        is_refuted = not start.problem or point.step.gain > _BEYOND_CHANCE * expected
        if start.problem and is_refuted:
            doubt = "Other rows contradict the sample's fit, so first try a larger --size"
            start = replace(start, problem=f"in the sample, {start.problem}. {doubt}")
        return Conclusion(model, _counted(job, evidence), start), is_refuted
    elif problem := _false_dependence(found, point, table.measures):
        solution = replace(start, problem=problem, is_stuck=True)
        return Conclusion(model, _counted(job, evidence), solution), True
    elif may_search and _is_unforeseen(point, start):
        return found, True
    else:
        evidence = _by_steps(job, found, point, table.measures)
    return conclude(model, _counted(job, evidence)), False


def _is_unforeseen(table: Solution, sample: Solution) -> bool:
    return table.totals.deviance > _UNFORESEEN * sample.totals.deviance + sample.allowed_gain(0.0)


def _counted(job: Job, evidence: Evidence) -> Evidence:
    return evidence.noting(checks=job.passes["check"] + job.passes["exact"])


def _by_moments(job: Job, found: Conclusion, table: Measures, folds: list[Moments]) -> Evidence:
    model, evidence, start = found.model, found.evidence, found.solution.fit
    exact = model.fit(evidence.sample.weighted(), replace(evidence.table, moments=folds))
    line, sample = exact.fit.predictor, evidence.sample
    is_alike = start.predictor.is_plain and np.array_equal(line.kept, start.predictor.kept)
    if job.method.exact or not (is_alike and _is_adequate(exact, start, sample, table, False)):
        return survey(job, model, evidence, exact)
    # The same fit, with a deviance that keeps its digits however little is left unexplained.
    totals = table.totals(start, exact.totals.hessian)
    exact = Solution(replace(start, penalty=exact.fit.penalty), totals).after_step()
    full = Sandwich(exact, job.method.errors, table.rows).from_sample(evidence.sample)
    return replace(evidence, checked=Checked(exact, Variance.of_full_fit(full)))


def _by_steps(job: Job, found: Conclusion, point: Solution, table: Measures) -> Evidence:
    """With the sample's Hessian for as long as that serves, and then with the table's."""
    model, evidence, sample = found.model, found.evidence, found.evidence.sample
    precision, earlier, variance, is_exact = least_precision(model, point), None, None, False
    for _ in range(_MOST_CHECKS):
        with job.timed("fit"):
            if earlier:
                own = point.fit.totals(sample.weighted(), True, precision)
                point = Solution(point.fit, table.totals(point.fit, own.hessian, own.bend))
            if earlier and not point.step.gain < _SLOW * earlier.step.gain:
                point = min(earlier, point, key=lambda at: at.objective)
                break
            if not (earlier and model.follows_path):  # whose λ would swing with the sample's noise
                point = model.retuned(point, evidence.table)
            if not point.step.gain <= point.objective + point.allowed_gain(0.0):
                break  # rows that the sample lacks are far off
            if is_steady(point, sample):
                after, left = _step(point, sample)
                if job.method.exact:
                    is_exact = np.trace(left) < after.allowed_gain(exact_tolerance(model, after))
                else:
                    variance = _settled_variance(found, point, after, left)
            else:
                after = model.tilted_fit(sample.weighted(), point)
            if after.problem:
                break
            is_last = not model.follows_path
            if variance and is_last and _is_adequate(after, point.fit, sample, table, True):
                return replace(evidence, checked=Checked(after, variance))
        earlier, point = point, after
        if variance or is_exact or not model.check_slack(after):
            break
        table = job.run("check", Check(after.fit), backwards=True).measures
    return survey(job, model, evidence, point)


def _settled_variance(
    found: Conclusion, before: Solution, after: Solution, left: Floats
) -> Variance | None:
    """Unless another check is called for."""
    model, evidence = found.model, found.evidence
    if not _has_deviance(before, left):
        return None
    full = Sandwich(after, model.method.errors, evidence.table.rows).from_sample(evidence.sample)
    settled = Conclusion(model, evidence, after, Variance(full, left))
    return settled.variance if before.is_optimal(0.0) or _has_coefficients(settled) else None


def _is_adequate(
    point: Solution, measured_at: Fit, sample: Sample, table: Measures, lends_hessian: bool
) -> bool:
    expected = sample_measures(measured_at, sample)
    return agrees(expected, table, lends_hessian) and is_precise(point, sample, lends_hessian)


def _step(point: Solution, sample: Sample) -> tuple[Solution, Floats]:
    """Where Newton's step ends, and the variance of what is left for the sample's noise."""
    stepped = point.stepped(1.0)

    def of_part(part: slice) -> _Change:
        rows = sample.rows[part]
        change = row_gradients(stepped, rows) - row_gradients(point.fit, rows)
        return _Change(change @ sample.weight[part], cross_products(change, sample.noise[part]))

    change = sum_over_parts(of_part, len(sample), 2 * len(point.totals.gradient) + 8)
    after = point.after_step(change.total)
    whitener, foreseen = after.step
    return after, whitener @ change.noise @ whitener.T + np.outer(foreseen, foreseen)


def _has_deviance(before: Solution, left: Floats) -> bool:
    unit = min(before.allowed_gain(1 / before.totals.rows), before.fit.family.dispersion or np.inf)
    allowed = max(_DEVIANCE_ERROR * unit, 1e-10 * before.totals.deviance, before.allowed_gain(0.0))
    return bool(before.step.white @ left @ before.step.white <= allowed**2)


def _has_coefficients(found: Conclusion) -> bool:
    full, left = found.coefficient_variances()
    slack = found.model.check_slack(found.solution)
    return bool(found.distance <= slack * _DISTANCE and (left <= slack * _WORST * full).all())


def _false_dependence(found: Conclusion, point: Solution, table: Measures) -> str | None:
    """A column that depends on others in the sample must owe its gradient to theirs."""
    predictor, gradient, hessian = point.fit.predictor, point.totals.gradient, point.totals.hessian
    lines, is_dropped = (
        found.model.schema.lines,
        found.evidence.table.scaling.varies & ~predictor.kept,
    )
    dropped = np.flatnonzero(np.tile(np.append(is_dropped, False), lines))
    if not len(dropped):
        return None
    free, scaling = predictor.free(), predictor.scaling
    explained = hessian[dropped] @ free @ solve(free.T @ hessian @ free, free.T @ gradient)
    size = np.tile(np.append(np.hypot(1, scaling.centre / scaling.scale), 1.0), lines)
    rounding = _UNEXPLAINED * size * np.sqrt(table.squares)
    rounding += np.sqrt(point.allowed_gain(0.0) * table.curvatures)
    for j in dropped[np.abs(gradient[dropped] - explained) > rounding[dropped]]:
        name = found.model.columns[j % (len(is_dropped) + 1)]
        return f'"{name}" depends on other columns in the sample but not in the table; raise --size'
    return None
