"""A line's sums over short rows, matrices and all, at the cost of the values that a row has."""

from typing import NamedTuple

import numpy as np

from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import DOUBLES, get, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import IntMatrix, Matrix, StridedMatrix, Vector
from streamsim.numerics.arrays import Floats
from streamsim.numerics.kernels import TILE
from streamsim.passes.check_kernels import CURVATURE, Noise, measure_rows, row_noise
from streamsim.passes.tile_kernels import (
    INFORMATION,
    PULL,
    SCORE,
    SPARE,
    VALUE,
    WEIGHT,
    Link,
    Scratch,
    U,
    for_every_family,
    load_tile,
)


class Groups(NamedTuple):
    """A `Layout`'s `outline` and `pairs`, a fit in its slots, and room for a tile."""

    outline: IntMatrix
    pairs: IntMatrix
    coefficients: Vector
    inverse: Matrix
    """The inverse Hessian as a quadratic form, in one row; or nothing, for no leverages."""
    spreads: Vector
    """The roots of its diagonal, in slots."""
    least_leverage: float
    """A tile whose rows surely have less is spared their computation."""
    cells: IntMatrix
    doubled: Matrix
    """A row's values, each twice, so as to fill its slot."""
    lanes: Matrix
    """For each row, what its values are multiplied by."""
    masks: Matrix = np.vstack([np.repeat(np.eye(4), 2, 1), np.tile(np.eye(2), 4), np.zeros(8)])
    """Lanes of 1 and 0 that put a number in a slot, or on one side of each, without scattering."""


_EVEN, _ODD, _ZEROS = 4, 5, 6
AXES = 4 * DOUBLES


@step
def _load_groups(cells: Floats, start: int, groups: Groups, scratch: Scratch) -> None:
    """Also adds the coded groups to the linear value."""
    z, value, doubled = scratch.z, scratch.work[VALUE], groups.doubled
    for g in range(len(groups.outline)):
        first, count, in_row, in_vector = groups.outline[g]
        cell, slots, is_coded = groups.cells[g], (count + 3) // 4 * 4, g < cells.shape[1]
        for i in range(min(TILE, len(cells) - start) if is_coded else 0):
            cell[i] = int(cells[np.uint64(start + i), g])
        for k in range(count):
            own, at, mask = z[first + k], 2 * (in_row + k - k % 4), get(groups.masks, k % 4, 0)
            for i in range(TILE):
                more = mask * own[i]
                put(doubled, i, at, get(doubled, i, at) + more if k % 4 else more)
                if is_coded:
                    place = np.uint64(in_vector + cell[i] * slots + k)
                    value[i] += own[i] * groups.coefficients[place]


@step
def _interleave(even: Floats, odd: Floats, groups: Groups) -> None:
    left, right = get(groups.masks, _EVEN, 0), get(groups.masks, _ODD, 0)
    for i in range(TILE):
        put(groups.lanes, i, 0, left * even[i] + right * odd[i])


@step
def _add_vectors(groups: Groups, vectors: Floats) -> None:
    doubled, lanes, last = groups.doubled, groups.lanes, len(groups.outline) - 1
    _, count, in_row, in_vector = groups.outline[last]
    for k in range(0, count, 4):  # the dense group has one cell, whose sums can stay in registers
        total = get(vectors, 0, 2 * (in_vector + k))
        for i in range(TILE):
            total = total + get(doubled, i, 2 * (in_row + k)) * get(lanes, i, 0)
        put(vectors, 0, 2 * (in_vector + k), total)
    for g in range(last):
        _, count, in_row, in_vector = groups.outline[g]
        cell, slots = groups.cells[g], (count + 3) // 4 * 4
        for k in range(0, count, 4):
            for i in range(TILE):
                at = 2 * (in_vector + cell[i] * slots + k)
                more = get(doubled, i, 2 * (in_row + k)) * get(lanes, i, 0)
                put(vectors, 0, at, get(vectors, 0, at) + more)


@step
def _add_matrices(groups: Groups, z: Floats, out: Floats) -> None:
    doubled, lanes = groups.doubled, groups.lanes
    for pair in range(len(groups.pairs) - 1):
        a, b, down, across, start = groups.pairs[pair]
        (first, count, _, _), (other, more, in_row, _) = groups.outline[a], groups.outline[b]
        ours, theirs, slots = groups.cells[a], groups.cells[b], across // count
        for i in range(TILE if more == 1 else 0):
            place = np.uint64(2 * (start + ours[i] * down + theirs[i] * across))
            product = z[np.uint64(first), i] * z[np.uint64(other), i]
            out[0, place] += product * lanes[i, 0]
            out[0, place + np.uint64(1)] += product * lanes[i, 1]
        for k in range(0, more if more > 1 else 0, 4):
            for j in range(count):
                own, base = z[first + j], start + j * slots + k
                if a == b == len(groups.outline) - 1:
                    total = get(out, 0, 2 * base)
                    for i in range(TILE):
                        total = (
                            total + get(doubled, i, 2 * (in_row + k)) * get(lanes, i, 0) * own[i]
                        )
                    put(out, 0, 2 * base, total)
                elif j % 4 == 0 and j + 4 <= count:
                    for i in range(TILE):
                        at = 2 * (base + ours[i] * down + theirs[i] * across)
                        scaled = get(doubled, i, 2 * (in_row + k)) * get(lanes, i, 0)
                        for d in range(4):
                            value = z[np.uint64(first + j + d), i]
                            put(out, 0, at, get(out, 0, at) + scaled * value)
                            at += 2 * slots
                elif j >= count - count % 4:
                    for i in range(TILE):
                        at = 2 * (base + ours[i] * down + theirs[i] * across)
                        scaled = get(doubled, i, 2 * (in_row + k)) * get(lanes, i, 0)
                        put(out, 0, at, get(out, 0, at) + scaled * own[i])


@step
def _find_lengths(groups: Groups, z: Floats, length: Floats) -> None:
    """aᵀH⁻¹a for each row, by the same walk as `_add_matrices`."""
    doubled, lanes, inverse = groups.doubled, groups.lanes, groups.inverse
    for i in range(TILE):
        put(lanes, i, 0, get(groups.masks, _ZEROS, 0))
    for pair in range(len(groups.pairs) - 1):
        a, b, down, across, start = groups.pairs[pair]
        (first, count, _, _), (other, more, in_row, _) = groups.outline[a], groups.outline[b]
        ours, theirs, slots = groups.cells[a], groups.cells[b], across // count
        for i in range(TILE if more == 1 else 0):
            place = np.uint64(2 * (start + ours[i] * down + theirs[i] * across))
            length[i] += z[np.uint64(first), i] * z[np.uint64(other), i] * inverse[0, place]
        for k in range(0, more if more > 1 else 0, 4):
            for j in range(count):
                own, base = z[first + j], start + j * slots + k
                if j % 4 == 0 and j + 4 <= count:
                    for i in range(TILE):
                        at = 2 * (base + ours[i] * down + theirs[i] * across)
                        total = get(inverse, 0, at) * own[i]
                        for d in range(1, 4):
                            value = z[np.uint64(first + j + d), i]
                            total = total + get(inverse, 0, at + 2 * slots * d) * value
                        put(
                            lanes,
                            i,
                            0,
                            get(lanes, i, 0) + total * get(doubled, i, 2 * (in_row + k)),
                        )
                elif j >= count - count % 4:
                    for i in range(TILE):
                        at = 2 * (base + ours[i] * down + theirs[i] * across)
                        total = get(inverse, 0, at) * own[i]
                        put(
                            lanes,
                            i,
                            0,
                            get(lanes, i, 0) + total * get(doubled, i, 2 * (in_row + k)),
                        )
    for i in range(TILE):
        length[i] += lanes[i, 0] + lanes[i, 2] + lanes[i, 4] + lanes[i, 6]


@step
def _may_have_leverage(groups: Groups, scratch: Scratch) -> bool:
    """A row's √(aᵀH⁻¹a) is at most the sum of its values' sizes times their spreads."""
    z, work = scratch.z, scratch.work
    bound = work[SPARE]
    for i in range(TILE):
        bound[i] = 0.0
    for g in range(len(groups.outline)):
        first, count, _, in_vector = groups.outline[g]
        cell, slots = groups.cells[g], (count + 3) // 4 * 4
        for k in range(count):
            own, spreads = z[first + k], groups.spreads[in_vector + k :]
            for i in range(TILE):
                bound[i] += abs(own[i]) * spreads[np.uint64(cell[i] * slots)]
    notable = 0
    for i in range(TILE):
        notable += work[CURVATURE, i] * bound[i] ** 2 >= groups.least_leverage
    return notable > 0


@step
def _raise_bound(values: Floats, bounds: Floats, at: int) -> None:
    most, beyond = bounds[at], 0
    for i in range(TILE):  # counting vectorises, where a maximum does not
        beyond += abs(values[i]) > most
    for i in range(TILE if beyond else 0):
        bounds[at] = max(bounds[at], abs(values[i]))


@kernel
def measure_short(
    cells: StridedMatrix,
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    scratch: Scratch,
    groups: Groups,
    noise: Noise,
    totals: Vector,
    vectors: Matrix,
    matrices: Matrix,
    largest: Vector,
) -> int:
    """Returns the number of complete rows; the others add to no sum.

    The slots of `vectors` get the gradient and Σw·y·a. Those of `matrices` get the Hessian and the
    sandwich's middle, or without any `noise` Σw·aaᵀ. `largest` gets the greatest size of each of a
    row's values if there is no noise, and last the greatest leverage.
    """
    z, work, columns = scratch.z, scratch.work, x.shape[1]
    own_weight, spare, is_plain = work[WEIGHT], work[U], not noise.seen + noise.expected
    z[columns], complete = 1.0, 0
    for start in range(0, len(x), TILE):
        complete += load_tile(x, y, offset, weight, link, scratch, start, False)
        _load_groups(cells, start, groups, scratch)
        measure_rows(link, scratch, totals)
        for i in range(TILE):
            spare[i] = own_weight[i] * work[SCORE, i]
        _interleave(work[PULL], spare, groups)
        _add_vectors(groups, vectors)
        for i in range(TILE):
            spare[i] = 0.0
        if groups.inverse.size and _may_have_leverage(groups, scratch):
            _find_lengths(groups, z, spare)
        for i in range(TILE):
            spare[i] *= work[CURVATURE, i]
        _raise_bound(spare, largest, columns)
        for i in range(TILE):
            at_row = work[PULL, i], own_weight[i], work[INFORMATION, i]
            spare[i] = row_noise(noise, at_row[0], at_row[1], at_row[2], spare[i])
        for j in range(columns if is_plain else 0):
            _raise_bound(z[j], largest, j)
        _interleave(work[CURVATURE], own_weight if is_plain else spare, groups)
        _add_matrices(groups, z, matrices)
    return complete


@kernel
def add_short(
    cells: StridedMatrix,
    x: StridedMatrix,
    y: Vector,
    link: Link,
    scratch: Scratch,
    groups: Groups,
    factors: Matrix,
    vectors: Matrix,
    matrices: Matrix,
) -> None:
    """Σ factor·a for the first two rows of `factors`, and Σ factor·aaᵀ for up to two more."""
    z, work = scratch.z, scratch.work
    z[x.shape[1]] = 1.0
    for start in range(0, len(x), TILE):
        load_tile(x, y, y[:0], y[:0], link, scratch, start, True)
        _load_groups(cells, start, groups, scratch)
        for pair in range(0, len(factors), 2):
            for i in range(TILE):
                at, is_used = np.uint64(min(start + i, len(x) - 1)), work[WEIGHT, i] > 0
                work[U, i] = factors[pair, at] if is_used else 0.0
                work[SPARE, i] = factors[min(pair + 1, len(factors) - 1), at] if is_used else 0.0
            _interleave(work[U], work[SPARE], groups)
            if pair:
                _add_matrices(groups, z, matrices)
            else:
                _add_vectors(groups, vectors)


@step
def _project(groups: Groups, z: Floats, axes: Floats, weights: Floats, i: int) -> None:
    """Leaves lanes of a row's two weighted sums of squares in its row of `doubled`."""
    a = b = c = d = get(groups.masks, _ZEROS, 0)
    for g in range(len(groups.outline)):
        first, count, _, in_vector = groups.outline[g]
        slot = in_vector + groups.cells[g, i] * ((count + 3) // 4 * 4)
        for k in range(count):
            value, at = z[np.uint64(first + k), i], slot + k
            a, b = a + get(axes, at, 0) * value, b + get(axes, at, DOUBLES) * value
            c = c + get(axes, at, 2 * DOUBLES) * value
            d = d + get(axes, at, 3 * DOUBLES) * value
    for j in range(2):
        total = a * a * get(weights, j, 0) + b * b * get(weights, j, DOUBLES)
        total += c * c * get(weights, j, 2 * DOUBLES) + d * d * get(weights, j, 3 * DOUBLES)
        put(groups.doubled, i, j * DOUBLES, total)


@kernel
def project_short(
    cells: StridedMatrix,
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    scratch: Scratch,
    groups: Groups,
    axes: Matrix,
    weights: Matrix,
    out: Matrix,
) -> None:
    """`out` gets each row's predictor, and its weight, which is 0 if it is not complete.

    Any further two rows get Σ weights·(aᵀ·axes)², where `axes` has a row for each slot.
    """
    z, work = scratch.z, scratch.work
    z[x.shape[1]] = 1.0
    for start in range(0, len(x), TILE):
        count = min(TILE, len(x) - start)
        load_tile(x, y, offset, weight, link, scratch, start, True)
        _load_groups(cells, start, groups, scratch)
        for i in range(count):
            at = np.uint64(start + i)
            out[0, at], out[1, at] = work[VALUE, i], work[WEIGHT, i]
        for i in range(count if len(out) > 2 else 0):
            _project(groups, z, axes, weights, i)
        for j in range(len(out) - 2):
            for i in range(count):
                total = 0.0
                for lane in range(DOUBLES):
                    total += groups.doubled[i, j * DOUBLES + lane]
                out[2 + j, np.uint64(start + i)] = total


def variants() -> list[Kernel]:
    return for_every_family(measure_short)
