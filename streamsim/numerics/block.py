"""Rows as every layer above the sources sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamsim.numerics.arrays import Bools, Floats, Ints

_NOTHING = np.empty(0)


@dataclass(frozen=True)
class Block:
    """Rows of a table in float64. A row with a NaN or an infinity anywhere is not used.

    `x` may have any strides. The other arrays are contiguous.
    """

    row: Ints
    x: Floats
    y: Floats
    offset: Floats | None = None
    weight: Floats | None = None
    filtered: int = 0
    """How many of the rows a `where` condition left out. Their `y` is NaN."""

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: slice | Ints | Bools) -> Block:
        return Block(**{name: array[which] for name, array in self.arrays().items()})  # type: ignore[arg-type]

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are present, by field name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def weights(self) -> Floats:
        """1 for each row, if they have none."""
        return np.ones(len(self)) if self.weight is None else self.weight

    def with_offset(self, value: Floats) -> Floats:
        """The same array, if they have none."""
        return value if self.offset is None else value + self.offset

    def less_offset(self, value: Floats) -> Floats:
        return value if self.offset is None else value - self.offset

    def for_kernels(self) -> tuple[Floats, Floats, Floats, Floats]:
        """x, y, the offset and the weight, with an empty array for one that is absent."""
        offset, weight = (_NOTHING if a is None else a for a in (self.offset, self.weight))
        return self.x, self.y, offset, weight

    def positions_of(self, rows: Ints) -> Ints:
        """Of sorted row numbers, the places of those that lie here. Ours must be sorted too."""
        low, high = np.searchsorted(rows, [self.row[0], self.row[-1] + 1])
        return np.searchsorted(self.row, rows[low:high])

    def is_complete(self) -> Bools:
        complete: Bools = np.asarray(np.isfinite(self.x).all(axis=1))
        for column in (self.y, self.offset, self.weight):
            if column is not None:
                complete &= np.isfinite(column)
        return complete

    def complete(self) -> Block:
        """The rows that can be used: this block itself if that is all of them."""
        # One sum clears most blocks, several times faster than a test of each row.
        with np.errstate(invalid="ignore", over="ignore"):
            clean = np.isfinite(sum(array.sum() for array in self.arrays().values()))
        return self if clean else self[self.is_complete()]

    @staticmethod
    def concatenate(blocks: Sequence[Block]) -> Block:
        parts = [block.arrays() for block in blocks]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Block(**joined, filtered=sum(block.filtered for block in blocks))
