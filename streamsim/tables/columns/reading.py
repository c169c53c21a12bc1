"""Some rows of some columns, with each store read once."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamsim.numerics.arrays import Bools
from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.conditions import Condition
from streamsim.tables.columns.stores import Rows, Store, Wanted, row_count
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.times import without_sentinels
from streamsim.tables.columns.workspace import Workspace

Needs = dict[Store, Wanted]


def needs_of(columns: Iterable[Column]) -> Needs:
    """The stores of these columns, and which columns of each matrix."""
    indices: dict[Store, set[int | None]] = {}
    for column in columns:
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

    def cells(self, column: Column) -> Cells:
        cells = column.cells(self.stored(column.store))
        return without_sentinels(cells, self.sentinels, column.zone) if self.sentinels else cells

    def copy(self, column: Column) -> np.ndarray:
        """The column in its own type, sentinels and all."""
        return column.cells(self.stored(column.store)).own_type()

    def passing(self, conditions: Iterable[Condition]) -> Bools | None:
        """The rows that meet every condition; None if there are no conditions."""
        passing = None
        for condition in conditions:
            met = condition.holds(self.cells(condition.column))
            passing = met if passing is None else passing & met
        return passing
