"""The netCDF and CF conventions for a variable: masked and packed values, flags and times."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamsim.files.cells import MISSING_INTEGER
from streamsim.tables.columns.cells import Cells, Coding, label_of, truth_cells
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.times import parse_time

COORDINATE_NOTE = "a coordinate; name it in -x to use it"
_PACKING = {"_FillValue", "missing_value", "valid_min", "valid_max", "valid_range"}
_PACKING |= {"scale_factor", "add_offset", "_Unsigned"}
ATTRIBUTES = _PACKING | {"units", "calendar", "dtype", "flag_values", "flag_masks", "flag_meanings"}
# What netCDF stores where nothing was written, if a variable names no fill value of its own.
DEFAULT_FILLS = {
    "i1": -127,
    "u1": 255,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.9692099683868690e36,
    "f8": 9.9692099683868690e36,
}
# Each unit as a count of ticks. A tick is coarse enough to absorb the rounding of stored floats.
_TICKS = {
    "d|days?": (86_400_000, "ms"),
    "h|hrs?|hours?": (3_600_000, "ms"),
    "mins?|minutes?": (60_000, "ms"),
    "s|secs?|seconds?": (10**6, "us"),
    "ms|msecs?|milliseconds?": (1000, "us"),
    "us|microseconds?": (1, "us"),
    "ns|nanoseconds?": (1, "ns"),
}
_SINCE = (
    r"(\w+) +since +(\d{1,4})-(\d\d?)-(\d\d?)(?:[T ]+(\d\d?)(?::(\d\d?)(?::(\d\d?)(\.\d+)?)?)?)?"
    r" *(?:Z|UTC|GMT|([+-]?)(\d\d?):?(\d\d)?)?"
)


def interpret(
    column: Column,
    stored: np.dtype,
    attributes: Mapping[str, Any],
    enum: Mapping[str, int] | None,
    has_default_fill: bool,
) -> Column:
    if stored.kind not in "fiu":
        return column
    packing = _packing(stored, attributes, has_default_fill)
    flags, meanings = (
        _numbers(attributes, "flag_values"),
        _text(attributes, "flag_meanings").split(),
    )
    pairs = list(enum.items()) if enum else []
    if len(flags) == len(meanings) > 0 and "flag_masks" not in attributes:
        pairs = list(zip(meanings, flags.tolist(), strict=True))
    if pairs:
        coding = Coding.of(pair for pair in pairs if pair[1] not in packing.marks)
        return replace(column, kind="category", decode=coding)
    if " since " in _text(attributes, "units"):
        return replace(column, kind="time", decode=_clock(packing, attributes) or packing)
    if _text(attributes, "dtype") == "bool" and _PACKING.isdisjoint(attributes):  # xarray's
        return replace(column, decode=truth_cells)
    is_plain = not has_default_fill and _PACKING.isdisjoint(attributes)
    return column if is_plain else replace(column, decode=packing)


def joined_characters(characters: np.ndarray) -> np.ndarray:
    """The text that runs along the last axis, without the blanks that Fortran pads it with."""
    joined = np.ascontiguousarray(characters).view(f"S{characters.shape[-1]}")[..., 0]
    return np.strings.rstrip(joined, b" ")


@dataclass(frozen=True)
class _Packing:
    """The marks and bounds apply to the stored values, before they are scaled."""

    dtype: np.dtype
    marks: tuple[Any, ...]
    least: np.ndarray
    most: np.ndarray
    scale: Any
    offset: Any

    def __call__(self, stored: np.ndarray) -> Cells:
        values = stored.astype(self.dtype, copy=False)
        missing = np.zeros(len(values), bool)
        for compare, limits in (
            (np.equal, self.marks),
            (np.less, self.least),
            (np.greater, self.most),
        ):
            for limit in limits:
                missing |= compare(values, limit)
        if (self.scale, self.offset) != (1, 0):
            with np.errstate(over="ignore"):  # of a fill value
                values = values * self.scale + self.offset
        return Cells(values, missing)


def _packing(stored: np.dtype, attributes: Mapping[str, Any], has_default_fill: bool) -> _Packing:
    unsigned = stored.kind == "i" and _text(attributes, "_Unsigned").lower() == "true"
    dtype = np.dtype(f"u{stored.itemsize}") if unsigned else stored
    scales, offsets = _numbers(attributes, "scale_factor"), _numbers(attributes, "add_offset")
    # Values are unpacked in the type of these two, as by every other reader.
    given = [one.dtype for one in (scales, offsets) if len(one)]
    unpacked = np.result_type(np.float32, *given).type if given else float
    scale, offset = unpacked([*scales, 1][0]), unpacked([*offsets, 0][0])

    def limits(name: str) -> np.ndarray:
        values = _numbers(attributes, name)
        with np.errstate(over="ignore"):
            same_kind = values.dtype.kind == stored.kind
            return values.astype(dtype) if same_kind and (unsigned or dtype.kind == "f") else values

    marks = [*limits("_FillValue"), *limits("missing_value")]
    if has_default_fill and "_FillValue" not in attributes and stored.str[1:] in DEFAULT_FILLS:
        marks.append(np.array(DEFAULT_FILLS[stored.str[1:]], stored).astype(dtype)[()])
    if stored.str[1:] == "i8":  # xarray's NaT
        marks.append(MISSING_INTEGER)
    bounds = limits("valid_range")
    ends = np.split(bounds, 2) if len(bounds) == 2 else [limits("valid_min"), limits("valid_max")]
    if given and scale and dtype.kind != "f" and any(len(e) and e.dtype.kind == "f" for e in ends):
        # Floats cannot be packed integers, so these bounds are in unpacked units.
        ends = [np.rint((end.astype(float) - offset) / scale) for end in ends][
            :: 1 if scale > 0 else -1
        ]
    return _Packing(dtype, tuple(marks), ends[0], ends[1], scale, offset)


@dataclass(frozen=True)
class _Clock:
    packing: _Packing
    origin: np.datetime64
    ticks: int
    tick: str

    def __call__(self, stored: np.ndarray) -> Cells:
        cells = self.packing(stored)
        missing = cells.is_missing() | (np.abs(cells.values.astype(float)) * self.ticks >= 2.0**63)
        counts = np.where(missing, 0, cells.values)
        whole = counts.astype(np.int64)
        ticks = whole * self.ticks + np.rint((counts - whole) * self.ticks).astype(np.int64)
        return Cells(self.origin + ticks.view(f"m8[{self.tick}]")).masked(missing)


def _clock(packing: _Packing, attributes: Mapping[str, Any]) -> _Clock | None:
    """None for units or a model's calendar that no real date corresponds to."""
    calendar = _text(attributes, "calendar").lower() or "standard"
    match = re.fullmatch(_SINCE, _text(attributes, "units").strip())
    if not match or calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        return None
    step = [step for names, step in _TICKS.items() if re.fullmatch(names, match[1].lower())]
    year, month, day, hour, minute, second, hours, minutes = (
        int(part or 0) for part in match.group(2, 3, 4, 5, 6, 7, 10, 11)
    )
    origin = parse_time(
        f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}"
        f"{(match[8] or '').rstrip('0').rstrip('.')}{match[9] or '+'}{hours:02}:{minutes:02}",
        "",
    )
    if origin is None or not step:
        return None
    if calendar != "proleptic_gregorian" and (year, month, day) < (1582, 10, 15):  # a Julian date
        century = (year - (month < 3)) // 100
        origin += np.timedelta64(century - century // 4 - 2, "D")
    return _Clock(packing, origin, *step[0])


def _numbers(attributes: Mapping[str, Any], name: str) -> np.ndarray:
    values = np.ravel(attributes.get(name, ()))
    return values if values.dtype.kind in "fiu" else np.empty(0)


def _text(attributes: Mapping[str, Any], name: str) -> str:
    return " ".join(map(label_of, np.ravel(attributes.get(name, ())).tolist()))
