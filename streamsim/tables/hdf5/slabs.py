"""Reading through HDF5 itself, for whatever the faster readers do not know."""

import threading
from itertools import pairwise

import h5py
import numpy as np

from streamsim.numerics.arrays import Ints
from streamsim.tables.columns.stores import Rows, Wanted
from streamsim.tables.hdf5.shape import Shape

# HDF5 keeps kilobytes for each chunk that one read touches.
_CHUNKS_A_READ = 128
_GAP_BYTES = 2**16
_BATCH_BYTES = 2**20
# Text is read under the GIL, where threads that take turns only slow each other down.
_text_lock = threading.Lock()


class SlabReader:
    def __init__(self, dataset: h5py.Dataset, shape: Shape, viewable: bool, filtered: bool) -> None:
        self._dataset, self._shape = dataset, shape
        self._stored_type = dataset.id.get_type() if viewable else None
        self._gap = max(_GAP_BYTES // shape.row_bytes, 1)
        self._step = max(shape.rows, 1)
        if shape.chunk:
            across = len(shape.chunk_columns(None))
            self._step = shape.chunk[0] * max(_CHUNKS_A_READ // across, 1)
            # Rows further apart may have a whole chunk between them.
            self._gap = shape.chunk[0] if filtered else min(self._gap, 4 * shape.chunk[0])

    def read(self, rows: Rows, wanted: Wanted) -> np.ndarray:
        if isinstance(rows, slice):
            return self._read_runs(np.array([rows.start]), np.array([rows.stop - rows.start]))
        return self._gather(rows)

    def _gather(self, rows: Ints) -> np.ndarray:
        """Rows at most a gap apart share a run. What lies between them is read and thrown away."""
        steps = np.diff(rows, prepend=rows[0] - self._gap - 1)
        # Where each row would land if all runs were read into one buffer.
        landing = np.cumsum(np.where(steps > self._gap, 1, steps)) - 1
        row_bytes = self._shape.row_bytes * (32 if self._shape.dtype.hasobject else 1)
        batch = landing // max(_BATCH_BYTES // row_bytes, 1)
        edges = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(rows)]
        out = None
        for start, stop in pairwise(edges):
            own = rows[start:stop]
            breaks = np.flatnonzero(steps[start + 1 : stop] > self._gap)
            firsts, lasts = own[np.append(0, breaks + 1)], own[np.append(breaks, -1)]
            runs = self._read_runs(firsts, lasts - firsts + 1)
            if out is None:
                out = np.empty((len(rows), *runs.shape[1:]), runs.dtype)
            places = landing[start:stop] - landing[start]
            # With any mode but "raise", take writes straight into `out`.
            runs.take(places, axis=0, out=out[start:stop], mode="clip")
        assert out is not None
        return out

    def _read_runs(self, firsts: Ints, lengths: Ints) -> np.ndarray:
        pieces = [
            self.slab(start, min(self._step, stop - start), 0, self._shape.width)
            for first, stop in zip(firsts.tolist(), (firsts + lengths).tolist(), strict=True)
            for start in range(first, stop, self._step)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, dtype=pieces[0].dtype)

    def slab(self, row: int, rows: int, column: int, columns: int) -> np.ndarray:
        shape = self._shape
        corner, extent = shape.stored(row, column), shape.stored(rows, columns)
        if self._stored_type is None:
            with _text_lock:
                spans = (slice(at, at + size) for at, size in zip(corner, extent, strict=True))
                out: np.ndarray = self._dataset[tuple(spans)]
        else:
            # Asking for the stored type spares a conversion, which fails on PyTables' bools.
            out = np.empty(extent, shape.dtype)
            space = self._dataset.id.get_space()
            space.select_hyperslab(corner, extent)
            self._dataset.id.read(h5py.h5s.create_simple(extent), space, out, self._stored_type)
        return out.T if shape.transposed else out
