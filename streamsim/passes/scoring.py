"""From a pilot's fit to the scores, gradient totals and auxiliaries of a round."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamsim.interface.options import Method
from streamsim.models.fit import Fit
from streamsim.models.moments import Scaling
from streamsim.models.newton import Solution
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats, Ints, weighted_quantiles
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve
from streamsim.numerics.rowmatrix import RowMatrix, parts
from streamsim.numerics.short_rows import Layout
from streamsim.passes import scan_kernels
from streamsim.passes.scan_kernels import Metric
from streamsim.passes.tile_kernels import Link, Scratch, contiguous, for_family

if TYPE_CHECKING:
    from streamsim.passes.short_scoring import ShortScorer

_FLOOR_SHARE, _LEAST_FLOOR_SHARE = 0.1, 0.025
# So far above the floor that it changes no row's fate, yet taking a capped row out of its
# tile's total leaves seven digits.
_CAP_OVER_FLOOR = 1e9
# Past this many axes each norm is estimated from half as many random ones, to within about 18%.
_MOST_AXES = 32
# Each costs a product for every class. So few make the draw's variance about a tenth larger.
_CLASS_AXES = 6
# Gives the two tails of a normal index about a twentieth of all the scores.
_REACH = 0.7
_HIGH_LEVERAGE, _FAR = 0.05, 50
# Over the mean eigenvalue. Any less, and the rounding of the kernel's singles would score.
_LEAST_EIGENVALUE = 1e-10


class ScanSums(NamedTuple):
    """Sums over complete rows, which add up across blocks."""

    rows: int = 0
    columns: Any = 0.0
    piece_moments: Any = 0.0


@dataclass(frozen=True)
class Scorer:
    fit: Fit
    metric: Metric
    expected_mass: float = 0.0
    """The total of the table's ordinary scores, as the pilot has it."""
    certain: Ints | None = None
    """Sorted rows that get the highest score there is."""
    layout: Layout | None = None
    """Of the blocks, if their rows are short."""

    def scan(self, block: Block, leverage: bool = False) -> tuple[Floats, ScanSums]:
        """A row of scores, then one of leverages if asked for; and the block's sums."""
        out = np.empty((1 + leverage, len(block)))
        dense = self._scan_classes if self.fit.predictor.shape else self._scan
        sums = (self._scan_short if self.layout else dense)(block, out)
        if self.certain is not None:
            out[0, block.positions_of(self.certain)] = self.metric.cap
        return out, sums

    def _scan_classes(self, block: Block, out: Floats) -> ScanSums:
        from streamsim.passes import classes

        return ScanSums(*classes.scan(self.fit.predictor, self.metric, block, out))

    def _scan(self, block: Block, out: Floats) -> ScanSums:
        link, metric = self._plan
        sums, moments = np.zeros((3, block.x.shape[1] + 1)), np.zeros_like(link.cubics)
        scratch = Scratch.of(block.x.shape[1], len(metric.rotation))
        rows = for_family(scan_kernels.scan, type(self.fit.family))(
            *block.for_kernels(), link, metric, scratch, out, sums, moments
        )
        if rows < len(block) and (metric.a or not metric.b):
            self.fit.family.encode(block.y)  # refuses a response that the model cannot have
        return ScanSums(rows, sums, moments)

    def _scan_short(self, block: Block, out: Floats) -> ScanSums:
        scores, sums = self.short.scan(block)
        out[:] = scores[: len(out)]
        return ScanSums(*sums)

    @cached_property
    def short(self) -> ShortScorer:
        from streamsim.passes.short_scoring import ShortScorer

        assert self.layout
        return ShortScorer(self.layout, self.fit, self.metric)

    @cached_property
    def _plan(self) -> tuple[Link, Metric]:
        return Link.of(self.fit), contiguous(self.metric)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_plan", "short")}

    def with_floor_for(self, mass: float, sums: ScanSums) -> Scorer | None:
        """A higher floor, if scores far above the pilot's would leave ordinary rows undrawn."""
        mean = mass / sums.columns[0, -1]
        if self.metric.floor >= _LEAST_FLOOR_SHARE * mean:
            return None
        floor = float(3 * _FLOOR_SHARE * mean)
        return replace(self, metric=self.metric._replace(floor=floor, cap=_CAP_OVER_FLOOR * floor))

    def totals(self, sums: ScanSums) -> Floats:
        """Of `auxiliaries`, over the whole table."""
        gradient = sums.columns[2:].ravel()
        dense, band = self.fit.predictor.scan_gradient(gradient, sums.piece_moments)
        return np.concatenate([dense, sums.columns[0, -1:], band])

    def scaling(self, sums: ScanSums) -> Scaling:
        """The whole table's own standardisation."""
        mean, square = sums.columns[:2, :-1] / sums.columns[0, -1]
        centre, scale = self.fit.predictor.scaling.centre, self.fit.predictor.scaling.scale
        variance = np.where(square - mean**2 > 1e-13 * square, square - mean**2, 0.0)
        return Scaling.of(centre + scale * mean, scale**2 * variance)


def auxiliaries(guide: Fit, rows: Block) -> RowMatrix:
    """Each row's gradient at the guide, and its weight."""
    at = guide.linearise(rows)
    weight = rows.weights()
    return at.jacobian.scaled(weight * at.score, more=weight)


def auxiliary_totals(guide: Fit, totals: Totals) -> Floats:
    """Of `auxiliaries`, over the rows of these totals."""
    dense = len(guide.predictor.jacobian(guide.predictor.scaling.centre[None])[0].dense)
    return np.insert(totals.gradient, dense, totals.weight)


def searching_scorer(guide: Solution, sample: Block) -> Scorer:
    """For a round after the table contradicted a sample: it seeks whatever that sample lacked.

    A direction that the sample hardly saw scores high in any units, whatever the residuals.
    """
    metric = scoring_metric(guide, "d-optimal", _LEAST_EIGENVALUE)
    metric = metric._replace(a=1.0, b=guide.totals.dispersion)
    return _with_floor(guide, sample, metric, _high_leverage_rows(guide, sample))


def _high_leverage_rows(guide: Solution, rows: Block) -> Ints:
    """The rows that the fit bends to. Their small residuals would otherwise get them dropped."""

    def leverage(part: slice) -> Floats:
        at = guide.fit.linearise(rows[part])
        own = at.curvature * np.square(guide.step.whitener @ at.jacobian.full()).sum(axis=0)
        if (predictor := guide.fit.predictor).is_flexible:  # far rows may share theirs among many
            own += np.abs(predictor.scaling.apply(rows.x[part])).max(axis=0) > _FAR
        return own

    own = np.concatenate(
        [leverage(part) for part in parts(len(rows), 2 * len(guide.step.whitener))]
    )
    own *= rows.weights()
    highest = np.argsort(-own)[: len(rows) // 8]
    return np.sort(rows.row[highest[own[highest] > _HIGH_LEVERAGE]])


def make_scorer(guide: Solution, pilot: Block, method: Method, is_later: bool = False) -> Scorer:
    """`pilot` is the weighted rows that `guide` was fitted to: a round's sample, if `is_later`."""
    criterion, certain = method.criterion, None
    metric = scoring_metric(guide, criterion)
    if criterion == "response-free":
        metric = metric._replace(b=1.0)
    elif criterion != "uniform":
        # A row far from the pilot can have a small residual by luck; its leverage covers that.
        metric = metric._replace(a=1.0, c=method.calibrate * guide.totals.dispersion / len(pilot))
        bends = is_later or (method.calibrate and guide.fit.predictor.is_flexible)
        certain = _high_leverage_rows(guide, pilot) if bends else None
    return _with_floor(guide, pilot, metric, certain)


def _with_floor(guide: Solution, pilot: Block, metric: Metric, certain: Ints | None) -> Scorer:
    score = Scorer(guide.fit, metric).scan(replace(pilot, weight=None))[0][0]
    weight = pilot.weights()
    usual = np.minimum(score, weighted_quantiles(score, weight, np.array([0.99])))
    floor = _FLOOR_SHARE * float(np.average(usual, weights=weight)) or 1.0
    metric = metric._replace(floor=floor, cap=_CAP_OVER_FLOOR * floor)
    if metric.c and guide.fit.predictor.is_flexible:
        # The link is only extrapolated at the index's ends, and the end knots lie on those rows.
        metric = reaching(metric, guide.fit, pilot, _REACH * floor * len(pilot))
    elif metric.a and not guide.fit.family.has_even_noise:
        # A far row that the pilot predicts perfectly has no residual and no curvature. Yet it
        # forbids its slope to change sign, which the sample's fit has to know.
        value = pilot.with_offset(guide.fit.predictor(pilot.x))
        low, high = weighted_quantiles(value, weight, np.array([0.01, 0.99])).tolist()
        span = max(high - low, 1.0)
        reach = floor / _FLOOR_SHARE / span
        metric = metric._replace(low=low - 2 * span, high=high + 2 * span, reach=reach)
    return Scorer(guide.fit, metric, float((usual + floor) @ weight), certain)


def reaching(metric: Metric, guide: Fit, pilot: Block, reach: float) -> Metric:
    """With `reach` added to a row's score for each unit that its index lies beyond the pilot's."""
    tails = np.array([1, 5, len(pilot) - 5, len(pilot) - 1]) / len(pilot)
    ends = weighted_quantiles(guide.predictor.index(pilot.x), pilot.weights(), tails)
    # A far row in the pilot must not hide the others on its side.
    span = ends[2] - ends[1]
    low, high = np.clip(ends[[0, 3]], ends[1] - span, ends[2] + span).tolist()
    return metric._replace(low=low, high=high, reach=reach)


def scoring_metric(guide: Solution, criterion: str, least: float | None = None) -> Metric:
    """One rotation into the Hessian's eigenbasis gives both the criterion's norm and xᵀH⁻¹x."""
    predictor, columns = guide.fit.predictor, len(guide.fit.predictor.slopes)
    directions, nuisance = predictor.directions(np.ones(columns, bool)), predictor.nuisance()
    if criterion == "uniform" or not directions.shape[1]:
        nothing = np.zeros((0, columns + 1), np.float32)
        return Metric(nothing, nothing[:, 0], nothing[:, 0])
    hessian = guide.totals.hessian / guide.totals.weight
    if criterion == "a-optimal" and nuisance.size:  # (3.1): take out what the nuisance would absorb
        root = guide.fit.penalty.root(predictor)
        stiffness = nuisance.T @ (hessian + root.T @ root) @ nuisance
        directions = directions - nuisance @ solve(stiffness, nuisance.T @ hessian @ directions)
    values, axes = np.linalg.eigh(directions.T @ hessian @ directions)
    typical = max(float(values.mean()), 0.0) or 1.0
    # The ridge gives a direction that the pilot never saw a large, finite score.
    values = np.maximum(values / typical, 0) + (least or 1 / guide.totals.rows)
    power = {"l-optimal": 0, "d-optimal": 1}.get(criterion, 2)
    rotation, weights = (directions @ axes).T, np.stack([values**-power, 1 / values])
    if len(values) > _MOST_AXES:
        half = _CLASS_AXES if predictor.shape else _MOST_AXES // 2
        random = np.random.default_rng(0).standard_normal((half, len(values))) @ axes
        rotation = np.vstack([random * np.sqrt(row / half) @ rotation for row in weights])
        weights = np.repeat(np.eye(2), half, axis=1)

    unit = 1 / np.sqrt(typical)
    dense, shifts = predictor.scan_axes(rotation, unit)
    padding = 0, -len(rotation) % scan_kernels.AXES_AT_ONCE
    dense = np.pad(dense, (padding, (0, 0)))
    weights = np.pad(weights, ((0, 0), padding)).astype(np.float32)
    return Metric(dense.astype(np.float32), weights[0], weights[1], shifts, float(unit))
