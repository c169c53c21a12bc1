"""Whatever the user hands over, as a list of named tables."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.options import Selection
from streamsim.tables.columns.table import (
    Column,
    Table,
    evident_response,
)
from streamsim.tables.frames.libraries import frame_columns, library_of, series_column
from streamsim.tables.frames.ndarrays import array_column, array_table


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
    if isinstance(data, str | os.PathLike) or _is_h5py(data):
        from streamsim.tables.layouts.choice import hdf5_table  # streams need no h5py

        return hdf5_table(data, selection, needed)
    if isinstance(data, Mapping):
        columns = [vector_column(str(name), values) for name, values in data.items()]
    elif library_of(data) and hasattr(data, "columns"):
        columns = frame_columns(data)
    elif library_of(data):
        return Table([vector_column("x0", data)], named=False)
    else:
        return array_table(data, selection.rows_axis)
    return Table(columns, response=evident_response(columns))


def role_columns(arrays: Mapping[str, Any], table: Table) -> dict[str, Column]:
    """The arrays that fill roles, each named as a pandas or polars series is, or for its role."""
    columns = {}
    for role, values in arrays.items():
        if values is None:
            continue
        name = getattr(values, "name", None) if library_of(values) else None
        if not (name and isinstance(name, str)):
            name = role + "_" * any(column.name == role for column in table.columns)
        columns[role] = vector_column(name, values)
    return columns


def vector_column(name: str, values: Any) -> Column:
    if _is_h5py(values) or (library_of(values) and hasattr(values, "columns")):
        columns = open_table(values, Selection()).columns
        if len(columns) != 1:
            raise DataError(f"{name} must be one column, not {len(columns):,}")
        return replace(columns[0], name=name)
    return series_column(name, values) if library_of(values) else array_column(name, values)


def _is_h5py(data: Any) -> bool:
    return "h5py" in sys.modules and isinstance(data, sys.modules["h5py"].HLObject)


def _is_table(item: Any) -> bool:
    """Tells a list of tables from a list of rows."""
    if isinstance(item, np.ndarray):
        return item.ndim > 1 or bool(item.dtype.names)
    return isinstance(item, str | os.PathLike | Mapping) or _is_h5py(item) or bool(library_of(item))


def _name(data: Any, number: str) -> str:
    if isinstance(data, str | os.PathLike):
        return os.fsdecode(data)
    if _is_h5py(data):
        return str(data.file.filename) if data else "the dataset"
    noun = "table" if isinstance(data, Mapping) or hasattr(data, "columns") else "array"
    return f"{noun}{number}" if number else f"the {noun}"
