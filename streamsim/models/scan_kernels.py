"""Pass two's kernel: every row's score, and the table's gradient, in one reading of the rows.

Rows are transposed into tiles, so that each loop vectorises across rows. The norms only steer
the draw, so they are taken in float32; everything that is summed stays in float64.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamsim.arrays import Floats, Ints, aligned_zeros
from streamsim.compiled.kernel import kernel, step
from streamsim.compiled.signature import (
    Cube,
    IntVector,
    Matrix,
    SingleMatrix,
    SingleVector,
    StridedMatrix,
    Vector,
)
from streamsim.models.kernels import LARGEST_PREDICTOR, LOG, LOGIT, TILE, load_rows, locate

Singles = NDArray[np.float32]


class Link(NamedTuple):
    """A fit as plain arrays. Its first `index_columns` columns go through piecewise cubics."""

    centre: Vector
    factor: Vector
    slopes: Vector
    family: int
    responses: Vector = np.zeros(0)
    """The two values of a binary response, the event last. Any other is not complete."""
    least_response: float = -np.inf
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


class Scratch(NamedTuple):
    """A tile's rows run across each of these."""

    z: Matrix
    work: Matrix
    piece: IntVector
    features: SingleMatrix
    rotated: SingleMatrix

    @staticmethod
    def of(columns: int, axes: int) -> "Scratch":
        return Scratch(
            aligned_zeros((columns + 1, TILE)),
            aligned_zeros((11, TILE)),
            np.zeros(TILE, np.int64),
            aligned_zeros((columns + 4, TILE), np.float32),
            aligned_zeros((axes + 2, TILE), np.float32),
        )


@step
def _exp(x: float) -> float:
    """To 13 digits where it matters, by squaring a series; unlike libm's, it vectorises."""
    t = min(max(x, -LARGEST_PREDICTOR), LARGEST_PREDICTOR) / 1024
    tail = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t / 362880)))
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * tail))))
    for _ in range(10):
        value *= value
    return value


@step
def _add_products(slopes: Floats, z: Floats, first: int, stop: int, out: Floats) -> None:
    for j in range(first, stop - 3, 4):
        a, b, c, d = slopes[j], slopes[j + 1], slopes[j + 2], slopes[j + 3]
        p, q, r, s = z[j], z[j + 1], z[j + 2], z[j + 3]
        for i in range(TILE):
            out[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for j in range(stop - (stop - first) % 4, stop):
        slope = slopes[j]
        for i in range(TILE):
            out[i] += slope * z[j, i]


@step
def _add_cubics(link: Link, u: Floats, piece: Ints, mean: Floats, slope: Floats) -> None:
    """Also turns u into its distance from its piece's origin."""
    edges, lookup, origins, cubics = link.edges, link.lookup, link.origins, link.cubics
    grid_start, per_unit = origins[0], link.cells_per_unit
    for i in range(TILE):
        piece[i] = locate(u[i], edges, lookup, grid_start, per_unit)
        at = np.uint64(piece[i])
        t = u[i] - origins[at]
        c1, c2, c3 = cubics[at, 1], cubics[at, 2], cubics[at, 3]
        mean[i] += cubics[at, 0] + t * (c1 + t * (c2 + t * c3))
        slope[i] = c1 + t * (2 * c2 + 3 * t * c3)
        u[i] = t


@step
def _invert_link(family: int, mean: Floats, variance: Floats) -> None:
    if family == LOGIT:
        for i in range(TILE):
            mean[i] = 1 / (1 + _exp(-mean[i]))
            variance[i] = mean[i] * (1 - mean[i])
    elif family == LOG:
        for i in range(TILE):
            mean[i] = _exp(mean[i])
            variance[i] = mean[i]


@step
def _sum_column(
    z: Floats, weight: Floats, pull: Floats, factor: Floats, out: Singles
) -> tuple[float, float, float]:
    """Σw·z, Σw·z² and Σ pull·z; the float32 feature factor·z goes to `out`."""
    first, second, gradient = 0.0, 0.0, 0.0
    for i in range(TILE):
        weighted = weight[i] * z[i]
        first += weighted
        second += weighted * z[i]
        gradient += pull[i] * z[i]
        out[i] = factor[i] * z[i]
    return first, second, gradient


@step
def _rotate(rotation: Singles, features: Singles, out: Singles) -> None:
    """rotation @ features, two axes by four features at a time; five times BLAS's speed here.

    Both are padded to fit, and the last feature is constant.
    """
    last = rotation.shape[1] - 1
    for k in range(0, len(rotation), 2):
        r, s, r_out, s_out = rotation[k], rotation[k + 1], out[k], out[k + 1]
        r_start, s_start = r[last], s[last]
        for i in range(TILE):
            r_out[i] = r_start
        for i in range(TILE):
            s_out[i] = s_start
        for j in range(0, last, 4):
            r0, r1, r2, r3 = r[j], r[j + 1], r[j + 2], r[j + 3]
            s0, s1, s2, s3 = s[j], s[j + 1], s[j + 2], s[j + 3]
            fa, fb, fc, fd = features[j], features[j + 1], features[j + 2], features[j + 3]
            for i in range(TILE):
                a, b, c, d = fa[i], fb[i], fc[i], fd[i]
                r_out[i] += r0 * a + r1 * b + r2 * c + r3 * d
                s_out[i] += s0 * a + s1 * b + s2 * c + s3 * d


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
    z, work, piece, features, rotated = scratch
    u, mean, slope, variance, unit = work[0], work[1], work[2], work[3], work[4]
    residual, own_weight, pull, index_pull, check = work[5], work[6], work[7], work[8], work[9]
    least, norm, leverage = work[10], rotated[axes], rotated[axes + 1]
    for i in range(TILE):
        z[columns, i], variance[i], unit[i] = 1.0, 1.0, metric.feature_unit

    other, event = (link.responses[0], link.responses[1]) if len(link.responses) else (0.0, 0.0)
    complete = 0
    for start in range(0, len(x), TILE):
        count = min(TILE, len(x) - start)
        load_rows(x, start, count, link.centre, link.factor, z, 0)
        for i in range(TILE):
            u[i], mean[i], own_weight[i], residual[i] = 0.0, link.intercept, 1.0, np.nan
        for i in range(count):
            response = y[np.uint64(start + i)]
            residual[i] = response if response >= link.least_response else np.nan
        for i in range(TILE if len(link.responses) else 0):
            is_other, is_event = residual[i] == other, residual[i] == event
            residual[i] = 1.0 if is_event else 0.0 if is_other else np.nan
        for i in range(count if len(offset) else 0):
            mean[i] += offset[np.uint64(start + i)]
        for i in range(count if len(weight) else 0):
            own_weight[i] = weight[np.uint64(start + i)]
        _add_products(link.slopes, z, 0, inside, u)
        _add_products(link.slopes, z, inside, columns, mean)

        # A NaN or an infinity in any column reaches u or the mean, even through a slope of 0.
        spoiled = 0
        for i in range(TILE):
            check[i] = abs(u[i] + mean[i] + residual[i] + own_weight[i])
            spoiled += not check[i] < np.inf
        complete += TILE - spoiled
        for i in range(TILE if spoiled else 0):
            if not check[i] < np.inf:
                u[i], mean[i], residual[i], own_weight[i] = 0.0, 0.0, 0.0, 0.0
                for j in range(columns):
                    z[j, i] = 0.0

        for i in range(TILE):
            least[i] = metric.floor + metric.reach * max(metric.low - u[i], u[i] - metric.high, 0.0)
        if inside:
            _add_cubics(link, u, piece, mean, slope)
        _invert_link(link.family, mean, variance)
        for i in range(TILE):
            residual[i] -= mean[i]
            pull[i] = own_weight[i] * residual[i]
            index_pull[i] = pull[i] * slope[i]
            slope[i] *= metric.feature_unit
        for i in range(TILE if inside else 0):
            at, t, term = np.uint64(piece[i]), u[i], pull[i]
            piece_moments[at, 0] += term
            piece_moments[at, 1] += term * t
            piece_moments[at, 2] += term * t * t
            piece_moments[at, 3] += term * t * t * t
        for j in range(columns + 1):
            if j < inside:
                totals = _sum_column(z[j], own_weight, index_pull, slope, features[j])
            else:
                totals = _sum_column(z[j], own_weight, pull, unit, features[j])
            for k in range(3):
                sums[k, j] += totals[k]

        for i in range(TILE):
            norm[i], leverage[i] = 0.0, 0.0
        _rotate(metric.rotation, features, rotated)
        for i in range(TILE if len(metric.shifts) else 0):
            for k in range(metric.shifts.shape[1]):
                cubic, t = metric.shifts[piece[i], k], u[i]
                rotated[k, i] += cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]))
        for k in range(axes):
            in_norm, in_leverage = metric.norm_weights[k], metric.leverage_weights[k]
            for i in range(TILE):
                square = rotated[k, i] * rotated[k, i]
                norm[i] += in_norm * square
                leverage[i] += in_leverage * square

        for i in range(TILE):
            v = variance[i]
            size = metric.a * residual[i] ** 2 + v * (metric.b + metric.c * v * leverage[i])
            score = math.sqrt(size * norm[i]) + least[i]
            check[i] = own_weight[i] * (score if score < metric.cap else metric.cap)
        for i in range(count):
            out[0, np.uint64(start + i)] = check[i]
        for i in range(count if len(out) > 1 else 0):
            out[1, np.uint64(start + i)] = leverage[i]
    return complete
