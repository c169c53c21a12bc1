"""A vector for each row of a block, and the weighted sums that fits and calibration take of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numba import float64, int64

from streamsim.arrays import Floats, Ints
from streamsim.compiled import kernel, reads, writes
from streamsim.threads import map_in_order

Sums = TypeVar("Sums", bound=tuple)

# Small enough that a part's temporaries stay in cache, large enough to amortise Python.
_PART_VALUES = 200_000
_LEAST_PART_ROWS = 1024


def parts(rows: int, width: int) -> list[slice]:
    """Nearly equal slices of `rows`. They depend on no thread count, so neither does rounding."""
    count = max(1, -(-rows // max(_LEAST_PART_ROWS, _PART_VALUES // width)))
    return [slice(i * rows // count, (i + 1) * rows // count) for i in range(count)]


def add(a: Sums, b: Sums) -> Sums:
    """The field-by-field sum of two named tuples."""
    return type(a)(*(left + right for left, right in zip(a, b, strict=True)))


def sum_over_parts(work: Callable[[slice], Sums], rows: int, width: int) -> Sums:
    outcomes = map_in_order(work, parts(rows, width))
    total = next(outcomes)
    for outcome in outcomes:
        total = add(total, outcome)
    return total


class Band(NamedTuple):
    """`width` features of which a row has four: `values[:, i]`, from feature `first[i]` on."""

    first: Ints
    values: Floats
    width: int


@dataclass(frozen=True)
class RowMatrix:
    """Dense features, then those of a band. Features run down, so loops vectorise along rows."""

    dense: Floats
    band: Band | None = None

    @property
    def width(self) -> int:
        return len(self.dense) + (self.band.width if self.band else 0)

    def scaled(self, factor: Floats) -> "RowMatrix":
        """Each row's vector times its factor."""
        band = self.band and self.band._replace(values=self.band.values * factor)
        return RowMatrix(self.dense * factor, band)

    def squared(self) -> "RowMatrix":
        band = self.band and self.band._replace(values=np.square(self.band.values))
        return RowMatrix(np.square(self.dense), band)

    def with_dense(self, more: Floats) -> "RowMatrix":
        """With further features after the dense ones."""
        return RowMatrix(np.vstack([self.dense, more]), self.band)

    def times(self, vector: Floats) -> Floats:
        """aᵀ·vector for each row's a."""
        product = vector[: len(self.dense)] @ self.dense
        if self.band:
            _add_band_times(self.band.first, self.band.values, vector[len(self.dense) :], product)
        return product

    def total(self, weight: Floats) -> Floats:
        """Σ weight·a."""
        if not self.band:
            return self.dense @ weight
        return np.concatenate([self.dense @ weight, band_cross(self.band, weight[None])[0]])

    def gram(self, weight: Floats | None = None) -> Floats:
        """Σ weight·aaᵀ, for weights that are not negative."""
        rooted = self if weight is None else self.scaled(np.sqrt(weight))
        dense, band = rooted.dense, rooted.band
        if not band:
            return dense @ dense.T
        count = len(dense)
        gram = np.zeros((self.width, self.width))
        gram[:count, :count] = dense @ dense.T
        gram[:count, count:] = band_cross(band, dense)
        gram[count:, :count] = gram[:count, count:].T
        _add_band_gram(band.first + count, band.values, gram)
        return gram

    def full(self) -> Floats:
        """All features as one (width, rows) array."""
        if not self.band:
            return self.dense
        count, rows = self.dense.shape
        full = np.zeros((self.width, rows))
        full[:count] = self.dense
        full[self.band.first + count + np.arange(4)[:, None], np.arange(rows)] = self.band.values
        return full


def band_cross(band: Band, dense: Floats) -> Floats:
    """Σ dense·bandᵀ over the rows."""
    cross = np.zeros((band.width, len(dense)))
    _add_band_cross(band.first, band.values, dense, cross)
    return cross.T


@kernel(reads(int64), reads(float64, 2), reads(float64), writes(float64))
def _add_band_times(first: Ints, values: Floats, vector: Floats, out: Floats) -> None:
    for i in range(len(first)):
        for d in range(4):
            out[i] += values[d, i] * vector[np.uint64(first[i] + d)]


@kernel(reads(int64), reads(float64, 2), reads(float64, 2), writes(float64, 2))
def _add_band_cross(first: Ints, values: Floats, dense: Floats, out: Floats) -> None:
    for i in range(len(first)):
        at = first[i]
        a, b, c, d = values[0, i], values[1, i], values[2, i], values[3, i]
        for j in range(len(dense)):
            value = dense[j, i]
            out[np.uint64(at), j] += a * value
            out[np.uint64(at + 1), j] += b * value
            out[np.uint64(at + 2), j] += c * value
            out[np.uint64(at + 3), j] += d * value


@kernel(reads(int64), reads(float64, 2), writes(float64, 2))
def _add_band_gram(first: Ints, values: Floats, out: Floats) -> None:
    for i in range(len(first)):
        at = first[i]
        row = (values[0, i], values[1, i], values[2, i], values[3, i])
        for d in range(4):
            for e in range(4):
                out[np.uint64(at + d), np.uint64(at + e)] += row[d] * row[e]
