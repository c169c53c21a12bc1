"""astropy's tables and times, and the variables of xarray and netCDF4."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns import cf
from streamsim.tables.columns.derived import masked
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import Column, unreadable_column
from streamsim.tables.frames.libraries import pandas_column
from streamsim.tables.frames.ndarrays import array_column, array_table, as_array, mask_of


def astropy_columns(table: Any) -> Iterator[Column]:
    for name, values in table.columns.items():
        if hasattr(type(values), "jd1"):
            yield astropy_times(name, values)
        elif not isinstance(values, np.ndarray) or values.ndim > 2 or values.dtype.names:
            yield unreadable_column(
                name, "holds values that are neither numbers nor text", len(table)
            )
        elif values.ndim == 2:
            items = array_table(values, 0).columns
            yield from (replace(item, name=f"{name}_{at}") for at, item in enumerate(items))
        else:
            yield array_column(name, values)


def astropy_times(name: str, times: Any) -> Column:
    if hasattr(type(times), "to_timedelta") or type(times).__name__ == "TimeDelta":
        return replace(array_column(name, times.sec), kind="time")
    return array_column(name, (times if times.scale == "local" else times.utc).datetime64)


def variable_columns(dataset: Any) -> Iterator[Column]:
    """A row for each point on the dimensions that most variables have."""
    variables = {str(name): one for name, one in dataset.variables.items() if _dimensions(one)}
    coordinates = {
        *getattr(dataset, "coords", ()),
        *(d for v in variables.values() for d in _dimensions(v)),
    }
    counts = Counter(_dimensions(one) for name, one in variables.items() if name not in coordinates)
    usual = max(counts, key=lambda names: (counts[names], -len(names)), default=())
    for name, variable in variables.items():
        if _dimensions(variable) != usual:
            yield unreadable_column(name, f"lies on other dimensions than {', '.join(usual)}")
            continue
        column = variable_column(name, variable, flatten=True)
        is_spare = name in coordinates and column.kind == "number"
        yield replace(column, note=cf.COORDINATE_NOTE) if is_spare else column


def variable_column(name: str, variable: Any, flatten: bool = False) -> Column:
    """The values as the library hands them out, with the conventions that it leaves unapplied."""
    if not hasattr(variable, "ncattrs"):
        if not isinstance(variable.dtype, np.dtype):
            return pandas_column(name, variable.data)
        # xarray ignores valid ranges, and keeps them through arithmetic that outdates them.
        attributes = {k: v for k, v in variable.attrs.items() if not str(k).startswith("valid_")}
        values, enum = variable.values, (variable.encoding.get("dtype") or variable.dtype)
        enum = (getattr(enum, "metadata", None) or {}).get("enum")
    else:
        try:
            values = as_array(variable[...])
        except RuntimeError as error:
            raise DataError(f"the variable {name} cannot be read: {error}") from None
        attributes, enum = vars(variable), getattr(variable.datatype, "enum_dict", None)
        if variable.scale and not cf.SCALING.isdisjoint(attributes):
            attributes = {k: v for k, v in attributes.items() if k not in cf.PACKING}
        if values.dtype == "S1" and values.ndim > 1:
            values = cf.joined_characters(np.asarray(values))
    if flatten or (values.ndim == 2 and 1 in values.shape):
        values = values.reshape(-1)
    column = array_column(name, np.asarray(values))
    if not column.decode:
        column = cf.interpret(column, values.dtype, attributes, enum, values.dtype.itemsize > 2)
    return masked(column, ArrayStore(mask_of(values))) if np.any(mask_of(values)) else column


def _dimensions(variable: Any) -> tuple[str, ...]:
    if not hasattr(variable, "ncattrs"):
        return tuple(map(str, variable.dims))
    is_text = variable.dtype == "S1" and variable.ndim > 1  # the last one counts its characters
    return tuple(variable.dimensions[: -1 if is_text else None])
