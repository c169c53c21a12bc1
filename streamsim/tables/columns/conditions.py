"""Choosing rows: `--rows START:STOP` and `--where 'COLUMN OP VALUE'`, parsed and never run."""

import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Bools
from streamsim.tables.columns.cells import Cells, parse_duration, parse_number
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.times import comparable, parse_time

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_CONDITION = re.compile(
    rf"\s*({_QUOTED}|[^<>=!]+?)\s*({'|'.join(_OPERATORS)})\s*({_QUOTED}|[^<>=\s][^<>=]*?)\s*"
)
_ISO = re.compile(r"\d{4}($|-\d\d)|\d\d:\d\d")
_TRUTHS = {"true": 1, "false": 0}


@dataclass(frozen=True)
class Condition:
    """A missing value meets no condition."""

    column: Column
    sign: str
    value: str
    text: str
    """As it was typed."""

    @property
    def names_a_label(self) -> bool:
        return self.column.kind in ("text", "category") and self.sign[0] not in "<>"

    def holds(self, cells: Cells) -> Bools:
        if cells.labels is not None:
            return np.array([*map(self._holds_for, cells.labels), False])[cells.values]
        present = ~cells.is_missing()
        if not present.any():  # a column without values may have come as any kind
            return present
        values, value = cells.values, self._like(cells.values.dtype)
        if values.dtype.kind == "M":
            values = comparable(values, value)
        with np.errstate(over="ignore"):
            met: Bools = _OPERATORS[self.sign](values, value)
        return met & present

    def _holds_for(self, label: str) -> bool:
        pair: tuple[Any, Any] = label, self.value
        if self.sign[0] in "<>" and None not in (numbers := tuple(map(parse_number, pair))):
            pair = numbers[0], numbers[1]
        elif self.sign[0] in "<>" and self.value[:1].isdigit() and not all(map(_ISO.match, pair)):
            raise DataError(  # in the alphabet's order, 01/02/2025 comes before 02/01/2024
                f'column {self.column.name} holds text such as "{label}", '
                f"which is neither above nor below {self.value}"
            )
        return bool(_OPERATORS[self.sign](*pair))

    def _like(self, dtype: np.dtype) -> Any:
        """The value, in a type that compares with a column's."""
        value: Any = _TRUTHS.get(self.value.lower(), parse_number(self.value))
        if dtype.kind == "M":
            value = parse_time(self.value, self.column.zone)
        elif dtype.kind == "m":  # an imported one is also a number of nanoseconds
            is_count = value == 0 or (self.column.kind == "number" and value is not None)
            is_count = is_count and abs(value) < 2**63
            value = np.timedelta64(round(value), "ns") if is_count else parse_duration(self.value)
        if value is None or value != value:
            times = {"M": "a date such as 2024-05-31", "m": "a duration such as 90 min or 2 days"}
            wanted = times.get(dtype.kind, "a number")
            raise DataError(
                f'column {self.column.name} can be compared with {wanted}, not with "{self.value}"'
            )
        return value


def parse_condition(text: str, lookup: Lookup) -> Condition:
    match = _CONDITION.fullmatch(text)
    if not match:
        raise DataError(
            f"""where must be one 'COLUMN OP VALUE', such as 'age >= 18', not "{text}". """
            "OP is one of == != < <= > >=; repeat the option for more conditions"
        )
    name, value = (
        part[1:-1] if re.fullmatch(_QUOTED, part) else part for part in match.group(1, 3)
    )
    return Condition(lookup.one(name), match[2], value, text)


def parse_rows(text: str | None, count: int) -> range:
    """As a Python slice: either end may be left out, and a negative one counts from the end."""
    if count == 0:
        raise DataError("there are no rows")
    match = re.fullmatch(r"(-?[0-9]{1,30})?:(-?[0-9]{1,30})?", re.sub(r"[\s,_]", "", text or ":"))
    if not match:
        raise DataError(f'rows must be START:STOP, such as 0:1000000, not "{text}"')
    start, stop = (None if end is None else int(end) for end in match.groups())
    rows = range(count)[start:stop]
    if not rows:
        raise DataError(f"rows {text} holds none of the table's {count:,} rows")
    return rows
