"""astropy's tables and times, and the variables of xarray and netCDF4."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns import cf
from streamsim.tables.columns.table import Column, unreadable_column
from streamsim.tables.frames.libraries import pandas_column
from streamsim.tables.frames.ndarrays import array_column, array_table


def astropy_columns(table: Any) -> Iterator[Column]:
    for name, values in table.columns.items():
        if hasattr(type(values), "jd1"):
            yield astropy_times(name, values)
        elif not isinstance(values, np.ndarray) or values.ndim > 2 or values.dtype.names:
            yield unreadable_column(name, rows=len(table))
        elif values.ndim == 2:
            items = array_table(values, 0).columns
            yield from (replace(item, name=f"{name}_{at}") for at, item in enumerate(items))
        else:
            yield array_column(name, values)


def astropy_times(name: str, times: Any) -> Column:
    if type(times).__name__ == "TimeDelta":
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
    """With the conventions that its library has not applied."""
    if hasattr(variable, "ncattrs"):
        values, attributes = _stored_values(name, variable), vars(variable)
        enum, has_default_fill = getattr(variable.datatype, "enum_dict", None), values.itemsize > 1
    elif isinstance(variable.dtype, np.dtype):
        # xarray ignores valid ranges, and keeps them through arithmetic that outdates them.
        attributes = {k: v for k, v in variable.attrs.items() if not str(k).startswith("valid_")}
        values, stored = variable.values, np.dtype(variable.encoding.get("dtype", variable.dtype))
        enum, has_default_fill = (stored.metadata or {}).get("enum"), values.dtype.kind == "f"
    else:
        return pandas_column(name, variable.data)
    column = array_column(name, values.reshape(-1) if flatten else values)
    return cf.interpret(column, values.dtype, attributes, enum, has_default_fill)


def _stored_values(name: str, variable: Any) -> np.ndarray:
    """Not unpacked by netCDF4, so that a variable reads as its file does."""
    masks, scales = variable.mask, variable.scale
    try:
        variable.set_auto_maskandscale(False)
        values = np.asarray(variable[...])
    except RuntimeError as error:
        raise DataError(f"the variable {name} cannot be read: {error}") from None
    finally:
        variable.set_auto_mask(masks)
        variable.set_auto_scale(scales)
    return cf.joined_characters(values) if values.dtype == "S1" and values.ndim > 1 else values


def _dimensions(variable: Any) -> tuple[str, ...]:
    if not hasattr(variable, "ncattrs"):
        return tuple(map(str, variable.dims))
    is_text = variable.dtype == "S1" and variable.ndim > 1  # the last one counts its characters
    return tuple(variable.dimensions[: -1 if is_text else None])
