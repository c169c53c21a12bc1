"""What the first lines of a text table say: its delimiter, its header and its decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from streamsim.interface.errors import DataError, StreamsimError, printable
from streamsim.tables.text.spellings import MISSING_WORDS

BLANKS = " \t"
"""The delimiter that stands for any run of these."""
ROW_NAMES = "row.names"
RULE = re.compile(r"[ \t|+:,;]*[-=][-= \t|+:,;]*|```\w*")
"""A line that is drawn around a printed table or under its header."""
# As psql, sqlcmd, MySQL and SQL*Plus end a result, and as pandas ends a printed frame.
ROW_COUNT = re.compile(
    r"\((\d+) [^\W\d]+( affected)?\)|(\d+) rows? (in set.*|selected\.)|\[(\d+) rows x \d+ columns\]"
)
_DELIMITERS = ",;\t|"
_NAMED_DELIMITERS = {"\\t": "\t", "tab": "\t", "space": " ", "blanks": BLANKS}
_QUOTED_OR_BARE = re.compile(r'(?:"[^"]*")+[^ \t\r\n]*|[^ \t\r\n]+|\r\n?|\n')
_SAMPLE_ROWS, _SAMPLE_CELLS, _NEAR_ROWS = 200, 50_000, 10
_CLOCK = re.compile(r"\d \d\d?:\d\d")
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
    no_header: bool = False

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            mark = _NAMED_DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if mark != BLANKS and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
                raise StreamsimError(
                    f'delimiter must be one character, "tab" or "blanks", not {mark!r}'
                )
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
    lines_above: int
    """Those before the first row."""
    delimiter: str
    decimal: str | None
    """None where no number has shown it."""


class _Record(NamedTuple):
    line: int
    cells: list[str]
    text: str
    """Its last line as it stands."""

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("# ") or (self.text.startswith("#") and not _has_number(self))

    @property
    def reach(self) -> int:
        """The number of fields, without the empty ones at the end."""
        return max(position for position, cell in enumerate(self.cells, 1) if cell)


def squeezed(text: str) -> str:
    """With one space between fields, and none around them. What is quoted stays as it is."""
    if '"' not in text:
        return (
            b"\n".join(map(b" ".join, map(bytes.split, text.encode().splitlines()))).decode() + "\n"
        )
    lines: list[list[str]] = [[]]
    for token in _QUOTED_OR_BARE.findall(text):
        if token[0] in "\r\n":
            lines.append([])
        else:
            lines[-1].append(token)
    return "\n".join(map(" ".join, lines))


def read_header(text: str, dialect: Dialect) -> Header:
    """`text` begins after the lines that the user skips."""
    if "\0" in text[:4]:  # UTF-16 without a byte-order mark
        raise UnicodeError
    skip = dialect.skip_rows or 0
    delimiter, records = _split(text, dialect.delimiter, skip)
    if not records:
        raise DataError(f"there is nothing after line {skip}" if skip else "it is empty")
    width = _commonest([len(record.cells) for record in records[1:] or records])
    if dialect.no_header:
        body = records if dialect.skip_rows is not None else _from_data(records, width)
        names, above = [""] * width, body[0].line - 1
    else:
        header, *body = (
            records if dialect.skip_rows is not None else _from_header(records, width, delimiter)
        )
        names, above = _names(header, body, delimiter), header.line
        below = "".join(
            itertools.islice(io.StringIO(text, newline=""), above - skip, above - skip + 1)
        )
        above += bool(RULE.fullmatch(below.rstrip()))
    return Header(names, above, delimiter, dialect.decimal or _decimal(body, delimiter))


def _split(text: str, given: str | None, skip: int) -> tuple[str, list[_Record]]:
    """The delimiter, and the first records by it."""
    readings = {mark: _records(text, mark, skip) for mark in ([given] if given else _DELIMITERS)}
    mark = max(readings, key=lambda mark: _plausibility(readings[mark], mark))
    if given not in (None, " "):
        return mark, readings[mark]
    spaced, padded = _records(text, " ", skip), _records(text, BLANKS, skip)
    if not given and not _is_spaced(padded, mark, readings[mark]):
        if mark == "," and padded and all(map(_is_spaced_decimals, padded)):
            raise DataError(
                f"line {padded[0].line} may hold decimal commas between blanks. "
                "Give --delimiter blanks or --delimiter ,"
            )
        return mark, readings[mark]
    # A space that stands alone may border an empty cell, as pandas writes one.
    is_single = [r.cells for r in spaced] == [r.cells for r in padded]
    if is_single or _plausibility(spaced, " ")[0] > _plausibility(padded, " ")[0]:
        return " ", spaced
    return BLANKS, padded


def _is_spaced(records: list[_Record], mark: str, marked: list[_Record]) -> bool:
    """Text holds blanks too, so they must set numbers apart, and do better than any mark."""
    rows = [record for record in records if not record.is_comment]
    alike = _plausibility(marked, mark)[0]
    is_lone = [len(row.cells) == 1 and not row.text.startswith('"') for row in rows]
    if not rows or (is_lone[0] and not any(is_lone[1:])):
        return False  # one name, above values such as "2.5 kg"
    if alike and any(cell.strip(mark) != cell for row in rows for cell in row.cells):
        return False
    return any(map(_has_number, rows)) and _plausibility(records, " ")[0] > alike


def _is_spaced_decimals(record: _Record) -> bool:
    cells = [cell for cell in record.cells if cell not in MISSING_WORDS]
    are_numbers = all(_FRACTION[","].fullmatch(c) or c.lstrip("+-").isdecimal() for c in cells)
    return record.is_comment or (len(record.cells) > 1 and are_numbers and "," in record.text)


def _records(text: str, delimiter: str, skip: int) -> list[_Record]:
    line = ""

    def lines() -> Iterator[str]:
        nonlocal line
        for line in io.StringIO(text, newline=""):
            bare = line.removeprefix("# ")  # as numpy.savetxt writes a header
            yield squeezed(bare.removeprefix("#")) if delimiter == BLANKS else bare

    reader = csv.reader(lines(), delimiter=delimiter[0])
    records: list[_Record] = []
    try:
        for cells in reader:
            is_frame = RULE.fullmatch(line.rstrip()) or ROW_COUNT.fullmatch(line.strip())
            if any(cells := [cell.strip() for cell in cells]) and not is_frame:
                records.append(_Record(skip + reader.line_num, cells, line))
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
    widths = [len(r.cells) for r in records if len(r.cells) > 1 or not r.is_comment] or [1]
    width = _commonest(widths)
    named = any(len(record.cells) > 1 and not _has_number(record) for record in records)
    if width == 1 or (width == 2 and widths[0] == 1 and not named and delimiter != " "):
        return 0, delimiter == ";", 1  # one column, in which a comma is no delimiter
    return widths.count(width), delimiter != ",", width


def _has_number(record: _Record) -> bool:
    return any(map(_NUMBER.fullmatch, record.cells))


def _from_data(records: list[_Record], width: int) -> list[_Record]:
    """Without comments and titles. A line with a number may be a broken row, so it stays."""
    for at, record in enumerate(records):
        if not record.is_comment and (len(record.cells) == width or _has_number(record)):
            return records[at:]
    return records


def _from_header(records: list[_Record], width: int, delimiter: str) -> list[_Record]:
    """Without the titles and comments above the header."""
    reach = _commonest([record.reach for record in records])
    for at, record in enumerate(records):
        body = records[at + 1 :]
        if delimiter in (" ", BLANKS) and body:
            fits = record.reach == reach or len(record.cells) == width
        else:
            fits = record.reach >= reach
        if record.is_comment and body and (body[0].is_comment or _is_names(body[0], body[1:])):
            continue
        if _has_row_names(record, body, delimiter):
            return records[at:]
        if fits:
            if not _is_data(record, body):
                return records[at:]
            break
    above = records[at - 1]
    misfit = f", and line {above.line} has {above.reach} fields, not {reach}" if at else ""
    raise DataError(
        f"line {record.line} looks like data, not column names{misfit}. "
        "Give --no-header, or --skip-rows N (the lines above the header) if there is one"
    )


def _above_numbers(record: _Record, body: list[_Record]) -> list[str]:
    """Its cells that head a column of numbers, but for those that may stand for missing."""
    columns = itertools.zip_longest(*(row.cells for row in body[:_NEAR_ROWS]), fillvalue="")
    return [
        cell
        for cell, column in zip(record.cells, columns, strict=False)
        if cell.strip("?.-") not in MISSING_WORDS and any(map(_NUMBER.fullmatch, column))
    ]


def _is_names(record: _Record, body: list[_Record]) -> bool:
    return not _has_number(record) and bool(_above_numbers(record, body))


def _is_data(record: _Record, body: list[_Record]) -> bool:
    cells = _above_numbers(record, body)
    if cells == [str(position) for position in range(len(cells))]:  # as pandas names columns
        return len(cells) == 1 or (
            cells == ["0", "1"] and all(cell.isdecimal() for cell in _above_numbers(body[0], body))
        )
    return all(_NUMBER.fullmatch(cell) or cell.lstrip("+-").lower() == "inf" for cell in cells)


def _has_row_names(header: _Record, body: list[_Record], delimiter: str) -> bool:
    """R's write.table and pandas' to_string name every column but the first, which is unique."""
    if not body or _commonest([len(row.cells) for row in body]) != len(header.cells) + 1:
        return False
    rows = [row for row in body if len(row.cells) > len(header.cells) and not row.is_comment]
    first = {row.cells[0] for row in rows if not _FRACTION["."].fullmatch(row.cells[0])}
    is_quoted = all(row.text.startswith('"') for row in [header, *rows[:1]])
    has_clock = any(_CLOCK.search(row.text) for row in rows)  # which a blank parts from its date
    has_room = delimiter == " " or (delimiter == BLANKS and header.text[0] in BLANKS)
    return (
        len(first) == len(rows)
        and any(row.cells[-1] for row in rows)
        and not (header.is_comment or _has_number(header))
        and (is_quoted or delimiter == "\t" or (has_room and not has_clock))
        and _above_numbers(header._replace(cells=["", *header.cells]), rows) != []
    )


def _names(header: _Record, body: list[_Record], delimiter: str) -> list[str]:
    if _has_row_names(header, body, delimiter):
        return [ROW_NAMES, *header.cells]
    if delimiter == BLANKS and (name := _parted_name(header, body)):
        raise DataError(
            f'line {header.line}: "{printable(name)}" seems to be one name, but blanks part the '
            "columns. Quote it, or export the table as CSV"
        )
    width = max(_commonest([len(record.cells) for record in body or [header]]), header.reach)
    if body and min(record.reach for record in body) > header.reach:
        raise DataError(
            f"the header on line {header.line} names {header.reach} of {width} columns. Name them "
            "all, or give --skip-rows N (the lines above the header) or --delimiter"
        )
    return (header.cells + [""] * width)[:width]


def _parted_name(header: _Record, body: list[_Record]) -> str:
    """In a table that is aligned to the right, two words that end above one column's end."""
    names, *rows = (list(_QUOTED_OR_BARE.finditer(r.text.rstrip())) for r in [header, *body])
    if not rows or any(row[-1].end() != names[-1].end() for row in rows):
        return ""
    ends = set.intersection(*({cell.end() for cell in row} for row in rows))
    for at, (first, second) in enumerate(itertools.pairwise(names)):
        own = [row[at] for row in rows if at < len(row)]
        is_above_own = any(c.start() < first.end() and first.start() < c.end() for c in own)
        is_parted = second.start() == first.end() + 1 and first.end() not in ends
        if is_parted and second.end() in ends and not is_above_own:
            return f"{first[0]} {second[0]}"
    return ""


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
