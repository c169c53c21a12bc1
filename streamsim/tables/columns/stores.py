"""Where columns' values lie. One store may hold many columns, and is read once for all of them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamsim.numerics.arrays import Ints
from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.workspace import Workspace

Rows = slice | Ints
"""A slice with both ends given, or row numbers in rising order."""
Wanted = Sequence[int] | None
"""The columns of a matrix that a read must fill; None for all."""
IsMissing = Callable[[Any], bool]
"""Tells whether a stored row, such as a fill value, decodes as missing."""


def row_count(rows: Rows) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def row_numbers(rows: Rows) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def shifted(rows: Rows, by: int) -> Rows:
    if isinstance(rows, slice):
        return slice(rows.start + by, rows.stop + by)
    return rows + by if by else rows


class Store:
    """Stores hold no open file, so they can be pickled. What is open lives in a workspace."""

    rows: int
    row_bytes = 8
    chunk_rows = 1
    """Rows in a filtered chunk."""
    paths: tuple[Path, ...] = ()
    """The files that are read; complete once `check` has run."""
    growing = False
    """Whether a writer is still appending rows."""
    holds_objects = False
    """Whether a read makes a Python object for each row, which threads only slow down."""

    def check(self, workspace: Workspace, rows: range, is_missing: IsMissing) -> None:
        """Refuse rows that cannot be read truly. Runs before the first read."""

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Any:
        """An array with rows on its first axis, or Cells. Valid until this store's next read."""
        raise NotImplementedError

    def chunk_bytes(self, wanted: Wanted) -> int:
        """Memory that one thread needs for decoded chunks."""
        return 0


class ArrayStore(Store):
    def __init__(self, array: np.ndarray) -> None:
        self.rows, self.holds_objects = len(array), array.dtype.hasobject
        self.row_bytes = 0  # a slice is a view
        filename = getattr(array, "filename", None)
        self.paths = (Path(filename),) if filename else ()
        self._array = np.asarray(array)

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> np.ndarray:
        return self._array[rows]

    def __deepcopy__(self, memo: Any) -> ArrayStore:
        return self  # never written to, and perhaps larger than memory


class CellStore(Store):
    def __init__(self, cells: Cells) -> None:
        self.rows, self.row_bytes, self._cells = len(cells.values), 0, cells

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Cells:
        values, missing, labels = self._cells
        return Cells(values[rows], None if missing is None else missing[rows], labels)


class DerivedStore(Store):
    """A store that reads through others."""

    def __init__(self, rows: int, *inner: Store) -> None:
        self.rows, self.inner = rows, inner
        self.row_bytes = sum(store.row_bytes for store in inner)
        self.holds_objects = any(store.holds_objects for store in inner)
        self.growing = any(store.growing for store in inner)

    def check(self, workspace: Workspace, rows: range, is_missing: IsMissing) -> None:
        self.check_inner(workspace, rows, is_missing)
        self.chunk_rows = max((store.chunk_rows for store in self.inner), default=1)
        self.paths = tuple(path for store in self.inner for path in store.paths)

    def check_inner(self, workspace: Workspace, rows: range, is_missing: IsMissing) -> None:
        for store in self.inner:
            store.check(workspace, range(store.rows), lambda row: False)

    def chunk_bytes(self, wanted: Wanted) -> int:
        return sum(store.chunk_bytes(None) for store in self.inner)


class WindowStore(DerivedStore):
    """Some consecutive rows of another store."""

    def __init__(self, store: Store, window: range) -> None:
        super().__init__(len(window), store)
        self._start = window.start

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Any:
        return self.inner[0].read(workspace, shifted(rows, self._start), wanted)
