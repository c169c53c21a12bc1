"""The minimum of a quantile's loss as one pass has it, and how far that can be trusted."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from streamsim.fitting.quantile_start import HOLD, Responses, Start, rounding, used_parameters
from streamsim.models.families.family import Errors
from streamsim.models.fit import Fit
from streamsim.models.linear.ridge import Ridge
from streamsim.models.newton import Solution
from streamsim.models.quantile.features import Features, few_axes, linearised
from streamsim.models.quantile.programme import Programme, used_root
from streamsim.models.quantile.spread import SPARSITY, KeptRows, Sandwich
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Bools, Floats
from streamsim.passes.nearby import Nearby
from streamsim.sampling.variance import Variance

WIDEST_FOCUS, _FINEST_FOCUS = 0.3, 0.02
# The sandwich is still the fit's after a step of this share of each row's bandwidth, or one that
# crosses this share of the rows on the quantile's thinner side.
_STEADY_WINDOW, _STEADY_SIDE = 0.5, 0.05
# Calibration leaves a row at least this share of what it weighs for others.
_LEAST_TILT, _TILT_RIDGE = 0.1, 1e-6
_CROSSED = 1e-3
# How well errors must agree with their bandwidths: for the next pass, and for the result.
_ROUGHLY, _CLOSELY = 0.05, 0.01
# Of the resolution: far less than what parts tied rows.
_FINEST = 1e-5
# The weight of the rows off the fit, which hold what those on it leave free.
_UNTIED = 1e-12
# A level's leverages sum to 1, so this much is the nearer rows of one level, or at least five rows.
_NEARER, _ONE_ROW = 0.25, 0.05
# A resolution that is too coarse is refined to this share of what would do, and by at most so much.
_AMPLY_FINE, _MOST_REFINED = 0.01, 1e-3


class Round:
    """The first pass sums no sandwich, so its round can only lead to the next."""

    def __init__(self, nearby: Nearby, start: Start, flat: tuple[float, float]) -> None:
        """`flat` is the least loss that a constant has had, and that constant."""
        self._flat = flat
        self._nearby, self._start, self._used = nearby, start, used_parameters(nearby.line)
        sample, parted = nearby.drawn()
        self._sample = sample
        features, self._residual = linearised(nearby.layout, nearby.line, sample.rows)
        self._features, self._own, tau = features, sample.rows.weights(), nearby.family.tau
        weight, pull = sample.weighted().weights(), np.zeros(features.width)
        sides = zip((parted >= 0, parted < 0), nearby.tallies.sides, (tau, tau - 1), strict=True)
        for is_on_side, total, score in sides:
            weight = _calibrated(features, weight, self._own, is_on_side, total, self._used)
            pull += score * (total - features.total(weight * is_on_side))
        for_others = np.maximum(weight - self._own, 0)
        sparsity = SPARSITY * start.scale
        hold = features.gram(HOLD * for_others / (np.abs(parted) + sparsity))
        self._programme = Programme(features, parted, weight, tau, self._used, pull, hold)
        self._minimum = self._programme.minimum(start.scale, _FINEST * nearby.family.resolution)
        self._move = features.times(self._minimum.change)
        is_crossed = self._minimum.sign * np.sign(parted) < 1 - _CROSSED
        self._noise = features.gram(weight * for_others * is_crossed)
        self._line = nearby.line.moved(self._minimum.change)
        rows = features, parted - self._move, self._own, weight, self._used
        self._kept = KeptRows(*rows, nearby.spread, nearby.family.resolution, sparsity)

    def next_pass(self, key: np.uint64, responses: Responses) -> Nearby:
        last, programme, focus = self._nearby, self._programme, WIDEST_FOCUS
        # From the pilot's spread, so that nothing rests on an earlier round that went astray.
        spread = self._kept.settled(self._start.spread, self._noise, _ROUGHLY)[0]
        if last.sums_sandwich:
            size = np.sqrt(np.mean(np.square(self._move / self._errors)))
            focus = float(np.clip(size, _FINEST_FOCUS, WIDEST_FOCUS))
        missed = programme.tau - last.tallies.flat_below / last.tallies.weight
        family = replace(last.family, level=responses.beyond(last.family.level, missed))
        if 3 * family.resolution > self._coarsest:  # with a margin, or the next round might differ
            finer = max(_AMPLY_FINE * self._coarsest, _MOST_REFINED * family.resolution)
            family = replace(family, resolution=finer)
        is_sharp = last.family.resolution <= self._narrowest  # or the spread is only the jitter's
        nearby = Nearby(last.layout, self._line, family, spread, key, last.size, focus, is_sharp)
        return nearby.expecting(self._sample)

    def is_last(self, allowed: float) -> bool:
        """`allowed` is what the sample may add to any coefficient's variance, as a share."""
        tau, window = self._programme.tau, self._kept.bandwidths
        side = np.sqrt(tau * (1 - tau) / (self._kept.leverage + 1e-300))
        longest = self._errors * np.maximum(_STEADY_WINDOW * window, _STEADY_SIDE * side)
        solution, variance = self._judged(self._summed)
        full, left = _coefficient_variances(solution, *variance)
        is_close = (np.abs(self._move) <= longest).all() and (left <= allowed * full).all()
        is_fine = self._nearby.family.resolution <= self._coarsest
        return self._minimum.is_reached and bool(is_close) and is_fine

    def outcome(self, rows: int) -> tuple[Solution, Variance, Errors]:
        flat_loss, level = self._flat
        tallies, family, change = self._nearby.tallies, self._nearby.family, self._onto_ties
        loss = max(tallies.loss - self._programme.gain(change, self._residual), 0.0)
        solution, variance = self._judged(self._resettled())
        totals = solution.totals._replace(rows=rows, deviance=2 * loss, pearson=loss)
        fit = Fit(replace(family, level=level), self._nearby.line.moved(change), Ridge(0.0))
        before, after = (
            family.own_errors(self._residual, move, 0.0, self._programme.weight)[:2]
            for move in (0 * self._move, self._features.times(change))
        )
        counts = np.clip(np.array([tallies.below, tallies.on]) + after - before, 0, tallies.weight)
        errors = Errors(rows, tallies.weight, 2 * loss, own=np.append(counts, flat_loss))
        return Solution(fit, totals), variance, errors

    @cached_property
    def _onto_ties(self) -> Floats:
        """The minimum's change, less what parting the ties added. Whole numbers come out whole."""
        left = self._residual - self._move
        is_on = np.abs(left) <= self._nearby.family.resolution
        root = used_root(self._features.gram(self._own * (is_on + _UNTIED)), self._used)
        gradient = self._features.total(self._own * left * is_on)
        return self._minimum.change + root.T @ (root @ gradient)

    @cached_property
    def _narrowest(self) -> float:
        """A small residual of the level with the least spread, if it is not a tie."""
        size = np.abs(self._residual - self._features.times(self._onto_ties))
        least = max(_FINEST * self._nearby.family.resolution, 1e3 * rounding(self._line))
        share = np.minimum(self._kept.leverage, _ONE_ROW) * self._sample.weight * (size > least)
        if share.sum() <= _NEARER:
            return np.inf
        return float(np.quantile(size, _NEARER / share.sum(), weights=share, method="inverted_cdf"))

    @property
    def _coarsest(self) -> float:
        """The resolution whose blur is about a tenth of that level's standard error."""
        blurred = self._narrowest / (3 * np.sqrt(self._sample.weight.sum()))
        return max(float(blurred), rounding(self._line) / _AMPLY_FINE)

    @cached_property
    def _summed(self) -> Sandwich:
        tallies = self._nearby.tallies
        return Sandwich(tallies.hessian + self._kept.borrowed, tallies.middle)

    def _resettled(self) -> Sandwich:
        """The pass had the fit and the bandwidths of the round before, which the seed had moved."""
        kept, spread = self._kept, self._nearby.spread
        before = kept.sandwich(self._programme.residual, kept.errors(spread.error_axes))
        return self._summed.changed(before, kept.settled(spread, 0.0, _CLOSELY)[1], self._used)

    @property
    def _blur(self) -> Floats:
        """Axes of an error of about the resolution in each prediction: no fit is surer."""
        nearby = self._nearby
        return nearby.family.resolution * np.sqrt(nearby.tallies.weight) * self._start.root

    @cached_property
    def _errors(self) -> Floats:
        """The standard error of each row's prediction."""
        axes = self._summed.error_axes(self._used)
        parts = map(self._features.squared_lengths, (axes, few_axes(self._blur)))
        return np.sqrt(sum(parts) + 1e-300)

    def _judged(self, sandwich: Sandwich) -> tuple[Solution, Variance]:
        weight, (hessian, middle) = self._nearby.tallies.weight, sandwich
        totals = Totals(0, weight, 0.0, 0.0, 0.0, weight, 0.0, np.zeros(len(hessian)), hessian)
        solution = Solution(Fit(self._nearby.family, self._line, Ridge(0.0)), totals)
        root = solution.step.whitener
        to_white = root @ hessian
        blur, step = to_white @ self._blur.T, to_white @ self._minimum.change
        full, noise = root @ middle @ root.T + blur @ blur.T, root @ self._noise @ root.T
        # Tied rows cross in thousands while the fit hardly moves, and it errs by no more than that.
        own, *others = _coefficient_variances(solution, full, noise, np.outer(step, step))
        drawn, moved = (np.max(part[own > 0] / own[own > 0], initial=0) for part in others)
        return solution, Variance(full, noise * (moved / drawn if moved < drawn else 1.0))


def _coefficient_variances(solution: Solution, *white: Floats) -> list[Floats]:
    to_user = solution.to_coefficients
    return [((to_user @ one) * to_user).sum(axis=1) for one in white]


def _calibrated(
    features: Features, weight: Floats, own: Floats, is_on_side: Bools, total: Floats, used: Bools
) -> Floats:
    """Tilts what the rows of one side weigh for others, until they sum to the table's side.

    Without that, a level whose rows all lie on one side may be pulled harder than they can hold.
    """
    others = (weight - own) * is_on_side
    lean = others / weight * others
    gram = features.gram(others * lean)
    sizes = np.diagonal(gram)
    root = used_root(gram + _TILT_RIDGE * np.diag(sizes), used & (sizes > 0))
    gap = total - features.total(weight * is_on_side)
    tilt = lean * features.times(root.T @ (root @ gap))
    return weight + others * np.maximum(tilt, _LEAST_TILT - 1)
