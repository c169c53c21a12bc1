"""A vector for each row of a block, and the weighted sums that fits and calibration take of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamsim.compiled.primitives import DOUBLES
from streamsim.numerics import kernels
from streamsim.numerics.arrays import Floats, Ints, aligned_zeros
from streamsim.numerics.precision import Precision
from streamsim.system.threads import map_in_order

# Small enough that a part's temporaries stay in cache, large enough to amortise Python.
_PART_VALUES = 400_000
_LEAST_PART_ROWS = 1024
_TURNED_ROWS = 32


def parts(rows: int, width: int) -> list[slice]:
    """Nearly equal slices of `rows`. They depend on no thread count, so neither does rounding."""
    count = max(1, -(-rows // max(_LEAST_PART_ROWS, _PART_VALUES // width)))
    return [slice(i * rows // count, (i + 1) * rows // count) for i in range(count)]


def add[Sums: tuple](a: Sums | None, b: Sums | None) -> Any:
    """The field-by-field sum of two named tuples, either of which may be None."""
    if a is None or b is None:
        return b if a is None else a
    return type(a)(*(left + right for left, right in zip(a, b, strict=True)))


def sum_over_parts[Summand: tuple | np.ndarray](
    work: Callable[[slice], Summand], rows: int, width: int
) -> Summand:
    """Of arrays, or of named tuples."""
    outcomes: Iterator[Any] = map_in_order(work, parts(rows, width))
    total = next(outcomes)
    for outcome in outcomes:
        total = total + outcome if isinstance(total, np.ndarray) else add(total, outcome)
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

    def scaled(self, factor: Floats, more: Floats | None = None) -> RowMatrix:
        """Each row's vector times its factor, with one `more` feature after the dense ones."""
        count, rows = self.dense.shape
        dense = np.empty((count + (more is not None), rows))
        np.multiply(self.dense, factor, out=dense[:count])
        if more is not None:
            dense[count] = more
        return RowMatrix(dense, self.band and self.band._replace(values=self.band.values * factor))

    def fourth_powers(self) -> RowMatrix:
        squares = np.square(self.dense)
        band = self.band and self.band._replace(values=np.square(np.square(self.band.values)))
        return RowMatrix(np.square(squares, out=squares), band)

    def times(self, vector: Floats) -> Floats:
        """aᵀ·vector for each row's a."""
        product = vector[: len(self.dense)] @ self.dense
        if self.band:
            kernels.add_band_times(
                self.band.first, self.band.values, vector[len(self.dense) :], product
            )
        return product

    def total(self, weight: Floats) -> Floats:
        """Σ weight·a."""
        if not self.band:
            return self.dense @ weight
        return np.concatenate([self.dense @ weight, band_cross(self.band, weight[None])[0]])

    def gram(self, weight: Floats | None = None, precision: Precision = np.float64) -> Floats:
        """Σ weight·aaᵀ, for weights that are not negative."""
        if precision is np.float32:
            return cross_products(self.full(None if weight is None else np.sqrt(weight), precision))
        if not self.band:
            return cross_products(self.dense, weight)
        count, band = len(self.dense), self.band
        weighted = band if weight is None else band._replace(values=band.values * weight)
        gram = np.zeros((self.width, self.width))
        if count:
            gram[:count, :count] = cross_products(self.dense, weight)
            gram[:count, count:] = band_cross(weighted, self.dense)
            gram[count:, :count] = gram[:count, count:].T
        kernels.add_band_gram(band.first + count, band.values, weighted.values, gram)
        return gram

    def full(self, factor: Floats | None = None, precision: Precision = np.float64) -> np.ndarray:
        """All features as one (width, rows) array, each row's times its factor."""
        if precision is np.float32:
            full = self.full()
            out = np.empty(full.shape, precision)
            kernels.scale_to_singles(full, np.ones(len(out.T)) if factor is None else factor, out)
            return out
        if factor is not None:
            return self.scaled(factor).full()
        if not self.band:
            return self.dense
        count, rows = self.dense.shape
        full = np.zeros((self.width, rows))
        full[:count] = self.dense
        full[self.band.first + count + np.arange(4)[:, None], np.arange(rows)] = self.band.values
        return full


def band_cross(band: Band, dense: Floats) -> Floats:
    """Σ dense·bandᵀ over the rows."""
    cross = np.zeros((band.width, -(-len(dense) // 4) * 4))
    across = np.zeros((_TURNED_ROWS, cross.shape[1]))
    kernels.add_band_cross(band.first, band.values, dense, across, cross)
    return cross.T[: len(dense)]


def cross_products(dense: np.ndarray, weight: Floats | None = None) -> Floats:
    """Σ weight·aaᵀ over the columns a, in the precision of `dense`."""
    if len(dense) > kernels.NARROW or dense.dtype == np.float32:
        rooted = dense if weight is None else dense * np.sqrt(weight).astype(dense.dtype)
        return (rooted @ rooted.T).astype(float, copy=False)
    sums = CrossProducts.of(len(dense))
    weight = np.empty(0) if weight is None else np.ascontiguousarray(weight, float)
    kernels.cross_products(np.ascontiguousarray(dense), weight, sums.tile, sums.lanes)
    return sums.matrix()


class CrossProducts(NamedTuple):
    """What the cross-product kernels work in: whole threes of features, and a spare tile row."""

    width: int
    tile: Floats
    lanes: Floats

    @staticmethod
    def of(width: int) -> CrossProducts:
        padded = width + -width % 3
        tile = aligned_zeros((padded + 1, kernels.TILE))
        return CrossProducts(width, tile, aligned_zeros((padded, padded * DOUBLES)))

    def matrix(self) -> Floats:
        lower = (self.lanes.reshape(-1, DOUBLES) @ np.ones(DOUBLES)).reshape(2 * [len(self.lanes)])
        lower = lower[: self.width, : self.width]
        return np.where(np.tri(self.width, dtype=bool), lower, lower.T)
