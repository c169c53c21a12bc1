"""The year, month, weekday and hour of times, on the clocks of their zone."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np

from streamsim.numerics.arrays import Ints
from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.times import zone_named

_HOUR, _DAY = 3600, 86_400
_ERA = 512 * _DAY
"""A zone's rules are looked up for so many seconds at a time."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = -719_000 * _DAY, 2_932_890 * _DAY  # of what Python's dates can hold
_OF_DAYS = {
    "year": lambda days: days.view("M8[D]").astype("M8[Y]").view(np.int64) + 1970,
    "month": lambda days: days.view("M8[D]").astype("M8[M]").view(np.int64) % 12 + 1,
    "weekday": lambda days: (days + 3) % 7,
}
CLOCK_PARTS = (*_OF_DAYS, "hour")


def clock_part(part: str, times: Cells, zone: str) -> Cells:
    missing = times.is_missing()
    if missing.all():
        return Cells(np.zeros(len(missing), np.int64), missing)
    seconds = _seconds(times.values)
    seconds[missing] = seconds[missing.argmin()]
    if zone:
        seconds += _offsets(seconds, zone)
    days = seconds // _DAY
    if part == "hour":
        return Cells(seconds // _HOUR - 24 * days, missing)
    first, last = days.min(), days.max()
    if last - first > len(days):
        return Cells(_OF_DAYS[part](days), missing)
    return Cells(_OF_DAYS[part](np.arange(first, last + 1)).take(days - first), missing)


def _seconds(times: np.ndarray) -> Ints:
    """Whole numbers divide several times faster than times are converted."""
    ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}.get(times.dtype.name[11:-1])
    if ticks and times.dtype.isnative:
        return times.view(np.int64) // ticks
    return times.astype("M8[s]").view(np.int64)


def _offsets(seconds: Ints, zone: str) -> Ints:
    eras = range(seconds.min() // _ERA, seconds.max() // _ERA + 1)
    present = eras if len(eras) < 100 else np.unique(seconds // _ERA).tolist()
    starts, offsets = np.array([rule for era in present for rule in _rules(zone, era)]).T
    return offsets[np.searchsorted(starts, seconds, "right") - 1]


@lru_cache(4096)
def _rules(zone: str, era: int) -> list[tuple[int, int]]:
    """From which second on each offset from UTC holds."""
    clocks = zone_named(zone)

    def offset(second: int) -> int:
        instant = _EPOCH + timedelta(seconds=min(max(second, _FIRST), _LAST))
        return int((instant.astimezone(clocks).utcoffset() or timedelta()).total_seconds())

    rules = [(era * _ERA, offset(era * _ERA))]
    for end in range(era * _ERA + _DAY, (era + 1) * _ERA + 1, _DAY):
        if (new := offset(end)) != rules[-1][1]:
            day = range(end - _DAY, end + 1)
            rules.append((day[bisect_left(day, True, key=lambda at: offset(at) == new)], new))
    return rules
