"""Label sheets: CSV files of rows to label, which people fill in with a spreadsheet."""

import csv
import io
import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from streamsim.interface.errors import DataError, naming, printable
from streamsim.numerics.arrays import Floats, Ints
from streamsim.system.atomic import PathLike

COLUMNS = ("row", "probability", "y")
_HEADER_WITHIN = 2**18  # characters from the start
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null")  # as R, pandas and Excel save an empty cell
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}

Label = str | float | None


class LabelSheet(NamedTuple):
    """One entry for each distinct row, in the order of the rows."""

    name: str
    row: Ints
    probability: Floats
    label: list[Label]
    line: Ints
    kept: dict[str, list[str]]
    """The other columns, by their names in lower case."""


class _Line(NamedTuple):
    number: int
    row: str
    probability: str
    y: str
    others: dict[str, str]


class _Entry(NamedTuple):
    probability: float
    label: Label
    line: int


def sheet_columns(path: PathLike) -> list[str]:
    """Their names, in lower case; none if the file is no label sheet."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            # Without these a sheet in UTF-16 is known too, though its lines cannot be read.
            return _find_header(re.sub("^\ufffd+|\0", "", file.read(_HEADER_WITHIN)))[2]
    except DataError, csv.Error:
        return []


def holds_labels(path: PathLike) -> bool:
    """Labels cost money, so a sheet whose lines cannot be read is taken to hold some."""
    if not sheet_columns(path):
        return False
    try:
        return any(line.y.casefold() not in _BLANKS for line in _read_lines(path))
    except DataError:
        return True


def filled_columns(path: PathLike) -> set[str]:
    """Of a sheet that holds no labels, the other columns that hold anything."""
    lines = _read_lines(path) if sheet_columns(path) else []
    return {name for line in lines for name, cell in line.others.items() if cell.strip()}


def read_label_sheet(path: PathLike, table_rows: range) -> LabelSheet:
    with naming(str(path)):
        lines = _read_lines(path)
        if not lines:
            raise DataError("it lists no rows")
    decimal = "," if any("," in line.probability for line in lines) else "."
    entries: dict[int, _Entry] = {}
    for line in lines:
        with naming(f"{path}, line {line.number}"):
            row = _row(line.row, decimal, table_rows)
            entry = _Entry(_probability(line.probability), _label(line.y, decimal), line.number)
            entries[row] = _agreed(row, entries.get(row, entry), entry)
    rows, others = sorted(entries), {line.number: line.others for line in lines}
    probability, label, number = zip(*(entries[row] for row in rows), strict=True)
    return LabelSheet(
        str(path),
        np.array(rows, dtype=np.int64),
        np.array(probability),
        list(label),
        np.array(number, dtype=np.int64),
        {name: [others[at].get(name, "") for at in number] for name in lines[0].others},
    )


def _read_lines(path: PathLike) -> list[_Line]:
    try:
        # Only the kept columns' ASCII is compared, so their encoding does not matter.
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            head = file.read(_HEADER_WITHIN)
            delimiter, header_line, names = _find_header(head)
            text = head + file.read()
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        records = [(reader.line_num, cells) for cells in reader if reader.line_num > header_line]
    except OSError as error:
        raise DataError(f"cannot read it: {error.strerror}") from None
    except csv.Error as error:
        raise DataError(f"cannot read it as CSV: {error}") from None
    positions = [names.index(name) for name in COLUMNS]
    lines = []
    another_row = re.compile(rf"\n\s*\d+ *{re.escape(delimiter)} *\d[.,]\d")
    for number, cells in records:
        if any(map(another_row.search, cells)):
            first = number - sum(cell.removesuffix("\n").count("\n") for cell in cells)
            raise DataError(f"line {first} opens a quote that takes in the rows below. Close it")
        if delimiter == "," and len(cells) > len(names) and cells[positions[-1] + 1].isdigit():
            raise DataError(f"line {number} has more cells than the header. Write 1,5 as 1.5")
        wanted = [cells[at].strip() if at < len(cells) else "" for at in positions]
        if any(wanted) and [cell.casefold() for cell in wanted] != list(COLUMNS):
            others = {k: v for k, v in zip_longest(names, cells, fillvalue="") if k not in COLUMNS}
            lines.append(_Line(number, wanted[0], wanted[1], wanted[2], others))
    return lines


def _find_header(head: str) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line and its names."""
    for number, text in enumerate(head.split("\n"), 1):
        for delimiter in ",;\t|" if "probability" in text.casefold() else "":
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip().casefold() for cell in cells]
            if set(COLUMNS) <= set(names):
                for name in COLUMNS:
                    if names.count(name) > 1:
                        raise DataError(f'line {number} names two columns "{name}". Rename one')
                return delimiter, number, names
    raise DataError(
        "no line names the columns row, probability and y. "
        'Keep the header that select wrote, and save the sheet as "CSV UTF-8"'
    )


def _number(text: str) -> float | None:
    text = text.replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _ungrouped(text: str, decimal: str) -> str:
    return re.sub(rf"[^-\d{decimal}]", "", text) if _GROUPED[decimal].fullmatch(text) else text


def _row(text: str, decimal: str, table_rows: range) -> int:
    value = _number(_ungrouped(text, decimal))
    if value is None or not value.is_integer():
        raise DataError(f'"{printable(text)}" is not a row number')
    if int(value) not in table_rows:
        raise DataError(
            f"row {text} is outside the table, whose rows are "
            f"{table_rows.start} to {table_rows.stop - 1}"
        )
    return int(value)


def _probability(text: str) -> float:
    value = (_number(text.removesuffix("%").strip()) or 0.0) / (100 if text.endswith("%") else 1)
    if not 0 < value <= 1:
        raise DataError(
            f'the probability must be above 0 and at most 1, not "{printable(text)}". '
            "Keep that column as select wrote it, with all its digits"
        )
    return value


def _label(text: str, decimal: str) -> Label:
    if text.casefold() in _BLANKS:
        return None
    if text.casefold() in _TRUTH:
        return _TRUTH[text.casefold()]
    if "\ufffd" in text:
        raise DataError('the label is not UTF-8 text. Save the sheet as "CSV UTF-8"')
    plain, value = _number(text), _number(_ungrouped(text, decimal))
    if plain not in (None, value):
        raise DataError(
            f'the label "{text}" could be {plain:g} or {value:g}. Write it without a thousands '
            f'separator, and with "{decimal}" as its decimal mark, like the probabilities'
        )
    return text if value is None else value


def _agreed(row: int, first: _Entry, second: _Entry) -> _Entry:
    if first.label is None or second.label is None:
        return first if second.label is None else second
    if str(first.label).casefold() != str(second.label).casefold():
        raise DataError(f"row {row} has a different label on line {first.line}")
    return first
