"""The full-data optimum and its sandwich, by passes that keep only sums."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar

import numpy as np

from streamsim.fitting.estimate import Estimate, Evidence, influence
from streamsim.fitting.pilot import check_enough, check_varies
from streamsim.fitting.rounds import fit_by_rounds
from streamsim.models.fit import Fit, Terms
from streamsim.models.least_squares import Linear
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments
from streamsim.models.newton import Point, Solution, descend
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add, parts
from streamsim.passes.job import Job
from streamsim.passes.passes import Tally, tally
from streamsim.passes.plan import Span
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance
from streamsim.sources.source import Source

_PLOTTED_ROWS = 2_000

FoldMoments = tuple[list[Moments], Tally]


def fit_exactly(job: Job, model: Model) -> Estimate:
    if isinstance(model, Linear):
        folds, total = job.run(MomentsPass(model))
        check_enough(model, total)
        moments = reduce(Moments.merge, folds)
        if moments.cross[-1, -1] == 0:
            check_varies(model, moments.mean[-1:])
        table = Population(total.used, moments.scaling())
        solution = model.from_moments(folds, table)
        matrix, plotted = job.run(SandwichPass(solution, -(-len(job.rows) // _PLOTTED_ROWS)))
        sample = Sample.included_with(plotted, np.ones(len(plotted)))
        return _exact(Estimate(solution, Variance(matrix, matrix), Evidence(sample, table, total)))

    sampled = fit_by_rounds(job, model)
    if sampled.facts.get("exact") or sampled.solution.is_stuck:
        return sampled

    def evaluate(fit: Fit, curved: bool) -> Point[Fit]:
        return Point(fit, job.run(TermsPass(fit)))

    tolerance = model.exact_slack / sampled.evidence.table.rows
    solution = descend(sampled.solution.fit, evaluate, tolerance, curved=True)
    matrix, _ = job.run(SandwichPass(solution, len(job.rows)))
    return _exact(replace(sampled, solution=solution, variance=Variance(matrix, matrix)))


def _exact(result: Estimate) -> Estimate:
    full = result.variance.full
    facts = result.facts | {"exact": True, "sample_rows": result.evidence.tally.used}
    facts["distinct_rows"] = facts["sample_rows"]
    return replace(result, variance=Variance(full, np.zeros_like(full)), facts=facts)


@dataclass
class MomentsPass:
    stage: ClassVar[str] = "exact"
    model: Linear

    def run(self, source: Source, span: Span) -> FoldMoments:
        def of_block(rows: slice) -> FoldMoments:
            block = source.read(rows)
            folds = self.model.fold_moments(block)
            return folds, tally(source, rows, block, sum(fold.rows for fold in folds))

        return reduce(self.merge, map(of_block, span.blocks()))

    def merge(self, earlier: FoldMoments, later: FoldMoments) -> FoldMoments:
        return list(map(Moments.merge, earlier[0], later[0])), add(earlier[1], later[1])


@dataclass
class TermsPass:
    stage: ClassVar[str] = "exact"
    fit: Fit

    def run(self, source: Source, span: Span) -> Terms:
        blocks = (source.read(rows).complete() for rows in span.blocks())
        return reduce(add, (self.fit.terms(block, curved=True) for block in blocks))

    def merge(self, earlier: Terms, later: Terms) -> Terms:
        return add(earlier, later)


@dataclass
class SandwichPass:
    """Also keeps every `stride`-th row, for plots."""

    stage: ClassVar[str] = "variance"
    solution: Solution[Fit]
    stride: int

    def run(self, source: Source, span: Span) -> tuple[Floats, Block]:
        def of_block(rows: slice) -> tuple[Floats, Block]:
            block = source.read(rows).complete()
            pieces = parts(len(block), len(self.solution.whitener))
            matrix = sum(influence(self.solution, block[part]).sandwich() for part in pieces)
            return np.asarray(matrix), block[
                np.arange(-rows.start % self.stride, len(block), self.stride)
            ]

        return reduce(self.merge, map(of_block, span.blocks()))

    def merge(
        self, earlier: tuple[Floats, Block], later: tuple[Floats, Block]
    ) -> tuple[Floats, Block]:
        return earlier[0] + later[0], Block.concatenate([earlier[1], later[1]])
