"""Products with rows that are dense features and a few coded entries, and a row's sandwich."""

from typing import Any

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.compiled.signature import IntMatrix, IntVector, Matrix, Vector
from streamsim.numerics.kernels import TILE

_TINY = 1e-150


@kernel
def squared_lengths(
    z: Matrix,
    places: IntVector,
    columns: IntMatrix,
    values: Matrix,
    axes: Matrix,
    along: Vector,
    out: Vector,
) -> None:
    """‖axes·a‖² for each row. `along` is room for a tile."""
    for start in range(0, len(out), TILE):
        own = out[start : start + TILE]
        for i in range(len(own)):
            own[i] = 0.0
        for k in range(len(axes)):
            axis = axes[k]
            for i in range(TILE):
                along[i] = 0.0
            for j in range(len(z)):
                feature, factor = z[j, start:], axis[places[j]]
                for i in range(len(own)):
                    along[i] += factor * feature[i]
            for j in range(len(values)):
                column, value = columns[j, start:], values[j, start:]
                for i in range(len(own)):
                    along[i] += axis[np.uint64(column[i])] * value[i]
            for i in range(len(own)):
                own[i] += along[i] * along[i]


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
def bandwidth(error: Any, leverage: Any, widening: float) -> Any:
    """Hall and Sheather's, for a prediction with this standard error from 1/leverage rows."""
    return (error + _TINY) * np.maximum(widening * exp(log(leverage + _TINY) / -6), 1.0)


@step
def density(residual: Any, width: Any, leverage: Any, sparsity: float) -> Any:
    """What a row adds to the responses' density at the fit.

    The kernel is Student's with three degrees of freedom. The fit is drawn to a row with much
    leverage, whose small residual then shows nothing, so the table's `sparsity` stands in.
    """
    share, u = np.minimum(leverage, 1.0), residual / width
    bell = 1 / (1 + np.minimum(np.abs(u), 1e50) ** 2)
    return (1 - share) * (2 / np.pi) * bell * bell / width + share / (
        2 * np.abs(residual) + sparsity
    )


@step
def squared_score(residual: Any, error: Any, tau: float) -> Any:
    """A row within the fit's error of it might as well have been on the other side."""
    above = 0.5 + residual / np.sqrt(4 * residual * residual + error * error + _TINY * _TINY)
    return above * tau * tau + (1 - above) * (1 - tau) * (1 - tau)
