"""The index's centre and scale, which tie the knots to the table and which no far row can move.

The index is standard when its `warp` has the mean and the mean square of a standard normal's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamsim.models.index.lattice import unwarp, warp
from streamsim.models.index.predictor import SingleIndex
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import NotDefinite

_NORMAL_SQUARE, NORMAL_GROWTH = 0.20918, 0.18  # the second is half its derivative in the scale
_APART = 50  # an index beyond any ordinary row's
_ABSURD = 100  # as a mean of the warped index, which is then 1e43
_MOST_STEPS, _NEAR, _TOLERANCE = 100, 0.05, 1e-11


class Spread(NamedTuple):
    """Of t = warp(u): the sums of w, w·t and w·t²/2, and how the last two change with the index."""

    sums: Floats
    shifts: Floats
    """With a constant added to it."""
    slopes: Floats
    """With each column added to it, in that column's own units."""

    def normal(self, scale: Floats, beta: Floats) -> Floats:
        """How the index's scale grows with each slope, while its centre is held."""
        normal = (self.slopes[1] - self.shifts[1] / self.shifts[0] * self.slopes[0]) / scale
        return normal / (normal @ beta or 1.0)

    def less(self, other: Spread) -> Spread:
        return Spread(*(ours - theirs for ours, theirs in zip(self, other, strict=True)))


def _warped(u: Floats, weight: Floats) -> tuple[Floats, Floats]:
    t, changes = warp(u), np.empty((2, len(u)))
    np.divide(weight, np.sqrt(4 + u * u), out=changes[0])
    np.multiply(changes[0], t, out=changes[1])
    weighted = weight * t
    return np.array([weight.sum(), weighted.sum(), weighted @ t / 2]), changes


def _are_tied(u: Floats) -> bool:
    return bool((u == u[:1]).all())


class Gap(NamedTuple):
    """What a table's spread has beyond its sample's, at some index."""

    spread: Spread
    index: SingleIndex  # type: ignore[assignment]

    def changes(self, index: SingleIndex) -> Floats:
        """Of the last two sums, were this index added to that one."""
        beta = (index.slopes / index.scaling.scale)[index.inside]
        return self.spread.slopes @ beta - self.spread.shifts * (
            beta @ index.scaling.centre[index.inside]
        )


def standardised(
    index: SingleIndex, rows: Block, table: Gap | None = None
) -> tuple[SingleIndex, Floats]:
    """The same model with a standard index, and that index for the rows.

    Its `directions` keep it standard.
    """
    table = table or Gap(Spread(np.zeros(3), np.zeros(2), np.zeros((2, len(index.normal)))), index)
    gap, along, measured = table.spread, table.changes(index), table.changes(table.index)
    given, weight, shift, scale = index.index(rows.x), rows.weights(), 0.0, 1.0
    for _ in range(_MOST_STEPS):  # Newton's method, in the shift and the scale's logarithm
        u, beyond = (given - shift) / scale, (along - shift * gap.shifts) / scale
        sums, changes = _warped(u, weight)
        total, mean, square = sums + gap.sums + np.append(0.0, beyond - measured)
        if not abs(mean) < _ABSURD * total:  # a gap is linear, and a far row's part in it is not
            raise NotDefinite("the index cannot be centred; are some values codes for missing?")
        slopes = np.column_stack([changes.sum(axis=1) + gap.shifts, changes @ u + beyond])
        move, grow = np.linalg.lstsq(slopes, [mean, square - total * _NORMAL_SQUARE / 2])[0]
        off_centre, excess = mean / total, np.log(max(2 * square / total / _NORMAL_SQUARE, 1e-3))
        if abs(off_centre) > _NEAR or abs(excess) > 5 * _NEAR:  # where Newton's would overshoot
            move, grow = unwarp(off_centre), excess / 2
            if excess < 0 and abs(move) < 1 and _are_tied(u[np.abs(u) < _APART]):
                break  # nearly all the rows tie, and the others are far enough from them
        if max(abs(move), abs(grow)) < _TOLERANCE:
            break
        shift, scale = shift + scale * move, scale * np.exp(np.clip(grow, -3, 3))

    inside, old = index.inside, index.scaling
    shifts, columns = slopes[:, 0], changes @ rows.x[:, inside] + gap.slopes
    middle, beta = columns[0] / shifts[0], index.slopes[inside] / scale
    normal = Spread(sums, shifts, columns).normal(old.scale[inside], beta)
    # Along the normal, the centre shifts this index without changing what a step does to it.
    off_centre = shift / scale - beta @ ((middle - old.centre[inside]) / old.scale[inside])
    centre = np.append(middle + off_centre * normal * old.scale[inside], old.centre[index.outside])
    return replace(
        index,
        scaling=replace(old, centre=centre),
        slopes=np.append(beta, index.slopes[index.outside]),
        normal=normal,
        spline=index.spline.on(index.spline.knots, shift, scale),
    ), u
