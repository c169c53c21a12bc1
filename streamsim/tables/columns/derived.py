"""Columns that are read through other columns: masked, padded or flattened."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.stores import (
    DerivedStore,
    IsMissing,
    Rows,
    Store,
    Wanted,
    row_numbers,
)
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.workspace import Workspace


def masked(column: Column, mask: Store) -> Column:
    """The mask is true where a value is missing."""
    return _read_from(_Masked(column, mask), column)


def padded(column: Column, written: int, rows: int) -> Column:
    """The column's first rows, followed by missing values up to this length."""
    return _read_from(_Padded(column, written, rows), column) if written < rows else column


def flattened(column: Column, width: int) -> Column:
    """All the values of the column's matrix, row after row."""
    return replace(column, store=_Flattened(column.store, width), index=None)


def _read_from(store: Store, column: Column) -> Column:
    return replace(column, store=store, fields=(), index=None, decode=None, slot=None)


class _Masked(DerivedStore):
    def __init__(self, column: Column, mask: Store) -> None:
        super().__init__(column.store.rows, column.store, mask)
        self._column = column

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Cells:
        values, mask = (store.read(workspace, rows) for store in self.inner)
        return self._column.cells(values).masked(mask != 0)


class _Padded(DerivedStore):
    def __init__(self, column: Column, written: int, rows: int) -> None:
        super().__init__(rows, column.store)
        self._column, self._written = column, written

    def check_inner(self, workspace: Workspace, rows: range, is_missing: IsMissing) -> None:
        own = range(rows.start, min(rows.stop, self._written))
        self.inner[0].check(workspace, own, lambda row: is_missing(self._column.cells(row)))

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Cells:
        row = row_numbers(rows)
        held = row < self._written
        cells = self._column.cells(self.inner[0].read(workspace, rows if held.all() else row[held]))
        return cells.take(np.where(held, np.arange(len(row)), -1))


class _Flattened(DerivedStore):
    def __init__(self, matrix: Store, width: int) -> None:
        super().__init__(matrix.rows * width, matrix)
        self._width, self.row_bytes = width, matrix.row_bytes // width + 24

    def check_inner(self, workspace: Workspace, rows: range, is_missing: IsMissing) -> None:
        own = range(rows.start // self._width, -(-rows.stop // self._width))
        self.inner[0].check(workspace, own, lambda row: is_missing(row[0]))

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Any:
        row, column = np.divmod(row_numbers(rows), self._width)
        distinct, at = np.unique(row, return_inverse=True)
        # Scattered cells are gathered a few rows at a time, since each brings its whole row.
        step = max(len(row) // self._width, 1) + 1
        edges = np.searchsorted(at, range(0, len(distinct) + 2 * step, step))
        pieces = []
        for first, start, stop in zip(
            range(0, len(distinct) or 1, step), edges, edges[1:], strict=False
        ):
            matrix = self.inner[0].read(workspace, distinct[first : first + step])
            pieces.append(matrix[at[start:stop] - first, column[start:stop]])
        return np.concatenate(pieces)
