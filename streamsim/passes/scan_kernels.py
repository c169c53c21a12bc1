"""Pass two's kernel: every row's score, and the table's gradient, in one reading of the rows.

Rows are transposed into tiles, so that each loop vectorises across rows. The norms only steer
the draw, so they are taken in float32; everything that is summed stays in float64.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import DOUBLES, SINGLES, get, put, spread
from streamsim.compiled.routine import step
from streamsim.compiled.signature import (
    Cube,
    IntVector,
    Matrix,
    SingleMatrix,
    SingleVector,
    StridedMatrix,
    Vector,
)
from streamsim.interface.options import MODELS
from streamsim.models.catalogue import family_named
from streamsim.models.families.family import Family
from streamsim.models.families.gaussian import Gaussian
from streamsim.models.kernels import add_products, load_rows, locate
from streamsim.numerics.arrays import Floats, Ints, aligned_zeros
from streamsim.numerics.kernels import TILE

Singles = NDArray[np.float32]

_FAMILY_STEPS = ("is_valid", "counted", "mean", "derivatives")
# The kernel is compiled for each family, with its steps under these names.
is_valid, counted, mean, derivatives = (getattr(Gaussian, name) for name in _FAMILY_STEPS)


class Link(NamedTuple):
    """A fit as plain arrays. Its first `index_columns` columns go through piecewise cubics."""

    centre: Vector
    factor: Vector
    slopes: Vector
    constants: Vector
    """The family's: this record stands in for it in its steps."""
    intercept: float = 0.0
    index_columns: int = 0
    edges: Vector = np.zeros(0)
    lookup: IntVector = np.zeros(0, np.int64)
    cells_per_unit: float = 0.0
    origins: Vector = np.zeros(0)
    cubics: Matrix = np.zeros((0, 4))


class Metric(NamedTuple):
    """score = min(√((a·e² + b·v + c·v²·leverage)·norm) + floor + reach·excess, cap).

    With s = rotation·(the row's features, 1) + shifts at its index, norm and leverage are
    weighted sums of s². The excess is how far the index lies below `low` or above `high`.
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
# The rows of `Scratch.work`.
_U, _VALUE, _SLOPE, _INFORMATION, _SCORE, _WEIGHT, _PULL, _INDEX_PULL, _UNIT, _SPARE = range(10)


class Scratch(NamedTuple):
    """A tile's rows run across each of these, but for `sums`, which has lanes."""

    z: Matrix
    work: Matrix
    sums: Matrix
    piece: IntVector
    features: SingleMatrix
    rotated: SingleMatrix

    @staticmethod
    def of(columns: int, axes: int) -> "Scratch":
        return Scratch(
            aligned_zeros((columns + 1, TILE)),
            aligned_zeros((_SPARE + 1, TILE)),
            aligned_zeros((columns + 1, 3 * DOUBLES)),
            np.zeros(TILE, np.int64),
            aligned_zeros((columns + 1, TILE), np.float32),
            aligned_zeros((axes + 2, TILE), np.float32),
        )


@step
def _add_cubics(link: Link, u: Floats, piece: Ints, value: Floats, slope: Floats) -> None:
    """Also turns u into its distance from its piece's origin."""
    edges, lookup, origins, cubics = link.edges, link.lookup, link.origins, link.cubics
    grid_start, per_unit = origins[0], link.cells_per_unit
    for i in range(TILE):
        piece[i] = locate(u[i], edges, lookup, grid_start, per_unit)
        at = np.uint64(piece[i])
        t = u[i] - origins[at]
        c1, c2, c3 = cubics[at, 1], cubics[at, 2], cubics[at, 3]
        value[i] += cubics[at, 0] + t * (c1 + t * (c2 + t * c3))
        slope[i] = c1 + t * (2 * c2 + 3 * t * c3)
        u[i] = t


@step
def _sum_column(scratch: Scratch, j: int, pull: int, factor: int) -> None:
    """Adds to Σw·z, Σw·z² and Σ pull·z, and leaves factor·z as the column's feature."""
    z, work, sums = scratch.z, scratch.work, scratch.sums
    first, second, gradient = get(sums, j, 0), get(sums, j, DOUBLES), get(sums, j, 2 * DOUBLES)
    for i in range(0, TILE, DOUBLES):
        value = get(z, j, i)
        weighted = value * get(work, _WEIGHT, i)
        first += weighted
        second += weighted * value
        gradient += value * get(work, pull, i)
        put(scratch.features, j, i, value * get(work, factor, i))
    put(sums, j, 0, first)
    put(sums, j, DOUBLES, second)
    put(sums, j, 2 * DOUBLES, gradient)


@step
def _rotate(rotation: Singles, features: Singles, out: Singles) -> None:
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
def _weigh_squares(metric: Metric, rotated: Singles) -> None:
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
    u, value, slope, information = work[_U], work[_VALUE], work[_SLOPE], work[_INFORMATION]
    e, own_weight, spare = work[_SCORE], work[_WEIGHT], work[_SPARE]  # e holds y at first
    norm, leverage = rotated[axes], rotated[axes + 1]
    z[columns], work[_UNIT], lane_sums[:] = 1.0, metric.feature_unit, 0.0
    is_blind = metric.b > 0  # a response-free score needs y only to tell which rows are complete

    complete = 0
    for start in range(0, len(x), TILE):
        count = min(TILE, len(x) - start)
        load_rows(x, start, count, link.centre, link.factor, z, 0)
        for i in range(TILE):
            work[_U, i], work[_VALUE, i] = 0.0, link.intercept
            work[_WEIGHT, i], work[_SCORE, i] = 1.0, np.nan
        for i in range(count):
            response = y[np.uint64(start + i)]
            is_usable = (abs(response) < np.inf) & (is_blind | is_valid(link, response))
            e[i] = counted(link, response) if is_usable else np.nan
        for i in range(count if len(offset) else 0):
            value[i] += offset[np.uint64(start + i)]
        for i in range(count if len(weight) else 0):
            own_weight[i] = weight[np.uint64(start + i)]
        add_products(link.slopes, z, 0, inside, work, _U)
        add_products(link.slopes, z, inside, columns, work, _VALUE)

        # A NaN or an infinity in any column reaches u or the value, even through a slope of 0.
        spoiled = 0
        for i in range(TILE):
            spoiled += not abs(u[i] + value[i] + e[i] + own_weight[i]) < np.inf
        complete += TILE - spoiled
        for i in range(TILE if spoiled else 0):
            if not abs(u[i] + value[i] + e[i] + own_weight[i]) < np.inf:
                u[i], value[i], e[i], own_weight[i] = 0.0, 0.0, 0.0, 0.0
                z[:columns, i] = 0.0

        for i in range(TILE):
            spare[i] = metric.floor + metric.reach * max(metric.low - u[i], u[i] - metric.high, 0.0)
        if inside:
            _add_cubics(link, u, piece, value, slope)
        for i in range(TILE):
            at_row = derivatives(link, e[i], value[i], mean(link, value[i]))
            e[i] = at_row[0] if own_weight[i] else 0.0
            information[i] = at_row[2] if own_weight[i] else 0.0
        for i in range(0, TILE, DOUBLES):
            pull = get(work, _SCORE, i) * get(work, _WEIGHT, i)
            put(work, _PULL, i, pull)
            if inside:
                put(work, _INDEX_PULL, i, pull * get(work, _SLOPE, i))
                put(work, _SLOPE, i, get(work, _SLOPE, i) * metric.feature_unit)
        for i in range(TILE if inside else 0):
            at, t, term = np.uint64(piece[i]), u[i], work[_PULL, i]
            piece_moments[at, 0] += term
            piece_moments[at, 1] += term * t
            piece_moments[at, 2] += term * t * t
            piece_moments[at, 3] += term * t * t * t
        for j in range(inside):
            _sum_column(scratch, j, _INDEX_PULL, _SLOPE)
        for j in range(inside, columns + 1):
            _sum_column(scratch, j, _PULL, _UNIT)

        _rotate(metric.rotation, features, rotated)
        for i in range(TILE if len(metric.shifts) else 0):
            for k in range(metric.shifts.shape[1]):
                cubic, t = metric.shifts[piece[i], k], u[i]
                rotated[k, i] += cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]))
        _weigh_squares(metric, rotated)
        for i in range(TILE):
            v = information[i]
            size = metric.a * e[i] ** 2 + v * (metric.b + metric.c * v * leverage[i])
            score = math.sqrt(size * norm[i]) + spare[i]
            spare[i] = own_weight[i] * (score if score < metric.cap else metric.cap)
        for i in range(count):
            out[0, np.uint64(start + i)] = spare[i]
        for i in range(count if len(out) > 1 else 0):
            out[1, np.uint64(start + i)] = leverage[i]

    for j in range(columns + 1):
        for lane in range(3 * DOUBLES):
            sums[lane // DOUBLES, j] += lane_sums[j, lane]
    return complete


@cache
def scan_for(family: type[Family]) -> Kernel:
    return scan.specialised(**{name: getattr(family, name) for name in _FAMILY_STEPS})


def variants() -> list[Kernel]:
    return [scan_for(family_named(parts.family)) for parts in MODELS.values()]
