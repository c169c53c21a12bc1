"""NumPy arrays, memmaps and lists as tables and columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import Cells, is_absent, text_cells
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import (
    Column,
    Table,
    evident_response,
    matrix_columns,
    record_columns,
    typed_column,
)


def array_table(data: Any, rows_axis: int | None) -> Table:
    array = _as_array(data)
    if not array.dtype.names:
        return Table(_array_columns(array, rows_axis), named=False)
    columns = _field_columns(array)
    return Table(columns, response=evident_response(columns))


def array_column(name: str, values: Any) -> Column:
    array = _as_array(values)
    if array.ndim == 2 and 1 in array.shape:
        array = array[:, 0] if array.shape[1] == 1 else array[0]
    if array.ndim != 1:
        raise DataError(f"{name} must be one column, not an array of shape {array.shape}")
    return _with_objects(typed_column(name, ArrayStore(array), array.dtype), array)


def _field_columns(array: np.ndarray) -> list[Column]:
    if array.ndim != 1:
        raise DataError(f"an array of records must have 1 dimension, not {array.ndim}")
    columns = list(record_columns(ArrayStore(array), array.dtype))
    return [_with_objects(column, array) for column in columns]


def _array_columns(array: np.ndarray, rows_axis: int | None) -> list[Column]:
    if array.ndim not in (1, 2):
        raise DataError(f"it has {array.ndim} dimensions, where a table has 1 or 2")
    matrix = array[:, None] if array.ndim == 1 else array.T if rows_axis else array
    columns = matrix_columns(ArrayStore(matrix), matrix.dtype, matrix.shape[1])
    return [_with_objects(c, matrix) for c in columns] if matrix.dtype.hasobject else columns


def _as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ndarray) and type(data).__name__ == "MaskedArray":
        masked: Any = data
        return np.asarray(
            masked.astype(float if data.dtype.kind in "fiub" else object).filled(np.nan)
        )
    try:
        array = data if isinstance(data, np.memmap) else np.asarray(data)
    except ValueError:
        raise DataError("its rows differ in length") from None
    if array.ndim == 0:
        raise DataError(f"a {type(data).__name__} is no table. Give a path, an array or a frame")
    # NumPy would turn the numbers and NaNs in a list that also holds text into text.
    return np.array(data, object) if array.dtype.kind == "U" and array is not data else array


def _with_objects(column: Column, array: np.ndarray) -> Column:
    """A column of Python objects is of the kind of its first value."""
    values = column.within(array)
    if values.dtype != object:
        return column
    values = values if column.index is None else values[:, column.index]
    first = next((value for value in values if not is_absent(value)), 0.0)
    if isinstance(first, str | bytes):
        return replace(column, kind="text", decode=text_cells, note="")
    if hasattr(first, "isoformat"):
        return replace(column, kind="time", decode=text_cells, note="")
    if hasattr(first, "__float__") and not isinstance(first, np.ndarray):
        return replace(column, kind="number", decode=_ObjectNumbers(column.name), note="")
    return column


class _ObjectNumbers:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, values: np.ndarray) -> Cells:
        try:
            return Cells(np.array([np.nan if is_absent(v) else v for v in values], float))
        except (TypeError, ValueError):
            raise DataError(f"column {self._name} mixes numbers with other values") from None
