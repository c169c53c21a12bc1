"""Weighted means and centred cross-products, and the standardisation that follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from streamsim.models import kernels
from streamsim.numerics.arrays import Bools, Floats, aligned_zeros
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import NARROW, TILE
from streamsim.numerics.precision import Precision
from streamsim.numerics.rowmatrix import CrossProducts, RowMatrix, parts
from streamsim.system.threads import map_in_order

# A column is a combination of earlier ones if they leave less than this share of its variance.
_COLLINEAR = 1e-11


@dataclass(frozen=True)
class Scaling:
    """z = (x − centre) / scale, so that a change of units changes nothing."""

    centre: Floats
    scale: Floats
    varies: Bools

    @staticmethod
    def of(mean: Floats, variance: Floats) -> Scaling:
        varies = variance > 0
        stand_in = np.where(mean == 0, 1.0, np.abs(mean))
        return Scaling(mean, np.where(varies, np.sqrt(np.abs(variance)), stand_in), varies)

    @staticmethod
    def from_state(state: dict[str, Any]) -> Scaling:
        centre, scale = np.array([state["centre"], state["scale"]], float).reshape(2, -1)
        return Scaling(centre, scale, np.array(state["varies"], bool).reshape(centre.shape))

    def about(self, has_intercept: bool) -> Scaling:
        return self if has_intercept else replace(self, centre=np.zeros_like(self.centre))

    def apply(self, x: Floats, spare: int = 0) -> Floats:
        """z transposed, followed by `spare` unset features."""
        out = np.empty((x.shape[1] + spare, len(x)))
        kernels.standardise(x, self.centre, 1 / self.scale, out)
        return out

    def project(self, x: Floats, slopes: Floats, columns: slice = slice(None)) -> Floats:
        """zᵀ·slopes over some columns, for each row."""
        x, out = x[:, columns], np.empty(len(x))
        terms = self.centre[columns], 1 / self.scale[columns], np.ascontiguousarray(slopes[columns])
        kernels.project(x, *terms, aligned_zeros((x.shape[1] + 1, TILE)), out)
        return out


@dataclass(frozen=True)
class Moments:
    """Of the predictors, followed by the response less its offset."""

    rows: int
    weight: float
    mean: Floats
    cross: Floats

    @staticmethod
    def of(block: Block, precision: Precision = np.float64) -> Moments:
        """NaN if a row is not complete."""
        width = block.x.shape[1] + 1
        if not len(block):
            return Moments.of_no_rows(width - 1)
        pieces = parts(len(block), 1 if _is_plain(block) else width)
        return reduce(
            Moments.merge, map_in_order(lambda at: _moments(block[at], precision), pieces)
        )

    @staticmethod
    def of_no_rows(columns: int) -> Moments:
        return Moments(0, 0.0, np.zeros(columns + 1), np.zeros((columns + 1, columns + 1)))

    def merge(self, other: Moments) -> Moments:
        if not (self.rows and other.rows):
            return self if self.rows else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = np.outer(gap, gap * (self.weight * other.weight / weight))
        mean = self.mean + gap * (other.weight / weight)
        return Moments(self.rows + other.rows, weight, mean, self.cross + other.cross + between)

    def about(self, has_intercept: bool) -> Moments:
        """Without an intercept, a model measures from zero and not from the means."""
        if has_intercept:
            return self
        cross = self.cross + self.weight * np.outer(self.mean, self.mean)
        return Moments(self.rows, self.weight, np.zeros_like(self.mean), cross)

    def of_columns(self, columns: Bools) -> Moments:
        used = np.append(columns, True)
        if used.all():
            return self
        return Moments(self.rows, self.weight, self.mean[used], self.cross[np.ix_(used, used)])

    def scaling(self) -> Scaling:
        return Scaling.of(self.mean[:-1], np.diagonal(self.cross)[:-1] / self.weight)

    def covariance(self, scaling: Scaling) -> Floats:
        """With the predictors standardised."""
        factor = np.append(1 / scaling.scale, 1.0)
        return self.cross / self.weight * factor * factor[:, None]

    @cached_property
    def independent(self) -> Bools:
        """The predictors that are neither constant nor a combination of earlier ones."""
        correlation = self.covariance(self.scaling())[:-1, :-1]
        lower = np.zeros_like(correlation)
        for j in range(len(lower)):  # Cholesky, in order, passing over vanished pivots
            column = correlation[j:, j] - lower[j:, :j] @ lower[j, :j]
            if column[0] > _COLLINEAR:
                lower[j:, j] = column / np.sqrt(column[0])
        return np.diagonal(lower) > 0


def _moments(block: Block, precision: Precision) -> Moments:
    # Measuring from the first row keeps the digits of large values, and a constant exactly zero.
    y = block.less_offset(block.y)
    origin = np.append(block.x[0], y[0])
    ones, width = np.ones(len(origin)), len(origin) + 1
    with np.errstate(invalid="ignore", over="ignore"):
        if _is_plain(block):
            sums, y = CrossProducts.of(width), np.ascontiguousarray(y)
            kernels.add_moments(block.x, y, origin, ones, sums.tile, sums.lanes)
            gram = sums.matrix()
        else:
            z = np.empty((width, len(block)))
            kernels.standardise(block.x, origin, ones, z)
            z[-2], z[-1] = y - y[0], 1.0
            if precision is np.float32:  # too few digits to take the mean out afterwards
                shift = z[:-1] @ block.weights() / block.weights().sum()
                z[:-1] -= shift[:, None]
                origin += shift
            gram = RowMatrix(z).gram(block.weight, precision)
        weight, totals = gram[-1, -1], gram[-1, :-1]
        cross = gram[:-1, :-1] - np.outer(totals, totals / weight)
        return Moments(len(block), float(weight), origin + totals / weight, cross)


def _is_plain(block: Block) -> bool:
    """Whether the rows can go through one kernel, without leaving the cache."""
    return block.weight is None and block.x.shape[1] < NARROW
