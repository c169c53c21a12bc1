"""The cells of a CSV or TSV file, as text, in batches."""

import contextlib
import gzip
import io
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from streamsim.files.hdf5_table import CHUNK_ROWS
from streamsim.interface.errors import DataError, printable
from streamsim.numerics.arrays import Ints
from streamsim.tables.text.arrow import Array, Batch, arrow_csv, booleans, is_valid, pa
from streamsim.tables.text.dialect import Dialect, Header, read_header

STANDARD_INPUT = "-"
BATCH_BYTES = 7 * 2**20
_BLOCK_BYTES = 2**19  # pyarrow reads up to 32 blocks ahead
_TOTALS = ("total", "totals", "grand total", "sum")


class Cells(NamedTuple):
    names: list[str]
    columns: list[Array]
    lines: Ints | None = None
    """None for Parquet, whose columns have their types already."""
    decimal: str | None = None


def read_delimited(path: str, dialect: Dialect, missing: Sequence[str]) -> Iterator[Cells]:
    with _opened(path) as stream:
        head = stream.read(_BLOCK_BYTES)
        header = read_header(head, dialect)
        misfits = _Misfits(header)
        keys = [str(position) for position in range(len(header.names))]
        # One thread, for pyarrow then knows the line that it is on.
        reading = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=header.line,
            column_names=keys,
            encoding=dialect.encoding,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=misfits.judge,
        )
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=list(missing),
            strings_can_be_null=True,
        )
        try:
            with _Rejoined(head, stream) as whole:
                done = 0
                for batch in _gathered(arrow_csv.open_csv(whole, reading, parsing, converting)):
                    yield from _filled_rows(batch, header, misfits.lines(done, len(batch)))
                    done += len(batch)
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise UnicodeError from None
            if "straddl" in str(error):
                raise DataError("a quote is never closed, or a line is over 512 kB long") from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise DataError(misfits.problem or printable(str(error))) from None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    extension = Path(path).suffix.lower()
    if path == STANDARD_INPUT:
        yield sys.stdin.buffer
    elif extension == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive)) as member:
            yield member
    else:
        with gzip.open(path) if extension == ".gz" else open(path, "rb") as file:
            yield file


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # macOS adds hidden files of its own.
    members = [m for m in archive.infolist() if not m.is_dir() and Path(m.filename).name[0] != "."]
    if len(members) != 1:
        raise DataError(f"it holds {len(members)} files, not one. Unpack it and name the tables")
    if members[0].flag_bits & 1:
        raise DataError("it is encrypted. Unpack it first")
    return members[0]


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return b"" if self.closed else self._head.read(size) or self._rest.read(size)


class _Misfits:
    """Lines with the wrong number of fields: blank ones are skipped, and others are errors."""

    def __init__(self, header: Header) -> None:
        self.problem: str | None = None
        self._header = header
        self._rows_before: list[int] = []

    def judge(self, row: Any) -> str:
        if not row.text.replace(self._header.delimiter, "").strip():
            self._rows_before.append(row.number - self._header.line - 1 - len(self._rows_before))
            return "skip"
        self.problem = (
            f"line {row.number} has {row.actual_columns} fields, not {row.expected_columns}: "
            f'"{printable(row.text[:60])}". Mend the line, or check --delimiter and --skip-rows'
        )
        return "error"

    def lines(self, first_row: int, count: int) -> Ints:
        rows = np.arange(first_row, first_row + count)
        skipped = np.searchsorted(self._rows_before[:], rows, "right") if self._rows_before else 0
        return rows + (skipped + self._header.line + 1)


def _gathered(blocks: Iterator[Batch]) -> Iterator[Batch]:
    """Batches large enough that the work for each column outweighs its Python."""
    held: list[Batch] = []
    rows = size = 0
    for block in blocks:
        if rows >= CHUNK_ROWS or size >= BATCH_BYTES:
            yield _joined(held)
            rows = size = 0
        held.append(block)
        rows, size = rows + len(block), size + block.get_total_buffer_size()
    if rows:
        yield _joined(held)


def _joined(held: list[Batch]) -> Batch:
    batch = pa.Table.from_batches(held).combine_chunks().to_batches()[0]
    held.clear()
    return batch


def _filled_rows(batch: Batch, header: Header, lines: Ints) -> Iterator[Cells]:
    columns = batch.columns
    if all(column.null_count for column in columns):
        filled = np.logical_or.reduce([is_valid(column) for column in columns])
        columns, lines = batch.filter(booleans(filled)).columns, lines[filled]
    if len(lines):
        _refuse_open_quote(columns[-1][-1].as_py() or "", header, lines[-1])
        _refuse_total(columns, lines)
        yield Cells(header.names, columns, lines, header.decimal)


def _refuse_open_quote(last_cell: str, header: Header, line: int) -> None:
    """pyarrow lets a quote that is never closed swallow the file's remaining rows."""
    rest = last_cell.splitlines()[1:]
    are_rows = all(text.count(header.delimiter) >= len(header.names) - 1 for text in rest if text)
    if any(rest) and are_rows and last_cell.endswith("\n"):
        raise DataError(f"line {line} opens a quote that is never closed")


def _refuse_total(columns: list[Array], lines: Ints) -> None:
    """A spreadsheet's row of totals would be fitted as a huge outlier."""
    first = next(column for column in columns if column[-1].is_valid)
    word = first[-1].as_py()
    if word.strip(" :").casefold() in _TOTALS and first.to_pylist().count(word) == 1:
        raise DataError(f'line {lines[-1]} is a row of totals ("{printable(word)}"). Remove it')
