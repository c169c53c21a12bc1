"""Cuts a read where one file ends, or where a wide table's rows would fill too much memory."""

import bisect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamsim.design.parts import Part
from streamsim.design.roles import Roles
from streamsim.interface.errors import StreamsimError
from streamsim.tables.columns.reading import Reading, needs_of
from streamsim.tables.columns.stores import Rows, row_count, shifted
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.workspace import Workspace

_PIECE_BYTES = 16 * 2**20


class Walker:
    """Reads some columns of the parts. A thread has one part open at a time."""

    def __init__(
        self,
        parts: Sequence[Part],
        columns: Callable[[Roles], list[Column]],
        sentinels: Sequence[str] = (),
        compiled: bool = True,
    ) -> None:
        self._parts, self._sentinels, self._compiled = parts, sentinels, compiled
        self._stops = [part.rows.stop for part in parts]
        self._needs = [needs_of(columns(part.roles)) for part in parts]
        self._row_bytes = max(sum(store.row_bytes for store in needs) for needs in self._needs)
        self._piece_rows = max(_PIECE_BYTES // max(self._row_bytes, 1), 1)
        self._open: dict[int, tuple[Part, Workspace]] = {}
        """By thread. Unlike a threading.local, it lets `close` reach them all."""

    def is_one_piece(self, block_rows: int) -> bool:
        return len(self._parts) == 1 and block_rows <= self._piece_rows

    def reader_bytes(self, block_rows: int) -> int:
        chunks = max(sum(s.chunk_bytes(wanted) for s, wanted in n.items()) for n in self._needs)
        return chunks + self._row_bytes * min(block_rows, self._piece_rows)

    def walk(self, rows: Rows) -> Iterator[tuple[Part, Reading]]:
        """Each reading is valid until the next. No rows give one empty reading."""
        if not row_count(rows):
            yield self._reading(0, slice(self._parts[0].rows.start, self._parts[0].rows.start))
            return
        first, last = (rows.start, rows.stop - 1) if isinstance(rows, slice) else rows[[0, -1]]
        if first < self._parts[0].rows.start or last >= self._stops[-1]:
            outside = last if last >= self._stops[-1] else first
            raise StreamsimError(f"{self._parts[-1].name}: there is no row {outside}")
        while row_count(rows):
            first = rows.start if isinstance(rows, slice) else rows[0]
            at = bisect.bisect_right(self._stops, first)
            piece: Rows
            if isinstance(rows, slice):
                cut = min(rows.stop, self._stops[at], first + self._piece_rows)
                piece, rows = slice(first, cut), slice(cut, rows.stop)
            else:
                cut = min(int(np.searchsorted(rows, self._stops[at])), self._piece_rows)
                piece, rows = rows[:cut], rows[cut:]
            yield self._reading(at, piece)

    def _reading(self, at: int, rows: Rows) -> tuple[Part, Reading]:
        part, thread = self._parts[at], threading.get_ident()
        last, workspace = self._open.get(thread) or (part, Workspace(self._compiled))
        if last is not part:
            workspace.close()
        self._open[thread] = part, workspace
        own = shifted(rows, -part.rows.start)
        return part, Reading(workspace, self._needs[at], own, self._sentinels)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}
