"""A linear predictor and its standard error at short rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsim.models.linear.predictor import Linear
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.short_rows import Layout
from streamsim.passes.short_matrix import ShortMatrix


@dataclass(frozen=True)
class ShortLine:
    """Only dense columns are centred row by row. The others' centres go into the constant."""

    layout: Layout
    line: Linear
    covariance: Floats

    def __call__(self, x: Floats) -> Floats:
        coefficients = self._uncentred(self.line.unmixed)
        return np.asarray(sum(coefficients[column] * value for column, value in self._entries(x)))

    def standard_errors(self, x: Floats) -> Floats:
        entries, variance = self._entries(x), np.zeros(len(x))
        for at, (column, value) in enumerate(entries):
            across = sum(self._covariance[column, other] * size for other, size in entries[:at])
            variance += value * (2 * across + value * self._covariance[column, column])
        return np.sqrt(np.maximum(variance, 0))

    @cached_property
    def _covariance(self) -> Floats:
        return self._uncentred(self._uncentred(self.covariance).T)

    def _uncentred(self, parameters: Floats) -> Floats:
        return ShortMatrix(self.layout, self.line.scaling).unscaled(parameters)

    def _entries(self, x: Floats) -> list[tuple[Ints | int, Floats | float]]:
        layout, values = self.layout, iter(x.T[len(self.layout.coded) :])
        found: list[tuple[Ints | int, Floats | float]] = [(layout.width, 1.0)]
        for group, cell in zip(layout.coded, x.T, strict=False):
            found += [(columns, next(values)) for columns in group.T[:, cell.astype(int)]]
        return found + [(j, next(values) - self.line.scaling.centre[j]) for j in layout.dense]
