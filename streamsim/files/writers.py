"""Tables written batch by batch, in the format that the path's extension names."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from streamsim.files import labels
from streamsim.files.cells import MISSING_INTEGER, as_text
from streamsim.files.hdf5_table import Hdf5Table
from streamsim.files.kinds import Kind
from streamsim.files.outputs import HDF5_EXTENSIONS, output
from streamsim.interface.errors import DataError, import_extra
from streamsim.system.atomic import PathLike

_CSV_CELLS = 200_000  # spelled out at a time
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class TableWriter(Protocol):
    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        """Add rows. Each call has the same columns."""

    def finish(self) -> None:
        """Complete the file after the last row."""

    def close(self) -> None:
        """Let go of the file, complete or not."""


Writer = TypeVar("Writer", bound=TableWriter)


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
            writer = Hdf5Table(draft, rows, attributes or {}, kind)
        else:
            writer = CsvTable(draft) if extension == ".csv" else ParquetTable(draft)
        with finishing(writer):
            yield writer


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
        table.append(columns)


@contextlib.contextmanager
def finishing(writer: Writer) -> Iterator[Writer]:
    try:
        yield writer
        writer.finish()
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):  # the first failure is the cause
            writer.close()
        raise
    writer.close()


class CsvTable:
    def __init__(self, path: Path) -> None:
        self._stream = path.open("w", encoding="utf-8", newline="")
        self._names: list[str] = []

    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        if not self._names:
            self._names = list(columns)
            self._stream.write(",".join(map(_inert, self._names)) + "\n")
        step = max(1, _CSV_CELLS // len(self._names))
        for start in range(0, len(columns[self._names[0]]), step):
            cells = [_csv_cells(columns[name][start : start + step]) for name in self._names]
            # A lone empty cell is quoted, because readers skip blank lines.
            lines = [line or '""' for line in map(",".join, zip(*cells, strict=True))]
            self._stream.write("\n".join(lines) + "\n")

    def finish(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        self._stream.close()


def _csv_cells(values: np.ndarray) -> list[str]:
    cells = as_text(values)
    return cells if values.dtype.kind in "fiubM" else list(map(_inert, cells))


def _inert(text: str) -> str:
    """A cell that a spreadsheet shows as text and does not run as a formula."""
    if text.startswith(_FORMULA_STARTS):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class ParquetTable:
    """Each append is one row group."""

    def __init__(self, path: Path) -> None:
        self._arrow = import_extra("pyarrow", "arrow")
        self._parquet = import_extra("pyarrow.parquet", "arrow")
        self._path = path
        self._writer: Any = None

    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        table = self._arrow.table({name: self._array(values) for name, values in columns.items()})
        if self._writer is None:
            self._writer = self._parquet.ParquetWriter(self._path, table.schema)
        if table.schema != self._writer.schema:
            raise DataError("the columns change their types from one batch to the next")
        self._writer.write_table(table)

    def finish(self) -> None:
        if self._writer is None:
            self.append({})

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _array(self, values: np.ndarray) -> Any:
        if values.dtype.kind not in "fiubM":
            return self._arrow.array([cell or None for cell in as_text(values)], "string")
        missing = values == MISSING_INTEGER if values.dtype == np.int64 else None
        return self._arrow.array(values, mask=missing, from_pandas=True)  # NaN is null
