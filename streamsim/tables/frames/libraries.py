"""Columns of pandas, polars and Arrow, converted a block at a time and never whole."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamsim.tables.columns.cells import Cells, Coding, joined_levels, label_of, text_cells
from streamsim.tables.columns.stores import ArrayStore, Rows, Store, Wanted
from streamsim.tables.columns.table import Column, Kind, matrix_columns, typed_column
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.frames.ndarrays import array_column

# Up to here a frame of floats is taken as one matrix, even if that copies it: pandas needs longer
# to hand out a stream's small batch column by column.
_SMALL_FRAME_CELLS = 2**20


class _SeriesStore(Store):
    def __init__(self, series: Any, convert: Callable[[Any, Rows], Cells]) -> None:
        self.rows, self._series, self._convert = len(series), series, convert

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Cells:
        return self._convert(self._series, rows)


def library_of(data: Any) -> str | None:
    """Tells the libraries' objects, and their subclasses, apart without importing them."""
    for ancestor in type(data).__mro__:
        library = ancestor.__module__.partition(".")[0]
        if library in _SERIES_COLUMNS:
            return library
    return None


def frame_columns(frame: Any) -> list[Column]:
    library = library_of(frame)
    if library == "pyarrow":
        return list(map(_arrow_column, frame.schema.names, frame.columns))
    if library == "polars":
        frame = frame.collect() if hasattr(frame, "collect") else frame
        return [_polars_column(series.name, series) for series in frame.get_columns()]
    names = [
        joined_levels(name) if isinstance(name, tuple) else str(name)
        for name in frame.columns.tolist()
    ]
    if frame.size <= _SMALL_FRAME_CELLS and set(frame.dtypes.tolist()) == {np.dtype(float)}:
        matrix = frame.to_numpy()
        return matrix_columns(ArrayStore(matrix), matrix.dtype, len(names), names)
    return [_pandas_column(name, pair[1]) for name, pair in zip(names, frame.items(), strict=True)]


def series_column(name: str, series: Any) -> Column:
    return _SERIES_COLUMNS[library_of(series) or ""](name, series)


def _converted(name: str, kind: Kind, series: Any, convert: Callable[[Any, Rows], Cells]) -> Column:
    note = "holds values that are neither numbers nor text" if kind == "unreadable" else ""
    return Column(name, kind, _SeriesStore(series, convert), note=note)


def _pandas_column(name: str, series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return array_column(name, series.to_numpy())
    values = getattr(series, "array", series)
    if hasattr(values, "categories"):
        coding = Coding(tuple(map(label_of, values.categories)))
        return Column(name, "category", ArrayStore(values.codes), decode=coding)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", "") == "pyarrow":
        return _arrow_column(name, values.__arrow_array__())
    if dtype.kind in "fiub":
        return _converted(name, "number", values, _pandas_numbers)
    if dtype.kind == "M":  # with a time zone, which this turns into UTC
        times = values.to_numpy(f"datetime64[{dtype.unit}]")
        return typed_column(name, ArrayStore(times), times.dtype)
    return _converted(name, "text" if dtype.type is str else "time", values, _pandas_text)


def _pandas_numbers(values: Any, rows: Rows) -> Cells:
    piece = values[rows]
    missing = np.asarray(piece.isna())
    if not hasattr(piece.dtype, "numpy_dtype"):  # sparse
        return Cells(np.asarray(piece, float))
    dtype = piece.dtype.numpy_dtype
    return Cells(piece.to_numpy(dtype, na_value=dtype.type(0)), missing if missing.any() else None)


def _pandas_text(values: Any, rows: Rows) -> Cells:
    return text_cells(values[rows].to_numpy(object))


def _arrow_column(name: str, array: Any) -> Column:
    from pyarrow import types

    stored = array.type
    kind: Kind = "unreadable"
    if types.is_floating(stored) or types.is_integer(stored) or types.is_boolean(stored):
        return _converted(name, "number", array, _arrow_numbers)
    if types.is_decimal(stored) or types.is_null(stored):
        return _converted(name, "number", array, _arrow_decimals)
    if types.is_timestamp(stored) or types.is_date(stored) or types.is_duration(stored):
        return _converted(name, "time", array, _arrow_times)
    if types.is_dictionary(stored):
        kind = "category"
    elif str(stored).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        kind = "text"
    return _converted(name, kind, array, _arrow_labels)


def _arrow_rows(array: Any, rows: Rows) -> Any:
    if isinstance(rows, slice):
        piece = array if rows.stop - rows.start == len(array) else array[rows]
    else:
        # Taking from a chunked array joins its chunks first, so narrow it down.
        first, last = (int(rows[0]), int(rows[-1])) if len(rows) else (0, 0)
        piece = _without_views(array[first : last + 1]).take(rows - first)
    if not hasattr(piece, "chunks"):
        return piece
    return piece.chunk(0) if piece.num_chunks == 1 else piece.combine_chunks()


def _without_views(array: Any) -> Any:
    """Few of Arrow's functions take string views."""
    return array.cast("large_binary") if str(array.type).endswith("_view") else array


def _arrow_numbers(array: Any, rows: Rows) -> Cells:
    piece = _arrow_rows(array, rows)
    if not piece.null_count:
        return Cells(piece.to_numpy(zero_copy_only=False))
    filled = piece.fill_null(False if piece.type == "bool" else 0)
    return Cells(*(part.to_numpy(zero_copy_only=False) for part in (filled, piece.is_null())))


def _arrow_decimals(array: Any, rows: Rows) -> Cells:
    return Cells(_arrow_rows(array, rows).cast("float64").to_numpy(zero_copy_only=False))


def _arrow_times(array: Any, rows: Rows) -> Cells:
    return Cells(_arrow_rows(array, rows).to_numpy(zero_copy_only=False))


def _arrow_labels(array: Any, rows: Rows) -> Cells:
    coded = _without_views(_arrow_rows(array, rows)).dictionary_encode()
    words = text_cells(np.array(coded.dictionary.to_pylist(), object))
    codes = coded.indices.cast("int64").fill_null(-1).to_numpy()
    return words._replace(values=np.append(words.values, -1)[codes])


def _polars_column(name: str, series: Any) -> Column:
    stored = type(series.dtype).__name__
    if series.dtype.is_numeric() or stored in ("Boolean", "Null"):
        return _converted(name, "number", series, _polars_numbers)
    if stored in ("Datetime", "Date", "Duration"):
        return _converted(name, "time", series, _polars_times)
    kinds: dict[str, Kind] = {"String": "text", "Categorical": "category", "Enum": "category"}
    return _converted(name, kinds.get(stored, "unreadable"), series, _polars_labels)


def _polars_numbers(series: Any, rows: Rows) -> Cells:
    piece = series[rows]
    if type(piece.dtype).__name__ in ("Decimal", "Null", "Int128"):
        piece = piece.cast(float)
    if not piece.null_count():
        return Cells(piece.to_numpy())
    return Cells(piece.fill_null(strategy="zero").to_numpy(), piece.is_null().to_numpy())


def _polars_times(series: Any, rows: Rows) -> Cells:
    return Cells(series[rows].to_numpy())


def _polars_labels(series: Any, rows: Rows) -> Cells:
    return text_cells(series[rows].cast(str).to_numpy())


_SERIES_COLUMNS = {"pandas": _pandas_column, "pyarrow": _arrow_column, "polars": _polars_column}
