"""Times are held in UTC. A column's zone says how a date that the user types is meant."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from streamsim.files.cells import MISSING_INTEGER
from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import Cells, parse_duration, parse_number

_OFFSET = r"Z|[+-]\d\d(?::?\d\d)?"
_TIME = rf"(\d{{4}}(?:-\d\d){{0,2}})(?:[T ]([\d:.]+) ?({_OFFSET})?)?"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_PERIODS = {"Y": ("M", 12), "A": ("M", 12), "Q": ("M", 3), "W": ("D", 7), "min": ("m", 1)} | {
    unit: (unit, 1) for unit in ("M", "D", "h", "s", "ms", "us", "ns")
}


def zone_name(zone: Any) -> str:
    """An IANA name or +HH:MM, from any library's time zone or its name; "" for none."""
    for attribute in ("key", "zone", "_filename"):  # zoneinfo, pytz, dateutil
        zone = getattr(zone, attribute, None) or zone
    if isinstance(zone, tzinfo):
        return datetime(2000, 1, 1, tzinfo=zone).isoformat()[19:]
    return re.sub(r"^(dateutil/)?(.*zoneinfo/)?", "", zone or "")


def parse_time(text: str, zone: str) -> np.datetime64 | None:
    """The instant in UTC of a date or time on the clocks of `zone`, unless it has an offset."""
    if not (match := re.fullmatch(_TIME, text)):
        return None
    try:
        local = np.datetime64("T".join(filter(None, match.group(1, 2))))
        clock = local.astype("M8[s]").item().replace(tzinfo=zone_named(match[3] or zone or "Z"))
    except DataError:
        raise
    except ValueError, AttributeError:
        return None
    if clock.utcoffset() > clock.replace(fold=1).utcoffset():
        raise DataError(
            f"{text} came twice in {zone}. Add its offset from UTC, as in {clock.isoformat()}"
        )
    return local - np.timedelta64(int(clock.utcoffset().total_seconds()), "s")


def without_sentinels(cells: Cells, sentinels: Sequence[str], zone: str) -> Cells:
    """As `Cells.without`, and for times too. A bare number is no year."""
    values = cells.values
    if values.dtype.kind not in "mM":
        return cells.without(sentinels)
    missing = np.isnat(values)
    for text in sentinels:
        if (number := parse_number(text)) is not None:
            missing |= values.dtype == "m8[ns]" and values.view(np.int64) == number
        elif values.dtype.kind == "m" and (duration := parse_duration(text)) is not None:
            missing |= values == duration
        elif values.dtype.kind == "M" and (instant := parse_time(text, zone)) is not None:
            missing |= comparable(values, instant) == instant
    return cells.masked(missing)._replace(missing=missing)


def comparable(times: np.ndarray, instant: np.datetime64) -> np.ndarray:
    """NumPy compares in the finer unit, and in nanoseconds a date such as 9999-12-31 wraps."""
    is_far = not 1677 < instant.astype("M8[Y]").astype(int) + 1970 < 2262
    return times.astype(instant.dtype) if is_far and times.dtype == "M8[ns]" else times


def as_datetime64(value: Any) -> np.datetime64:
    """A date, or a time with or without a zone."""
    if getattr(value, "tzinfo", None):
        value = value.astimezone(UTC).replace(tzinfo=None)
    instant: np.datetime64 = np.datetime64(value, "us")
    return instant


def period_frequency(arrow_type: Any, metadata: dict[bytes, bytes] | None) -> str:
    """Of pandas' periods, or "". A field's metadata names their type until pandas registers it."""
    if getattr(arrow_type, "extension_name", None) == "pandas.period":
        return str(arrow_type.freq)
    if metadata and metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return ""


def period_starts(freq: str, ordinals: np.ndarray) -> Cells:
    """When pandas' periods begin. Those of an unusual frequency stay numbers."""
    missing = ordinals == MISSING_INTEGER
    name, _, end = freq.lstrip("0123456789").partition("-")
    if name not in _PERIODS:
        return Cells(ordinals, missing)
    # They count from the period that holds 1 January 1970, and are named for where they end.
    unit, length = _PERIODS[name]
    first = _DAYS.index(end) - 10 if name == "W" else _MONTHS.index(end or "DEC") - 11
    starts = (np.where(missing, 0, ordinals) * length + first).view(f"M8[{unit}]")
    return Cells(starts.astype(np.promote_types(starts.dtype, "M8[s]"))).masked(missing)


def zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        if re.fullmatch(_OFFSET, name):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except LookupError, ValueError, OSError:
        raise DataError(
            f'the time zone "{name}" is unknown. '
            "Give the time with its offset from UTC, as in 2024-05-31T00:00+09:00"
        ) from None
