"""Turning cells of text into numbers, truth values and times, as people spell them."""

import re
from collections.abc import Sequence

import numpy as np

from streamsim.tables.text.arrow import Array, Type, nulled, pa, pc, raw, strings, try_cast

MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"
OTHER_MARK = r"^[-+]?(\d*[.,]\d+|\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+,\d+)([eE][-+]?\d+)?$"
"""A number, had the decimal mark been another."""
LOOKALIKE = (
    r"^[-+(]?[$€£¥] ?-?[\d.,]+\)?$|^[-+]?[\d.,]+( ?[%$€£]|[ \x{a0}][\pL°][\pL/²³]{0,5}|-)$"
    r"|^[-+]?\d+[.,]\d+\pL{1,3}$|^\([\d.,]+\)$|^\d+[-/. ](\d+|\pL+)[-/. ]\d\d"
)
"""A number with a unit, or a date that `as_times` does not take."""
INTEGER, FLOAT, BOOLEAN, TEXT, EMPTY = pa.int64(), pa.float64(), pa.bool_(), pa.string(), pa.null()
UNSIGNED, DURATION = pa.uint64(), pa.duration("ns")
_TIMES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_SWAP_MARKS = bytes.maketrans(b".,", b",.")


def trimmed(cells: Array, missing: Sequence[str]) -> Array:
    """Without the spaces around each cell, which may have hidden a missing value."""
    bare = pc.utf8_trim_whitespace(cells)
    if bare.equals(cells):
        return cells
    return nulled(bare, pc.is_in(bare, value_set=strings(missing)))


def with_decimal_point(cells: Array, decimal: str | None) -> Array:
    if decimal != ",":
        return cells
    validity, offsets, data = cells.buffers()
    buffers = [validity, offsets, pa.py_buffer(data.to_pybytes().translate(_SWAP_MARKS))]
    return pa.Array.from_buffers(TEXT, len(cells), buffers, offset=cells.offset)


def plain_numbers(cells: Array, decimal: str | None) -> Array:
    """Trimmed cells without thousands separators. A comma is one only if `decimal` is known."""
    cells = pc.replace_substring(with_decimal_point(cells, decimal), "−", "-")
    separator = r"[ '’\x{a0}\x{202f}" + (",]" if decimal else "]")
    grouped = pc.match_substring_regex(
        cells, rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+(\.\d*)?$"
    )
    if grouped.true_count:
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, separator, ""), cells)
    return cells


def as_numbers(cells: Array, so_far: Type) -> Array | None:
    """Integers if possible, unless the column has had decimals."""
    numbers = None if so_far == FLOAT else try_cast(cells, INTEGER, likely=so_far == INTEGER)
    return try_cast(cells, FLOAT, likely=so_far == FLOAT) if numbers is None else numbers


def are_codes(cells: Array, numbers: Array) -> bool:
    """Whether whole numbers would lose leading zeros, or digits beyond 64 bits."""
    if numbers.type == FLOAT:
        if not (pc.max(pc.abs(numbers)).as_py() or 0) >= 2.0**63:
            return False
        return bool(pc.all(pc.ascii_is_decimal(cells)).as_py())
    offsets = raw(cells, np.int32, extra=1)
    first = np.frombuffer(cells.buffers()[2], np.uint8).take(offsets[:-1], mode="clip")
    return bool(((first == ord("0")) & (offsets[1:] - offsets[:-1] > 1)).any())


def as_times(cells: Array) -> Array | None:
    """In UTC where they have a zone. 01/02/2024 could be either of two days, so is no time."""
    times = _cast_times(cells)
    if times is None and pc.match_substring_regex(cells, r"^\d+[-/.]\d+[-/.]\d").false_count == 0:
        for pattern, replacement in (
            (r"^(\d{4})[/.](\d+)[/.](\d+)", r"\1-\2-\3"),
            (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1"),
            (r"^(\d{4})-(\d)-", r"\1-0\2-"),
            (r"^(\d{4}-\d\d)-(\d)\b", r"\1-0\2"),
            (r" ?UTC$", "Z"),
        ):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        times = _cast_times(cells)
    return times


def offsets_of(cells: Array) -> set[str]:
    """The offsets from UTC, as +HH:MM or UTC, of cells that are times with a zone."""
    ends = pc.utf8_slice_codeunits(pc.utf8_rtrim_whitespace(cells), -6).drop_null()
    ends = pc.replace_substring_regex(ends.unique(), r".*(Z|UTC)$", "+00").unique()
    found = (re.search(r"([-+]\d\d):?(\d\d)?$", end) for end in ends.to_pylist())
    offsets = {f"{match[1]}:{match[2] or '00'}" for match in found if match}
    return {"UTC" if offset[1:] == "00:00" else offset for offset in offsets}


def _cast_times(cells: Array) -> Array | None:
    for type in _TIMES:
        if (times := try_cast(cells, type)) is not None:
            return times
    return None
