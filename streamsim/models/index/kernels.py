"""The kernel of a sweep. Rows are transposed into tiles, so that loops vectorise across them."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import DOUBLES, get, log, pairs, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Cube, IntVector, Matrix, StridedMatrix, Vector
from streamsim.interface.options import MODELS
from streamsim.models.catalogue import family_named
from streamsim.models.families.family import Family
from streamsim.models.families.gaussian import Gaussian
from streamsim.models.kernels import add_products, load_rows, locate
from streamsim.numerics.arrays import Floats
from streamsim.numerics.kernels import TILE, add_products_between

PLAIN_POWERS, PULLED_POWERS = 7, 3
POWERS = PLAIN_POWERS + PULLED_POWERS
# The rows of `Tiles.work`.
_U, _LINEAR, _WEIGHT, _SHIFT, _SCALE, _BEND, _SLOPE, _PLACE, _LEFT, _Y, _CURVE = range(11)
WORK_ROWS = _CURVE + 1
_FAMILY_STEPS = ("counted", "mean", "deviance", "derivatives")
# `family_sweep` is compiled for each family, with its steps under these names.
counted, mean, deviance, derivatives = (getattr(Gaussian, name) for name in _FAMILY_STEPS)
_LEAST_CURVATURE = 1e-100


class Index(NamedTuple):
    """As plain arrays. With no `cubics`, only the spread is summed."""

    centre: Vector
    factor: Vector
    slopes: Vector
    inside: int
    edges: Vector
    lookup: IntVector
    cells_per_unit: float
    origins: Vector
    cubics: Cube
    """[piece, the link and its detail and the link that steers, power]."""
    pressure: float
    constants: Vector
    """The family's: this record stands in for it in its steps."""


class Tiles(NamedTuple):
    features: Matrix
    """z, 1, e and w·e², and zeros to fill up whole lanes."""
    across: Matrix
    """The same, with a row for each of the table's."""
    work: Matrix
    piece: IntVector
    left: Matrix
    right: Matrix


class Sums(NamedTuple):
    totals: Vector
    """Σ w·t and Σ w·t², for t = warp(u); the least and greatest u; `Sweep.noise` and `losses`."""
    spread: Matrix
    """Lanes of Σ w·t′·z and Σ w·t·t′·z, for each column and then the constant; and last Σ w."""
    pieces: Matrix
    """For each piece, the features times w·tᵏ and then w·e·tᵏ, with t the place in the piece."""
    hessian: Matrix
    curving: Matrix
    """The lanes of two `CrossProducts`, unless the table is wide."""
    factors: Matrix
    """If it is: each row's slope, and its weights in the curving and in the Hessian."""
    mass: Matrix
    """`Sweep.mass`, under a family."""


@step
def _load(
    x: Floats, y: Floats, offset: Floats, weight: Floats, index: Index, tiles: Tiles, start: int
) -> int:
    """Fills z, u, the weight, and e but for the link; all 0 for a row that is not complete."""
    columns, count, z, work = x.shape[1], min(TILE, len(x) - start), tiles.features, tiles.work
    u, linear, w, e = work[_U], work[_LINEAR], work[_WEIGHT], z[columns + 1]
    load_rows(x, start, count, index.centre, index.factor, z, 0)
    for i in range(TILE):
        u[i], linear[i], w[i], e[i] = 0.0, 0.0, 1.0, np.nan
    for i in range(count):
        e[i] = y[np.uint64(start + i)]
    for i in range(count if len(offset) else 0):
        linear[i] = offset[np.uint64(start + i)]
    for i in range(count if len(weight) else 0):
        w[i] = weight[np.uint64(start + i)]
    add_products(index.slopes, z, 0, index.inside, work, _U)
    add_products(index.slopes, z, index.inside, columns, work, _LINEAR)
    spoiled = 0
    for i in range(TILE):
        e[i] -= linear[i]
        spoiled += not abs(u[i] + e[i] + w[i]) < np.inf
    for i in range(TILE if spoiled else 0):
        if not abs(u[i] + e[i] + w[i]) < np.inf:
            u[i], e[i], w[i] = 0.0, 0.0, 0.0
            z[:columns, i] = 0.0
    return TILE - spoiled


@step
def _add_spread(index: Index, tiles: Tiles, sums: Sums) -> None:
    """Also leaves the pressure's share of each row's curving."""
    z, work, lanes, totals = tiles.features, tiles.work, sums.spread, sums.totals
    u, w, shift, scale, bend = work[_U], work[_WEIGHT], work[_SHIFT], work[_SCALE], work[_BEND]
    for i in range(TILE):
        root = math.sqrt(4 + u[i] * u[i])
        scale[i], shift[i] = math.copysign(log((abs(u[i]) + root) / 2), u[i]), 1 / root
    first = second = 0.0
    for i in range(TILE):
        t, slope = scale[i], shift[i]
        first, second = first + w[i] * t, second + w[i] * t * t
        bend[i] = index.pressure * (1 - t * u[i] * slope) * slope * slope
        shift[i], scale[i] = w[i] * slope, w[i] * slope * t
    totals[0], totals[1] = totals[0] + first, totals[1] + second
    low, high, outside = totals[2], totals[3], 0
    for i in range(TILE):
        outside += (u[i] < low) | (u[i] > high)
    for i in range(TILE if outside else 0):  # the 0 of a row that is not complete lies within
        totals[2], totals[3] = min(totals[2], u[i]), max(totals[3], u[i])
    for j in range(len(lanes) - 1):
        shifts, scales = get(lanes, j, 0), get(lanes, j, DOUBLES)
        for i in range(0, TILE, DOUBLES):
            shifts += get(z, j, i) * get(work, _SHIFT, i)
            scales += get(z, j, i) * get(work, _SCALE, i)
        put(lanes, j, 0, shifts)
        put(lanes, j, DOUBLES, scales)
    for i in range(0, TILE, DOUBLES):
        put(lanes, len(lanes) - 1, 0, get(lanes, len(lanes) - 1, 0) + get(work, _WEIGHT, i))


@step
def _apply_link(index: Index, tiles: Tiles, totals: Floats) -> None:
    work, piece, cubics, columns = tiles.work, tiles.piece, index.cubics, len(index.slopes)
    u, w, bend, slope, place = work[_U], work[_WEIGHT], work[_BEND], work[_SLOPE], work[_PLACE]
    e, square, left = tiles.features[columns + 1], tiles.features[columns + 2], work[_LEFT]
    edges, lookup, origins = index.edges, index.lookup, index.origins
    grid_start, per_unit = origins[0], index.cells_per_unit
    for i in range(TILE):
        piece[i] = locate(u[i], edges, lookup, grid_start, per_unit)
    for i in range(TILE):
        at = np.uint64(piece[i])
        t, c1, c2, c3 = u[i] - origins[at], cubics[at, 0, 1], cubics[at, 0, 2], cubics[at, 0, 3]
        residual = e[i] - cubics[at, 0, 0] - t * (c1 + t * (c2 + t * c3))
        d0, d1, d2, d3 = cubics[at, 1, 0], cubics[at, 1, 1], cubics[at, 1, 2], cubics[at, 1, 3]
        place[i], e[i], left[i] = t, residual, residual - d0 - t * (d1 + t * (d2 + t * d3))
        slope[i] = c1 + t * (2 * c2 + 3 * t * c3)
        bend[i] -= residual * (2 * c2 + 6 * t * c3)
    second = fourth = 0.0
    for i in range(TILE):
        square[i], bend[i], own = w[i] * e[i] * e[i], w[i] * bend[i], w[i] * left[i] * left[i]
        second, fourth = second + own, fourth + own * own
    totals[4], totals[5] = totals[4] + second, totals[5] + fourth


@step
def _evaluate_link(index: Index, tiles: Tiles, mass: Floats) -> None:
    """Adds it to the linear terms, and leaves its detail and derivatives."""
    work, piece, cubics, origins = tiles.work, tiles.piece, index.cubics, index.origins
    u, w, value, place = work[_U], work[_WEIGHT], work[_LINEAR], work[_PLACE]
    for i in range(TILE):
        piece[i] = locate(u[i], index.edges, index.lookup, origins[0], index.cells_per_unit)
    for i in range(TILE):
        at = np.uint64(piece[i])
        t, c1, c2, c3 = u[i] - origins[at], cubics[at, 0, 1], cubics[at, 0, 2], cubics[at, 0, 3]
        value[i] = (value[i] if w[i] else 0.0) + cubics[at, 0, 0] + t * (c1 + t * (c2 + t * c3))
        d0, d1, d2, d3 = cubics[at, 1, 0], cubics[at, 1, 1], cubics[at, 1, 2], cubics[at, 1, 3]
        place[i], work[_LEFT, i] = t, value[i] + d0 + t * (d1 + t * (d2 + t * d3))
        c1, c2, c3 = cubics[at, 2, 1], cubics[at, 2, 2], cubics[at, 2, 3]
        work[_SLOPE, i], work[_CURVE, i] = c1 + t * (2 * c2 + 3 * t * c3), 2 * c2 + 6 * t * c3
        term = w[i]
        for k in range(4):
            mass[at, k] += term
            term *= t


@step
def _apply_family(y: Floats, index: Index, tiles: Tiles, totals: Floats) -> None:
    """The curvature joins the weight, and e is the score over it, as in Newton's method."""
    work, columns = tiles.work, len(index.slopes)
    w, value, left, seen = work[_WEIGHT], work[_LINEAR], work[_LEFT], work[_Y]
    e, square, bend = tiles.features[columns + 1], tiles.features[columns + 2], work[_BEND]
    curve, loss, expected = work[_CURVE], work[_SHIFT], work[_SCALE]
    for i in range(TILE):
        seen[i] = counted(index, y[np.uint64(i)]) if w[i] else 1.0
    for i in range(TILE):
        left[i] = deviance(index, seen[i], left[i], mean(index, left[i]))
    for i in range(TILE):
        expected[i] = mean(index, value[i])
    for i in range(TILE):
        loss[i] = deviance(index, seen[i], value[i], expected[i])
    for i in range(TILE):
        e[i], square[i], expected[i] = derivatives(index, seen[i], value[i], expected[i])
    second = fourth = total = squares = information = pearson = 0.0
    for i in range(TILE):
        own = w[i] * min(loss[i], left[i])  # the detail is a forecast, which may overshoot
        second, fourth, total = second + own, fourth + own * own, total + w[i] * loss[i]
        squares, information = squares + w[i] * e[i] * e[i], information + w[i] * expected[i]
        pearson += w[i] * e[i] * e[i] / max(expected[i], _LEAST_CURVATURE)
    for i in range(TILE):
        score, curvature = e[i], max(square[i], _LEAST_CURVATURE)
        bend[i], e[i] = w[i] * (bend[i] - score * curve[i]), score / curvature
        square[i], w[i] = w[i] * score * e[i], w[i] * curvature
    totals[4], totals[5], totals[6] = totals[4] + second, totals[5] + fourth, totals[6] + total
    totals[7], totals[8], totals[9] = (
        totals[7] + squares,
        totals[8] + information,
        totals[9] + pearson,
    )


@step
def _add_pieces(columns: int, tiles: Tiles, out: Floats) -> None:
    features, across, work = tiles.features, tiles.across, tiles.work
    for i in range(0, TILE, 2):
        for j in range(0, len(features), DOUBLES):
            first, second = pairs(features, j, i)
            put(across, i, j, first)
            put(across, i + 1, j, second)
    for i in range(TILE):
        at, t = tiles.piece[i] * POWERS, work[_PLACE, i]
        for j in range(0, len(features), DOUBLES):
            plain = get(across, i, j) * work[_WEIGHT, i]
            pulled = plain * features[columns + 1, i]
            for k in range(PLAIN_POWERS):
                put(out, at + k, j, get(out, at + k, j) + plain)
                plain = plain * t
            for k in range(PLAIN_POWERS, POWERS):
                put(out, at + k, j, get(out, at + k, j) + pulled)
                pulled = pulled * t


@step
def _add_hessians(index: Index, tiles: Tiles, sums: Sums) -> None:
    z, work, left, right = tiles.features, tiles.work, tiles.left, tiles.right
    for j in range(len(index.slopes)):
        for i in range(0, TILE, DOUBLES):
            value = get(z, j, i) * get(work, _SLOPE, i) if j < index.inside else get(z, j, i)
            put(left, j, i, value * get(work, _WEIGHT, i))
            put(right, j, i, value)
    add_products_between(left, right, sums.hessian)
    for j in range(index.inside if len(sums.curving) else 0):
        for i in range(0, TILE, DOUBLES):
            put(left, j, i, get(z, j, i) * get(work, _BEND, i))
    add_products_between(left[: len(sums.curving)], z, sums.curving)


@step
def _add_products(index: Index, tiles: Tiles, sums: Sums, start: int, count: int) -> None:
    _add_pieces(len(index.slopes), tiles, sums.pieces)
    if len(sums.hessian):
        _add_hessians(index, tiles, sums)
    for i in range(count if len(sums.factors) else 0):
        sums.factors[0, start + i] = tiles.work[_SLOPE, i]
        sums.factors[1, start + i] = tiles.work[_BEND, i]
        sums.factors[2, start + i] = tiles.work[_WEIGHT, i]


@kernel
def sweep(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    index: Index,
    tiles: Tiles,
    sums: Sums,
) -> int:
    """Returns the number of complete rows; the others add to no sum."""
    tiles.features[x.shape[1]], complete = 1.0, 0
    for start in range(0, len(x), TILE):
        complete += _load(x, y, offset, weight, index, tiles, start)
        _add_spread(index, tiles, sums)
        if len(index.cubics):
            _apply_link(index, tiles, sums.totals)
            _add_products(index, tiles, sums, start, min(TILE, len(x) - start))
    return complete


@kernel
def family_sweep(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    index: Index,
    tiles: Tiles,
    sums: Sums,
) -> int:
    """`sweep`, of the quadratic that a family's deviance has at this link."""
    tiles.features[x.shape[1]], complete = 1.0, 0
    for start in range(0, len(x), TILE):
        complete += _load(x, y, offset, weight, index, tiles, start)
        _add_spread(index, tiles, sums)
        _evaluate_link(index, tiles, sums.mass)
        _apply_family(y[start:], index, tiles, sums.totals)
        _add_products(index, tiles, sums, start, min(TILE, len(x) - start))
    return complete


@cache
def sweep_for(family: type[Family]) -> Kernel:
    if family.has_even_noise:
        return sweep
    return family_sweep.specialised(**{name: getattr(family, name) for name in _FAMILY_STEPS})


def variants() -> list[Kernel]:
    return [sweep_for(family_named(one.family)) for one in MODELS.values() if one.solver == "glm"]
