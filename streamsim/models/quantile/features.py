"""A line's jacobian at dense or short rows, behind the four products that a quantile needs."""

from dataclasses import dataclass

import numpy as np

from streamsim.models.linear.predictor import Linear
from streamsim.models.moments import Scaling
from streamsim.models.quantile import kernels
from streamsim.numerics.arrays import Floats, Ints, aligned_zeros
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import TILE
from streamsim.numerics.rowmatrix import cross_products
from streamsim.numerics.short_rows import Layout

_AXES = 16


@dataclass(frozen=True)
class Features:
    """Rows run across each matrix."""

    z: Floats
    places: Ints
    """The parameter of each dense feature. The constant's is the last."""
    columns: Ints
    values: Floats
    """Of the coded entries."""

    @property
    def width(self) -> int:
        return int(self.places[-1]) + 1

    def times(self, vector: Floats) -> Floats:
        product = vector[self.places] @ self.z
        for column, value in zip(self.columns, self.values, strict=True):
            product += vector[column] * value
        return product

    def total(self, weight: Floats) -> Floats:
        total = np.zeros(self.width)
        total[self.places] = self.z @ weight
        for column, value in zip(self.columns, self.values, strict=True):
            total += np.bincount(column, value * weight, self.width)
        return total

    def gram(self, weight: Floats) -> Floats:
        """For weights that are not negative."""
        dense = cross_products(self.z, weight)
        if not len(self.values):
            return dense
        gram = np.zeros((self.width, self.width))
        kernels.add_coded_products(self.z, self.places, self.columns, self.values, weight, gram)
        gram = gram + gram.T
        gram[np.ix_(self.places, self.places)] += dense
        return gram

    def squared_lengths(self, axes: Floats) -> Floats:
        out, dense = np.empty(self.z.shape[1]), np.ascontiguousarray(axes[:, self.places])
        room = (aligned_zeros((len(each), TILE)) for each in (self.z, axes))
        kernels.squared_lengths(self.z, self.columns, self.values, dense, axes.T.copy(), *room, out)
        return out


def linearised(layout: Layout, line: Linear, rows: Block) -> tuple[Features, Floats]:
    """Of complete rows, with their residuals. The line must centre only dense columns."""
    scaling, dense, cells = line.scaling, layout.dense, len(layout.coded)
    first = cells + layout.starts[-1]
    own = Scaling(scaling.centre[dense], scaling.scale[dense], scaling.varies[dense])
    z = own.apply(rows.x[:, first:], spare=1)
    z[-1] = 1.0
    columns = np.empty((first - cells, len(rows)), np.int64)
    for group, start, cell in zip(layout.coded, layout.starts, rows.x.T, strict=False):
        columns[start : start + group.shape[1]] = group.T[:, cell.astype(np.intp)]
    values = np.ascontiguousarray(rows.x[:, cells:first].T / scaling.scale[columns])
    places = layout.groups[-1][0]
    # The intercept first, which keeps the digits of a response such as a timestamp.
    residual = rows.y - line.intercept
    if rows.offset is not None:
        residual -= rows.offset
    residual -= Features(z, places, columns, values).times(np.append(line.slopes, 0.0))
    return Features(line.mixed(z), places, columns, values), residual


def few_axes(root: Floats) -> Floats:
    """Under which rows have about the lengths that they have under `root`."""
    if len(root) <= _AXES:
        return root
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_AXES, len(root)))
    return signs @ root / np.sqrt(_AXES)
