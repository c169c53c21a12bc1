"""What the first lines of a text table say: its delimiter, its header and its decimal mark."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from streamsim.interface.errors import DataError, StreamsimError, printable
from streamsim.tables.text.spellings import MISSING_WORDS

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 50_000
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = {
    mark: re.compile(rf"[-+]?(\d*|\d{{1,3}}([{other}'\s]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Dialect:
    """What the user says about the files. None leaves it to their first lines."""

    delimiter: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            mark = {"\\t": "\t", "tab": "\t"}.get(self.delimiter.lower(), self.delimiter)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
                raise StreamsimError(f'delimiter must be one character or "tab", not {mark!r}')
            object.__setattr__(self, "delimiter", mark)
        if self.decimal not in (None, ".", ","):
            raise StreamsimError(f'decimal must be "." or ",", not {self.decimal!r}')
        if self.skip_rows is not None and self.skip_rows < 0:
            raise StreamsimError(f"skip_rows must be at least 0, not {self.skip_rows}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise StreamsimError(f"there is no encoding {self.encoding!r}") from None


class Header(NamedTuple):
    names: list[str]
    """One for each field; empty where the header has none."""
    line: int
    delimiter: str
    decimal: str | None
    """None where no number has shown it."""


class _Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """The number of fields, without the empty ones at the end."""
        return max(position for position, cell in enumerate(self.cells, 1) if cell)


def read_header(head: bytes, dialect: Dialect) -> Header:
    text = codecs.getincrementaldecoder(dialect.encoding)().decode(head).removeprefix("\ufeff")
    if "\0" in text[:4]:  # UTF-16 without a byte-order mark
        raise UnicodeError
    skip = dialect.skip_rows or 0
    readings = {mark: _records(text, mark, skip) for mark in dialect.delimiter or _DELIMITERS}
    delimiter = max(readings, key=lambda mark: _plausibility(readings[mark], mark))
    records = readings[delimiter]
    if not records:
        raise DataError(f"there is nothing after line {skip}" if skip else "it is empty")
    if dialect.skip_rows is None:
        records = _from_header(records)
    header, *body = records
    width = max(_commonest([len(record.cells) for record in body or records]), header.reach)
    names = (header.cells + [""] * width)[:width]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    if width == 1 and not dialect.delimiter and body and _is_spaced(body[0].cells[0]):
        raise DataError("its fields seem to be separated by spaces. Give --delimiter ' '")
    if body and min(record.reach for record in body) > header.reach:
        raise DataError(
            f"the header on line {header.line} names {header.reach} of {width} columns. Name them "
            "all, or give --skip-rows N (the lines above the header) or --delimiter"
        )
    return Header(names, header.line, delimiter, dialect.decimal or _decimal(body, delimiter))


def _records(text: str, delimiter: str, skip: int) -> list[_Record]:
    lines = itertools.islice(io.StringIO(text, newline=""), skip, None)
    reader = csv.reader(lines, delimiter=delimiter)
    records: list[_Record] = []
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                records.append(_Record(skip + reader.line_num, cells))
            if len(records) >= _SAMPLE_ROWS or len(records) * len(cells) > _SAMPLE_CELLS:
                break
    except csv.Error:
        pass  # a huge field: the lines before it are the sample
    return records


def _commonest(counts: list[int]) -> int:
    """Among equals the last, which is the further from any title."""
    return Counter(reversed(counts)).most_common(1)[0][0]


def _plausibility(records: list[_Record], delimiter: str) -> tuple[int, bool, int]:
    """The right delimiter splits the most lines alike. Commas may be decimal, so lose a tie."""
    widths = [len(record.cells) for record in records] or [1]
    width = _commonest(widths)
    named = any(len(record.cells) > 1 and not _has_number(record) for record in records)
    if width == 1 or (widths[0] == 1 and not named):
        return 0, delimiter == ";", 1  # one column, in which a comma is no delimiter
    return widths.count(width), delimiter != ",", width


def _has_number(record: _Record) -> bool:
    return any(map(_NUMBER.fullmatch, record.cells))


def _is_spaced(cell: str) -> bool:
    return sum(bool(_NUMBER.fullmatch(word)) for word in cell.split()) > 1


def _from_header(records: list[_Record]) -> list[_Record]:
    """Without the titles and comments above the header, which are narrower than the table."""
    reach = _commonest([record.reach for record in records])
    table = list(itertools.dropwhile(lambda r: r.reach < reach, records))
    if not table or (len(table) > 1 and _is_data(table[0], table[1])):
        raise DataError(
            f"line {(table or records)[0].line} looks like data, not column names. Add a header "
            "that names every column, or give --skip-rows N (the lines above the header)"
        )
    return table


def _is_data(first: _Record, second: _Record) -> bool:
    pairs = zip(first.cells, second.cells, strict=False)
    above_numbers = [a for a, below in pairs if a not in MISSING_WORDS and _NUMBER.fullmatch(below)]
    counted = [str(position) for position in range(len(above_numbers))]  # as pandas names them
    return above_numbers != counted and all(map(_NUMBER.fullmatch, above_numbers))


def _decimal(body: list[_Record], delimiter: str) -> str | None:
    cells = [(record.line, cell) for record in body for cell in record.cells]
    telling = [cell for _, cell in cells if not _EITHER_MARK.fullmatch(cell)]
    for mark in "." if delimiter == "," else ".,":
        if any(map(_FRACTION[mark].fullmatch, telling)):
            return mark
    for line, cell in cells if delimiter == ";" else ():
        if _EITHER_MARK.fullmatch(cell):
            raise DataError(
                f'line {line}: "{printable(cell)}" could have a decimal mark or a thousands '
                "separator. Give --decimal . or --decimal ,"
            )
    return None
