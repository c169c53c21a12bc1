"""A family's own shape, such as the negative binomial's α, from passes over the table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from streamsim.fitting.check import check
from streamsim.fitting.conclusion import Conclusion
from streamsim.models.families.family import Family, ShapeSums
from streamsim.models.fit import Fit
from streamsim.models.newton import Solution
from streamsim.models.shape import MOST_TURNS, UNSETTLED, dense_values, shape_slack
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.numerics.short_rows import Layout
from streamsim.passes.job import Job
from streamsim.passes.loop import Reducer
from streamsim.passes.short_matrix import ShortMatrix


def short_values(layout: Layout, fit: Fit, rows: Block) -> Floats:
    """`dense_values` for short rows."""
    found = ShortMatrix(layout, fit.predictor.scaling).project(rows, fit.predictor.unmixed)
    return np.where(found.weight > 0, found.predictor, np.nan)


@dataclass
class _Shape(Reducer):
    fit: Fit
    values: Callable[[Fit, Block], Floats]

    def __post_init__(self) -> None:
        self.sums = ShapeSums()

    def absorb(self, block: Block) -> int:
        sums = self.fit.family.shape_sums(block.y, self.values(self.fit, block), block.weights())
        self.sums = add(self.sums, sums)
        return sums.rows

    def merge(self, later: Self) -> None:
        self.sums = add(self.sums, later.sums)


def table_shape(job: Job, fit: Fit, is_exact: bool) -> tuple[Family, bool]:
    """The family that suits the table best under this predictor, and whether that is a new one."""
    if not fit.family.has_shape:
        return fit.family, False
    values = partial(short_values, job.source.schema.layout) if job.plan.is_short else dense_values

    def measure(family: Family) -> ShapeSums:
        return job.run("dispersion", _Shape(replace(fit, family=family), values)).sums

    return fit.family.reshaped(measure, shape_slack(job.tally.used, is_exact))


def check_with_shape(job: Job, found: Conclusion, may_search: bool) -> tuple[Conclusion, bool]:
    """`check`, until the shape at which it measured is the table's."""
    if not found.model.family.has_shape:
        return check(job, found, may_search)
    for _ in range(MOST_TURNS):
        evidence, solution, checked = found.evidence, found.solution, found.evidence.checked
        if not solution.problem:
            family, has_moved = table_shape(job, solution.fit, bool(checked) and job.method.exact)
            fit = replace(solution.fit, family=family)
            if checked and not has_moved:
                solution = replace(solution, fit=fit)
                evidence = replace(evidence, checked=checked._replace(solution=solution))
                return replace(found, evidence=evidence, solution=solution), False
            found = _reshaped(found, fit)
        found, is_contradicted = check(job, found, may_search)
        if is_contradicted or found.verdict.problem:
            return found, is_contradicted
    return replace(found, solution=replace(found.solution, problem=UNSETTLED)), False


def _reshaped(found: Conclusion, fit: Fit) -> Conclusion:
    """What a check goes on from, with this fit's shape."""
    model, evidence = found.model, replace(found.evidence, checked=None)
    rows = evidence.sample.weighted()
    if model.predictor.is_flexible:  # which needs the sample's minima
        point = replace(model, shaped=fit.family).fit(rows, evidence.table, fit)
        return Conclusion(model, evidence, point)
    return Conclusion(model, evidence, Solution(fit, fit.totals(rows)))
