"""An HDF5 dataset as a store: checked once, then read the fastest way that its storage allows."""

import io
import math
import os
from pathlib import Path

import h5py
import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns.limits import MAX_CHUNK_BYTES
from streamsim.tables.columns.stores import IsMissing, Rows, Store, Wanted, row_count
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.chunks import ChunkReader, SharedStripes
from streamsim.tables.hdf5.files import (
    H5PY_ERRORS,
    FileHandle,
    location,
    one_line,
    shrink_index_cache,
)
from streamsim.tables.hdf5.filters import Filter, can_undo, filters_of, require_filters
from streamsim.tables.hdf5.gaps import external_files, first_unwritten, virtual_sources
from streamsim.tables.hdf5.raw import Extents, RawReader, find_extents
from streamsim.tables.hdf5.shape import Shape
from streamsim.tables.hdf5.slabs import SlabReader
from streamsim.tables.hdf5.stored_types import is_viewable

# Below this, HDF5's loop over chunks beats one in Python.
_SMALL_CHUNK_BYTES = 4096
_SMALL_CHUNKS_CACHE = 2**18


class DatasetStore(Store):
    """A vector or a matrix. `path` leads to it from `file`, perhaps through links."""

    def __init__(
        self, file: FileHandle, path: str, dataset: h5py.Dataset, rows_axis: int = 0
    ) -> None:
        transposed = rows_axis == 1 and dataset.ndim == 2
        extent, chunk = dataset.shape, dataset.chunks
        if transposed:
            extent, chunk = extent[::-1], chunk and chunk[::-1]
        self.file, self.path = file, path
        self.shape = Shape(
            extent[0],
            extent[1:],
            dataset.dtype,
            transposed,
            (chunk[0], math.prod(chunk[1:])) if chunk else None,
        )
        self.rows, self.row_bytes = self.shape.rows, self.shape.row_bytes
        if self._has_small_chunks():  # read in pieces and joined, while the last block lives
            self.row_bytes *= 3
        self.growing, self.holds_objects = file.growing, self.shape.dtype.hasobject
        self._filters: tuple[Filter, ...] = ()
        self._viewable = False
        self._extents: Extents | None = None
        self._source_chunk_bytes = 0
        self._stripes = SharedStripes()

    def check(self, workspace: Workspace, rows: range, is_missing: IsMissing) -> None:
        try:
            root = self.file.open(workspace)
            dataset = root[self.path]
            self._limit_cache(dataset)
            self._check_storage(root, dataset, rows, is_missing)
            self._viewable = is_viewable(dataset.id.get_type(), self.shape.dtype)
            self._filters = filters_of(dataset)
            if self._filters and self.shape.chunk:
                self.chunk_rows = self.shape.chunk[0]
            elif self._viewable and not (dataset.is_virtual or self._has_small_chunks()):
                self._extents = find_extents(dataset, self.shape)
        except DataError:
            raise
        except H5PY_ERRORS as error:
            raise DataError(f"{self.path} is corrupt: {one_line(error)}") from None

    def _check_storage(
        self, root: h5py.File, dataset: h5py.Dataset, rows: range, is_missing: IsMissing
    ) -> None:
        axis = int(self.shape.transposed)
        paths = [location(root), *self._check_dataset(dataset, self.path, axis, rows, is_missing)]
        for source in virtual_sources(dataset, self.path):
            name = f"{source.name} in {source.file.filename}, a source of {self.path},"
            paths += self._check_dataset(source, name, 0, range(len(source)), is_missing)
            if source.chunks and filters_of(source):
                self.chunk_rows = max(self.chunk_rows, source.chunks[min(axis, source.ndim - 1)])
                self._source_chunk_bytes = max(self._source_chunk_bytes, _chunk_bytes(source))
        self.paths = tuple(path for path in dict.fromkeys(paths) if path and path.is_file())

    def _check_dataset(
        self, dataset: h5py.Dataset, name: str, axis: int, rows: range, is_missing: IsMissing
    ) -> list[Path | None]:
        """Returns the files that hold the dataset."""
        file = dataset.file
        if file.mode != "r":  # open for writing in this process: reads must see what it buffers
            dataset.flush()
            file.flush()
        require_filters(filters_of(dataset), name)
        if _chunk_bytes(dataset) > MAX_CHUNK_BYTES:
            raise DataError(
                f"{name} has chunks of {_chunk_bytes(dataset) / 2**30:.1f} GiB, more than the "
                f"limit of {MAX_CHUNK_BYTES // 2**30} GiB. Write it again with smaller chunks"
            )
        row = first_unwritten(dataset, axis, rows)
        if row is not None and not self._fills_with_missing(dataset, is_missing):
            advice = f" To use the rows before it, give --rows {rows.start}:{row}" * (
                row > rows.start
            )
            raise DataError(f"{name} has rows that were never written, first row {row:,}.{advice}")
        return [location(file), *external_files(dataset, name)]

    def _fills_with_missing(self, dataset: h5py.Dataset, is_missing: IsMissing) -> bool:
        if dataset.id.get_create_plist().get_fill_time() == h5py.h5d.FILL_TIME_NEVER:
            return False
        return is_missing(np.full((1, *self.shape.row), dataset.fillvalue, self.shape.dtype))

    def _limit_cache(self, dataset: h5py.Dataset) -> None:
        if self._has_small_chunks() and self.file.borrowed is None:
            shrink_index_cache(dataset.file)

    def _has_small_chunks(self) -> bool:
        return 0 < self.shape.chunk_bytes < _SMALL_CHUNK_BYTES

    def chunk_bytes(self, wanted: Wanted) -> int:
        if self._extents:
            return 0
        if self._has_small_chunks():
            return _SMALL_CHUNKS_CACHE
        # Decoding a chunk holds it twice more: as stored, and between two filters.
        chunks = len(self.shape.chunk_columns(wanted)) + 2
        return chunks * (self.shape.chunk_bytes or self._source_chunk_bytes)

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> np.ndarray:
        if not row_count(rows):
            return np.empty((0, *self.shape.row), self.shape.dtype)
        try:
            return workspace.hold(self, lambda: self._reader(workspace)).read(rows, wanted)
        except DataError:
            raise
        except H5PY_ERRORS as error:
            what = (
                f"a chunk of {self.path} is corrupt"
                if self._filters
                else f"cannot read {self.path}"
            )
            raise DataError(f"{what}: {one_line(error)}") from None

    def _reader(self, workspace: Workspace) -> RawReader | SlabReader | ChunkReader:
        if self._extents:
            return RawReader(
                workspace, self.shape, self._extents, self._bytes(workspace, self._extents.file)
            )
        dataset = self._open(workspace)
        slabs = SlabReader(dataset, self.shape, self._viewable, bool(self._filters))
        if self.shape.chunk is None or self._has_small_chunks():
            return slabs
        ours = self._viewable and can_undo(self._filters, workspace.compiled)
        filters = self._filters if ours else None
        return ChunkReader(workspace, dataset, self.shape, slabs, self._stripes, filters)

    def _bytes(self, workspace: Workspace, path: Path | None) -> io.FileIO:
        """The caller's open file is read through its own descriptor, never by its name."""
        if path and self.file.borrowed is None:
            return workspace.hold(path, lambda: io.FileIO(path))
        dataset = self.file.open(workspace)[self.path]  # which keeps a linked file open
        descriptor = dataset.file.id.get_vfd_handle()
        return workspace.hold(dataset.id.fileno, lambda: io.FileIO(os.dup(descriptor)))

    def _open(self, workspace: Workspace) -> h5py.Dataset:
        # A copy in another process has not run `check`, which loads the plugins.
        require_filters(self._filters, self.path)
        file = self.file.open(workspace)
        access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        # HDF5's cache would only double ours, except for the chunks that we leave to it.
        cache = _SMALL_CHUNKS_CACHE if self._has_small_chunks() else 2 * self._source_chunk_bytes
        access.set_chunk_cache(521, cache, 0.75)
        dataset = h5py.Dataset(h5py.h5d.open(file.id, self.path.encode(), access))
        self._limit_cache(dataset)
        if self._source_chunk_bytes:
            for source in virtual_sources(dataset, self.path):
                require_filters(filters_of(source), self.path)
        return dataset


def _chunk_bytes(dataset: h5py.Dataset) -> int:
    return int(math.prod(dataset.chunks or [0]) * dataset.dtype.itemsize)
