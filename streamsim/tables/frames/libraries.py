"""Columns of pandas and polars, converted a block at a time and without Arrow's help."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamsim.tables.columns.cells import Cells, column_name, label_of, text_cells
from streamsim.tables.columns.limits import MAX_ID_DIGITS
from streamsim.tables.columns.stores import ArrayStore, Rows, Store, Wanted
from streamsim.tables.columns.table import Column, ColumnKind, matrix_columns, unreadable_column
from streamsim.tables.columns.times import zone_name
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.frames.arrow import arrow_column
from streamsim.tables.frames.ndarrays import array_column

# Up to here a frame of floats is taken as one matrix, even if that copies it: pandas needs longer
# to hand out a stream's small batch column by column.
_SMALL_FRAME_CELLS = 2**20


class _SeriesStore(Store):
    def __init__(self, series: Any, convert: Callable[[Any], Cells]) -> None:
        self.rows, self._series, self._convert = len(series), series, convert

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Cells:
        return self._convert(self._series[rows])


def pandas_columns(frame: Any) -> list[Column]:
    names = list(map(column_name, frame.columns.tolist()))
    if frame.size <= _SMALL_FRAME_CELLS and set(frame.dtypes.tolist()) == {np.dtype(float)}:
        matrix = frame.to_numpy()
        return matrix_columns(ArrayStore(matrix), matrix.dtype, len(names), names)
    return [pandas_column(name, pair[1]) for name, pair in zip(names, frame.items(), strict=True)]


def pandas_column(name: str, series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return array_column(name, series.to_numpy())
    values = series.array if hasattr(type(series), "array") else series
    if hasattr(values, "categories"):
        levels = pandas_column(name, values.categories)
        if levels.kind == "unreadable" or values.categories.inferred_type.startswith("mixed"):
            levels = array_column(name, list(map(label_of, values.categories)))
        decode = levels.all_cells().take
        return Column(name, "category", ArrayStore(values.codes), decode=decode, zone=levels.zone)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "") == "pyarrow":
        return arrow_column(name, values.__arrow_array__())
    if hasattr(dtype, "fill_value"):  # sparse
        like = array_column(name, np.asarray(values.sp_values))
        if like.kind != "number" or like.decode:
            return array_column(name, np.asarray(values))
        return Column(name, "number", _SeriesStore(values, _dense))
    if dtype.kind in "fiub":
        convert = partial(_pandas_numbers, bool(values.isna().any()))
        return Column(name, "number", _SeriesStore(values, convert))
    if dtype.kind == "M":  # with a time zone, which this turns into UTC
        times = array_column(name, values.to_numpy(f"datetime64[{dtype.unit}]"))
        return replace(times, zone=zone_name(dtype.tz))
    if hasattr(values, "to_timestamp"):
        return Column(name, "time", _SeriesStore(values, _pandas_periods))
    return Column(name, "text", _SeriesStore(values, _pandas_text))


def _dense(piece: Any) -> Cells:
    return Cells(np.asarray(piece))


def _pandas_numbers(has_missing: bool, piece: Any) -> Cells:
    dtype = getattr(piece.dtype, "numpy_dtype", np.dtype(float))
    missing = np.asarray(piece.isna()) if has_missing else None
    return Cells(piece.to_numpy(dtype, na_value=dtype.type(0)), missing)


def _pandas_periods(piece: Any) -> Cells:
    return Cells(piece.to_timestamp().to_numpy())


def _pandas_text(piece: Any) -> Cells:
    return text_cells(piece.to_numpy(object))


def polars_column(name: str, series: Any) -> Column:
    if getattr(series.dtype, "scale", None) == 0:  # whole decimals, such as IDs, keep their digits
        polars = sys.modules["polars"]
        last = str if (series.dtype.precision or 38) <= MAX_ID_DIGITS else series.dtype
        casts = (series.cast(whole, strict=False) for whole in (polars.Int64, polars.UInt64, last))
        series = next(cast for cast in casts if cast.null_count() == series.null_count())
    stored = type(series.dtype).__name__
    if series.dtype.is_numeric() or stored in ("Boolean", "Null"):
        convert = partial(_polars_numbers, series.null_count() > 0)
        return Column(name, "number", _SeriesStore(series, convert))
    if stored in ("Datetime", "Date", "Duration"):
        zone = zone_name(getattr(series.dtype, "time_zone", None))
        return Column(name, "time", _SeriesStore(series, _dense), zone=zone)
    kinds: dict[str, ColumnKind] = {"String": "text", "Categorical": "category", "Enum": "category"}
    if stored not in (*kinds, "Binary"):
        return unreadable_column(name, rows=len(series))
    return Column(name, kinds.get(stored, "text"), _SeriesStore(series, _polars_labels))


def _polars_numbers(has_missing: bool, piece: Any) -> Cells:
    if type(piece.dtype).__name__ in ("Decimal", "Null", "Int128", "UInt128"):
        piece = piece.cast(str).cast(float)  # through the digits, to the nearest float
    if not has_missing or piece.dtype.is_float():
        return Cells(piece.to_numpy())
    return Cells(piece.fill_null(strategy="zero").to_numpy(), piece.is_null().to_numpy())


def _polars_labels(piece: Any) -> Cells:
    return text_cells(piece.to_numpy())
