"""Unfiltered values, read from their place in the file: no HDF5 lock, no GIL, no second copy."""

import io
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from streamsim.arrays import Ints
from streamsim.errors import DataError
from streamsim.sources.hdf5.kernels import read_runs
from streamsim.sources.hdf5.runs import gather
from streamsim.sources.hdf5.shape import Shape
from streamsim.sources.stores import Rows, Wanted, row_count
from streamsim.sources.workspace import Workspace

# Copying this much takes about as long as one more call to the system.
_GAP_BYTES = 4096


@dataclass(frozen=True)
class Extents:
    """Stretches of equally many rows, each stored in one piece."""

    file: Path
    offsets: Ints
    rows: int


def find_extents(dataset: h5py.Dataset, shape: Shape) -> Extents | None:
    """None unless the dataset is contiguous, or all there in unfiltered chunks of whole rows."""
    file = dataset.file
    if file.driver not in ("sec2", "windows"):
        return None
    path = Path(file.filename).absolute()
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

    def __init__(self, workspace: Workspace, shape: Shape, extents: Extents) -> None:
        self._workspace, self._shape, self._extents = workspace, shape, extents
        self._file = workspace.hold(extents.file, lambda: io.FileIO(extents.file))
        # A transposed matrix is read a column at a time, each like a vector.
        self._row = () if shape.transposed else shape.row
        self._row_bytes = shape.dtype.itemsize if shape.transposed else shape.row_bytes

    def read(self, rows: Rows, wanted: Wanted) -> np.ndarray:
        shape = self._shape
        extent = (row_count(rows), *shape.row)
        if not shape.transposed:
            if not isinstance(rows, slice):
                return self._gather(rows, 0)
            out = self._workspace.buffer(self, extent, shape.dtype)
            self._read_slice(rows, 0, out)
            return out
        out = self._workspace.buffer(self, extent, shape.dtype, "F")
        for column in range(shape.width) if wanted is None else wanted:
            shift = column * shape.rows * self._row_bytes
            if isinstance(rows, slice):
                self._read_slice(rows, shift, out[:, column])
            else:
                out[:, column] = self._gather(rows, shift)
        return out

    def _read_slice(self, rows: slice, shift: int, out: np.ndarray) -> None:
        memory, size = out.reshape(-1).view(np.uint8).data, self._row_bytes
        row = rows.start
        while row < rows.stop:
            extent, within = divmod(row, self._extents.rows)
            count = min(rows.stop - row, self._extents.rows - within)
            offset = int(self._extents.offsets[extent]) + shift + within * size
            self._fill(memory[(row - rows.start) * size :][: count * size], offset)
            row += count

    def _gather(self, rows: Ints, shift: int) -> np.ndarray:
        gap = max(_GAP_BYTES // self._row_bytes, 1)
        return gather(rows, partial(self._read_runs, shift), gap, self._row_bytes)

    def _read_runs(self, shift: int, firsts: Ints, lengths: Ints) -> np.ndarray:
        size, extents = self._row_bytes, self._extents
        ends = np.cumsum(lengths)
        out = self._workspace.buffer("runs", (int(ends[-1]), *self._row), self._shape.dtype)
        extent, within = np.divmod(firsts, extents.rows)
        whole = within + lengths <= extents.rows
        offsets = (extents.offsets[extent] + shift + within * size)[whole]
        starts, stops = ((ends - lengths) * size)[whole], (ends * size)[whole]
        memory, done = out.reshape(-1).view(np.uint8), 0
        if self._workspace.compiled and os.name == "posix":
            done = read_runs(self._file.fileno(), offsets, starts, stops, memory)
        for offset, start, stop in zip(offsets[done:], starts[done:], stops[done:], strict=True):
            self._fill(memory.data[start:stop], int(offset))
        for first, length, end in zip(firsts[~whole], lengths[~whole], ends[~whole], strict=True):
            self._read_slice(slice(first, first + length), shift, out[end - length : end])
        return out

    def _fill(self, memory: memoryview, offset: int) -> None:
        while memory:
            if hasattr(os, "preadv"):
                count = os.preadv(self._file.fileno(), (memory,), offset)
            else:
                self._file.seek(offset)
                count = self._file.readinto(memory)
            if count == len(memory):
                return
            if not count:
                raise DataError("the file is truncated: it changed while it was read")
            memory, offset = memory[count:], offset + count
