"""From a sample's single index to the table's: the same descent, with a pass for each sweep."""

import contextlib
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from streamsim.fitting.adequacy import is_precise
from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.evidence import Checked, Evidence
from streamsim.fitting.influence import Sandwich
from streamsim.models.index.descent import Point, descend
from streamsim.models.index.landscape import SHARES, Landscape
from streamsim.models.index.outcome import Outcome, judged, separated
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.refinement import Refinement, points_down
from streamsim.models.index.search import Minimum, ranked
from streamsim.models.index.standard import Gap
from streamsim.models.index.sweep import NO_HINTS, Hints, Reader, Reading
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import NotDefinite
from streamsim.numerics.rowmatrix import sum_over_parts
from streamsim.passes.job import Job
from streamsim.passes.sums import Sum
from streamsim.passes.sweeps import Histogram, IndexReading
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_MOST_PASSES = 30
# Squared standard errors that may be left, of all the coefficients together.
_SLACK, _EXACT_SLACK, _FORESEEN_SLACK = 3e-3, 1e-5, 0.03
_FORESEEABLE = 25  # for each coefficient: from farther off, another pass is needed in any case
_ROUGH = 2e-5  # of the deviance: near enough to compare finalists
_MISJUDGED = 0.2  # of a coefficient's variance, by the sample's Hessian


@dataclass(kw_only=True)
class _Table(Landscape):
    """Its `rows` are the sample's, which foresee how the table's spread changes between passes."""

    job: Job
    last: Reading | None = None

    def span(self, u: Floats) -> tuple[float, float]:
        assert self.last
        return min(u.min(), self.last.low), max(u.max(), self.last.high)

    def quantiles(self, index: SingleIndex, u: Floats) -> Floats:
        return self.job.run("check", Sum(partial(Histogram.of, index))).total.quantiles(SHARES)

    def swept(self, index: SingleIndex, hints: Hints = NO_HINTS) -> Point:
        reading, inside = self._read(index, hints), index.inside
        normal = reading.spread.normal(index.scaling.scale[inside], index.slopes[inside])
        return Point.of(replace(index, normal=normal), reading, self.rules, hints)

    def near(self, point: Point) -> Point:
        """A light pass first, which moves the knots to where the table has them."""
        self._read(point.index, None)
        return self.measure_at(self.placed(point.index, is_fresh=True), point.hints(True))

    def _read(self, index: SingleIndex, hints: Hints | None) -> Reading:
        reading = self.job.run(
            "check", IndexReading(index, hints, self.rules.family), backwards=True
        ).reading
        self.gap = Gap(reading.spread.less(Reader(index, None).read(self.rows).spread), index)
        self.last = reading
        return reading


def check_index(job: Job, found: Conclusion) -> tuple[Conclusion, bool]:
    """And whether the sample lacks a column, which only another round can bring."""
    sampled = found.solution
    assert isinstance(sampled, Outcome)
    if not sampled.minima:  # passes would not mend what is wrong
        return found, False
    searched = replace(found, solution=replace(sampled, problem=None, is_stuck=False))
    if searched.verdict.is_stuck:
        return searched, True
    checked = _descend(job, found.evidence, sampled.minima)
    evidence = replace(found.evidence, checked=checked).noting(checks=job.passes["check"])
    return conclude(found.model, evidence), False


def _descend(job: Job, evidence: Evidence, minima: list[Minimum]) -> Checked:
    rows, rules, is_exact = evidence.sample.weighted(), minima[0].point.rules, job.method.exact
    rules = rules._replace(rows=evidence.table.rows).tuning(evidence.table.rows)
    tables, finalists = [_Table(rows, rules, job=job) for _ in minima], []
    for minimum, table in zip(minima, tables, strict=True):
        point, rough = table.near(minimum.point), max(_ROUGH * rules.rows, 1)
        if len(tables) > 1:
            point = descend(
                point, table.measure, partial(Point.is_within, slack=rough), _MOST_PASSES
            )
        finalists.append(replace(minimum, point=point))
    best, *rivals = ranked(finalists, rows)[0]
    table, anchor = tables[[one is best for one in finalists].index(True)], best.point
    if points_down(anchor, evidence.table.scaling.scale):
        anchor = table.near(Landscape(rows, rules).entered(anchor.index.mirrored()))

    left, schema = np.zeros(len(anchor.ridge)), job.source.schema

    @cache
    def is_close(point: Point) -> bool:
        if point.is_within(_EXACT_SLACK if is_exact else _SLACK):
            left[:] = point.step * (not is_exact)
            return True
        if is_exact or not point.is_within(_FORESEEABLE * len(point.whitener)):
            return False
        if separated(point, rows, schema):  # only a short step tells that from a long way to go
            return False
        if not point.smoother.has_firm_penalty(point.swept.spline.knots, point.penalty):
            return False
        with job.timed("fit"), contextlib.suppress(NotDefinite):  # the sample may not follow
            left[:] = _foreseen_error(Landscape(rows, point.rules.tuning(0)), point)
            return bool(abs(left @ point.hessian @ left) <= point.allowed_gain(_FORESEEN_SLACK))
        return False

    anchor = table.settled(anchor, is_close, _MOST_PASSES)
    has_settled = is_close(anchor)
    refinement = Refinement(anchor)
    foreseen = None if is_exact else refinement.foreseen(rows, evidence.sample.noise > 0)
    solution = foreseen or refinement.measured(table)
    solution = judged(solution, [replace(best, point=anchor), *rivals], rows, has_settled)
    if problem := separated(anchor, rows, schema):
        solution = replace(solution, problem=problem, is_stuck=True)
    return _with_variance(job, solution, evidence.sample, left)


def _foreseen_error(sample: Landscape, point: Point) -> Floats:
    """How far the refined slopes would move if the point took its step first, on the sample."""
    penalty, hints = Refinement(point).penalties[0], point.hints(True)
    ends = []
    for index in (point.index, point.moved(point.step)):
        near = sample.swept(index, hints)
        ends.append(
            index.slopes + Refinement(near, penalty).before.step.change[: len(index.slopes)]
        )
    return ends[1] - ends[0]


class _Middle(NamedTuple):
    total: Floats

    @staticmethod
    def of(sandwich: Sandwich, rows: Block) -> _Middle:
        width = 2 * len(sandwich.whitener)
        return _Middle(
            sum_over_parts(lambda at: sandwich.influence(rows[at]).sandwich(), len(rows), width)
        )


def _with_variance(job: Job, solution: Solution, sample: Sample, left: Floats) -> Checked:
    """The Hessian is the table's. The sample gives the rest of the sandwich, if it can."""
    sandwich = Sandwich(solution, job.method.errors, solution.totals.rows)
    with job.timed("fit"):
        is_surveyed = job.method.exact or not _is_adequate(solution, sample)
        full = None if is_surveyed else sandwich.from_sample(sample)
    if full is None:
        full = sandwich.variance(job.run("check", Sum(partial(_Middle.of, sandwich))).total.total)
    free = solution.step.whitener[-solution.fit.predictor.free_slopes or len(full) :, : len(left)]
    white = np.pad(np.linalg.lstsq(free.T, left)[0], (len(full) - len(free), 0))
    return Checked(solution, Variance(full, np.outer(white, white)), is_surveyed)


def _is_adequate(solution: Solution, sample: Sample) -> bool:
    along = solution.to_coefficients @ solution.step.whitener
    table, own = (
        ((along @ totals.hessian) * along).sum(axis=1)
        for totals in (solution.totals, solution.fit.totals(sample.weighted()))
    )
    is_alike = bool((np.abs(own - table) <= _MISJUDGED * table).all())
    return is_alike and is_precise(solution, sample, False)
