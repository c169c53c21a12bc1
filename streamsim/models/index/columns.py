"""What a search needs to know of the columns, in measures that far rows cannot move."""

from dataclasses import replace

import numpy as np

from streamsim.models.moments import Scaling
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import parts

_ROWS = 4000
_TAIL = 0.01
_FAR = 8.0


def robust_scaling(rows: Block, plain: Scaling, is_smooth: Bools) -> Scaling:
    """Of columns with their tails pulled in, unless those are all that varies, or smooths'."""
    some = rows.x[:: len(rows) // _ROWS + 1]
    clipped = np.clip(some, *np.quantile(some, [_TAIL, 1 - _TAIL], axis=0))
    varies = (np.ptp(clipped, axis=0) > 0) & ~is_smooth
    centre = np.where(varies, clipped.mean(axis=0), plain.centre)
    return Scaling(centre, np.where(varies, clipped.std(axis=0), plain.scale), plain.varies)


def tamed(rows: Block, scaling: Scaling) -> Block:
    """With weights that let no row count for more than one at the edge of the usual."""
    farthest = np.concatenate(
        [np.abs(scaling.apply(rows.x[at])).max(axis=0) for at in parts(*rows.x.shape)]
    )
    return replace(rows, weight=rows.weights() / np.maximum(farthest / _FAR, 1) ** 2)


def two_values(x: Floats) -> Floats:
    """For each column that has just two values, the lower and the higher; for the others zeros."""
    ends = np.zeros((2, x.shape[1]))
    for j in np.flatnonzero(_are_two_valued(x[:100])):
        if _are_two_valued(column := x[:, j].copy()):
            ends[:, j] = column.min(), column.max()
    return ends


def _are_two_valued(x: Floats) -> Floats:
    return ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
