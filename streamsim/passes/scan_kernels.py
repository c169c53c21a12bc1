"""Pass two's kernel: every row's score, and the table's gradient, in one reading of the rows.

Rows are transposed into tiles, so that each loop vectorises across rows. The norms only steer
the draw, so they are taken in float32; everything that is summed stays in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import DOUBLES, SINGLES, get, put, spread
from streamsim.compiled.routine import step
from streamsim.compiled.signature import (
    Cube,
    Matrix,
    SingleMatrix,
    SingleVector,
    StridedMatrix,
    Vector,
)
from streamsim.numerics.kernels import TILE
from streamsim.passes.tile_kernels import (
    INDEX_PULL,
    INFORMATION,
    PULL,
    SCORE,
    SLOPE,
    SPARE,
    UNIT,
    VALUE,
    WEIGHT,
    Link,
    Scratch,
    U,
    add_cubics,
    add_piece_moments,
    derivatives,
    for_every_family,
    load_tile,
    mean,
)

Singles = NDArray[np.float32]


class Metric(NamedTuple):
    """score = min(√((a·e² + b·v + c·v²·leverage)·norm) + floor + reach·excess, cap).

    With s = rotation·(the row's features, 1) + shifts at its index, norm and leverage are
    weighted sums of s². The excess is how far the index, or a linear predictor, lies outside
    `low` and `high`.
    """

    rotation: SingleMatrix
    norm_weights: SingleVector
    leverage_weights: SingleVector
    shifts: Cube = np.zeros((0, 0, 4))
    feature_unit: float = 1.0
    a: float = 0.0
    b: float = 0.0
    c: float = 0.0
    floor: float = 0.0
    cap: float = np.inf
    reach: float = 0.0
    low: float = 0.0
    high: float = 0.0


AXES_AT_ONCE = 3


@step
def sum_column(scratch: Scratch, j: int, pull: int, factor: int) -> None:
    """Adds to Σw·z, Σw·z² and Σ pull·z, and leaves factor·z as the column's feature."""
    z, work, sums = scratch.z, scratch.work, scratch.sums
    first, second, gradient = get(sums, j, 0), get(sums, j, DOUBLES), get(sums, j, 2 * DOUBLES)
    for i in range(0, TILE, DOUBLES):
        value = get(z, j, i)
        weighted = value * get(work, WEIGHT, i)
        first += weighted
        second += weighted * value
        gradient += value * get(work, pull, i)
        put(scratch.features, j, i, value * get(work, factor, i))
    put(sums, j, 0, first)
    put(sums, j, DOUBLES, second)
    put(sums, j, 2 * DOUBLES, gradient)


@step
def rotate(rotation: Singles, features: Singles, out: Singles) -> None:
    """rotation @ features, whose last is constant. At these sizes BLAS takes much longer."""
    last = rotation.shape[1] - 1
    for i in range(0, TILE, 2 * SINGLES):
        for k in range(0, len(rotation), AXES_AT_ONCE):
            p, q, r = rotation[k], rotation[k + 1], rotation[k + 2]
            pa = pb = spread(p[last])
            qa = qb = spread(q[last])
            ra = rb = spread(r[last])
            for j in range(last):
                a, b = get(features, j, i), get(features, j, i + SINGLES)
                pa, qa, ra = pa + a * p[j], qa + a * q[j], ra + a * r[j]
                pb, qb, rb = pb + b * p[j], qb + b * q[j], rb + b * r[j]
            put(out, k, i, pa)
            put(out, k + 1, i, qa)
            put(out, k + 2, i, ra)
            put(out, k, i + SINGLES, pb)
            put(out, k + 1, i + SINGLES, qb)
            put(out, k + 2, i + SINGLES, rb)


@step
def weigh_squares(metric: Metric, rotated: Singles) -> None:
    """The norms, then the leverages, go to the two rows after the axes."""
    axes = len(metric.rotation)
    for i in range(0, TILE, SINGLES):
        norm, leverage = spread(np.float32(0)), spread(np.float32(0))
        for k in range(axes):
            square = get(rotated, k, i) * get(rotated, k, i)
            norm += square * metric.norm_weights[k]
            leverage += square * metric.leverage_weights[k]
        put(rotated, axes, i, norm)
        put(rotated, axes + 1, i, leverage)


@step
def least_score(metric: Metric, at: Any) -> Any:
    return metric.floor + metric.reach * np.maximum(
        np.maximum(metric.low - at, at - metric.high), 0
    )


@step
def own_score(metric: Metric, e: Any, v: Any, norm: Any, leverage: Any) -> Any:
    return np.sqrt((metric.a * e * e + v * (metric.b + metric.c * v * leverage)) * norm)


@kernel
def scan(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    metric: Metric,
    scratch: Scratch,
    out: Matrix,
    sums: Matrix,
    piece_moments: Matrix,
) -> int:
    """Returns the number of complete rows; the others score 0 and add to no sum.

    `out` gets the scores, and the leverages if it has a second row. `sums` gets, for each column
    and then the constant 1, Σw·z, Σw·z² and the gradient. `offset` and `weight` may be empty.
    """
    columns, inside, axes = x.shape[1], link.index_columns, len(metric.rotation)
    z, work, lane_sums, piece, features, rotated = scratch
    u, value, slope, information = work[U], work[VALUE], work[SLOPE], work[INFORMATION]
    e, own_weight, spare = work[SCORE], work[WEIGHT], work[SPARE]  # e holds y at first
    norm, leverage = rotated[axes], rotated[axes + 1]
    z[columns], work[UNIT], lane_sums[:] = 1.0, metric.feature_unit, 0.0
    is_blind = metric.b > 0 and not metric.a  # y then only tells which rows are complete

    complete = 0
    for start in range(0, len(x), TILE):
        count = min(TILE, len(x) - start)
        complete += load_tile(x, y, offset, weight, link, scratch, start, is_blind)
        for i in range(TILE):
            spare[i] = least_score(metric, u[i] if inside else value[i])
        if inside:
            add_cubics(link, u, piece, value, slope)
        for i in range(TILE):
            at_row = derivatives(link, e[i], value[i], mean(link, value[i]))
            e[i] = at_row[0] if own_weight[i] else 0.0
            information[i] = at_row[2] if own_weight[i] else 0.0
        for i in range(0, TILE, DOUBLES):
            pull = get(work, SCORE, i) * get(work, WEIGHT, i)
            put(work, PULL, i, pull)
            if inside:
                put(work, INDEX_PULL, i, pull * get(work, SLOPE, i))
                put(work, SLOPE, i, get(work, SLOPE, i) * metric.feature_unit)
        if inside:
            add_piece_moments(scratch, piece_moments)
        for j in range(inside):
            sum_column(scratch, j, INDEX_PULL, SLOPE)
        for j in range(inside, columns + 1):
            sum_column(scratch, j, PULL, UNIT)

        rotate(metric.rotation, features, rotated)
        for i in range(TILE if len(metric.shifts) else 0):
            for k in range(metric.shifts.shape[1]):
                cubic, t = metric.shifts[piece[i], k], u[i]
                rotated[k, i] += cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]))
        weigh_squares(metric, rotated)
        for i in range(TILE):
            score = own_score(metric, e[i], information[i], norm[i], leverage[i]) + spare[i]
            spare[i] = own_weight[i] * (score if score < metric.cap else metric.cap)
        for i in range(count):
            out[0, np.uint64(start + i)] = spare[i]
        for i in range(count if len(out) > 1 else 0):
            out[1, np.uint64(start + i)] = leverage[i]

    for j in range(columns + 1):
        for lane in range(3 * DOUBLES):
            sums[lane // DOUBLES, j] += lane_sums[j, lane]
    return complete


def variants() -> list[Kernel]:
    return for_every_family(scan)
