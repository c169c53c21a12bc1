"""What pandas' two stores share: types that are stored as integers, and the index."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from streamsim.tables.columns.cells import Cells, time_cells
from streamsim.tables.columns.table import Column

INDEX_NOTE = "the frame's index; name it in -x to use it"


def with_recorded_type(column: Column, recorded: str) -> Column:
    """`recorded` is the name of the type that the column had in pandas."""
    time = re.match(r"(datetime64|timedelta64)(?:\[(\w+))?", recorded)
    if time:
        decode = partial(time_cells, dtype=f"{time[1]}[{time[2] or 'ns'}]")
        return replace(column, kind="time", decode=decode)
    if recorded in ("date", "datetime", "period"):
        return replace(column, kind="time")
    return replace(column, decode=_truth_cells) if recorded == "bool" else column


def _truth_cells(values: np.ndarray) -> Cells:
    return Cells(values != 0)
