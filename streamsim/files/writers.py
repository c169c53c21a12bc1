"""Tables written batch by batch, in the format that the path's extension names."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from streamsim.files import labels
from streamsim.files.cells import MISSING_INTEGER, as_text
from streamsim.files.hdf5_table import Hdf5Table
from streamsim.files.kinds import Kind
from streamsim.files.outputs import HDF5_EXTENSIONS, PLOT_EXTENSIONS, output
from streamsim.interface.errors import DataError, StreamsimError, import_extra, printable
from streamsim.system.atomic import PathLike

_MB = 2**20
_CSV_CELLS = 10_000  # spelled out at a time
# Converted at a time. Parquet keeps a kilobyte for each column of each group, so none is short.
_GROUP_CELLS, _GROUP_ROWS = 2**18, range(2**12, 2**14)
_ARROW_TIME_UNITS = ("D", "s", "ms", "us", "ns")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class TableWriter(Protocol):
    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        """Add rows. Each call has the same columns."""

    def finish(self) -> None:
        """Complete the file after the last row."""

    def close(self) -> None:
        """Let go of the file, complete or not."""


@contextlib.contextmanager
def table_writer(
    path: PathLike,
    kind: Kind,
    inputs: Iterable[PathLike] = (),
    force: bool = False,
    *,
    rows: int | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> Iterator[TableWriter]:
    """Only HDF5 uses `rows`, to store columns contiguously, and `attributes`."""
    extension = Path(path).suffix.lower()
    with output(path, kind, inputs, force) as draft:
        writer: TableWriter
        if extension in HDF5_EXTENSIONS:
            writer = _PiecewiseHdf5Table(draft, rows, attributes or {}, kind)
        else:
            writer = CsvTable(draft) if extension == ".csv" else ParquetTable(draft)
        with finishing(writer):
            yield writer


def writing_bytes(path: PathLike, columns: int = 1, rows: int = 0) -> int:
    """What writing this table or plot adds to the process's peak, the libraries included.

    Measured, with a margin. It allows for one column of short text.
    """
    extension = Path(path).suffix.lower()
    if extension == ".parquet":
        group = _group_rows(columns)
        return 64 * _MB + columns * (16 * group + 2048 * (rows // group + 1))
    if extension in HDF5_EXTENSIONS:
        return 20 * _MB + columns * (8 * _group_rows(columns) + 2**14)
    return 45 * _MB if extension in PLOT_EXTENSIONS else 8 * _MB


def write_label_sheet(
    path: PathLike,
    row: np.ndarray,
    probability: np.ndarray,
    kept: Mapping[str, np.ndarray],
    inputs: Iterable[PathLike] = (),
    force: bool = False,
) -> None:
    """A kept column with the name of one of the sheet's own gets underscores appended."""
    columns = dict(zip(labels.COLUMNS, (row, probability, np.full(len(row), np.nan)), strict=True))
    for name, values in kept.items():
        while name.strip().casefold() in labels.COLUMNS or name in columns:
            name += "_"
        columns[name] = values
    with output(path, Kind.SHEET, inputs, force) as draft, finishing(CsvTable(draft)) as table:
        ours = {mark + name.strip().casefold() for name in columns for mark in ("", "'")}
        added = labels.filled_columns(path) - ours if Path(path).is_file() and not force else ()
        for name in sorted(added):
            raise StreamsimError(
                f'{path}: not overwritten, because its column "{printable(name)}" is filled in. '
                "Choose another output, or give --force (force=True in Python)."
            )
        table.append(columns)


@contextlib.contextmanager
def finishing[Writer: TableWriter](writer: Writer) -> Iterator[Writer]:
    try:
        yield writer
        writer.finish()
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):  # the first failure is the cause
            writer.close()
        raise
    writer.close()


class _PiecewiseHdf5Table(Hdf5Table):
    """A long append would be converted whole."""

    def append(self, columns: Mapping[str, Any]) -> None:
        for piece in _pieces(columns, _group_rows(len(columns))):
            super().append(piece)


class CsvTable:
    def __init__(self, path: Path) -> None:
        self._stream = path.open("w", encoding="utf-8", newline="")
        self._names: list[str] = []

    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        if not self._names:
            self._names = list(columns)
            self._stream.write(",".join(map(_inert, self._names)) + "\n")
        for piece in _pieces(columns, max(1, _CSV_CELLS // len(self._names))):
            cells = [_csv_cells(piece[name]) for name in self._names]
            # A lone empty cell is quoted, because readers skip blank lines.
            lines = [line or '""' for line in map(",".join, zip(*cells, strict=True))]
            self._stream.write("\n".join([*lines, ""]))

    def finish(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        self._stream.close()


def _pieces(columns: Mapping[str, np.ndarray], rows: int) -> Iterator[dict[str, np.ndarray]]:
    for start in range(0, max(map(len, columns.values()), default=0) or 1, rows):
        yield {name: values[start : start + rows] for name, values in columns.items()}


def _csv_cells(values: np.ndarray) -> list[str]:
    cells = as_text(values)
    return cells if values.dtype.kind in "fiubM" else list(map(_inert, cells))


def _inert(text: str) -> str:
    """A cell that a spreadsheet shows as text and does not run as a formula."""
    if text.startswith(_FORMULA_STARTS):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class ParquetTable:
    """Arrays are built from buffers, because `pyarrow.array` imports pandas."""

    def __init__(self, path: Path) -> None:
        self._arrow = import_extra("pyarrow", "arrow")
        self._parquet = import_extra("pyarrow.parquet", "arrow")
        self._path = path
        self._writer: Any = None

    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        if self._writer is None:
            schema = self._table({name: values[:0] for name, values in columns.items()}).schema
            texts = [field.name for field in schema if field.type == self._arrow.string()]
            self._writer = self._parquet.ParquetWriter(
                self._path, schema, use_dictionary=texts, data_page_size=2**17
            )
        for piece in _pieces(columns, _group_rows(len(columns))):
            table = self._table(piece)
            if table.schema != self._writer.schema:
                raise DataError("the columns change their types from one batch to the next")
            if len(table):
                self._writer.write_table(table)

    def finish(self) -> None:
        if self._writer is None:
            self.append({})

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _table(self, columns: Mapping[str, np.ndarray]) -> Any:
        arrays = list(map(self._array, columns.values()))
        return self._arrow.Table.from_arrays(arrays, names=list(columns))

    def _array(self, values: np.ndarray) -> Any:
        arrow, kind = self._arrow, values.dtype.kind
        if kind not in "fiubM":
            cells = [cell.encode() for cell in as_text(values)]
            offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
            type_, known, data = arrow.string(), np.diff(offsets) > 0, [offsets, b"".join(cells)]
        else:
            if kind == "M" and np.datetime_data(values.dtype)[0] not in _ARROW_TIME_UNITS:
                values = values.astype("M8[s]")
            values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
            type_ = arrow.from_numpy_dtype(values.dtype)
            known = values != MISSING_INTEGER if values.dtype == np.int64 else values == values
            if type_ == arrow.date32():
                values = values.astype(np.int32)
            data = [_bits(values) if kind == "b" else values.view(np.uint8)]
        buffers = list(map(arrow.py_buffer, [_bits(known), *data]))
        return arrow.Array.from_buffers(type_, len(values), buffers)


def _bits(mask: np.ndarray) -> np.ndarray:
    return np.packbits(mask, bitorder="little")


def _group_rows(columns: int) -> int:
    return min(max(_GROUP_CELLS // max(columns, 1), _GROUP_ROWS.start), _GROUP_ROWS.stop)
