"""The full-data optimum and its sandwich, by passes that keep only sums."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamsim.fitting.conclusion import Conclusion
from streamsim.fitting.evidence import Provenance, gather
from streamsim.fitting.influence import influence
from streamsim.fitting.rounds import fit_by_rounds
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.models.newton import Solution, descend
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import parts
from streamsim.passes.job import Job
from streamsim.passes.sums import FoldMoments, Sum
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_PLOTTED_ROWS = 2_000


class _Sandwich(NamedTuple):
    matrix: Floats
    plotted: list[Block]


def fit_exactly(job: Job, model: Model) -> Conclusion:
    if model.moments_suffice:
        folds, nothing = job.run("exact", FoldMoments(model)).folds, np.empty(0, np.int64)
        no_rows = Sample.certain(Block(nothing, np.empty((0, len(model.columns))), np.empty(0)))
        evidence = gather(model, no_rows, job.tally, Provenance.of(job), moments=folds)
        solution = model.fit(no_rows.rows, evidence.table)
    else:
        sampled = fit_by_rounds(job, model)
        if sampled.evidence.provenance.exact or sampled.verdict.is_stuck:
            return sampled

        def evaluate(fit: Fit, bent: bool) -> Solution:
            return Solution(fit, job.run("exact", Sum(partial(fit.totals, bent=True))).total)

        evidence, tolerance = sampled.evidence, model.exact_slack / job.tally.used
        solution = descend(sampled.solution.fit, evaluate, tolerance, bent=True)
    stride = -(-job.tally.used // _PLOTTED_ROWS)
    matrix, plotted = job.run("variance", Sum(partial(_sandwich, solution, stride))).total
    evidence = replace(
        evidence, sample=evidence.sample or Sample.certain(Block.concatenate(plotted))
    )
    evidence = evidence.noting(exact=True, sample_rows=job.tally.used, wanted_sample_rows=None)
    return Conclusion(model, evidence, solution, Variance.of_full_fit(matrix))


def _sandwich(solution: Solution, stride: int, rows: Block) -> _Sandwich:
    pieces = parts(len(rows), len(solution.step.whitener))
    matrix = sum(influence(solution, rows[part]).sandwich() for part in pieces)
    return _Sandwich(np.asarray(matrix), [rows[np.arange(0, len(rows), stride)]])
