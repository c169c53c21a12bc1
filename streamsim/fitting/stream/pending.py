"""Rows that wait for a whole block, so that batch sizes change neither the speed nor the result."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Pending(NamedTuple):
    """Rows are only ever written beyond `length`, so an earlier value keeps its own."""

    capacity: int = 0
    length: int = 0
    buffers: Mapping[str, np.ndarray] = {}

    def plus(self, columns: Mapping[str, Any], start: int, stop: int) -> Pending:
        """With rows `start:stop` copied in, which must fit."""
        buffers, end = self.buffers or self._like(columns), self.length + stop - start
        for name, column in columns.items():
            buffers[name][self.length : end] = column[start:stop]
        return Pending(self.capacity, end, buffers)

    def emptied(self) -> Pending:
        return Pending(self.capacity, 0, self._like(self.buffers))

    def rows(self) -> dict[str, np.ndarray]:
        return {name: column[: self.length] for name, column in self.buffers.items()}

    def _like(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {n: np.empty((self.capacity, *c.shape[1:]), c.dtype) for n, c in columns.items()}
