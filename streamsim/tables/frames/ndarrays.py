"""NumPy arrays, masked or not, memmaps and lists as tables and columns."""

from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import Cells, is_absent, text_cells
from streamsim.tables.columns.derived import masked
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import (
    Column,
    Table,
    evident_response,
    matrix_columns,
    record_columns,
    typed_column,
)
from streamsim.tables.columns.times import as_datetime64, zone_name


def array_table(data: Any, rows_axis: int | None) -> Table:
    array = as_array(data)
    if array.dtype.names:
        if array.ndim != 1:
            raise DataError(f"an array of records must have 1 dimension, not {array.ndim}")
        columns = _settled(list(record_columns(ArrayStore(array), array.dtype)), array)
        return Table(columns, response=evident_response(columns))
    if array.ndim > 2:
        raise DataError(f"it has {array.ndim} dimensions, where a table has 1 or 2")
    matrix = array[:, None] if array.ndim == 1 else array.T if rows_axis else array
    columns = matrix_columns(ArrayStore(matrix), matrix.dtype, matrix.shape[1])
    return Table(_settled(columns, matrix), named=False)


def array_column(name: str, values: Any) -> Column:
    array = as_array(values)
    if array.ndim == 2 and 1 in array.shape:
        array = array[:, 0] if array.shape[1] == 1 else array[0]
    if array.ndim != 1:
        raise DataError(f"{name} must be one column, not an array of shape {array.shape}")
    return _settled([typed_column(name, ArrayStore(array), array.dtype)], array)[0]


def as_array(data: Any) -> np.ndarray:
    """An array that still has its mask, if it had one."""
    is_list = isinstance(data, list | tuple)
    kinds = set(map(type, data)) if is_list else set()
    has_masks = any("Masked" in kind.__name__ for kind in kinds)
    try:
        if has_masks and any(map(np.ndim, data)):
            return np.ma.stack([np.ma.array(np.asarray(row), mask=mask_of(row)) for row in data])
        array = np.asanyarray([None if mask_of(v) else v for v in data] if has_masks else data)
    except ValueError:
        raise DataError("its rows differ in length") from None
    except TypeError:
        array = np.array(None)
    if array.ndim == 0:
        raise DataError(f"a {type(data).__name__} is no table. Give a path, an array or a frame")
    # NumPy would turn numbers and NaNs beside text into text, and the largest integers into floats.
    is_changed = array.dtype.kind in ("SUf" if kinds == {int} else "SU")
    return np.array(data, object) if is_list and is_changed and not has_masks else array


def mask_of(array: Any) -> Any:
    """NumPy's and astropy's masked arrays share this name. `mask` could be a record's field."""
    return getattr(array, "_mask", False)


def _settled(columns: list[Column], array: np.ndarray) -> list[Column]:
    """The columns with their masks, and with kinds for those that hold Python objects."""
    mask = mask_of(array)
    has_mask = isinstance(mask, np.ndarray) and mask.ndim > 0
    if not (has_mask or array.dtype.hasobject):
        return columns
    settled = []
    for column in columns:
        values = column.values_in(np.asarray(array))
        hidden = column.values_in(mask) if has_mask else np.zeros(0, bool)
        is_masked = hidden.ndim == 1 and hidden.any()
        if values.dtype == object:
            values = np.where(hidden, np.array(None), values) if is_masked else values
            column = _object_column(column.name, values)
        elif is_masked:
            own = typed_column(column.name, ArrayStore(values), values.dtype)
            column = masked(own, ArrayStore(hidden))
        settled.append(column)
    return settled


def _object_column(name: str, values: np.ndarray) -> Column:
    """A column of Python objects is of the kind of its first value."""
    column = typed_column(name, ArrayStore(values), values.dtype)
    present = (value for value in values.flat if not is_absent(value))
    first = next(present, 0.0)
    if isinstance(first, str | bytes):
        return replace(column, kind="text", decode=text_cells, note="")
    if isinstance(first, date | np.datetime64):
        zone = zone_name(getattr(first, "tzinfo", None))
        return replace(column, kind="time", decode=partial(_times, name), note="", zone=zone)
    if isinstance(first, timedelta | np.timedelta64):
        return replace(column, kind="time", decode=partial(_durations, name), note="")
    if hasattr(first, "isoformat"):
        return replace(column, kind="time", decode=text_cells, note="")
    if not hasattr(first, "__float__") or isinstance(first, np.ndarray | complex):
        return column
    is_exact = isinstance(first, int | np.generic)
    dtype = _common_type([first, *present]) if is_exact else np.dtype(float)
    if _is_whole_decimal(first) and all(map(_is_whole_decimal, rest := [first, *present])):
        dtype = _common_type(list(map(int, rest)))
    return replace(column, kind="number", decode=partial(_numbers, name, dtype), note="")


def _is_whole_decimal(value: Any) -> bool:
    return type(value).__name__ == "Decimal" and value.as_tuple().exponent == 0


def _common_type(numbers: list[Any]) -> np.dtype:
    """IDs keep their digits, and truths their labels."""
    kinds = set(map(type, numbers))
    if kinds == {int} and min(numbers) >= 0 and max(numbers).bit_length() == 64:
        return np.dtype(np.uint64)
    is_plain = all(issubclass(kind, int | np.number | np.bool_) for kind in kinds)
    dtype = np.array(numbers if is_plain else []).dtype
    return dtype if dtype.kind in "fiub" else np.dtype(float)


def _numbers(name: str, dtype: np.dtype, values: np.ndarray) -> Cells:
    try:
        missing = np.fromiter(map(is_absent, values), bool, len(values))
        return Cells(np.where(missing, 0, values).astype(dtype), missing)
    except TypeError, ValueError:
        raise DataError(f"column {name} mixes numbers with other values") from None


def _durations(name: str, values: np.ndarray) -> Cells:
    if not all(is_absent(v) or isinstance(v, timedelta | np.timedelta64) for v in values):
        raise DataError(f"column {name} mixes durations with other values")
    return Cells(np.array([None if is_absent(v) else v for v in values], "m8[us]"))


def _times(name: str, values: np.ndarray) -> Cells:
    if not all(is_absent(value) or isinstance(value, date | np.datetime64) for value in values):
        raise DataError(f"column {name} mixes times with other values")
    return Cells(np.array([None if is_absent(v) else as_datetime64(v) for v in values], "M8[us]"))
