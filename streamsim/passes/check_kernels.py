"""The check pass's kernels: a fit's gradient and deviance, with two diagonals or matrices."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import DOUBLES, get, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Matrix, StridedMatrix, Vector
from streamsim.models.kernels import add_products
from streamsim.numerics.arrays import Floats
from streamsim.numerics.kernels import TILE, add_cross_products
from streamsim.passes.tile_kernels import (
    INDEX_PULL,
    INFORMATION,
    PULL,
    SCORE,
    SPARE,
    UNIT,
    VALUE,
    WEIGHT,
    Link,
    Scratch,
    derivatives,
    deviance,
    for_every_family,
    load_tile,
    mean,
)

# The rows of `Scratch.work` that the scan uses for other things.
CURVATURE, _E, _LOSS = UNIT, INDEX_PULL, SPARE


@step
def _sum_column(scratch: Scratch, j: int) -> None:
    """Adds to the gradient, and to the diagonals of the Hessian and of the sandwich's middle."""
    z, work, sums = scratch.z, scratch.work, scratch.sums
    gradient, hessian, middle = get(sums, j, 0), get(sums, j, DOUBLES), get(sums, j, 2 * DOUBLES)
    for i in range(0, TILE, DOUBLES):
        value = get(z, j, i)
        pull = value * get(work, PULL, i)
        gradient += pull
        hessian += value * value * get(work, CURVATURE, i)
        middle += pull * pull
    put(sums, j, 0, gradient)
    put(sums, j, DOUBLES, hessian)
    put(sums, j, 2 * DOUBLES, middle)


@step
def measure_rows(link: Link, scratch: Scratch, totals: Floats) -> None:
    """Leaves each row's w·e, w·curvature and information."""
    work = scratch.work
    value, response, own_weight, pull = work[VALUE], work[SCORE], work[WEIGHT], work[PULL]
    curvature, information, score, loss = work[CURVATURE], work[INFORMATION], work[_E], work[_LOSS]
    for i in range(TILE):
        mu = mean(link, value[i])
        loss[i] = deviance(link, response[i], value[i], mu)
        score[i], curvature[i], information[i] = derivatives(link, response[i], value[i], mu)
    total = losses = squares = rounding = informations = pearson = 0.0
    for i in range(TILE):
        w = own_weight[i]
        e, v = (score[i], information[i]) if w else (0.0, 0.0)
        pull[i], curvature[i], information[i] = w * e, w * curvature[i] if w else 0.0, v
        total += w
        losses += w * loss[i] if w else 0.0
        squares += w * e * e
        rounding += w * v * value[i] ** 2
        informations += w * v
        pearson += w * e * e / max(v, 1e-100)
    for at, amount in enumerate((total, losses, squares, rounding, informations, pearson)):
        totals[at] += amount


@step
def _add_lanes(scratch: Scratch, sums: Floats) -> None:
    for j in range(sums.shape[1]):
        for lane in range(3 * DOUBLES):
            sums[lane // DOUBLES, j] += scratch.sums[j, lane]


@kernel
def measure(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    scratch: Scratch,
    totals: Vector,
    sums: Matrix,
) -> int:
    """Returns the number of complete rows; the others add to no sum.

    `totals` gets the numbers of `Totals`, from `weight` to `pearson`, and `sums` those of
    `_sum_column`.
    """
    columns = x.shape[1]
    scratch.z[columns], scratch.sums[:], complete = 1.0, 0.0, 0
    for start in range(0, len(x), TILE):
        complete += load_tile(x, y, offset, weight, link, scratch, start, False)
        measure_rows(link, scratch, totals)
        for j in range(columns + 1):
            _sum_column(scratch, j)
    _add_lanes(scratch, sums)
    return complete


class Noise(NamedTuple):
    """The shares of three terms in what stands for the variance of a row's w·e."""

    seen: float = 0.0
    expected: float = 0.0
    absorbed: float = 0.0
    absorbed_by_trials: float = 0.0
    """The same, where a weight is a precision, and so not squared."""


@step
def row_noise(noise: Noise, pull: Any, weight: Any, information: Any, leverage: Any) -> Any:
    scale = np.maximum(noise.absorbed * weight, noise.absorbed_by_trials)
    absorbed = scale * np.minimum(np.maximum(leverage, 0.0), 1.0)
    return noise.seen * pull * pull + weight * information * (noise.expected + absorbed)


@step
def _scale_rows(source: Floats, count: int, work: Floats, by: int, out: Floats) -> None:
    for j in range(count):
        for i in range(0, TILE, DOUBLES):
            put(out, j, i, get(source, j, i) * get(work, by, i))


@kernel
def measure_matrices(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    scratch: Scratch,
    totals: Vector,
    sums: Matrix,
    whitener: Matrix,
    noise: Noise,
    tile: Matrix,
    hessian: Matrix,
    white: Matrix,
    sandwich: Matrix,
) -> int:
    """`measure` for a narrow line, with its Hessian and its whitened sandwich.

    The last four are the tiles and lanes of two `CrossProducts`. A negative curvature gives NaN.
    """
    z, work, width = scratch.z, scratch.work, x.shape[1] + 1
    curvature, root, length = work[CURVATURE], work[_LOSS], work[_E]
    z[width - 1], scratch.sums[:], complete = 1.0, 0.0, 0
    for start in range(0, len(x), TILE):
        complete += load_tile(x, y, offset, weight, link, scratch, start, False)
        measure_rows(link, scratch, totals)
        for j in range(width):
            _sum_column(scratch, j)
        for i in range(TILE):
            root[i], length[i] = math.sqrt(curvature[i]), 0.0
        _scale_rows(z, width, work, _LOSS, tile)
        add_cross_products(tile[:-1], hessian)
        for k in range(len(whitener)):
            for i in range(TILE):
                white[k, i] = 0.0
            add_products(whitener[k], z, 0, width, white, k)
            for i in range(0, TILE, DOUBLES):
                put(work, _E, i, get(work, _E, i) + get(white, k, i) * get(white, k, i))
        for i in range(TILE):
            at_row = work[PULL, i], work[WEIGHT, i], work[INFORMATION, i]
            root[i] = math.sqrt(
                row_noise(noise, at_row[0], at_row[1], at_row[2], curvature[i] * length[i])
            )
        _scale_rows(white, len(whitener), work, _LOSS, white)
        add_cross_products(white[:-1], sandwich)
    _add_lanes(scratch, sums)
    return complete


def variants() -> list[Kernel]:
    return for_every_family(measure) + for_every_family(measure_matrices)
