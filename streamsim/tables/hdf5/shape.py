"""A dataset's shape as a table sees it: rows first, whichever axis they are stored on."""

import math
from dataclasses import dataclass

import numpy as np

from streamsim.tables.columns.stores import Wanted


@dataclass(frozen=True)
class Shape:
    rows: int
    row: tuple[int, ...]
    """The shape of one row: () for a vector, (width,) for a matrix."""
    dtype: np.dtype
    transposed: bool
    chunk: tuple[int, int] | None
    """Rows and columns in a chunk."""

    @property
    def width(self) -> int:
        return math.prod(self.row)

    @property
    def row_bytes(self) -> int:
        return max(self.width * self.dtype.itemsize, 1)

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunk) * self.dtype.itemsize if self.chunk else 0

    def stored(self, row: int, column: int) -> tuple[int, ...]:
        """A position or an extent in the order of the dataset's axes."""
        return (column, row) if self.transposed else (row, column)[: 1 + len(self.row)]

    def chunk_columns(self, wanted: Wanted) -> list[int]:
        """The first column of each chunk, side by side, that holds a wanted column."""
        step = self.chunk[1] if self.chunk else self.width
        if wanted is None or step >= self.width:
            return list(range(0, self.width, step))
        return sorted({at - at % step for at in wanted})
