"""A pass over short rows, which sums all that a Newton step and its standard errors need."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats, aligned_zeros
from streamsim.numerics.block import Block
from streamsim.numerics.short_rows import Layout
from streamsim.passes.check_kernels import Noise
from streamsim.passes.loop import Reducer
from streamsim.passes.short_kernels import Groups, measure_short
from streamsim.passes.short_matrix import ShortMatrix
from streamsim.passes.tile_kernels import Link, Scratch, for_family


class Summed(NamedTuple):
    """In the fit's parameters."""

    totals: Totals
    second: Floats
    """The sandwich's middle, or Σw·aaᵀ."""
    responses: Floats
    """Σw·y·a."""
    reach: Floats
    """A bound on the size of each column, which comes with Σw·aaᵀ."""
    leverage: float
    """The greatest."""


class Leverages(NamedTuple):
    """As `Groups` has them. By default there are none."""

    inverse: Floats = np.empty((0, 0))
    spreads: Floats = np.empty(0)
    least: float = 0.0

    @staticmethod
    def of(layout: Layout, line: Linear, whitener: Floats, least: float) -> Leverages:
        unscaled = whitener / np.append(line.scaling.scale, 1.0)
        inverse, slots = unscaled.T @ unscaled, aligned_zeros((1, 2 * layout.matrix_slots))
        slots[0] = layout.quadratic_form(inverse).ravel()
        return Leverages(
            slots, np.sqrt(np.append(inverse.diagonal(), 0))[layout.vector_places], least
        )


@dataclass
class ShortSums(Reducer):
    """The fit must centre only dense columns, since centring would fill a row's zeros."""

    layout: Layout
    fit: Fit[Linear]
    noise: Noise = Noise()  # noqa: RUF009
    """Without any, the second matrix is Σw·aaᵀ."""
    leverages: Leverages = Leverages()  # noqa: RUF009

    def __post_init__(self) -> None:
        self.rows, self._largest = 0, np.zeros(self.layout.values + 1)
        self._sums: list[Floats] = []

    def absorb(self, block: Block) -> int:
        layout, family = self.layout, self.fit.family
        if not self._sums:
            slots = len(layout.vector_places), layout.matrix_slots
            self._sums = [np.zeros(6), *(aligned_zeros((1, 2 * count)) for count in slots)]
        x, *others = block.for_kernels()
        rows = for_family(measure_short, type(family))(
            *layout.split(x), *others, *self._plan, self.noise, *self._sums, self._largest
        )
        if rows < len(block):
            family.encode(block.y)  # refuses a response that the model cannot have
        self.rows += rows
        return rows

    @cached_property
    def _plan(self) -> tuple[Link, Scratch, Groups]:
        """For a task, which stays on one thread."""
        line, constants = self.fit.predictor, self.fit.family.constants
        return ShortMatrix(self.layout, line.scaling).plan(line.unmixed, constants, self.leverages)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    def merge(self, later: Self) -> None:
        for ours, theirs in zip(self._sums, later._sums, strict=False):
            ours += theirs
        self._sums = self._sums or later._sums
        self.rows, self._largest = self.rows + later.rows, np.maximum(self._largest, later._largest)

    def summed(self) -> Summed:
        layout, (scalars, vectors, slots) = self.layout, self._sums
        factor = np.append(1 / self.fit.predictor.scaling.scale, 1.0)
        gradient, responses = layout.vectors(vectors.reshape(-1, 2)) * factor
        hessian, second = layout.matrices(slots.reshape(-1, 2))
        for matrix in (hessian, second):
            matrix *= factor
            matrix *= factor[:, None]
        reach = np.append(np.zeros(layout.width), 1.0)
        for columns, size in zip(layout.by_value, self._largest, strict=False):
            reach[columns] = np.maximum(reach[columns], size)
        totals = Totals(self.rows, *scalars.tolist(), gradient, hessian)  # type: ignore[call-arg]
        return Summed(totals, second, responses, reach * factor, float(self._largest[-1]))


def summed_in_memory(layout: Layout, rows: Block, fit: Fit[Linear], *more: Any) -> Summed:
    """`more` are any noise and leverages."""
    sums = ShortSums(layout, fit, *more)
    sums.absorb(rows)
    return sums.summed()
