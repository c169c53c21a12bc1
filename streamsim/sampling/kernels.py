"""Random numbers as a function of a key and a row or tile number, and the draws built on them.

Nothing here has state, so a row's fate does not depend on which thread or machine meets it.
"""

import math

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.routine import step
from streamsim.compiled.signature import IntMatrix, IntVector, Matrix, Vector

# Inversion starts from P(0) = exp(-mean) or so, which must not underflow.
_LARGEST_INVERTED_MEAN = 64.0
_GLANCE = 64


@step
def _bits(key: np.uint64, number: int) -> np.uint64:
    """Output `number` of the SplitMix64 generator seeded with `key`."""
    z = key + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@step
def _uniform(key: np.uint64, number: int) -> float:
    """Strictly between 0 and 1."""
    return float(np.int64(_bits(key, number) >> np.uint64(11)) | 1) * 2.0**-53


@kernel
def fill_priorities(key: np.uint64, row: IntVector, score: Vector, out: Vector) -> None:
    for i in range(len(row)):
        out[i] = score[i] / _uniform(key, row[i])


@kernel
def fill_rows_below(key: np.uint64, start: int, threshold: float, out: IntVector) -> int:
    """Of `len(out)` rows from `start`, list those whose uniform is below `threshold`."""
    count = 0
    for first in range(0, len(out), _GLANCE):
        hits = 0
        for i in range(_GLANCE):  # vectorised, and mostly finds none
            hits += _uniform(key, start + first + i) < threshold
        if not hits:
            continue
        for row in range(start + first, start + min(first + _GLANCE, len(out))):
            out[count] = row
            count += _uniform(key, row) < threshold
    return count


@kernel
def total_tiles(score: Vector, tile: int, out: Vector) -> None:
    for at in range(len(out)):
        own, total = score[at * tile : (at + 1) * tile], 0.0
        for i in range(len(own)):
            total += own[i]
        out[at] = total


@step
def _binomial(trials: int, chance: float, key: np.uint64, number: int) -> int:
    """By inversion, as a sum of binomials with small means."""
    rare = min(chance, 1.0 - chance)
    hits, left = 0, trials
    while left > 0 and rare > 0.0:
        batch = (
            left if left * rare <= _LARGEST_INVERTED_MEAN else int(_LARGEST_INVERTED_MEAN / rare)
        )
        u = _uniform(key, number)
        if u > 1.0 - batch * rare:  # otherwise u is surely below P(0)
            mass, count = math.exp(batch * math.log1p(-rare)), 0
            while u > mass and count < batch and mass > 0.0:
                u -= mass
                mass *= (batch - count) * rare / ((count + 1) * (1.0 - rare))
                count += 1
            hits += count
        left -= batch
        key = _bits(key, 2**62)
    return hits if chance <= 0.5 else trials - hits


@kernel
def split_draws(
    key: np.uint64,
    mass: Matrix,
    first: IntVector,
    draws: IntVector,
    mass_left: Vector,
    counts: IntMatrix,
) -> None:
    """Share each group's `draws` among its items, multinomially, one binomial after another.

    A group is a row of `mass`, and its items are numbered from `first`. Suffix sums give the last
    item with any mass a chance of exactly 1, so rounding neither loses nor invents a draw.
    """
    items = mass.shape[1]
    for group in range(len(mass)):
        running = 0.0
        for i in range(items - 1, -1, -1):
            running += mass[group, i]
            mass_left[i] = running
        left = draws[group]
        for i in range(items):
            if left == 1:  # the last draw needs one random number, not one for each item
                point, last = _uniform(key, first[group] + i) * mass_left[i], i
                for later in range(i + 1, items):
                    last += mass_left[later] > point
                counts[group, last] = 1
            if left <= 1:
                break
            if mass[group, i] > 0.0:
                chance = 1.0 if mass[group, i] == mass_left[i] else mass[group, i] / mass_left[i]
                counts[group, i] = _binomial(left, chance, key, first[group] + i)
                left -= counts[group, i]
