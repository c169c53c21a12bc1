"""Products with rows that are dense features and a few coded entries, and a row's sandwich."""

from typing import Any

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.compiled.signature import IntMatrix, IntVector, Matrix, Vector
from streamsim.models.kernels import add_products
from streamsim.numerics.kernels import TILE

_TINY = 1e-150
_PEAK = 16 / (5 * 5**0.5 * np.pi)
# In a window that holds m rows' worth, the row that the fit is drawn to adds the kernel's peak. And
# the count varies by m·∫K² = 0.305m, for which Student's t widens a 95% interval by (1 + 1.96²)/2
# times its relative variance.
_FEW = _PEAK + 0.305 * (1 + 1.96**2) / 2


@kernel
def squared_lengths(
    z: Matrix,
    columns: IntMatrix,
    values: Matrix,
    dense_axes: Matrix,
    by_column: Matrix,
    tile: Matrix,
    work: Matrix,
    out: Vector,
) -> None:
    """‖axes·a‖² for each row. The axes come by dense feature, and transposed for coded entries."""
    count, coded = len(dense_axes), len(values)
    for start in range(0, len(out), TILE):
        own = out[start : start + TILE]
        for j in range(len(z)):
            feature = z[j, start:]
            for i in range(len(own)):
                tile[j, i] = feature[i]
        for k in range(count):
            for i in range(TILE):
                work[k, i] = 0.0
            add_products(dense_axes[k], tile, 0, len(z), work, k)
        for j in range(coded):
            for i in range(len(own)):
                row = np.uint64(start + i)
                column, value = np.uint64(columns[j, row]), values[j, row]
                for k in range(count):
                    work[k, i] += by_column[column, k] * value
        for i in range(len(own)):
            own[i] = 0.0
        for k in range(count):
            for i in range(len(own)):
                own[i] += work[k, i] * work[k, i]


@kernel
def add_coded_products(
    z: Matrix, places: IntVector, columns: IntMatrix, values: Matrix, weight: Vector, out: Matrix
) -> None:
    """The products that involve a coded entry. They are complete once the transpose is added."""
    for i in range(len(weight)):
        for j in range(len(values)):
            line, value = np.uint64(columns[j, i]), weight[i] * values[j, i]
            out[line, line] += value * values[j, i] / 2
            for k in range(j):
                out[line, np.uint64(columns[k, i])] += value * values[k, i]
            for k in range(len(z)):
                out[line, np.uint64(places[k])] += value * z[k, i]


@step
def bandwidths(leverage: Any, widening: float) -> Any:
    """A bandwidth over the standard error of a prediction that rests on 1/leverage rows."""
    return np.maximum(widening * exp(log(leverage + _TINY) / -6), 1.0)


@step
def density(residual: Any, error: Any, leverage: Any, wide: Any, tau: float) -> Any:
    """What a row adds to the responses' density at the fit, in a window of `wide` times its error.

    The kernel is Student's with 7 degrees of freedom. The window counts for less where it holds few
    rows. The share that is a row's leverage is left to `KeptRows.borrowed`.
    """
    share, width = np.minimum(leverage, 1.0), wide * (error + _TINY)
    bell = np.square(5 / (5 + np.square(np.minimum(np.abs(residual / width), 1e20))))
    few = 1 + _FEW * np.sqrt(leverage / (tau * (1 - tau))) / wide
    return (1 - share) * _PEAK * bell * bell / (width * few)


@step
def squared_score(residual: Any, error: Any, leverage: Any, tau: float) -> Any:
    """A row within the fit's error of it might as well have been on the other side.

    Rows of much leverage are few, and may all miss the thinner side. So each counts at least a
    share of the expected square: a half, where the rows like it should have one on that side.
    """
    above = 0.5 + residual / np.sqrt(4 * residual * residual + error * error + _TINY * _TINY)
    seen, expected = above * tau * tau + (1 - above) * (1 - tau) * (1 - tau), tau * (1 - tau)
    return np.maximum(seen, expected * leverage / (leverage + expected))
