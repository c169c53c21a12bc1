"""A column's type, which widens as batches arrive."""

import re
from collections.abc import Sequence

import numpy as np

from streamsim.interface.errors import StreamsimError, printable
from streamsim.numerics.arrays import Ints
from streamsim.tables.text import spellings
from streamsim.tables.text.arrow import (
    Array,
    Type,
    booleans,
    nulled,
    pa,
    pc,
    raw,
    strings,
    try_cast,
)
from streamsim.tables.text.spellings import BOOLEAN, EMPTY, FLOAT, INTEGER, MISSING_WORDS, TEXT
from streamsim.tables.text.words import Words


class Column:
    def __init__(self, name: str, missing: Sequence[str], text: bool) -> None:
        self.name = name
        self.type: Type = TEXT if text else EMPTY
        self.words = Words(self.name, counting=not text)
        self._own_missing = ("", *missing)
        self._missing = (*MISSING_WORDS, *missing)
        self._sentinels = [float(word) for word in missing if re.match(spellings.NUMBER, word)]
        self._has_gaps = False

    def from_text(self, cells: Array, decimal: str | None, source: str, lines: Ints) -> Array:
        values = self._parsed(cells, decimal) if self.type != TEXT else None
        if values is not None and (wider := _wider(self.type, values.type)) is not None:
            self.type = wider
            if wider in (INTEGER, FLOAT):
                self.words.numbers += len(values) - values.null_count
            return self._as_type(values)
        self.type = TEXT
        cells = spellings.trimmed(cells, self._missing)
        self.words.count(cells, decimal, source, lines)
        return cells

    def from_typed(self, values: Array, source: str) -> Array:
        """Parquet's types are taken at their word."""
        plain = _plain(values)
        if plain is None:
            raise StreamsimError(
                f'{source}: column "{printable(self.name)}" holds {values.type}, which is not '
                "numbers, text or times. Write the file without it"
            )
        self.words.counting = False
        self.type = _wider(self.type, plain.type) or TEXT
        if self.type == TEXT:
            text = plain.cast(TEXT)
            return nulled(text, pc.is_in(text, value_set=strings(self._own_missing)))
        return self._as_type(plain)

    def _parsed(self, cells: Array, decimal: str | None) -> Array | None:
        """Clean cells take one cast; only others are tidied first."""
        if cells.null_count == len(cells):
            return pa.nulls(len(cells))
        if self.type in (EMPTY, INTEGER, FLOAT):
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

    def _as_type(self, values: Array) -> Array:
        if self._sentinels and values.type in (INTEGER, FLOAT):
            numbers = raw(values, np.int64 if values.type == INTEGER else np.float64)
            values = nulled(values, booleans(np.isin(numbers, self._sentinels)))
        self._has_gaps |= values.null_count > 0
        # Stored truth values have no way to be missing.
        is_float = self.type == EMPTY or (self.type == BOOLEAN and self._has_gaps)
        type = FLOAT if is_float else self.type
        return values if values.type == type else values.cast(type, safe=type != FLOAT)


def _wider(old: Type, new: Type) -> Type | None:
    """The type that holds both, short of text."""
    if old == new or EMPTY in (old, new):
        return new if old == EMPTY else old
    if {old, new} == {INTEGER, FLOAT}:
        return FLOAT
    if pa.types.is_timestamp(old) and pa.types.is_timestamp(new):
        return pa.timestamp("ns")
    return None


def _plain(values: Array) -> Array | None:
    """In one of the few types that a table stores."""
    type, types = values.type, pa.types
    if types.is_dictionary(type):
        return _plain(values.dictionary_decode())
    if type in (EMPTY, BOOLEAN):
        return values
    if types.is_integer(type) or (types.is_decimal(type) and type.scale == 0):
        whole = try_cast(values, INTEGER)
        return values.cast(TEXT) if whole is None else whole
    if types.is_decimal(type):
        return values.cast(TEXT).cast(FLOAT)  # the direct cast is not correctly rounded
    if types.is_floating(type):
        return values.cast(FLOAT)
    if types.is_duration(type):
        return values.cast(pa.duration("ns")).cast(INTEGER)
    if types.is_timestamp(type) or types.is_date(type):
        return values.cast(pa.timestamp("ns" if getattr(type, "unit", "") == "ns" else "us"))
    return None if types.is_nested(type) else try_cast(values, TEXT)
