"""Short loops that the fits share: standardising rows, and evaluating piecewise cubics."""

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import DOUBLES, get, pairs, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import (
    Cube,
    IntVector,
    Matrix,
    StridedMatrix,
    Vector,
)
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.kernels import TILE, add_cross_products


@step
def load_rows(
    x: Floats, start: int, count: int, centre: Floats, factor: Floats, out: Floats, at: int
) -> None:
    """out[j, at + i] = (x[start + i, j] − centre[j])·factor[j]."""
    columns, by_lanes = x.shape[1], count - count % DOUBLES
    if x.strides[0] == x.itemsize:
        for j in range(columns):
            shift, scale = centre[j], factor[j]
            for i in range(0, by_lanes, DOUBLES):
                put(out, j, at + i, (get(x.T, j, start + i) - shift) * scale)
    elif x.strides[1] == x.itemsize and columns > 1:
        for i in range(0, by_lanes, DOUBLES):
            for pair in range(0, columns, 2):
                j = min(pair, columns - 2)
                left, right = np.uint64(j), np.uint64(j + 1)
                first, second = pairs(x, start + i, j)
                put(out, j, at + i, (first - centre[left]) * factor[left])
                put(out, j + 1, at + i, (second - centre[right]) * factor[right])
    else:
        by_lanes = 0
    for i in range(by_lanes, count):
        for j in range(columns):
            out[j, at + i] = (x[start + i, j] - centre[j]) * factor[j]


@kernel
def add_moments(
    x: StridedMatrix, y: Vector, origin: Vector, ones: Vector, tile: Matrix, out: Matrix
) -> None:
    """The cross-products of (x − origin, y − origin, 1)."""
    columns = x.shape[1]
    tile[columns + 1] = 1.0
    for start in range(0, len(x), TILE):
        count, response = min(TILE, len(x) - start), y[start:]
        load_rows(x, start, count, origin, ones, tile, 0)
        for i in range(count):
            tile[columns, i] = response[i] - origin[columns]
        if count < TILE:
            tile[:, count:] = 0.0
        add_cross_products(tile[:-1], out)


@kernel
def standardise(x: StridedMatrix, centre: Vector, factor: Vector, out: Matrix) -> None:
    for start in range(0, len(x), TILE):
        load_rows(x, start, min(TILE, len(x) - start), centre, factor, out, start)


@step
def add_products(slopes: Floats, z: Floats, first: int, stop: int, work: Floats, to: int) -> None:
    """Adds slopes·z, over the features from `first` to `stop`, to row `to` of `work`."""
    for i in range(0, TILE if stop > first else 0, 4 * DOUBLES):
        k, m, n = i + DOUBLES, i + 2 * DOUBLES, i + 3 * DOUBLES
        a, b, c, d = get(work, to, i), get(work, to, k), get(work, to, m), get(work, to, n)
        for j in range(first, stop):
            slope = slopes[np.uint64(j)]
            a, b = a + get(z, j, i) * slope, b + get(z, j, k) * slope
            c, d = c + get(z, j, m) * slope, d + get(z, j, n) * slope
        put(work, to, i, a)
        put(work, to, k, b)
        put(work, to, m, c)
        put(work, to, n, d)


@kernel
def project(
    x: StridedMatrix, centre: Vector, factor: Vector, slopes: Vector, tile: Matrix, out: Vector
) -> None:
    """z·slopes. Centring first keeps the digits of a predictor such as a timestamp."""
    columns = x.shape[1]
    for start in range(0, len(x), TILE):
        count, own = min(TILE, len(x) - start), out[start:]
        load_rows(x, start, count, centre, factor, tile, 0)
        tile[columns] = 0.0
        add_products(slopes, tile, 0, columns, tile, columns)
        for i in range(count):
            own[i] = tile[columns, i]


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
