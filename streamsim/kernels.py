"""Sums of products over rows: of a few dense features, and of a band."""

import numpy as np

from streamsim.arrays import Floats
from streamsim.compiled.kernel import kernel, step
from streamsim.compiled.signature import IntVector, Matrix, SingleMatrix, Vector

NARROW = 40
"""Up to this many features, the loop below beats BLAS; at a dozen, by more than twice."""
_CACHED_ROWS = 512


@step
def add_cross_products(z: Floats, start: int, stop: int, out: Floats) -> None:
    """Adds to the lower half of `out`, which has two spare rows and columns, 3 × 3 at a time."""
    last = len(z) - 1
    for j in range(0, last + 1, 3):
        a, b, c = z[j, start:stop], z[min(j + 1, last), start:stop], z[min(j + 2, last), start:stop]
        for k in range(0, j + 1, 3):
            p, q = z[k, start:stop], z[min(k + 1, last), start:stop]
            r = z[min(k + 2, last), start:stop]
            ap = aq = ar = bp = bq = br = cp = cq = cr = 0.0
            for i in range(stop - start):
                ap, aq, ar = ap + a[i] * p[i], aq + a[i] * q[i], ar + a[i] * r[i]
                bp, bq, br = bp + b[i] * p[i], bq + b[i] * q[i], br + b[i] * r[i]
                cp, cq, cr = cp + c[i] * p[i], cq + c[i] * q[i], cr + c[i] * r[i]
            sums = (ap, aq, ar, bp, bq, br, cp, cq, cr)
            for at in range(9):
                out[j + at // 3, k + at % 3] += sums[at]


@kernel
def cross_products(z: Matrix, out: Matrix) -> None:
    for start in range(0, z.shape[1], _CACHED_ROWS):
        add_cross_products(z, start, min(start + _CACHED_ROWS, z.shape[1]), out)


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
def add_band_gram(first: IntVector, values: Matrix, out: Matrix) -> None:
    for i in range(len(first)):
        at = first[i]
        row = (values[0, i], values[1, i], values[2, i], values[3, i])
        for d in range(4):
            for e in range(4):
                out[np.uint64(at + d), np.uint64(at + e)] += row[d] * row[e]
