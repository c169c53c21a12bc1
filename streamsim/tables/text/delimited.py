"""The cells of a text table, as text, in batches."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np

from streamsim.files.hdf5_table import CHUNK_ROWS
from streamsim.interface.errors import DataError, printable
from streamsim.numerics.arrays import Ints
from streamsim.tables.text.arrow import Array, arrow_csv, booleans, is_valid, pa
from streamsim.tables.text.blocks import BLOCK_CHARS, read_blocks, read_lines
from streamsim.tables.text.dialect import (
    BLANKS,
    ROW_COUNT,
    RULE,
    Dialect,
    Header,
    read_header,
    squeezed,
)

_TOTALS = ("total", "totals", "grand total", "sum")
_BOX_RULE = re.compile(r"(?<![^\r\n])[─-╿]{3,}[\r\n]")
_BOX_AS_ASCII = str.maketrans(
    {chr(code): "|" if code == 0x2502 else "-" for code in range(0x2500, 0x2580)}
)
_TIMING = re.compile(r"Time: [\d.,]+ ms.*")


class RawBatch(NamedTuple):
    names: list[str]
    columns: list[Array]
    lines: Ints | None = None
    """None for Parquet, whose columns have their types already."""
    decimal: str | None = None
    index_columns: Sequence[Any] = ()
    """The columns that were a pandas frame's index; or a dict, for a range that has no column."""


def batch_bytes(columns: int) -> int:
    """Small, but large enough that the work for each column outweighs its Python."""
    return min(max(2 * 2**20, 2**12 * columns), 7 * 2**20)


def read_delimited(stream: TextIO, dialect: Dialect, missing: Sequence[str]) -> Iterator[RawBatch]:
    for _ in range(dialect.skip_rows or 0):
        if not read_lines(stream, 0):
            break
    head = read_lines(stream, BLOCK_CHARS).removeprefix("\ufeff")
    is_boxed = not head.isascii() and _BOX_RULE.search(head, 0, 2**14)
    header = read_header(head.translate(_BOX_AS_ASCII) if is_boxed else head, dialect)
    above = header.lines_above - (dialect.skip_rows or 0)
    head = "".join(itertools.islice(io.StringIO(head, newline=""), above, None))
    held: list[tuple[Any, Ints]] = []
    line, rows, count, size = header.lines_above + 1, 0, None, 0
    for text, is_last in read_blocks(head, stream, header.delimiter):
        text = text.translate(_BOX_AS_ASCII) if is_boxed else text
        if is_last:
            text, count = _without_footer(text, header)
        if text:
            table, lines, line = _parsed(text, line, header, missing)
            held.append((table, lines))
            rows, size = rows + len(lines), size + table.get_total_buffer_size()
        if count is not None and rows > count:
            raise DataError(
                f"it has {rows:,} rows, but its footer counts {count:,}. Values may have been "
                "wrapped over several lines: export the table as CSV"
            )
        held_rows = sum(len(lines) for _, lines in held)
        if held_rows and (
            is_last or held_rows >= CHUNK_ROWS or size >= batch_bytes(len(header.names))
        ):
            yield _joined(held, header)
            size = 0


def _without_footer(text: str, header: Header) -> tuple[str, int | None]:
    """And the number of rows that the footer gives."""
    count = None
    while text := text.rstrip("\r\n"):
        line = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
        if counted := ROW_COUNT.fullmatch(line.strip()):
            count = int(counted[1] or counted[3] or counted[5])
        elif line.strip() and not (_is_decoration(line, header) or _TIMING.fullmatch(line)):
            break
        text = text.removesuffix(line)
    return text and text + "\n", count


def _is_decoration(line: str, header: Header) -> bool:
    is_split = header.delimiter not in (" ", BLANKS) and header.delimiter in line
    is_comment = line.startswith("# ") and len(header.names) > 1 and not (is_split or '"' in line)
    return is_comment or bool(RULE.fullmatch(line))


def _parsed(text: str, line: int, header: Header, missing: Sequence[str]) -> tuple[Any, Ints, int]:
    """A block's rows that hold a value, their line numbers, and the next block's first line."""
    data = (squeezed(text) if header.delimiter == BLANKS else text).encode()
    keys = [str(position) for position in range(len(header.names))]
    misfits: list[Any] = []

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    # Not `read_csv`, which takes over the signals. One thread, so that lines are numbered.
    table = arrow_csv.open_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=keys),
        arrow_csv.ParseOptions(
            delimiter=header.delimiter[0],
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=list(missing),
            strings_can_be_null=True,
        ),
    ).read_all()
    for row in misfits:
        if row.text.replace(header.delimiter, "").strip() and not _is_decoration(row.text, header):
            raise DataError(
                f"line {line + row.number - 1} has {row.actual_columns} fields, not {len(keys)}: "
                f'"{printable(row.text[:60])}". Mend the line, or check --delimiter'
                f"{' (blanks, for aligned columns)' * (header.delimiter == ' ')} and --skip-rows"
            )
    stop = line + len(table) + len(misfits)
    lines = np.delete(np.arange(line, stop), [row.number - 1 for row in misfits])
    if len(table) and all(column.null_count for column in table.columns):
        filled = np.logical_or.reduce([is_valid(c.combine_chunks()) for c in table.columns])
        table, lines = table.filter(booleans(filled)), lines[filled]
    return table, lines, stop


def _joined(held: list[tuple[Any, Ints]], header: Header) -> RawBatch:
    lines = np.concatenate([lines for _, lines in held])
    columns = (
        pa.concat_tables([table for table, _ in held]).combine_chunks().to_batches()[0].columns
    )
    held.clear()
    _refuse_total(columns, lines)
    return RawBatch(header.names, columns, lines, header.decimal)


def _refuse_total(columns: list[Array], lines: Ints) -> None:
    """A spreadsheet's row of totals would be fitted as a huge outlier."""
    first = next(column for column in columns if column[-1].is_valid)
    word = first[-1].as_py()
    if word.strip(" :").casefold() in _TOTALS and first.to_pylist().count(word) == 1:
        raise DataError(f'line {lines[-1]} is a row of totals ("{printable(word)}"). Remove it')
