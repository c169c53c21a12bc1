"""Sums of products over rows: of a few dense features, and of a band."""

import math

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import DOUBLES, get, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Cube, IntVector, Matrix, SingleMatrix, Vector
from streamsim.numerics.arrays import Floats

NARROW = 40
"""Up to this many features, the loop below beats BLAS; at a dozen, by more than twice."""
TILE = 128
"""Rows that a kernel works on at a time, so that they stay in the first-level cache."""


@step
def add_cross_products(tile: Floats, out: Floats) -> None:
    add_products_between(tile, tile, out)


@step
def add_products_between(tile: Floats, other: Floats, out: Floats) -> None:
    """Adds to the lanes of the lower half of `out`, 3 × 3 at a time. See `CrossProducts`."""
    for j in range(0, len(tile), 3):
        for k in range(0, j + 1, 3):
            m, n, o = k * DOUBLES, (k + 1) * DOUBLES, (k + 2) * DOUBLES
            ap, aq, ar = get(out, j, m), get(out, j, n), get(out, j, o)
            bp, bq, br = get(out, j + 1, m), get(out, j + 1, n), get(out, j + 1, o)
            cp, cq, cr = get(out, j + 2, m), get(out, j + 2, n), get(out, j + 2, o)
            for i in range(0, TILE, DOUBLES):
                a, b, c = get(tile, j, i), get(tile, j + 1, i), get(tile, j + 2, i)
                p, q, r = get(other, k, i), get(other, k + 1, i), get(other, k + 2, i)
                ap, aq, ar = ap + a * p, aq + a * q, ar + a * r
                bp, bq, br = bp + b * p, bq + b * q, br + b * r
                cp, cq, cr = cp + c * p, cq + c * q, cr + c * r
            for row, sums in enumerate(((ap, aq, ar), (bp, bq, br), (cp, cq, cr))):
                put(out, j + row, m, sums[0])
                put(out, j + row, n, sums[1])
                put(out, j + row, o, sums[2])


@kernel
def cross_products(z: Matrix, weight: Vector, tile: Matrix, out: Matrix) -> None:
    """`weight` may be empty."""
    for start in range(0, z.shape[1], TILE):
        count, root = min(TILE, z.shape[1] - start), tile[len(tile) - 1]
        root[:] = 1.0
        for i in range(count if len(weight) else 0):
            root[i] = math.sqrt(weight[np.uint64(start + i)])
        for j in range(len(z)):
            for i in range(0, count - DOUBLES + 1, DOUBLES):
                put(tile, j, i, get(z, j, start + i) * get(tile, len(tile) - 1, i))
            for i in range(count - count % DOUBLES, TILE):
                tile[j, i] = z[j, start + i] * root[i] if i < count else 0.0
        add_cross_products(tile[:-1], out)


@kernel
def scale_to_singles(dense: Matrix, factor: Vector, out: SingleMatrix) -> None:
    for j in range(len(dense)):
        for i in range(len(factor)):
            out[j, i] = dense[j, i] * factor[i]


@kernel
def add_band_times(first: IntVector, values: Matrix, vector: Vector, out: Vector) -> None:
    for i in range(len(first)):
        for d in range(4):
            out[i] += values[d, i] * vector[np.uint64(first[i] + d)]


@kernel
def add_band_cross(
    first: IntVector, values: Matrix, dense: Matrix, across: Matrix, out: Matrix
) -> None:
    """Turns a few rows at a time into `across`, so that the inner loop is contiguous."""
    width = out.shape[1]  # the features, filled up with zeros to a multiple of four
    for start in range(0, len(first), len(across)):
        count = min(len(across), len(first) - start)
        for j in range(len(dense)):
            feature = dense[j, start:]
            for i in range(count):
                across[i, j] = feature[i]
        for i in range(count):
            row = np.uint64(start + i)
            at = first[row]
            for d in range(4):
                value, target = values[d, row], np.uint64(at + d)
                for j in range(width):
                    out[target, j] += value * across[i, j]


@kernel
def add_band_gram(first: IntVector, values: Matrix, weighted: Matrix, out: Matrix) -> None:
    for i in range(len(first)):
        at = first[i]
        row = (values[0, i], values[1, i], values[2, i], values[3, i])
        for d in range(4):
            factor = weighted[d, i]
            for e in range(4):
                out[np.uint64(at + d), np.uint64(at + e)] += factor * row[e]


@kernel
def spline_values(x: Vector, knots: Vector, pieces: Cube, first: IntVector, out: Matrix) -> None:
    """Counting the knots below x vectorises, and so beats a search."""
    for start in range(0, len(x), 4 * TILE):
        own, piece = x[start : start + 4 * TILE], first[start : start + 4 * TILE]
        for i in range(len(own)):
            piece[i] = 0
        for knot in knots[1:-1]:
            for i in range(len(own)):
                piece[i] += own[i] >= knot
        for i in range(len(own)):
            at = np.uint64(piece[i])
            t = (own[i] - knots[at]) / (knots[at + np.uint64(1)] - knots[at])
            t = min(max(t, 0.0), 1.0) if abs(own[i]) < np.inf else np.nan
            for d in range(4):
                cubic = pieces[at, d]
                value = cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]))
                out[d, np.uint64(start + i)] = value
