"""A column's type, which widens as batches arrive."""

from collections.abc import Sequence

import numpy as np

from streamsim.interface.errors import DataError, printable
from streamsim.numerics.arrays import Ints
from streamsim.tables.columns.cells import Cells, duration_cells
from streamsim.tables.columns.times import without_sentinels, zone_name
from streamsim.tables.text import spellings
from streamsim.tables.text.arrow import (
    Array,
    Type,
    booleans,
    nulled,
    pa,
    pc,
    strings,
    to_stored,
    try_cast,
)
from streamsim.tables.text.dialect import ROW_NAMES
from streamsim.tables.text.spellings import (
    BOOLEAN,
    DURATION,
    EMPTY,
    FLOAT,
    INTEGER,
    MISSING_WORDS,
    TEXT,
    UNSIGNED,
)
from streamsim.tables.text.words import Words


class WideningColumn:
    def __init__(self, name: str, missing: Sequence[str], text: bool) -> None:
        self.name = name
        self.type: Type = TEXT if text else EMPTY
        self.words = Words(self.name, counting=not text)
        self._own_missing = missing
        self._missing = (*MISSING_WORDS, *missing)
        self.is_index = self._has_gaps = self._is_signed = self._is_huge = False
        self._zones: set[str] = set()
        self.settled_zone = ""
        """What a pipe's first times showed, since their rows are past recall."""

    @property
    def zone(self) -> str:
        if not getattr(self.type, "tz", None):
            return ""
        return self.settled_zone or (min(self._zones) if len(self._zones) == 1 else "UTC")

    @property
    def stored_type(self) -> Type:
        """Stored truth values and uint64 have no way to be missing, so gaps make them floats."""
        if self.type == INTEGER and self._is_huge:
            return FLOAT if self._has_gaps or self._is_signed else UNSIGNED
        is_float = self.type == EMPTY or (self.type == BOOLEAN and self._has_gaps)
        return FLOAT if is_float else self.type

    @property
    def attributes(self) -> dict[str, str]:
        """What the table records beside the values."""
        meaning = {BOOLEAN: "truth", DURATION: "nanoseconds"}.get(self.type)
        every = {"zone": self.zone, "role": "index" * self.is_index, "meaning": meaning}
        return {name: value for name, value in every.items() if value}

    def note(self) -> str | None:
        if self.name == ROW_NAMES:
            return f'The first column has no name, so it is taken for row names: "{ROW_NAMES}".'
        if self._is_huge and self.stored_type == FLOAT:
            return (
                f'Column "{printable(self.name)}" is stored as float64, which keeps 15 of its '
                f"digits. If it holds IDs, give --text '{printable(self.name)}'."
            )
        if self.zone and len(self._zones) > 1:
            return (
                f'Column "{printable(self.name)}" has several offsets from UTC, so a date in '
                f"--where is read at {self.zone} unless it gives its own: 2024-05-31T00:00+02:00."
            )
        return self.words.note() if self.type == TEXT else None

    def from_text(self, cells: Array, decimal: str | None, source: str, lines: Ints) -> Array:
        values = self._parsed(cells, decimal) if self.type != TEXT else None
        if values is not None and (wider := _wider(self.type, values.type)) is not None:
            self.type = wider
            if getattr(values.type, "tz", None):
                self._zones |= spellings.offsets_of(cells)
            if wider in (INTEGER, FLOAT):
                self.words.numbers += len(values) - values.null_count
            return self._as_type(self._without_sentinels(values, self.zone))
        self.type = TEXT
        cells = spellings.trimmed(cells, self._missing)
        self.words.count(cells, decimal, source, lines)
        return cells

    def from_typed(self, values: Array) -> Array:
        """Parquet's types are taken at their word."""
        self.words.counting = False
        if zone := zone_name(getattr(values.type, "tz", None)):
            self._zones.add(zone)
        values = self._without_sentinels(values, zone)
        self.type = _wider(self.type, INTEGER if values.type == UNSIGNED else values.type) or TEXT
        if self.type == TEXT:
            text = values.cast(TEXT)
            return nulled(text, pc.is_in(text, value_set=strings(("", *self._own_missing))))
        return self._as_type(values)

    def _parsed(self, cells: Array, decimal: str | None) -> Array | None:
        """Clean cells take one cast; only others are tidied first."""
        if cells.null_count == len(cells):
            return pa.nulls(len(cells))
        if self.type == EMPTY or _is_number(self.type):
            digits = spellings.with_decimal_point(cells, decimal)
            numbers = spellings.as_numbers(digits, self.type)
            if numbers is None:
                cells = spellings.trimmed(cells, self._missing)
                if cells.null_count == len(cells):
                    return pa.nulls(len(cells))
                digits = spellings.plain_numbers(cells, decimal)
                numbers = spellings.as_numbers(digits, self.type)
            if numbers is not None:
                may_be_codes = self.type != FLOAT
                return None if may_be_codes and spellings.are_codes(digits, numbers) else numbers
        values = self._truths_or_times(cells)
        if values is None:
            values = self._truths_or_times(spellings.trimmed(cells, self._missing))
        return values

    def _truths_or_times(self, cells: Array) -> Array | None:
        truths = try_cast(cells, BOOLEAN)
        return spellings.as_times(cells) if truths is None else truths

    def _without_sentinels(self, values: Array, zone: str) -> Array:
        """In the values' own type, as a fit compares them: -999.9 is another number in float32."""
        if not self._own_missing or values.type in (EMPTY, BOOLEAN, TEXT):
            return values
        stored = np.asarray(to_stored(values))
        cells = duration_cells(stored) if values.type == DURATION else Cells(stored)
        missing = without_sentinels(cells, self._own_missing, zone).missing
        return values if missing is None else nulled(values, booleans(missing))

    def _as_type(self, values: Array) -> Array:
        self._has_gaps |= values.null_count > 0
        self._is_signed |= values.type == INTEGER
        self._is_huge |= values.type == UNSIGNED and try_cast(values, INTEGER) is None
        if values.type == (type := self.stored_type):
            return values
        if (
            widened := values.cast(FLOAT, safe=False) if type == FLOAT else try_cast(values, type)
        ) is None:
            raise DataError(
                f'column "{printable(self.name)}" has both nanoseconds and years outside 1678 to '
                f"2261. Give --text '{printable(self.name)}'"
            )
        return widened


def _is_number(type: Type) -> bool:
    return type in (INTEGER, UNSIGNED) or bool(pa.types.is_floating(type))


def _wider(old: Type, new: Type) -> Type | None:
    """The type that holds both, short of text. None holds times with a zone and without."""
    if old == new or EMPTY in (old, new):
        return new if old == EMPTY else old
    if _is_number(old) and _is_number(new):
        return FLOAT
    if pa.types.is_timestamp(old) and pa.types.is_timestamp(new) and bool(old.tz) == bool(new.tz):
        unit = old.unit if old.unit == new.unit else "ns"
        return pa.timestamp(unit, old.tz if old.tz == new.tz else "UTC")
    return None
