"""Some rows of some columns, with each store read once."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamsim.numerics.arrays import Bools
from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.expressions import Computed
from streamsim.tables.columns.kernels import transpose
from streamsim.tables.columns.stores import Rows, Store, Wanted, row_count
from streamsim.tables.columns.table import Column, sources_of
from streamsim.tables.columns.times import without_sentinels
from streamsim.tables.columns.workspace import Workspace

Needs = dict[Store, Wanted]


def needs_of(columns: Iterable[Column]) -> Needs:
    """The stores of these columns, and which columns of each matrix."""
    indices: dict[Store, set[int | None]] = {}
    for column in sources_of(columns):
        indices.setdefault(column.store, set()).add(None if column.fields else column.index)
    return {
        store: None if None in wanted else sorted(at for at in wanted if at is not None)
        for store, wanted in indices.items()
    }


class Reading:
    def __init__(
        self, workspace: Workspace, needs: Needs, rows: Rows, sentinels: Sequence[str] = ()
    ) -> None:
        self.workspace, self.count, self.sentinels = workspace, row_count(rows), sentinels
        self._needs, self._rows = needs, rows
        self._stored: dict[Store, Any] = {}

    def stored(self, store: Store) -> Any:
        if store not in self._stored:
            self._stored[store] = store.read(self.workspace, self._rows, self._needs[store])
        return self._stored[store]

    def turn(self, store: Store) -> None:
        """Lays a matrix of floats out by columns, on which NumPy is several times faster."""
        held, wanted = self.stored(store), self._needs[store]
        is_matrix = isinstance(held, np.ndarray) and held.ndim == 2 and held.dtype == np.float64
        if is_matrix and wanted and held.flags.c_contiguous and held.flags.aligned:
            turned = self.workspace.buffer(("turned", store), held.shape[::-1], held.dtype)
            transpose(held, np.array(wanted), turned)
            self._stored[store] = turned.T

    def cells(self, column: Column) -> Cells:
        if isinstance(column, Computed):
            return column.evaluate(self.cells)
        cells = column.cells(self.stored(column.store))
        return without_sentinels(cells, self.sentinels, column.zone) if self.sentinels else cells

    def copy(self, column: Column) -> np.ndarray:
        """The column in its own type, sentinels and all."""
        return column.cells(self.stored(column.store)).own_type()

    def passing(self, conditions: Iterable[Computed]) -> Bools | None:
        """The rows that meet every condition; None if there are no conditions."""
        passing = None
        for condition in conditions:
            truths = self.cells(condition)
            met = truths.values & ~truths.is_missing()
            passing = met if passing is None else passing & met
        return passing
