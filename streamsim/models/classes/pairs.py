"""Sums over pairs of classes, of which the Hessian is made.

It is Σ w·pₖ·pₗ·aaᵀ over the rows and the pairs, where a is z on class k's line and −z on class l's.
Unlike diag(p) − ppᵀ, that keeps its digits where a probability is nearly 1. The reference has no
line, and z has a column for each row.
"""

from collections.abc import Callable, Iterator

import numpy as np

from streamsim.models.rank import triangle
from streamsim.numerics.arrays import Floats
from streamsim.numerics.precision import Precision
from streamsim.numerics.rowmatrix import RowMatrix, parts

PairWeights = Callable[[int, int], Floats]
"""Each row's, for two classes."""


def pair_sum(z: Floats, chances: Floats, weight: Floats, precision: Precision) -> Floats:
    count, width = len(chances), len(z)
    first, second = np.tril_indices(count, -1)
    grams = np.zeros((len(first), width, width))
    if len(first) <= width:  # Python loops over the shorter of the two
        for gram, one, other in zip(grams, first, second, strict=True):
            gram += RowMatrix(z).gram(weight * chances[one] * chances[other], precision)
    else:
        down, across = np.tril_indices(width)
        for part in parts(len(weight), len(first) + len(down)):
            weights = _products(chances[:, part] * np.sqrt(weight[part]), 0, precision)
            grams[:, down, across] += weights @ _products(z[:, part], 1, precision).T
        grams[:, across, down] = grams[:, down, across]
    blocks = np.zeros((count, count, width, width))
    blocks[first, second] = blocks[second, first] = -grams
    blocks[np.diag_indices(count)] = -blocks.sum(axis=1)
    return blocks[1:, 1:].transpose(0, 2, 1, 3).reshape(2 * [(count - 1) * width])


def _products(values: np.ndarray, diagonal: int, precision: Precision) -> np.ndarray:
    """Of each row with those before it, and with itself if `diagonal` is 1."""
    values, ends = values.astype(precision), np.cumsum(np.arange(len(values)) + diagonal)
    products = np.empty((ends[-1], values.shape[1]), precision)
    for row, own in zip(values, np.split(products, ends), strict=False):
        np.multiply(values[: len(own)], row, out=own)
    return products


def pair_roots(z: Floats, weights: PairWeights, count: int) -> Iterator[Floats]:
    """Matrices R whose RᵀR add up to such a sum. They do not square its condition number."""
    width = len(z)
    for one in range(1, count):
        root = np.zeros((one, width, count, width))
        for other in range(one):
            weight = weights(one, other)
            rows = slice(None) if weight.all() else weight > 0
            own = triangle((z[:, rows] * np.sqrt(weight[rows])).T)
            root[other, : len(own), one], root[other, : len(own), other] = own, -own
        yield root[:, :, 1:].reshape(one * width, -1)


def pair_factor(z: Floats, weights: PairWeights, count: int) -> Floats:
    """One square R for the whole sum."""
    factor = np.zeros(2 * [(count - 1) * len(z)])
    for root in pair_roots(z, weights, count):
        factor = triangle(np.vstack([factor, root]))
    return factor
