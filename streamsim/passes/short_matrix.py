"""Short rows as a matrix of their standardised columns and a constant, a = (z, 1)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamsim.compiled.primitives import DOUBLES
from streamsim.models.moments import Moments, Scaling
from streamsim.numerics.arrays import Floats, aligned_zeros
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import TILE
from streamsim.numerics.short_rows import Layout, padded
from streamsim.passes.short_kernels import AXES, Groups, add_short, project_short
from streamsim.passes.tile_kernels import Link, Scratch

# Of a column's mean square: less variance than this is rounding.
_CONSTANT = 1e-13
_NO_LEVERAGES = np.empty((0, 0)), np.empty(0), 0.0


class Projected(NamedTuple):
    predictor: Floats
    """With the offset."""
    weight: Floats
    """0 for a row that is not complete."""
    squares: Floats


@dataclass(frozen=True)
class ShortMatrix:
    """Centring would fill a row's zeros, so the coded columns' centres go with the constant."""

    layout: Layout
    scaling: Scaling

    @staticmethod
    def from_row(layout: Layout, row: Floats) -> ShortMatrix:
        """Unscaled. Measuring from a row keeps the digits of large values, and a constant 0."""
        centre, ones = np.zeros(layout.width), np.ones(layout.width)
        centre[layout.dense] = row[len(row) - len(layout.dense) :]
        return ShortMatrix(layout, Scaling(centre, ones, ones > 0))

    def unscaled(self, parameters: Floats) -> Floats:
        """Along the last axis: the same line, in a row's own values."""
        found = parameters / np.append(self.scaling.scale, 1.0)
        found[..., -1] -= found[..., :-1] @ self._coded_centre
        return found

    def plan(
        self,
        parameters: Floats,
        constants: Floats,
        leverages: tuple[Floats, Floats, float] = _NO_LEVERAGES,
    ) -> tuple[Link, Scratch, Groups]:
        """A line as the kernels take it."""
        layout, line, coded = self.layout, self.unscaled(parameters), self.layout.starts[-1]
        slopes = np.append(line[:-1], [0.0, 0.0])
        centre, dense = (np.pad(v[layout.dense], (coded, 0)) for v in (self.scaling.centre, slopes))
        groups = Groups(
            layout.outline,
            layout.pairs,
            slopes[layout.vector_places],
            *leverages,
            np.zeros((len(layout.groups), TILE), np.int64),
            aligned_zeros((TILE, 2 * sum(padded(group.shape[1]) for group in layout.groups))),
            aligned_zeros((TILE, DOUBLES)),
        )
        link = Link(centre, np.ones(len(dense)), dense, constants, float(line[-1]))
        return link, Scratch.of(layout.values), groups

    def slotted(self, axes: Floats) -> Floats:
        """Up to `AXES` of them, as `project` takes them."""
        padding = (0, AXES - len(axes)), (0, 1)
        return np.ascontiguousarray(
            np.pad(self.unscaled(axes), padding).T[self.layout.vector_places]
        )

    def project(
        self, rows: Block, parameters: Floats, metric: tuple[Floats, Floats] | None = None
    ) -> Projected:
        """A `metric` is slotted axes, and two rows of weights for the squares along them."""
        out, (x, *others) = np.empty((4 if metric else 2, len(rows))), rows.for_kernels()
        plan, nothing = self.plan(parameters, np.empty(0)), np.empty((0, 0))
        project_short(*self.layout.split(x), *others, *plan, *metric or (nothing, nothing), out)
        return Projected(out[0], out[1], out[2:])

    def sums(self, rows: Block, factors: Floats) -> tuple[Floats, list[Floats]]:
        """Over complete rows: Σ factor·a for two factors, and Σ factor·aaᵀ for up to two more."""
        layout, has_matrices = self.layout, len(factors) > 2
        vectors = aligned_zeros((1, 2 * len(layout.vector_places)))
        slots = aligned_zeros((1, 2 * layout.matrix_slots * has_matrices + 2))
        plan = self.plan(np.zeros(layout.width + 1), np.empty(0))
        add_short(*layout.split(rows.x), rows.y, *plan, factors, vectors, slots)
        matrices = (
            layout.matrices(slots.reshape(-1, 2)[:-1, : len(factors) - 2]) if has_matrices else []
        )
        scaled = [self._scaled(self._scaled(matrix).T) for matrix in matrices]
        return self._scaled(layout.vectors(vectors.reshape(-1, 2))), scaled

    def column_sums(self, rows: Block, weight: Floats, pull: Floats) -> Floats:
        """Σ weight·a, Σ weight·a² and Σ pull·a."""
        factors, scaling, cells = np.stack([weight, pull]), self.scaling, len(self.layout.coded)
        (first, pulled), _ = self.sums(rows, factors)
        x = np.array(rows.x, order="F")
        x[:, cells + self.layout.starts[-1] :] -= scaling.centre[self.layout.dense]
        with np.errstate(over="ignore"):
            np.square(x[:, cells:], out=x[:, cells:])
        plain = replace(self, scaling=Scaling(0 * scaling.centre, scaling.scale**2, scaling.varies))
        squares = plain.sums(replace(rows, x=x), factors)[0][0]
        shift = self._coded_centre / scaling.scale
        squares[:-1] -= shift * (2 * first[:-1] + shift * first[-1])
        return np.stack([first, squares, pulled])

    def moments(self, gram: Floats, rows: int) -> Moments:
        """From Σw·aaᵀ. The response's place stays empty."""
        weight, scale = float(gram[-1, -1]), np.append(self.scaling.scale, 0.0)
        mean = gram[-1] / weight
        cross = gram - np.outer(weight * mean, mean)
        factor = scale * (np.diagonal(cross) > _CONSTANT * np.diagonal(gram))
        cross *= factor
        cross *= factor[:, None]
        return Moments(rows, weight, np.append(self.scaling.centre, 0.0) + scale * mean, cross)

    @cached_property
    def _coded_centre(self) -> Floats:
        centre = self.scaling.centre.copy()
        centre[self.layout.dense] = 0.0
        return centre

    def _scaled(self, sums: Floats) -> Floats:
        """Along the last axis: the adjoint of `unscaled`."""
        if self._coded_centre.any():
            sums[..., :-1] -= sums[..., -1:] * self._coded_centre
        sums[..., :-1] /= self.scaling.scale
        return sums


def short_moments(
    layout: Layout, rows: Block, weight: Floats, mean: float, pull: Floats, squares: float
) -> Moments:
    """Of complete rows, with a response y that has `pull` = w·(y − mean) and these `squares`."""
    matrix = ShortMatrix.from_row(layout, rows.x[0])
    (pulled, _), (gram,) = matrix.sums(rows, np.stack([pull, pull, weight]))
    found = matrix.moments(gram, len(rows))
    found.mean[-1], pulled[-1] = mean, squares
    found.cross[-1] = found.cross[:, -1] = pulled * np.append(np.diagonal(found.cross)[:-1] > 0, 1)
    return found


def plain_moments(layout: Layout, rows: Block) -> Moments:
    """What `Moments.of` finds in the complete ones, were they dense."""
    if not len(rows := rows.complete()):
        return Moments.of_no_rows(layout.width)
    y, weight = rows.less_offset(rows.y), rows.weights()
    mean = y[0] + float(np.average(y - y[0], weights=weight))
    pull = weight * (y - mean)
    return short_moments(layout, rows, weight, mean, pull, float(pull @ (y - mean)))
