"""Short loops that the fits share: standardising rows, and evaluating piecewise cubics."""

import numpy as np

from streamsim.arrays import Floats, Ints
from streamsim.compiled.kernel import kernel, step
from streamsim.compiled.signature import (
    Cube,
    IntVector,
    Matrix,
    StridedMatrix,
    Vector,
)
from streamsim.kernels import add_cross_products

IDENTITY, LOGIT, LOG = range(3)
LARGEST_PREDICTOR = 100.0
"""Linear predictors are clipped here before exp, so that sums of squares stay finite."""
TILE = 256
"""Rows that are transposed at a time, so that they stay in the first-level cache."""


@step
def load_rows(
    x: Floats, start: int, count: int, centre: Floats, factor: Floats, out: Floats, at: int
) -> None:
    """out[j, at + i] = (x[start + i, j] − centre[j])·factor[j]."""
    columns, rows = x.shape[1], x[start : start + count]
    for j in range(0, columns - 1, 2):  # in pairs, which halves the passes over a wide tile
        first, second, pair = out[j, at:], out[j + 1, at:], rows[:, j:]
        shifts, scales = (centre[j], centre[j + 1]), (factor[j], factor[j + 1])
        for i in range(count):
            first[i] = (pair[i, 0] - shifts[0]) * scales[0]
            second[i] = (pair[i, 1] - shifts[1]) * scales[1]
    last, shift, scale = out[columns - 1, at:], centre[columns - 1], factor[columns - 1]
    for i in range(count * (columns % 2)):
        last[i] = (rows[i, columns - 1] - shift) * scale


@kernel
def add_moments(
    x: StridedMatrix, y: Vector, origin: Vector, ones: Vector, tile: Matrix, out: Matrix
) -> None:
    """The cross-products of (x − origin, y − origin, 1). `tile` must start as ones."""
    columns = x.shape[1]
    for start in range(0, len(x), TILE):
        count, response = min(TILE, len(x) - start), y[start:]
        load_rows(x, start, count, origin, ones, tile, 0)
        for i in range(count):
            tile[columns, i] = response[i] - origin[columns]
        add_cross_products(tile, 0, count, out)


@kernel
def standardise(x: StridedMatrix, centre: Vector, factor: Vector, out: Matrix) -> None:
    for start in range(0, len(x), TILE):
        load_rows(x, start, min(TILE, len(x) - start), centre, factor, out, start)


@kernel
def project(x: StridedMatrix, centre: Vector, slopes: Vector, out: Vector) -> None:
    """(x − centre)·slopes. Centring first keeps the digits of a predictor such as a timestamp."""
    for i in range(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            total += (x[i, j] - centre[j]) * slopes[j]
        out[i] = total


@step
def locate(u: float, edges: Floats, lookup: Ints, grid_start: float, per_unit: float) -> int:
    """The piece that holds u: a cell of an even grid names the first one that may."""
    cell = (u - grid_start) * per_unit
    cell = min(cell, len(lookup) - 1.0) if cell > 0.0 else 0.0  # NaN lands in the first too
    piece = lookup[np.uint64(int(cell))]
    while u > edges[np.uint64(piece)]:
        piece += 1
    return piece


@kernel
def evaluate_cubics(
    u: Vector,
    edges: Vector,
    lookup: IntVector,
    per_unit: float,
    origins: Vector,
    cubics: Cube,
    piece: IntVector,
    out: Matrix,
) -> None:
    """out[k, i] = the k-th cubic of u[i]'s piece, in powers of u[i] − its origin."""
    for i in range(len(u)):
        piece[i] = locate(u[i], edges, lookup, origins[0], per_unit)
        at = np.uint64(piece[i])
        t = u[i] - origins[at]
        for k in range(len(out)):
            out[k, i] = cubics[at, k, 0] + t * (
                cubics[at, k, 1] + t * (cubics[at, k, 2] + t * cubics[at, k, 3])
            )
