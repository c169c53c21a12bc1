"""Fitting the penalised single-index model: the spline is profiled out and β moves on a sphere."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.models.fit import Fit
from streamsim.models.index.descent import SHORT_STEPS, Effort, IndexSolution, scatter, settle
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.smoothing import Layout, Roughness
from streamsim.models.index.starts import Starts, ranks
from streamsim.models.model import FINAL_SLACK, PILOT_SLACK, Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve

_LAYOUTS = [
    Layout("equal", 10),
    Layout("mixed", 10),
    Layout("equal", 20),
    Layout("mixed", 20),
    Layout("equal", 40),
    Layout("mixed", 40),
]
_SEARCH_LAYOUT = [Layout("mixed", 10)]
_SEARCH_ROWS = 2500
_SCATTERED_STARTS = 12
_BLIND_GAIN, _FAR_FETCHED_GAIN = 0.7, 0.1
_DOMINANT_SHARE = 0.1
_CLEAR_GAIN = 0.98
_MOST_GRID_COLUMNS, _MOST_GRID_VALUES = 8, 12
_SAME_INDEX = 0.99
_MOST_RIVALS = 3
_RIVAL_MARGIN = 1.15


class _Minimum(NamedTuple):
    """A solution without its square matrices."""

    fit: Fit[SingleIndex]
    objective: float

    @staticmethod
    def of(solution: IndexSolution) -> "_Minimum":
        return _Minimum(solution.fit, solution.objective)


@dataclass(frozen=True)
class SingleIndexModel(Model):
    predictor, penalty = SingleIndex, Roughness
    spare_rows = 5

    def guide(self, rows: Block, previous: Fit | None = None) -> Solution:
        moments = self.moments(rows)
        return self._best(
            rows, moments, Population(len(rows), moments.scaling()), previous, PILOT_SLACK
        )

    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution:
        moments = self.moments(rows)
        inside = slice(len(self.columns) - self.schema.linear_columns)
        if not moments.independent[inside].any():
            where = " in the sample; raise --size" * bool(table.scaling.varies[inside].any())
            raise DataError(f"no predictor of the index varies{where}")
        best = self._best(rows, moments, table, start, FINAL_SLACK)
        fit = best.fit
        if _points_down(fit.predictor, rows):
            fit = replace(fit, predictor=fit.predictor.mirrored())
        return Solution(fit, fit.totals(rows, bent=True), best.problem)

    def _best(
        self, rows: Block, moments: Moments, table: Population, earlier: Fit | None, slack: float
    ) -> IndexSolution:
        scaling = table.scaling
        blank = self._blank(moments, scaling)
        starts = []
        for index in (earlier.predictor, *earlier.predictor.rivals) if earlier else ():
            slopes = index.slopes / index.scaling.scale * scaling.scale * blank.kept
            starts += [blank.with_slopes(slopes)] if slopes[blank.inside].any() else []
        starts = starts or self._search(rows, blank)
        starts += self._steadied(rows, starts[0])
        effort = Effort(self._layouts(), table.rows, slack)
        first, *others = (settle(rows, start, effort, self.method) for start in starts)
        on_grid = _grid_slopes(first.fit.predictor, rows)
        others += [settle(rows, blank.with_slopes(s), effort, self.method) for s in on_grid]
        # The rows were drawn and calibrated for the first, so a rival has to win clearly.
        clear = [other for other in others if other.objective < _CLEAR_GAIN * first.objective]
        best = min([first, *clear], key=lambda solution: solution.objective)
        rivals = _distinct(list(map(_Minimum.of, [best, first, *others])), keep_first=True)[1:]
        index = replace(best.fit.predictor, rivals=tuple(rival.fit.predictor for rival in rivals))
        return replace(best, fit=replace(best.fit, predictor=index))

    def _layouts(self) -> list[Layout]:
        spacing, knots = self.method.spacing, self.method.knots
        wanted = (Layout(spacing or s, k if knots is None else knots) for s, k in _LAYOUTS)
        return list(dict.fromkeys(wanted))

    def _blank(self, moments: Moments, scaling: Scaling) -> SingleIndex:
        """No link yet, and the linear terms' slopes from least squares."""
        inside, kept = len(self.columns) - self.schema.linear_columns, moments.independent.copy()
        covariance = moments.covariance(scaling)
        if not kept[:inside].any():  # a pilot in which nothing varies must still point somewhere
            kept[0], covariance[0, 0] = True, 1.0
        used, slopes = np.flatnonzero(kept), np.zeros(len(kept))
        slopes[used] = solve(covariance[np.ix_(used, used)], covariance[used, -1])
        flat = Spline(Knots(np.array([0.0, 1.0])), np.zeros(4))
        return SingleIndex(scaling, slopes, kept, covariance[:inside, :inside].copy(), flat)

    def _search(self, rows: Block, blank: SingleIndex) -> list[SingleIndex]:
        """The best few local minima, from rough fits to some of the rows."""
        some = rows[:: max(1, len(rows) // max(_SEARCH_ROWS, 30 * len(self.columns)))]
        some = rows if len(some) == len(rows) else Block.concatenate([some])  # contiguous again
        used = np.flatnonzero(blank.kept[blank.inside])
        points = scatter(blank, some)
        z = blank.scaling.apply(some.x)
        for at, column in enumerate(used):  # in place, as it may be as large as the sample
            z[at] = z[column]
        starts = Starts(
            z[: len(used)], points.y, points.weight, blank.covariance[np.ix_(used, used)]
        )

        def rough(direction: Floats, rows: Block = some) -> _Minimum:
            slopes = blank.slopes * (rows is some)
            slopes[used] = direction
            effort = Effort(_SEARCH_LAYOUT, len(some), 1.0, SHORT_STEPS, 2)
            return _Minimum.of(settle(rows, blank.with_slopes(slopes), effort, self.method))

        least_squares = starts.least_squares()
        plain = [rough(direction) for direction in least_squares]
        others = [rough(direction) for direction in starts.principal()]
        best = _distinct(plain + others)[0].fit.predictor
        if (
            plain
            and len(used) > 1
            and not all(_same_index(best, other.fit.predictor) for other in plain)
        ):
            # Starts that disagree mean a rugged objective. That of the ranks is smoother.
            on_ranks = replace(some, y=ranks(points.y), offset=None)
            plain.append(rough(rough(least_squares[0], on_ranks).fit.predictor.slopes[used]))
            # Among many blind starts one always wins a little, by fitting these rows' accidents.
            bar = _BLIND_GAIN * min(solution.objective for solution in plain + others)
            blind = map(rough, starts.scattered(best.slopes[used], _SCATTERED_STARTS))
            others += [solution for solution in blind if solution.objective < bar]
        # A far-fetched index can gain a little by giving each category a stretch of the link to
        # itself. It must halve the error, or explain a good deal more.
        spread = np.cov(points.y, aweights=points.weight, ddof=0) * points.weight.sum()
        error = min((solution.objective for solution in plain), default=np.inf)
        bar = max(error / 2, error - _FAR_FETCHED_GAIN * (spread - error))
        found = plain + [solution for solution in others if solution.objective < bar]
        return [solution.fit.predictor for solution in _distinct(found)]

    def _steadied(self, rows: Block, start: SingleIndex) -> list[SingleIndex]:
        """One more start where a few huge responses dominate, from a fit to their logarithms.

        A wrong index that threads the link through those few rows is a local minimum.
        """
        _, y, weight = scatter(start, rows)
        low, middle, high = np.quantile(y[:: len(y) // _SEARCH_ROWS + 1], [0.1, 0.5, 0.9])
        squares = weight * np.square(y - middle)
        if squares.max() <= _DOMINANT_SHARE * squares.sum() or low == high:
            return []
        inside = replace(
            start, slopes=start.slopes * (np.arange(len(start.slopes)) < len(start.covariance))
        )
        logged = replace(
            rows, y=np.arcsinh((y - low) / (middle - low or high - low)), offset=None, weight=None
        )
        effort = Effort([Layout("mixed", 20)], len(y), 1.0, SHORT_STEPS, 3)
        found = settle(logged, inside, effort, self.method).fit.predictor
        return [
            start.with_slopes(np.append(found.slopes[start.inside], start.slopes[start.outside]))
        ]


def _same_index(a: SingleIndex, b: SingleIndex) -> bool:
    return abs(float(a.slopes[a.inside] @ a.covariance @ b.slopes[b.inside])) > _SAME_INDEX


def _grid_slopes(index: SingleIndex, rows: Block) -> list[Floats]:
    """The slopes cut down to their largest, where those belong to columns with few values.

    The index then takes few values too, and the link can fit each. No descent finds such a
    minimum from outside, since the other columns blur it.
    """
    size = np.abs(index.slopes[index.inside])
    order, discrete = np.argsort(-size), 0
    while discrete < min(_MOST_GRID_COLUMNS, len(order) - 1):
        if len(np.unique(rows.x[:1000, order[discrete]])) > _MOST_GRID_VALUES:
            break
        discrete += 1
    cuts = [
        k
        for k in range(2, discrete + 1)
        if size[order[k - 1]] > 2 * size[order[k]] > 1e-2 * size.max()
    ]
    return [index.slopes * ~np.isin(np.arange(len(index.slopes)), order[k:]) for k in cuts[:2]]


def _distinct(solutions: list[_Minimum], keep_first: bool = False) -> list[_Minimum]:
    """The best, and the different minima that come close to it."""
    best, *others = solutions if keep_first else sorted(solutions, key=lambda s: s.objective)
    chosen = [best]
    for other in others:
        is_new = not any(
            _same_index(other.fit.predictor, earlier.fit.predictor) for earlier in chosen
        )
        if is_new and other.objective < _RIVAL_MARGIN * best.objective:
            chosen.append(other)
    return chosen[: 1 + _MOST_RIVALS]


def _points_down(index: SingleIndex, rows: Block) -> bool:
    """The index should rise with y, or, if they are uncorrelated, with its largest slope."""
    u, y, weight = scatter(index, rows)
    centred = weight * (u - np.average(u, weights=weight))
    products = centred * (y - np.average(y, weights=weight))
    # A few huge responses hide a correlation from the test that their ranks still show.
    for response in (lambda: y, lambda: ranks(y)):
        values = response()
        evidence = centred * (values - np.average(values, weights=weight))
        if abs(evidence.sum()) > min(4, np.sqrt(len(y)) / 3) * np.linalg.norm(evidence):
            return bool(products.sum() < 0)
    beta = index.slopes[index.inside]
    return bool(beta[np.argmax(np.abs(beta))] < 0)
