"""The search among local minima: coarse knots to fine, and again on other rows until two agree."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from streamsim.models.index.descent import Point, descend
from streamsim.models.index.families import deviances
from streamsim.models.index.landscape import Landscape
from streamsim.models.index.lattice import FINEST, warp
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.starts import Starts
from streamsim.numerics.arrays import Floats, weighted_quantiles
from streamsim.numerics.block import Block

_STEPS = FINEST * np.array([8, 4, 2, 1])
_LEAST_ROWS, _ROWS_PER_COLUMN = 2500, 30
_BEAM, _PATIENCE, _ROUGH_STEPS, _MOST_STEPS = 3, 2, 12, 60
_MOST_SEARCHES = 8
# Of the error, or of what is explained if that is less: a smaller gain is not worth a far search.
_MATERIAL = 0.03
_PLAINLY = 0.25  # so large a difference needs no test, which a few huge residuals would spoil
_FAR_FETCHED = 0.1  # of what least squares' minimum explains
_BETTER = 1e-3  # of the error: more than a change of λ makes
_VARIANT = 0.99  # the correlation of two indices that differ only in detail
_HUGE = 10  # times the range of the middle 80% of responses
_SHORTLIST = 4  # material differences
_CAUTION = 2.25  # makes two standard errors three


@dataclass(eq=False)
class Minimum:
    point: Point
    is_plain: bool
    """Whether a descent from least squares leads to it."""
    wins: int = 0
    """The searches that found nothing better."""
    tempered: SingleIndex | None = None
    """The best index for the response with its huge values pulled in, if it has any."""


def materially(point: Point) -> float:
    """A material difference in the criterion."""
    return _MATERIAL * min(point.smoother.explained / (point.noise * point.rules.rows), 1.0)


def ranked(minima: list[Minimum], rows: Block) -> tuple[list[Minimum], Floats]:
    """The best first, with their criteria.

    One that is neither like a plain one nor simpler than those has to win materially.
    """
    plain = [one.point for one in minima if one.is_plain]
    trusted = [one for one in minima if one.is_plain or _is_simpler(one.point, plain)]
    minima = [one for one in minima if one in trusted or not _is_lookup(one.point, plain)]
    best = min((one.point for one in minima), key=lambda point: point.noise)
    criteria = np.array([one.point.criterion(best.effective_rows) for one in minima])
    is_far = [
        not (one in trusted or any(_is_variant(one.point, to, rows) for to in plain))
        for one in minima
    ]
    order = np.argsort(criteria + materially(best) * np.array(is_far))
    return [minima[at] for at in order], criteria[order]


def is_worse(rival: Point, best: Point, rows: Block, noise: float = 1.0) -> bool:
    """By two standard errors of the difference in these rows, with its variance times `noise`."""
    gaps = np.subtract(
        *(deviances(one.rules.family, rows, one.index(rows.x)) for one in (rival, best))
    )
    spread = np.sqrt(noise * np.square(rows.weights() * gaps).sum())
    lead = rival.criterion(best.effective_rows) - best.criterion(best.effective_rows)
    return bool(lead > _PLAINLY or lead * best.noise * best.rules.rows > 2 * spread)


def _is_variant(a: Point, b: Point, rows: Block) -> bool:
    """Nearly the same index for most rows, with no level sent elsewhere."""
    return _has_same_levels(a, b) and likeness(a.swept, b.swept, rows) > _VARIANT


def _has_same_levels(a: Point, b: Point) -> bool:
    return bool(np.abs(np.abs(a.levels) - np.abs(b.levels)).max() < 0.5)


def _is_simpler(point: Point, plain: list[Point]) -> bool:
    """By a degree of freedom, with levels unlike the best of those, and their prior counted in.

    Under a symmetric link it is least squares that leads to a lookup table: it sees only the
    levels' means, and ends with a copy of the link for each.
    """
    if not plain:
        return False
    best = min(plain, key=lambda one: one.noise)
    saved = best.freedom + best.level_cost - point.freedom - point.level_cost
    return saved > 1 and not _has_same_levels(point, best)


def _is_lookup(point: Point, plain: list[Point]) -> bool:
    """Whether it gains only a little, by giving some level a stretch of the link to itself.

    Nearly any table with categories allows that, in many ways, and the index then means nothing.
    """
    if not plain or any(_has_same_levels(point, one) for one in plain):
        return False
    best = min(plain, key=lambda one: one.noise)
    if point.level_cost < best.level_cost or point.freedom < best.freedom:  # a lookup costs both
        return False
    explained = best.smoother.explained / best.rules.rows
    return point.noise > max(best.noise / 2, best.noise - _FAR_FETCHED * explained)


def likeness(a: SingleIndex, b: SingleIndex, rows: Block) -> float:
    """The size of the correlation of two indices."""
    some = rows[:: len(rows) // _LEAST_ROWS + 1]
    return correlation(warp(a.index(some.x)), warp(b.index(some.x)), some.weights())


def correlation(a: Floats, b: Floats, weight: Floats) -> float:
    a, b = (t - weight @ t / weight.sum() for t in (a, b))
    return float(abs(weight @ (a * b)) / np.sqrt((weight @ (a * a)) * (weight @ (b * b)) + 1e-300))


class _Found:
    """The distinct minima of a landscape. A descent stops when it comes to one of them."""

    def __init__(self, landscape: Landscape, slack: float, most_steps: int) -> None:
        self.landscape, self.slack, self.most_steps = landscape, slack, most_steps
        self.minima: list[Minimum] = []

    def descend(self, start: SingleIndex, is_plain: bool) -> Minimum:
        def is_close(point: Point) -> bool:
            return point.is_within(self.slack) or self._known(point) is not None

        landscape = self.landscape
        point = descend(landscape.entered(start), landscape.measure, is_close, self.most_steps)
        if not (found := self._known(point)):
            if found := self._nearest(point):
                found.point = point
            else:
                self.minima.append(found := Minimum(point, is_plain))
        found.is_plain |= is_plain
        return found

    def explore(self, starts: Starts, random: np.random.Generator, patience: int) -> None:
        """Minima lie a knot's spacing or two apart, so shake the best by that, both ways."""
        best, tries = self.best()[0], 0
        while tries < patience:
            size = 2 * self.landscape.step * (1 + tries % 2)
            for start in starts.shaken(best.point.index, size, random):
                self.descend(start, False)
            best, earlier = self.best()[0], best
            tries = tries + 1 if best is earlier else 0

    def _known(self, point: Point) -> Minimum | None:
        """Unless the point is better: with little noise, alike indices can fit very unlike."""
        near = self._nearest(point)
        return near if near and point.noise > (1 - _BETTER) * near.point.noise else None

    def _nearest(self, point: Point) -> Minimum | None:
        """Minima lie about a bend of the link apart, and none is shorter than a knot's spacing.

        One that leaves a far row far out differs from one that brings it in, however alike else.
        """
        rows, alike = self.landscape.rows, 1 - self.landscape.step**2 / 8
        reach = [
            m for m in self.minima if abs(warp(np.ptp(m.point.span)) - warp(np.ptp(point.span))) < 1
        ]
        near = (m for m in reach if likeness(m.point.swept, point.swept, rows) > alike)
        return next(near, None)

    def are_several(self) -> bool:
        return len(ranked(self.minima, self.landscape.rows)[0]) > 1

    def best(self) -> list[Minimum]:
        """Those that other rows might prefer."""
        (best, *others), criteria = ranked(self.minima, self.landscape.rows)
        near = criteria[1:] < criteria[0] + _SHORTLIST * materially(best.point)
        kept = [
            other
            for other, is_near in zip(others, near, strict=True)
            if is_near or not is_worse(other.point, best.point, self.landscape.rows, _CAUTION)
        ]
        beam, least = [best, *kept][:_BEAM], [best, *others][int(criteria.argmin())]
        return beam + [least] * (least not in beam)  # finer knots may show it to be the simplest


def search(landscape: Landscape, blank: SingleIndex, number: int = 0) -> list[Minimum]:
    """On the `number`th of several sets of the rows. The best comes first."""
    rows = _some(landscape, number)
    rules = landscape.rules._replace(basis="bspline", penalty=None, layout=None, rows=len(rows))
    starts, random = Starts(blank, rows, rules.family), np.random.default_rng(number)
    beam, before = starts.first(), np.inf
    for step in _STEPS:
        found = _Found(Landscape(rows, rules, step), 1.0, _ROUGH_STEPS)
        for start, is_plain in beam:
            found.descend(start, is_plain)
        best = found.best()[0].point
        if np.log(before / best.noise) > materially(best):  # new minima come with new detail
            found.explore(starts, random, _PATIENCE)
        beam, before = [(one.point.index, one.is_plain) for one in found.best()], best.noise
    return found.best()


def searches(
    landscape: Landscape,
    blank: SingleIndex,
    straight: SingleIndex,
    earlier: list[SingleIndex],
    slack: float,
) -> list[Minimum]:
    """The best minima on all the rows, the first of which has won twice unless none would."""
    found, gentle = _Found(landscape, slack, _MOST_STEPS), tempered(landscape)
    halfway = _Found(gentle, 1.0, _MOST_STEPS)
    onward = cache(lambda end: found.descend(end.point.index, end.is_plain))
    for number in range(_MOST_SEARCHES):
        ends = search(gentle, blank, number)
        if gentle is not landscape:
            ends = [halfway.descend(end.point.index, end.is_plain) for end in ends]
        for end in set(map(onward, ends)):
            end.wins += 1
        if not number:
            for start in earlier:
                found.descend(start, False).wins += 1
            line = _line_minimum(found, straight)
        # Where searches differ at all, two that agree may both have missed the best.
        best = found.best()[0]
        if best.wins >= (3 if found.are_several() else 2) or (best is line and number > 1):
            break
    if line:  # no luck goes into finding it
        line.wins += 2
    if found.are_several():
        found.explore(
            Starts(blank, _some(landscape), landscape.rules.family),
            np.random.default_rng(0),
            2 * _PATIENCE,
        )
    if gentle is not landscape:
        index = landscape.entered(halfway.best()[0].point.index).index
        for minimum in found.minima:
            minimum.tempered = index
    best, *others = found.best()
    for other in others:  # what was only shaken into has its neighbours' support
        if _is_variant(other.point, best.point, landscape.rows):
            best.wins = other.wins = best.wins + other.wins
    # By three standard errors, the table would hardly prefer it.
    return [
        best,
        *(m for m in others if not is_worse(m.point, best.point, landscape.rows, _CAUTION)),
    ]


def _line_minimum(found: _Found, line: SingleIndex) -> Minimum | None:
    """Where linear regression on all the rows leads, unless it is far behind."""
    landscape = found.landscape
    if not line.slopes[line.inside].any():
        return None
    rough = landscape.rough(line)
    is_behind = rough.noise > np.exp(_PLAINLY) * found.best()[0].point.noise
    return None if is_behind else found.descend(rough.index, True)


def tempered(landscape: Landscape) -> Landscape:
    """With any huge responses pulled in. A wrong index that threads the link through a few of
    them is a local minimum, and so steep a one that a descent has to start very near the right.
    """
    rows = landscape.rows
    if not landscape.rules.family.has_even_noise:  # its deviance does not square them
        return landscape
    y = rows.less_offset(rows.y)
    some = slice(None, None, len(y) // _LEAST_ROWS + 1)
    low, middle, high = weighted_quantiles(y[some], rows.weights()[some], np.array([0.1, 0.5, 0.9]))
    if not 0 < _HUGE * (high - low) < np.abs(y - middle).max():
        return landscape
    y = (high - low) * np.arcsinh((y - middle) / (high - low))
    rules = landscape.rules._replace(basis="bspline", penalty=None, layout=None)
    return replace(landscape, rows=replace(rows, y=y, offset=None), rules=rules)


def _some(landscape: Landscape, number: int = 0) -> Block:
    """Events that are rare have most of the information, so they get half the places."""
    rows = landscape.rows
    wanted = max(_LEAST_ROWS, _ROWS_PER_COLUMN * rows.x.shape[1])
    if (count := len(rows) // wanted) < 2:
        return rows
    is_common = rows.y == np.median(rows.y[::count])
    if landscape.rules.family.has_even_noise or is_common.mean() < 0.5:
        return Block.concatenate([rows[number % count :: count]])
    strata = []
    for own in map(np.flatnonzero, (is_common, ~is_common)):
        count = max(2 * len(own) // wanted, 1)
        some = rows[own[number % count :: count]]
        strata.append(replace(some, weight=count * some.weights()))
    return Block.concatenate(strata)
