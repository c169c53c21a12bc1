"""CSV, TSV and Parquet as Arrow batches of integers, floats, truth values, times and text."""

import contextlib
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from streamsim.files.hdf5_table import CHUNK_ROWS
from streamsim.interface.errors import (
    DataError,
    StreamsimError,
    import_extra,
    naming,
    printable,
    suggestion,
)
from streamsim.system.atomic import PathLike
from streamsim.tables.text.arrow import Batch, pa
from streamsim.tables.text.columns import Column
from streamsim.tables.text.delimited import BATCH_BYTES, STANDARD_INPUT, Cells, read_delimited
from streamsim.tables.text.dialect import Dialect
from streamsim.tables.text.spellings import EMPTY, FLOAT, INTEGER, MISSING_WORDS, TEXT

_NOT_TEXT = {
    b"\x89HDF": "it is HDF5 already, and fit reads it as it is",
    b"PK\x03\x04": "it is a workbook or an archive. Save it as CSV, or end its name in .zip",
    b"\xd0\xcf\x11\xe0": "it is a workbook. Save it as CSV",
    b"\x1f\x8b": "it is compressed with gzip. End its name in .gz",
}


def read_batches(
    path: PathLike, *, exact: Collection[str] = (), missing: Sequence[str] = (), **dialect: Any
) -> Iterator[Batch]:
    """One pass over a file, or over standard input for "-". `dialect` is as in `Dialect`.

    A batch cannot be taken back, so whole numbers come as float64, in case decimals follow.
    Only the columns named in `exact` keep them as int64, and may widen in a later batch.
    """
    reader = TableReader(Dialect(**dialect), missing)
    numeric: list[Column] = []
    for source, cells in reader.cells([path]):
        batch = reader.typed(source, cells)
        for column in reader.columns.values():
            column.words.refuse_strays(even_many=column in numeric)
        numeric = [
            column
            for column in reader.columns.values()
            if column.type in (INTEGER, FLOAT) and column.name not in exact
        ]
        for column in numeric:
            column.type = FLOAT
        floats = {column.name for column in numeric}
        arrays = [
            array.cast(FLOAT, safe=False) if name in floats else array
            for name, array in zip(batch.schema.names, batch.columns, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, names=batch.schema.names)


class TableReader:
    """Remembers each column's type, so that a second reading has the final types throughout."""

    def __init__(
        self, dialect: Dialect, missing: Sequence[str], text: Collection[str] = ()
    ) -> None:
        self.columns: dict[str, Column] = {}
        self._dialect, self._text = dialect, text
        self._missing = [str(word).strip() for word in missing]
        self._first_source = ""

    def cells(self, paths: Sequence[PathLike]) -> Iterator[tuple[str, Cells]]:
        """Untyped batches, each with the name of its file."""
        found = False
        sources = ["standard input" if path == STANDARD_INPUT else str(path) for path in paths]
        for path, source in zip(paths, sources, strict=True):
            with naming(source), _reading(self._dialect.encoding):
                for cells in self._read(str(path)):
                    found = True
                    yield source, cells
        if not found:
            raise StreamsimError(f"{', '.join(sources)}: there are column names but no rows")

    def typed(self, source: str, cells: Cells) -> Batch:
        """With the columns in the first file's order, but for empty ones that have no name."""
        names = [name or f"column_{position}" for position, name in enumerate(cells.names)]
        unnamed = {name for name, given in zip(names, cells.names, strict=True) if not given}
        by_name = dict(zip(names, cells.columns, strict=True))
        with naming(source):
            self._match(names, source)
        arrays = {}
        for name, column in self.columns.items():
            if cells.lines is None:
                array = column.from_typed(by_name[name], source)
            else:
                array = column.from_text(by_name[name], cells.decimal, source, cells.lines)
            if column.type != EMPTY or name not in unnamed:
                arrays[name] = array
        return pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))

    def notes(self) -> list[str]:
        text = [column for column in self.columns.values() if column.type == TEXT]
        return [note for column in text if (note := column.words.note())]

    def _match(self, names: list[str], source: str) -> None:
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise DataError(f'{count} columns are named "{printable(name)}". Rename all but one')
        if not self.columns:
            for name in sorted(set(self._text) - set(names)):
                raise DataError(f'no column "{name}".{printable(suggestion(name, names))}')
            self.columns = {name: Column(name, self._missing, name in self._text) for name in names}
            self._first_source = source
        extra = set(names) - self.columns.keys()
        for name in sorted(self.columns.keys() - set(names)):
            hint = suggestion(name, extra)
            raise DataError(printable(f'no column "{name}", which {self._first_source} has.{hint}'))
        for name in sorted(extra):
            raise DataError(
                printable(f'it has a column "{name}", which {self._first_source} lacks')
            )

    def _read(self, path: str) -> Iterator[Cells]:
        is_packed = Path(path).suffix.lower() in (".gz", ".zip")
        if path != STANDARD_INPUT and not is_packed and Path(path).is_file():
            with open(path, "rb") as file:
                start = file.read(8)
            if start.startswith(b"PAR1\x15") or Path(path).suffix.lower() == ".parquet":
                return _read_parquet(path)
            for signature, cause in _NOT_TEXT.items():
                if start.startswith(signature):
                    raise DataError(cause)
        return read_delimited(path, self._dialect, (*MISSING_WORDS, *self._missing))


def _read_parquet(path: str) -> Iterator[Cells]:
    parquet = import_extra("pyarrow.parquet", "arrow")
    # Buffered, or each row group would be read whole.
    with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        rows = min(CHUNK_ROWS, 1 + BATCH_BYTES // (8 * max(1, len(names))))
        for batch in file.iter_batches(rows, columns=names, use_threads=False):
            if len(batch) and names:
                yield Cells(batch.schema.names, batch.columns)


@contextlib.contextmanager
def _reading(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise DataError(
            f"it is not {encoding} text. Give its --encoding, such as cp1252 or utf-16"
        ) from None
    except (
        OSError,
        EOFError,
        NotImplementedError,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        cause = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise DataError(f"cannot read it: {printable(cause)}") from None
