"""Rows that wait for a whole block, so that batch sizes change neither the speed nor the result."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Pending:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.count = capacity, 0
        self._columns: dict[str, np.ndarray] = {}

    def append(self, columns: Mapping[str, Any], start: int, stop: int) -> None:
        """Copy in rows `start:stop`, which must fit."""
        end = self.count + stop - start
        for name, column in columns.items():
            held = self._columns.get(name)
            if held is None:
                held = self._columns[name] = np.empty(
                    (self.capacity, *column.shape[1:]), column.dtype
                )
            held[self.count : end] = column[start:stop]
        self.count = end

    def rows(self) -> dict[str, np.ndarray]:
        """Views, which the next rows after `count` is reset will overwrite."""
        return {name: column[: self.count] for name, column in self._columns.items()}
