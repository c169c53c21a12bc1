"""Chunked values, decoded on the calling thread, and only the chunks that a read needs."""

import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np

from streamsim.tables.columns.stores import Rows, Wanted, row_count, shifted
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.files import H5PY_ERRORS
from streamsim.tables.hdf5.filters import Filter, undo
from streamsim.tables.hdf5.shape import Shape
from streamsim.tables.hdf5.slabs import SlabReader


class Stripe:
    """The chunks side by side over the same rows, each decoded once by whoever is first."""

    def __init__(self, row: int) -> None:
        self.row = row
        self._decoded: dict[int, np.ndarray] = {}
        self._locks: dict[int, threading.Lock] = {}

    def chunks(
        self, columns: list[int], decode: Callable[[int, int], np.ndarray]
    ) -> list[np.ndarray]:
        # The first round passes over chunks that other threads are at, so that they share the work.
        for wait in (False, True):
            for column in columns:
                if column in self._decoded:
                    continue
                lock = self._locks.setdefault(column, threading.Lock())
                if lock.acquire(wait):
                    try:
                        if column not in self._decoded:
                            self._decoded[column] = decode(self.row, column)
                    finally:
                        lock.release()
        return [self._decoded[column] for column in columns]


class SharedStripes:
    """A dataset's stripes, each alive for as long as it is some thread's latest."""

    def __init__(self) -> None:
        self._stripes: weakref.WeakValueDictionary[int, Stripe] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def at(self, row: int) -> Stripe:
        with self._lock:
            return self._stripes.setdefault(row, Stripe(row))

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedStripes, ()


class ChunkReader:
    """With `filters` it undoes them itself, outside h5py's lock; with None, HDF5 does."""

    def __init__(
        self,
        workspace: Workspace,
        dataset: h5py.Dataset,
        shape: Shape,
        slabs: SlabReader,
        stripes: SharedStripes,
        filters: tuple[Filter, ...] | None,
    ) -> None:
        assert shape.chunk is not None
        self._workspace, self._dataset, self._shape = workspace, dataset, shape
        self._slabs, self._stripes, self._filters = slabs, stripes, filters
        self._rows, self._columns = shape.chunk
        self._latest: Stripe | None = None

    def read(self, rows: Rows, wanted: Wanted) -> np.ndarray:
        shape, count = self._shape, row_count(rows)
        columns, out, done = shape.chunk_columns(wanted), None, 0
        for first, within in self._by_stripe(rows):
            self._latest = self._stripes.at(first)
            chunks = self._latest.chunks(columns, self._decode)
            size = row_count(within)
            if size == count and self._columns >= shape.width:
                return chunks[0][within]
            if out is None:
                out = self._buffer(count)
            for column, chunk in zip(columns, chunks, strict=True):
                place = out[done : done + size]
                (place[:, column : column + self._columns] if shape.row else place)[:] = chunk[
                    within
                ]
            done += size
            del chunks, chunk  # or this stripe would live on while the next is decoded
        assert out is not None
        return out

    def _buffer(self, count: int) -> np.ndarray:
        shape = self._shape
        if shape.dtype.hasobject:
            return np.empty((count, *shape.row), shape.dtype)
        by_columns = shape.transposed or self._columns == 1
        return self._workspace.buffer(
            self, (count, *shape.row), shape.dtype, "F" if by_columns else "C"
        )

    def _by_stripe(self, rows: Rows) -> Iterator[tuple[int, Rows]]:
        """The first row of each stripe that holds any of the rows, and their places in it."""
        step = self._rows
        if isinstance(rows, slice):
            for first in range(rows.start - rows.start % step, rows.stop, step):
                yield first, slice(max(rows.start - first, 0), min(rows.stop - first, step))
        else:
            for piece in np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1):
                first = int(piece[0]) // step * step
                yield first, shifted(piece, -first)

    def _decode(self, row: int, column: int) -> np.ndarray:
        shape = self._shape
        columns = min(self._columns, shape.width - column)
        data = self._undone(shape.stored(row, column))
        if data is None:  # HDF5 then fills an unwritten chunk, or reports a corrupt one
            return self._slabs.slab(row, min(self._rows, shape.rows - row), column, columns)
        chunk = data.view(shape.dtype).reshape(shape.stored(self._rows, self._columns))
        chunk = chunk.T if shape.transposed else chunk
        return chunk[:, :columns] if shape.row else chunk

    def _undone(self, corner: tuple[int, ...]) -> np.ndarray | None:
        if self._filters is None:
            return None
        try:
            skipped, stored = self._dataset.id.read_direct_chunk(corner)
        except H5PY_ERRORS:
            return None
        return undo(self._filters, skipped, stored, self._shape.chunk_bytes)
