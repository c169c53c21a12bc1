"""Rare levels and far values: so few rows that the link can meet them in several places."""

from collections.abc import Iterator

import numpy as np

from streamsim.models.index.columns import two_values
from streamsim.models.index.descent import LEVEL_SCALE, Point
from streamsim.models.index.families import deviances, informations
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import inverse_root
from streamsim.numerics.rowmatrix import cross_products

_FEW_ROWS, _SMALL_SHARE = 50, 0.005
_SHIFTS = np.linspace(-8, 8, 401)
_FAR = 50  # standard deviations of a column's usual values
_REACH = 3  # standard errors


def rare_levels(rows: Block, inside: slice) -> Iterator[tuple[int, float, Bools]]:
    """Each one's column, how far its value lies from the usual one, and its rows."""
    low, high = two_values(rows.x[:, inside])
    for j in np.flatnonzero(high > low).tolist():
        is_high = rows.x[:, j] == high[j]
        way = 1 if 2 * is_high.sum() < len(rows) else -1
        own = is_high == (way > 0)
        if (
            own.sum() <= min(_FEW_ROWS, len(rows) / 50)
            or rows.weights() @ own < _SMALL_SHARE * rows.weights().sum()
        ):
            yield j, way * (high[j] - low[j]), own


def ambiguities(point: Point, rows: Block) -> Iterator[tuple[int, Floats]]:
    """A column, and a change of slopes which, as a standard error, reaches where its may lie."""
    yield from _without_far_rows(point, rows)
    index = point.index
    for j, span, own in rare_levels(rows, index.inside):
        level = rows[np.flatnonzero(own)[: 10 * _FEW_ROWS]]
        u, per_slope = index.index(level.x), span / index.scaling.scale[j]
        shifts = np.append(index.slopes[j] * per_slope, _SHIFTS)
        fitted = index.spline(np.add.outer(shifts - shifts[0], u).ravel())[0].reshape(-1, len(u))
        losses = deviances(point.rules.family, level, fitted + index.linear_part(level.x))
        misfit = losses @ level.weights() / level.weights().mean()
        noise = max(
            point.dispersion * point.rules.rows / rows.weights().sum(), misfit[0] / len(u), 1e-300
        )
        cost = misfit / noise + np.log1p(np.square(shifts / LEVEL_SCALE))
        moves = np.abs(shifts - shifts[0])[cost <= cost[0] + _REACH**2]
        yield j, np.eye(len(index.slopes))[j] * moves.max() / _REACH / per_slope


def _without_far_rows(point: Point, rows: Block) -> Iterator[tuple[int, Floats]]:
    """A far value pins its slope to wherever the link happens to meet its row."""
    index = point.index
    low, high = (ends(rows.x[:, index.inside], axis=0) for ends in (np.min, np.max))
    centre = np.median(rows.x[:: len(rows) // 100 + 1, index.inside], axis=0)
    scale = index.scaling.scale[index.inside]
    is_far = np.maximum(high - centre, centre - low) > _FAR * scale
    far = np.flatnonzero(is_far & ((point.rules.spans == 0) & index.kept)[index.inside])
    if not len(far):
        return
    is_usual = (np.abs(rows.x[:, far] - centre[far]) < _FAR * scale[far]).all(axis=1)
    usual = rows[np.flatnonzero(is_usual)]
    z, slope = index.scaling.apply(usual.x), index.spline(index.index(usual.x), 1)[1]
    weight = (
        usual.weights() * informations(point.rules.family, usual, index(usual.x)) * np.square(slope)
    )
    z = z[index.inside] - (z[index.inside] @ weight)[:, None] / (weight.sum() or 1.0)
    information = cross_products(z, weight) + np.diag(point.ridge[index.inside])
    used = np.flatnonzero(index.kept[index.inside] & (np.diagonal(information) > 0))
    root = inverse_root(information[np.ix_(used, used)])
    # The other slopes follow: a column that nearly repeats this one makes up for it.
    for at in np.flatnonzero(np.isin(used, far)):
        own, change = root[:, at], np.zeros(len(index.slopes))
        change[used] = np.sqrt(point.dispersion / (own @ own)) * own @ root
        yield int(used[at]), change
