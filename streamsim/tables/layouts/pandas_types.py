"""What pandas' two stores share: types that are stored as integers, zones, and encoded text."""

import re
from dataclasses import replace
from datetime import timedelta, timezone
from functools import partial
from typing import Any

import numpy as np

from streamsim.tables.columns.cells import Cells, time_cells, truth_cells
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.times import period_starts, zone_name
from streamsim.tables.layouts.pickles import Call

_PERIODS = {"MonthEnd": "M", "Day": "D", "Hour": "h", "Minute": "min", "Second": "s"}
_EPOCH_ORDINAL = 719_163


def with_recorded_type(column: Column, recorded: str, zone: Any = None, freq: Any = None) -> Column:
    """`recorded` is the name of the type that the column had in pandas."""
    if time := re.match(r"(datetime64|timedelta64)(?:\[(\w+))?", recorded):
        decode = partial(time_cells, dtype=f"{time[1]}[{time[2] or 'ns'}]")
        return replace(column, kind="time", decode=decode, zone=_zone(zone))
    if period := re.fullmatch(r"period\[(.+)]", recorded):
        return replace(column, kind="time", decode=partial(period_starts, period[1]))
    if isinstance(freq, Call):  # an index of periods
        decode = partial(period_starts, _PERIODS.get(freq.name, ""))
        return replace(column, kind="time", decode=decode)
    if recorded == "date":
        return replace(column, kind="time", decode=_date_cells)
    if recorded in ("datetime", "period"):
        return replace(column, kind="time")
    return replace(column, decode=truth_cells) if recorded == "bool" else column


def _zone(zone: Any) -> str:
    """A zone is stored by its name, or as a pickle of pytz, zoneinfo, dateutil or datetime."""
    if not isinstance(zone, Call):
        return zone_name(zone)
    match zone:
        case Call("timezone", [Call("timedelta", [days, seconds, *_]), *_]):
            return zone_name(timezone(timedelta(days, seconds)))
        case Call("FixedOffset", [minutes]):
            return zone_name(timezone(timedelta(minutes=minutes)))
        case Call("_UTC", _) | Call(_, [Call("tzutc", _), *_]):
            return "UTC"
    return zone_name(next((part for part in zone.arguments if isinstance(part, str)), zone.name))


def _date_cells(ordinals: np.ndarray) -> Cells:
    return time_cells(ordinals - _EPOCH_ORDINAL, "M8[D]")
