"""Unfiltered values, read from their place in the file: no HDF5 lock, no GIL, no second copy."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Ints
from streamsim.tables.columns.stores import Rows, Wanted, row_count
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.files import location
from streamsim.tables.hdf5.kernels import read_rows
from streamsim.tables.hdf5.shape import Shape

_SPARE_BYTES = 2**18
_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class Extents:
    """Stretches of equally many rows, each stored in one piece."""

    file: Path | None
    offsets: Ints
    rows: int


def find_extents(dataset: h5py.Dataset, shape: Shape) -> Extents | None:
    """None unless the dataset is contiguous, or all there in unfiltered chunks of whole rows."""
    file = dataset.file
    if file.driver != "sec2" or not hasattr(os, "preadv"):
        return None
    path = location(file)
    if shape.chunk is None:
        offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
        return None if offset is None else Extents(path, np.array([offset]), max(shape.rows, 1))
    # chunk_iter misplaces chunks on grids that can grow along a later axis, and HDF5 before 1.14.4
    # leaves the user block out of their addresses.
    whole_rows = shape.chunk[1] == shape.width and dataset.maxshape[1:] == dataset.shape[1:]
    if (
        shape.transposed
        or not whole_rows
        or file.userblock_size
        or not hasattr(dataset.id, "chunk_iter")
    ):
        return None
    rows = shape.chunk[0]
    offsets = np.full(-(-len(dataset) // rows), -1)

    def note(chunk: h5py.h5d.StoreInfo) -> None:
        if chunk.chunk_offset[0] // rows < len(offsets):
            offsets[chunk.chunk_offset[0] // rows] = chunk.byte_offset

    dataset.id.chunk_iter(note)
    return Extents(path, offsets, rows) if (offsets >= 0).all() else None


class RawReader:
    """Plain reads rather than a memory map, where a truncated file would kill the process."""

    def __init__(
        self, workspace: Workspace, shape: Shape, extents: Extents, file: io.FileIO
    ) -> None:
        self._workspace, self._shape, self._extents = workspace, shape, extents
        self._file = file
        # A transposed matrix is read a column at a time, each like a vector.
        self._row_bytes = shape.dtype.itemsize if shape.transposed else shape.row_bytes

    def read(self, rows: Rows, wanted: Wanted) -> np.ndarray:
        shape = self._shape
        extent = (row_count(rows), *shape.row)
        out = self._workspace.buffer(self, extent, shape.dtype, "F" if shape.transposed else "C")
        if not shape.transposed:
            self._read(rows, 0, out)
            return out
        for column in range(shape.width) if wanted is None else wanted:
            self._read(rows, column * shape.rows * self._row_bytes, out[:, column])
        return out

    def _read(self, rows: Rows, shift: int, out: np.ndarray) -> None:
        memory, size = out.reshape(-1).view(np.uint8), self._row_bytes
        if isinstance(rows, slice):
            return self._read_slice(rows.start, shift, memory.data)
        spare = self._workspace.buffer("spare", (max(_SPARE_BYTES, size),), _BYTE)
        place = self._file.fileno(), self._extents.offsets, self._extents.rows, shift
        rows, done = np.ascontiguousarray(rows, np.int64), 0
        while done < len(rows):
            if self._workspace.compiled:
                done += read_rows(*place, rows[done:], spare, memory[done * size :])
            if done < len(rows):  # Python tries again, and can say what is wrong
                self._read_slice(int(rows[done]), shift, memory.data[done * size :][:size])
                done += 1

    def _read_slice(self, first: int, shift: int, memory: memoryview) -> None:
        extent_bytes = self._extents.rows * self._row_bytes
        position = first * self._row_bytes
        while memory:
            extent, within = divmod(position, extent_bytes)
            offset = int(self._extents.offsets[extent]) + shift + within
            count = os.preadv(self._file.fileno(), (memory[: extent_bytes - within],), offset)
            if not count:
                raise DataError("the file is truncated: it changed while it was read")
            memory, position = memory[count:], position + count
