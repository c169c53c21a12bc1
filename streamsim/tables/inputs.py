"""Whatever the user hands over, as a list of named tables. Every entry point comes through here."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.options import Selection
from streamsim.tables.columns.cells import column_name
from streamsim.tables.columns.table import INDEX_NOTE, Column, Table, evident_response
from streamsim.tables.frames import scientific
from streamsim.tables.frames.arrow import arrow_columns, speaks_arrow
from streamsim.tables.frames.libraries import pandas_column, pandas_columns, polars_column
from streamsim.tables.frames.ndarrays import array_column, array_table

# By library and class, so that none has to be imported. A subclass counts as its ancestor.
_FRAMES: dict[str, Any] = {
    "pandas.DataFrame": pandas_columns,
    "polars.DataFrame": lambda frame: [polars_column(s.name, s) for s in frame.get_columns()],
    "polars.LazyFrame": lambda frame: _FRAMES["polars.DataFrame"](frame.collect()),
    "astropy.Table": scientific.astropy_columns,
    "xarray.Dataset": scientific.variable_columns,
    "netCDF4.Dataset": scientific.variable_columns,
}
_SERIES: dict[str, Any] = {
    "pandas.Series": pandas_column,
    "pandas.Index": pandas_column,
    "pandas.ExtensionArray": pandas_column,
    "polars.Series": polars_column,
    "astropy.TimeBase": scientific.astropy_times,
    "astropy.BaseColumn": array_column,
    "xarray.DataArray": scientific.variable_column,
    "xarray.Variable": scientific.variable_column,
    "netCDF4.Variable": scientific.variable_column,
}
_HDF5, _DASK = "h5py.HLObject", "dask"


def open_tables(
    data: Any, selection: Selection, needed: Sequence[str] = ()
) -> list[tuple[str, Table]]:
    """`needed` names columns that a model has, which may tell a file's tables apart."""
    if isinstance(data, list | tuple) and not data:
        raise StreamsimError("there is no data: the list is empty")
    several = isinstance(data, list | tuple) and _is_table(data[0])
    tables = []
    for number, item in enumerate(data if several else [data], 1):
        name = _name(item, f" {number}" if several and len(data) > 1 else "")
        with naming(name):
            tables.append((name, open_table(item, selection, needed)))
    return tables


def open_table(data: Any, selection: Selection, needed: Sequence[str] = ()) -> Table:
    known = _known_class(data)
    if isinstance(data, str | os.PathLike) or known == _HDF5:
        from streamsim.tables.layouts.choice import hdf5_table  # streams need no h5py

        if formula := selection.parsed:  # its names may tell the file's tables apart
            left = formula.response.walk() if formula.response else ()
            y = next((node.value for node in left if node.is_name), selection.y)
            selection, needed = replace(selection, formula=None, y=y), needed or formula.names
        return hdf5_table(data, selection, needed)
    if known == _DASK:
        return open_table(data.compute(), selection, needed)
    if known in _FRAMES:
        columns = list(_FRAMES[known](data))
    elif isinstance(data, Mapping):
        columns = [vector_column(column_name(name), values) for name, values in data.items()]
    elif known in _SERIES and len(data.shape) == 1:
        columns = [_SERIES[known]("", data)]
    elif speaks_arrow(data) and not known:
        columns = arrow_columns(data)
    else:
        return array_table(data, selection.rows_axis)
    if not columns:
        raise DataError("there are no columns")
    if len(columns) == 1 and not columns[0].name:
        return Table([replace(columns[0], name="x0")], named=False)
    for column in columns:  # pandas' name for its index, which other libraries pass on
        if column.name.startswith("__") and re.fullmatch(r"__index_level_\d+__", column.name):
            column.note = column.note or INDEX_NOTE
    return Table(columns, response=evident_response(columns))


def vector_column(name: str, values: Any) -> Column:
    """One column, from a vector or from a table that has only one."""
    return _vector(name, values)[0]


def role_columns(arrays: Mapping[str, Any], table: Table) -> dict[str, Column]:
    """The arrays that fill roles, each under its own name if it has one, or else its role's."""
    columns = {}
    for role, values in arrays.items():
        if values is not None:
            spare = role + "_" * any(column.name == role for column in table.columns)
            column, own_name = _vector(spare, values)
            columns[role] = replace(column, name=own_name) if own_name else column
    return columns


def _vector(name: str, values: Any) -> tuple[Column, str]:
    """The column under this name, and the name that it came with."""
    if isinstance(values, Column):
        return replace(values, name=name), ""
    known = _known_class(values)
    if known == _DASK:
        return _vector(name, values.compute())
    if known in _SERIES:
        own_name = values.name if hasattr(type(values), "name") else None
        return _SERIES[known](name, values), own_name if isinstance(own_name, str) else ""
    if not (known or speaks_arrow(values)):
        return array_column(name, values), ""
    table = open_table(values, Selection())
    if len(table.columns) != 1:
        raise DataError(f"{name} must be one column, not {len(table.columns):,}")
    return replace(table.columns[0], name=name), table.columns[0].name * table.named


def _known_class(data: Any) -> str:
    kind: Any = type(data)
    return _known_ancestor(kind)


@lru_cache(64)
def _known_ancestor(kind: Any) -> str:
    if hasattr(kind, "__dask_graph__") and kind.__module__.startswith("dask"):
        return _DASK
    names = (f"{one.__module__.partition('.')[0]}.{one.__name__}" for one in kind.__mro__)
    return next((name for name in names if name in (*_FRAMES, *_SERIES, _HDF5)), "")


def _is_table(item: Any) -> bool:
    """Tells a list of tables from a list of rows."""
    if isinstance(item, np.ndarray):
        return item.ndim > 1 or bool(item.dtype.names)
    is_known = bool(_known_class(item)) or speaks_arrow(item)
    return is_known or isinstance(item, str | os.PathLike | Mapping)


def _name(data: Any, number: str) -> str:
    if isinstance(data, str | os.PathLike):
        return os.fsdecode(data)
    if _known_class(data) == _HDF5:
        return str(data.file.filename) if data else "the dataset"
    is_array = isinstance(data, np.ndarray | list | tuple) or _known_class(data) in _SERIES
    noun = "array" if is_array else "table"
    return f"{noun}{number}" if number else f"the {noun}"
