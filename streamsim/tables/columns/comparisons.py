"""Comparing cells with values that a user typed, or with other cells."""

import operator
import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import Cells, parse_duration, parse_number
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.times import comparable, parse_time

TRUTHS = {"true": 1, "false": 0}
_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "in": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_ISO = re.compile(r"\d{4}($|-\d\d)|\d\d:\d\d")


def against_typed(column: Column, cells: Cells, sign: str, typed: Sequence[str]) -> Cells:
    """Whether the comparison holds for any of the values, which are read in the column's type."""
    missing = cells.is_missing()
    if cells.labels is not None:
        if sign[0] in "<>":
            holds = [_is_ordered(column, label, sign, typed[0]) for label in cells.labels]
        else:
            holds = [(label in typed) != (sign == "!=") for label in cells.labels]
        return Cells(np.array([*holds, False])[cells.values], missing)
    if missing.all():  # a column without values may have come as any kind
        return Cells(missing, missing)

    def against(text: str) -> Any:
        values, value = cells.values, _like(column, cells.values.dtype, text)
        is_time = values.dtype.kind == "M"
        return _OPERATORS[sign](comparable(values, value) if is_time else values, value)

    return Cells(reduce(operator.or_, map(against, typed)), missing)


def against_cells(left: Cells, sign: str, right: Cells) -> Cells:
    """They are of one kind, unless one has no values. An infinity that was computed is a value."""
    missing = _gaps(left) | _gaps(right)
    if missing.all():
        return Cells(missing, missing)
    if left.labels is not None or right.labels is not None:
        codes, labels = left.labelled()
        distinct = list(dict.fromkeys(labels))
        same = Cells(codes, None, labels).positions_in(distinct), right.positions_in(distinct)
        return Cells(_OPERATORS[sign](*same), missing)
    times = {side.values.dtype.kind for side in (left, right)} & {"m", "M"}
    if times and left.values.dtype.kind != right.values.dtype.kind:
        raise DataError("a time compares only with a time, and a duration with a duration")
    return Cells(_OPERATORS[sign](left.values, right.values), missing)


def _gaps(cells: Cells) -> np.ndarray:
    if cells.values.dtype.kind != "f":
        return cells.is_missing()
    return np.isnan(cells.values) | (False if cells.missing is None else cells.missing)


def _is_ordered(column: Column, label: str, sign: str, typed: str) -> bool:
    pair: tuple[Any, ...] = label, typed
    if None not in (numbers := tuple(map(parse_number, pair))):
        pair = numbers
    elif typed[:1].isdigit() and not all(map(_ISO.match, pair)):
        raise DataError(  # in the alphabet's order, 01/02/2025 comes before 02/01/2024
            f'column {column.name} holds text such as "{label}", '
            f"which is neither above nor below {typed}"
        )
    return bool(_OPERATORS[sign](*pair))


def _like(column: Column, dtype: np.dtype, typed: str) -> Any:
    """The value, in a type that compares with a column's."""
    value: Any = TRUTHS.get(typed.lower(), parse_number(typed))
    if dtype.kind == "M":
        value = parse_time(typed, column.zone)
    elif dtype.kind == "m":  # an imported one is also a number of nanoseconds
        is_count = value == 0 or (column.kind == "number" and value is not None)
        is_count = is_count and abs(value) < 2**63
        value = np.timedelta64(round(value), "ns") if is_count else parse_duration(typed)
    if value is None or value != value:
        times = {"M": "a date such as 2024-05-31", "m": "a duration such as 90 min or 2 days"}
        wanted = times.get(dtype.kind, "a number")
        raise DataError(f'column {column.name} can be compared with {wanted}, not with "{typed}"')
    return value
