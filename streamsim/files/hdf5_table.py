"""Writes streamsim's own HDF5 table: one unfiltered dataset for each column."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from streamsim.files.cells import as_text
from streamsim.files.hdf5_file import NewHdf5File
from streamsim.files.kinds import KIND_ATTRIBUTE, Kind
from streamsim.interface.errors import DataError

MARKER, VERSION = "streamsim_table", 1
CHUNK_ROWS = 32_768
MAX_LEVELS = 65_536
_BUFFER_BYTES = 16 * 2**20
_LEVEL_BYTES = 32 * 2**20  # for the dictionaries of all columns together
_BYTES_PER_LEVEL = 120  # what Python needs for an entry, beside its characters
_RESERVED = ("columns", "levels", "design", "", ".")
_TEXT = h5py.string_dtype()


class Coded(NamedTuple):
    """Text as positions in `labels`, with -1 for missing."""

    codes: np.ndarray
    labels: Sequence[str]


class Hdf5Table:
    """With `rows` unknown, appends are gathered so that a small table stays a small file."""

    def __init__(
        self, path: Path, rows: int | None, attributes: Mapping[str, Any], kind: Kind = Kind.TABLE
    ) -> None:
        # No chunk cache, as each column would get its own. The 1.8 format lifts the 64 kB
        # limit on the attribute that lists the names.
        self.file = NewHdf5File(path, libver=("v108", "latest"), rdcc_nbytes=0)
        with self.file.changing():
            self.file.attrs.update(
                {**attributes, MARKER: VERSION, KIND_ATTRIBUTE: kind.name.lower()}
            )
            self._group = self.file.create_group("columns")
        self.column_attributes: dict[str, Mapping[str, str]] = {}
        self._rows = rows
        self._columns: dict[str, _ColumnWriter] = {}
        self._written = self._pending = 0

    @property
    def kinds(self) -> list[str]:
        return [column.kind for column in self._columns.values()]

    def append(self, columns: Mapping[str, np.ndarray | Coded]) -> None:
        with self.file.changing():
            if not self._columns:
                self._columns = {
                    name: _ColumnWriter(self._group, i, name) for i, name in enumerate(columns)
                }
            for name, column in self._columns.items():
                added = column.add(columns[name], borrow=self._rows is not None)
            self._pending += added
            self._bound_dictionaries()
            held = sum(column.pending_bytes for column in self._columns.values())
            if self._rows is not None or self._pending >= CHUNK_ROWS or held >= _BUFFER_BYTES:
                self._flush(self._rows)

    def finish(self) -> None:
        with self.file.changing():
            self._flush(self._pending)
            if self._rows not in (None, self._written):
                raise DataError(f"{self._written:,} rows were written instead of {self._rows:,}")
            self.file.attrs["columns"] = np.array(list(self._columns), dtype=_TEXT)
            for position, (name, column) in enumerate(self._columns.items()):
                for key, value in self.column_attributes.get(name, {}).items():
                    self._group[str(position)].attrs[key] = value
                if column.kind == "category":
                    self.file[f"levels/{position}"] = np.array(list(column.levels), dtype=_TEXT)
                if name not in _RESERVED and "/" not in name:
                    self.file[name] = h5py.SoftLink(f"/columns/{position}")

    def close(self) -> None:
        self.file.close()

    def _flush(self, rows: int | None) -> None:
        for column in self._columns.values():
            column.flush(self._written, rows)
        self._written += self._pending
        self._pending = 0

    def _bound_dictionaries(self) -> None:
        categories = [column for column in self._columns.values() if column.kind == "category"]
        held = 0
        for column in sorted(categories, key=lambda column: column.level_bytes):
            held += column.level_bytes
            if len(column.levels) > MAX_LEVELS or held > _LEVEL_BYTES:
                column.become_text(self._written)


class _ColumnWriter:
    def __init__(self, group: h5py.Group, position: int, name: str) -> None:
        self.kind = ""
        self.levels: dict[str, int] = {}
        self.level_bytes = self.pending_bytes = 0
        self._group, self._key, self._name = group, str(position), name
        self._unit = ""
        self._pending: list[np.ndarray] = []
        self._dataset: Any = None

    def add(self, values: np.ndarray | Coded, borrow: bool) -> int:
        """Hold the values until `flush`, as a copy unless that follows at once."""
        if isinstance(values, Coded):
            stored = self._text(values)
        elif values.dtype.kind == "M":
            self.kind = "time"
            self._unit = self._unit or np.datetime_data(values.dtype)[0]
            stored = values.astype(f"M8[{self._unit}]").view(np.int64)
        elif dtype := _number_type(values.dtype):
            self.kind = "number"
            stored = values.astype(dtype, order="C", copy=not borrow)
        else:
            stored = self._text(Coded(np.arange(len(values)), as_text(values)))
        self._pending.append(stored)
        self.pending_bytes += stored.nbytes
        return len(stored)

    def flush(self, start: int, rows: int | None) -> None:
        """`rows` is the length of the whole column, where the first flush knows it."""
        if not self._pending:
            return
        values = self._pending[0] if len(self._pending) == 1 else np.concatenate(self._pending)
        self._pending, self.pending_bytes = [], 0
        if self._dataset is None:
            chunk = min(CHUNK_ROWS, 1 << len(values).bit_length())
            self._create(values.dtype, rows, chunk)
        self._write(start, values)

    def become_text(self, written: int) -> None:
        """Give up the dictionary, and spell out the codes so far."""
        labels = np.array([*self.levels, ""], dtype=_TEXT)
        self.kind, self.levels = "text", {}
        self._pending = [labels[codes] for codes in self._pending]
        if (codes := self._dataset) is not None:
            del self._group[self._key]
            self._create(_TEXT, None if codes.chunks else len(codes), CHUNK_ROWS)
            for start in range(0, written, CHUNK_ROWS):
                self._write(start, labels[codes[start : min(start + CHUNK_ROWS, written)]])

    def _text(self, text: Coded) -> np.ndarray:
        joined = "".join(text.labels)
        if "\0" in joined:
            raise DataError(f'column "{self._name}" holds a NUL character, which HDF5 cannot store')
        if self.kind == "text":
            self.pending_bytes += len(joined) + _BYTES_PER_LEVEL * len(text.labels) // 2
            return np.array([*text.labels, ""], dtype=_TEXT)[text.codes]
        self.kind = "category"
        for label in text.labels:
            if label and label not in self.levels:
                self.levels[label] = len(self.levels)
                self.level_bytes += len(label) + _BYTES_PER_LEVEL
        ours = [self.levels.get(label, -1) for label in text.labels]
        return np.array([*ours, -1], dtype=np.int32).take(text.codes)

    def _create(self, dtype: np.dtype, rows: int | None, chunk: int) -> None:
        layout: dict[str, Any] = {"shape": (rows,)}
        if rows is None:
            layout = {"shape": (0,), "maxshape": (None,), "chunks": (chunk,)}
        if self.kind == "text":
            dtype = _TEXT
        else:
            layout["fill_time"] = "never"
        self._dataset = self._group.create_dataset(self._key, dtype=dtype, **layout)
        self._dataset.attrs["kind"] = self.kind
        if self.kind == "time":
            self._dataset.attrs["unit"] = self._unit

    def _write(self, start: int, values: np.ndarray) -> None:
        # The low-level calls cost a tenth of slicing, which counts with thousands of columns.
        dataset, stop = self._dataset.id, start + len(values)
        if not np.can_cast(values.dtype, dataset.dtype):
            raise DataError(f'column "{self._name}" changes from {dataset.dtype} to {values.dtype}')
        if stop > dataset.shape[0]:
            dataset.set_extent((stop,))
        if len(values):
            space = dataset.get_space()
            space.select_hyperslab((start,), values.shape)
            dataset.write(h5py.h5s.create_simple(values.shape), space, values)


def _number_type(dtype: np.dtype) -> str | None:
    """A narrow float stays narrow, since 0.1 in float32 is not 0.1 in float64."""
    if dtype.kind == "f" or (dtype.kind == "u" and dtype.itemsize == 8):
        return f"{dtype.kind}{min(dtype.itemsize, 8)}"
    return {"i": "i8", "u": "i8", "b": "?"}.get(dtype.kind)
