"""Newton's method on passes that sum the table's own Hessian and sandwich."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from streamsim.fitting.adequacy import is_steady
from streamsim.fitting.evidence import Checked, Evidence
from streamsim.fitting.influence import Sandwich, row_gradients
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.models.newton import Solution, descend
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import NARROW
from streamsim.numerics.precision import Precision, suits_singles
from streamsim.numerics.rowmatrix import add, parts, sum_over_parts
from streamsim.passes.check import narrow_sums
from streamsim.passes.job import Job
from streamsim.passes.loop import Reducer
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

# Leverages come from the point before. They serve while no standard error has changed by more: the
# first is for the sample's, which is noisy, but exact for the rows that have much leverage.
_STALE_SAMPLE, _STALE_TABLE = 1.25, 1.01
# The largest step, over a coefficient's standard error, after which nothing is left to speak of.
_SHORT_STEP = 0.03
# A Newton step from within this tolerance ends in rounding error.
_QUADRATIC: dict[Precision, float] = {np.float64: 1e-14, np.float32: 1e-10}
_PLOTTED_ROWS = 2_000


@dataclass(frozen=True)
class _Point(Solution):
    middle: Any = None
    """The sandwich's, in this point's whitened coordinates."""
    is_stale: bool = False

    def variance(self, errors: str) -> Floats:
        return Sandwich(self, errors, self.totals.rows).variance(self.middle)


def least_precision(model: Model, point: Solution) -> Precision:
    """Classes alone make a fit wide, but an exact one does not give up digits for them."""
    if model.method.exact and len(model.columns) < NARROW:
        return np.float64
    is_in_range = 1e-9 < point.totals.dispersion < 1e9
    return np.float32 if is_in_range and suits_singles(point.totals.hessian) else np.float64


def exact_tolerance(model: Model, near: Solution) -> float:
    return max(model.exact_slack / near.totals.rows, _QUADRATIC[least_precision(model, near)])


@dataclass
class Survey(Reducer):
    fit: Fit
    earlier: Sandwich
    """Of a fit nearby."""
    precision: Precision
    stride: int
    """Between rows that are kept for plots, if any are."""

    def __post_init__(self) -> None:
        self.totals: list[Totals] = []
        self.sandwich: Any = 0.0
        self.plotted: list[Block] = []

    def absorb(self, block: Block) -> int:
        if self.stride:
            picked = block[np.arange(0, len(block), self.stride)].complete()
            self.plotted.append(picked or block[np.flatnonzero(block.is_complete())[:1]])
        if self.fit.predictor.is_plain and block.x.shape[1] < NARROW:
            totals, sandwich = narrow_sums(
                self.fit, block, self.earlier.whitener, self.earlier.noise
            )
            if np.isfinite(totals.hessian).all():
                self._add([totals], sandwich)
                return totals.rows
        block = block.complete()
        width = 4 * self.earlier.whitener.shape[1] + 12
        for part in parts(len(block), width) if len(block) else ():
            rows = block[part]
            at = self.fit.linearise(rows)
            sandwich = self.earlier.influence(rows, 1.0, self.precision, at).sandwich()
            self._add([self.fit.totals_at(at, rows, True, self.precision)], sandwich)
        return len(block)

    def merge(self, later: Self) -> None:
        self._add(later.totals, later.sandwich)
        self.plotted += later.plotted

    def _add(self, more: list[Totals], sandwich: Floats) -> None:
        self.sandwich += sandwich
        self.totals = [add(*self.totals, *more)] if self.totals and more else self.totals or more


def survey(job: Job, model: Model, evidence: Evidence, near: Solution) -> Evidence:
    """With the table's own fit and variance, found from `near`."""
    table, method = evidence.table, job.method
    latest, plotted = near, evidence.sample

    def evaluate(fit: Fit, bent: bool = True) -> _Point:
        nonlocal latest, plotted
        earlier = Sandwich(latest, method.errors, table.rows)
        stride = -(-table.rows // _PLOTTED_ROWS) if not plotted else 0
        sums = Survey(fit, earlier, least_precision(model, latest), stride)
        job.run("exact" if method.exact else "check", sums, backwards=True)
        point = Solution(fit, sums.totals[0])
        point = model.retuned(point, table) if latest is near else point
        plotted = plotted or Sample.certain(Block.concatenate(sums.plotted))
        latest = _with_sandwich(point, sums)
        return latest

    tolerance = exact_tolerance(model, near)
    is_close = (
        (lambda point: False)
        if method.exact
        else partial(_is_close, evidence.sample, method.errors)
    )
    last: Any = descend(near.fit, evaluate, tolerance, True, is_close=is_close)
    while model.follows_path and not last.problem:
        if (tuned := model.retuned(last, table)) is last:
            break
        last = descend(tuned, evaluate, tolerance, True, is_close=is_close)
    if last.is_stale:
        latest = last
        last = replace(evaluate(last.fit), problem=last.problem)
    solution = Solution(last.fit, last.totals, last.problem) if last.problem else last.after_step()
    beyond = last.step.white * 0 if method.exact else _beyond_step(last, evidence.sample)
    left = np.outer(beyond, beyond)
    checked = Checked(solution, Variance(last.variance(method.errors), left), is_surveyed=True)
    return replace(evidence, sample=plotted, checked=checked)


def _with_sandwich(point: Solution, sums: Survey) -> _Point:
    earlier = sums.earlier
    turn = np.linalg.lstsq(earlier.whitener.T, point.step.whitener.T, rcond=1e-15)[0].T
    now, before = (np.sqrt(at.totals.dispersion + 1e-300) for at in (point, earlier.point))
    changes = np.append(np.linalg.svd(turn, compute_uv=False), now / before)
    most = _STALE_TABLE if isinstance(earlier.point, _Point) else _STALE_SAMPLE
    is_stale = changes.max() > most or changes.min() < 1 / most
    return _Point(point.fit, point.totals, middle=turn @ sums.sandwich @ turn.T, is_stale=is_stale)


def _is_close(sample: Sample, errors: str, point: _Point) -> bool:
    if point.is_stale or not point.is_optimal(1 / point.totals.rows):
        return False
    to_user = point.to_coefficients
    variances = ((to_user @ point.variance(errors)) * to_user).sum(axis=1)
    is_short = np.square(to_user @ point.step.white) <= _SHORT_STEP**2 * variances
    return bool(is_short.all()) and is_steady(point, sample)


def _beyond_step(point: Solution, sample: Sample) -> Floats:
    """What Newton's step leaves, by how the sample's gradient curves along it."""

    def of_part(part: slice) -> Floats:
        start, half, end = (
            row_gradients(point.stepped(length), sample.rows[part]) @ sample.weight[part]
            for length in (0.0, 0.5, 1.0)
        )
        return 2 * (start - 2 * half + end)

    width = 2 * len(point.totals.gradient) + 8
    return point.step.whitener @ sum_over_parts(of_part, len(sample), width)
