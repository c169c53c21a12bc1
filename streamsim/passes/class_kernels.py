"""The score and check passes of a multinomial fit. `models/classes` has their NumPy twins."""

import math
from typing import NamedTuple

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import DOUBLES, LARGEST_EXPONENT, SINGLES, exp, get, log, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Matrix, SingleMatrix, StridedMatrix, Vector
from streamsim.models.kernels import add_products
from streamsim.numerics.arrays import Floats
from streamsim.numerics.kernels import TILE
from streamsim.passes.scan_kernels import Metric, Singles, rotate, sum_column, weigh_squares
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
    load_tile,
)

# The rows of `Scratch.work`, as they are used here.
_Y, _RIVAL, _GAP, _OTHERS, _OWN, _CURVATURE = SCORE, U, VALUE, SLOPE, INDEX_PULL, INFORMATION


class ClassScratch(NamedTuple):
    shares: Matrix
    """For each class: its line, and then the exponential of that less the highest rival's."""
    sums: Matrix
    """Lanes for each parameter, as `Scratch.sums` has for each column."""
    spare: Matrix
    summed: SingleMatrix
    """The rotations of all lines, each times its factor. The last row holds that factor."""


@step
def _add_lines(lines: Floats, z: Floats, shares: Floats) -> None:
    for k in range(len(shares)):
        for i in range(TILE):
            shares[k, i] = 0.0
        if k:
            add_products(lines[k - 1], z, 0, len(z), shares, k)


@step
def _exponentiate(work: Floats, shares: Floats) -> None:
    """Also fills the rows of the highest rival, of the own class's lead, and of the two sums."""
    y, rival, gap, own, others = work[_Y], work[_RIVAL], work[_GAP], work[_OWN], work[_OTHERS]
    for i in range(TILE):
        rival[i], gap[i], own[i], others[i] = -np.inf, 0.0, 0.0, 0.0
    for k in range(len(shares)):
        line = shares[k]
        for i in range(TILE):
            value = line[i]
            rival[i] = max(rival[i], -np.inf if y[i] == k else value)
            gap[i] += value if y[i] == k else 0.0
    for k in range(len(shares)):
        line = shares[k]
        for i in range(TILE):
            line[i] = exp(line[i] - rival[i])
        for i in range(TILE):
            share = line[i]
            own[i] += share if y[i] == k else 0.0
            others[i] += 0.0 if y[i] == k else share
    for i in range(TILE):
        gap[i] -= rival[i]
        work[SPARE, i] = 1 / (own[i] + others[i])


@step
def _pulls(work: Floats, shares: Floats, k: int) -> None:
    """Each row's w·e and w·curvature on class k's line."""
    y, others, per_whole, weight = work[_Y], work[_OTHERS], work[SPARE], work[WEIGHT]
    share, pull, curvature = shares[k], work[PULL], work[_CURVATURE]
    for i in range(TILE):
        chance, miss = share[i] * per_whole[i], others[i] * per_whole[i]
        pull[i] = weight[i] * (miss if y[i] == k else -chance)
        curvature[i] = weight[i] * chance * (miss if y[i] == k else max(1 - chance, 0.0))


@step
def _add_lanes(lanes: Floats, which: int, out: Floats) -> None:
    for j in range(len(out)):
        for lane in range(DOUBLES):
            out[j] += lanes[j, which * DOUBLES + lane]


@kernel
def measure_classes(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    lines: Matrix,
    scratch: Scratch,
    own_scratch: ClassScratch,
    totals: Vector,
    sums: Matrix,
) -> int:
    """As `check_kernels.measure`, with the columns of each line in turn."""
    z, work, width = scratch.z, scratch.work, x.shape[1] + 1
    shares, lanes = own_scratch.shares, own_scratch.sums
    own, others, per_whole, squares = work[_OWN], work[_OTHERS], work[SPARE], work[UNIT]
    z[width - 1], lanes[:], complete = 1.0, 0.0, 0
    for start in range(0, len(x), TILE):
        complete += load_tile(x, y, offset, weight, link, scratch, start, False)
        _add_lines(lines, z, shares)
        _exponentiate(work, shares)
        for i in range(TILE):
            squares[i] = 0.0
        for k in range(len(shares)):
            for i in range(TILE):
                chance = shares[k, i] * per_whole[i]
                squares[i] += 0.0 if work[_Y, i] == k else chance * chance
        total = losses = scores = rounding = information = pearson = 0.0
        for i in range(TILE):
            w, odds = work[WEIGHT, i], others[i] / own[i]
            chance, miss = own[i] * per_whole[i], others[i] * per_whole[i]
            total += w
            losses += 2 * w * (log(1 + odds) + max(-LARGEST_EXPONENT - work[_GAP, i], 0.0))
            scores += w * (miss * miss + squares[i])
            rounding += w * miss * chance * work[_RIVAL, i] ** 2
            information += w * (miss * (1 + chance) - squares[i])
            pearson += w * odds / len(lines)
        for at, amount in enumerate((total, losses, scores, rounding, information, pearson)):
            totals[at] += amount
        for k in range(len(lines)):
            _pulls(work, shares, k + 1)
            for j in range(width):
                _sum_column(z, j, work, lanes, k * width + j)
    for which in range(3):
        _add_lanes(lanes, which, sums[which])
    return complete


@step
def _sum_column(z: Floats, j: int, work: Floats, sums: Floats, to: int) -> None:
    gradient, hessian, middle = get(sums, to, 0), get(sums, to, DOUBLES), get(sums, to, 2 * DOUBLES)
    for i in range(0, TILE, DOUBLES):
        value = get(z, j, i)
        pull = value * get(work, PULL, i)
        gradient += pull
        hessian += value * value * get(work, _CURVATURE, i)
        middle += pull * pull
    put(sums, to, 0, gradient)
    put(sums, to, DOUBLES, hessian)
    put(sums, to, 2 * DOUBLES, middle)


@step
def _add_gradient(z: Floats, j: int, work: Floats, sums: Floats, to: int) -> None:
    """In two halves, so that neither sum waits for its last term."""
    even, odd = get(sums, to, 0), get(sums, to, DOUBLES)
    for i in range(0, TILE, 2 * DOUBLES):
        even += get(z, j, i) * get(work, PULL, i)
        odd += get(z, j, i + DOUBLES) * get(work, PULL, i + DOUBLES)
    put(sums, to, 0, even)
    put(sums, to, DOUBLES, odd)


@step
def _add_rotated(rotated: Singles, axes: int, summed: Singles) -> None:
    for i in range(0, TILE, SINGLES):
        factor = get(summed, axes + 2, i)
        for a in range(axes):
            put(summed, a, i, get(summed, a, i) + get(rotated, a, i) * factor)


@kernel
def scan_classes(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    lines: Matrix,
    metric: Metric,
    scratch: Scratch,
    own_scratch: ClassScratch,
    out: Matrix,
    sums: Matrix,
) -> int:
    """As `scan_kernels.scan`; `sums` has a row of the gradient for each line.

    Without the response, a row's norm is its expectation over the classes: with t each line's
    rotation, Σp‖t‖² − ‖Σp·t‖².
    """
    z, work, _, _, features, rotated = scratch
    shares, lanes, _, summed = own_scratch
    width, axes, is_blind = x.shape[1] + 1, len(metric.rotation), metric.b > 0 and not metric.a
    own, others, per_whole = work[_OWN], work[_OTHERS], work[SPARE]
    factor, norm, leverage = summed[axes + 2], summed[axes], summed[axes + 1]
    floor, expected = own_scratch.spare[0], own_scratch.spare[1]
    z[width - 1], work[UNIT], scratch.sums[:], lanes[:] = 1.0, metric.feature_unit, 0.0, 0.0

    complete = 0
    for start in range(0, len(x), TILE):
        count = min(TILE, len(x) - start)
        complete += load_tile(x, y, offset, weight, link, scratch, start, False)
        _add_lines(lines, z, shares)
        _floors(metric, shares, floor)
        _exponentiate(work, shares)
        for j in range(width):
            sum_column(scratch, j, PULL, UNIT)  # for the moments and the features
        for i in range(TILE):
            expected[i] = 0.0
        for a in range(axes):
            for i in range(TILE):
                summed[a, i] = 0.0
        for k in range(1, len(shares)):
            _pulls(work, shares, k)
            for j in range(width):
                _add_gradient(z, j, work, lanes, (k - 1) * width + j)
            rotate(metric.rotation[:, (k - 1) * width : k * width], features, rotated)
            if is_blind:
                weigh_squares(metric, rotated)
                for i in range(TILE):
                    factor[i] = shares[k, i] * per_whole[i]
                    expected[i] += factor[i] * rotated[axes, i]
            else:
                for i in range(TILE):
                    factor[i] = 1.0 if work[_Y, i] == k else -shares[k, i] / others[i]
            _add_rotated(rotated, axes, summed)
        weigh_squares(metric, summed)
        for i in range(TILE):
            e = others[i] * per_whole[i]
            v = e * own[i] * per_whole[i]
            size = (metric.a * e * e + v * (metric.b + metric.c * v * leverage[i])) * norm[i]
            score = math.sqrt(abs(expected[i] - norm[i]) if is_blind else size) + floor[i]
            floor[i] = work[WEIGHT, i] * (score if score < metric.cap else metric.cap)
        for i in range(count):
            out[0, np.uint64(start + i)] = floor[i]
        for i in range(count if len(out) > 1 else 0):
            out[1, np.uint64(start + i)] = leverage[i]

    for which in range(2):
        _add_lanes(scratch.sums, which, sums[which])
        for k in range(len(lines)):
            _add_lanes(lanes[k * width :], which, sums[2 + k])
    return complete


@step
def _floors(metric: Metric, values: Floats, out: Floats) -> None:
    """The excess is that of the reference's log-odds, which the highest other line bounds."""
    for i in range(TILE):
        out[i] = values[1, i]
    for k in range(2, len(values)):
        for i in range(TILE):
            out[i] = max(out[i], values[k, i])
    high = metric.high + math.log(len(values) - 1)
    for i in range(TILE):
        out[i] = metric.floor + metric.reach * max(metric.low + out[i], -out[i] - high, 0.0)
