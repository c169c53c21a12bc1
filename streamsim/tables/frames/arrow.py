"""Columns of Arrow, and of whatever speaks its C interface, converted a block at a time."""

import contextlib
from bisect import bisect_left, bisect_right
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError, import_extra
from streamsim.tables.columns.cells import Cells, text_cells
from streamsim.tables.columns.limits import MAX_ID_DIGITS
from streamsim.tables.columns.stores import Rows, Store, Wanted
from streamsim.tables.columns.table import INDEX_NOTE, Column, ColumnKind, unreadable_column
from streamsim.tables.columns.times import period_frequency, period_starts, zone_name
from streamsim.tables.columns.workspace import Workspace


def speaks_arrow(data: Any) -> bool:
    return hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "__arrow_c_array__")


def arrow_columns(data: Any) -> list[Column]:
    """A table's columns, or an array as one column without a name. A stream is read to its end."""
    pa = import_extra("pyarrow", "arrow")
    schema = getattr(data, "schema", None) if type(data).__module__.startswith("pyarrow") else None
    if isinstance(data, pa.Table | pa.RecordBatch):
        fields, arrays = data.schema, data.columns
    else:
        try:
            is_stream = hasattr(data, "__arrow_c_stream__")
            whole = pa.chunked_array(data if is_stream else [pa.array(data)])
        except (pa.ArrowException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"its Arrow stream cannot be read: {reason}") from None
        if not pa.types.is_struct(whole.type):
            return [arrow_column("", whole)]
        fields, arrays = whole.type, whole.flatten()
    index = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", [])
    columns = [arrow_column(f.name, a, f.metadata) for f, a in zip(fields, arrays, strict=True)]
    return [replace(c, note=c.note or INDEX_NOTE) if c.name in index else c for c in columns]


def arrow_column(name: str, array: Any, metadata: dict[bytes, bytes] | None = None) -> Column:
    stored = (array := whole_decimals(array)).type
    if freq := period_frequency(stored, metadata):
        return Column(name, "time", _ArrowStore(array, freq))
    is_bool8 = getattr(stored, "extension_name", None) == "arrow.bool8"
    is_category = str(stored).startswith("dictionary")
    if is_category or str(stored).startswith("run_end"):
        stored = stored.value_type
    kind = _kind("bool" if is_bool8 else str(getattr(stored, "storage_type", stored)))
    if kind is None:
        return unreadable_column(name, rows=len(array))
    zone = zone_name(getattr(stored, "tz", None)) if kind == "time" else ""
    return Column(name, "category" if is_category else kind, _ArrowStore(array), zone=zone)


def whole_decimals(array: Any, types: tuple[str, str] = ("int64", "uint64")) -> Any:
    """Decimals without a fraction as integers, or else as text, so that IDs keep their digits."""
    if getattr(array.type, "scale", None) != 0:
        return array
    digits = array.cast("string")
    for whole in types:
        with contextlib.suppress(ValueError):
            return digits.cast(whole)
    return digits if array.type.precision <= MAX_ID_DIGITS else array


@lru_cache(64)
def _kind(name: str) -> ColumnKind | None:
    name = name.removeprefix("large_")
    if name.startswith(("int", "uint", "float", "halffloat", "double", "decimal", "bool", "null")):
        return "number"
    if name.startswith(("timestamp", "date", "duration")):
        return "time"
    return "text" if name.startswith(("string", "binary")) else None


class _ArrowStore(Store):
    def __init__(self, array: Any, freq: str = "") -> None:
        self.rows, self._freq, self._has_nulls = len(array), freq, array.null_count > 0
        self._chunks = getattr(array, "chunks", [array]) or [array.combine_chunks()]
        self._edges = [0, *accumulate(map(len, self._chunks))]

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Cells:
        pieces = self._pieces(rows) or [_plain(self._chunks[0][:0])]
        if len(pieces) > 1:  # each chunk may have a dictionary of its own
            from pyarrow import concat_arrays

            pieces = [concat_arrays([_spelled_out(piece) for piece in pieces])]
        cells = _cells(pieces[0])
        if self._freq:
            return period_starts(self._freq, cells.values).masked(cells.is_missing())
        # Every block of a column must come out in the same type.
        is_whole = cells.missing is None and cells.values.dtype.kind in "ub"
        return cells.masked(cells.is_missing()) if is_whole and self._has_nulls else cells

    def _pieces(self, rows: Rows) -> list[Any]:
        edges = self._edges
        pieces: list[Any] = []
        if isinstance(rows, slice):
            for at in range(bisect_right(edges, rows.start) - 1, bisect_left(edges, rows.stop)):
                chunk, start, stop = self._chunks[at], rows.start - edges[at], rows.stop - edges[at]
                is_whole = start <= 0 and stop >= len(chunk)
                pieces.append(_plain(chunk if is_whole else chunk[max(start, 0) : stop]))
            return pieces
        cuts = np.searchsorted(rows, edges)
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            own = rows[cuts[at] : cuts[at + 1]] - edges[at]
            pieces.append(_plain(self._chunks[at][own[0] : own[-1] + 1]).take(own - own[0]))
        return pieces


def _plain(piece: Any) -> Any:
    """In a type that Arrow's functions take."""
    name = str(piece.type)
    if name.startswith("run_end"):
        from pyarrow.compute import run_end_decode

        return run_end_decode(piece)
    if name.startswith("extension"):
        return piece.storage.cast("bool") if "bool8" in name else _plain(piece.storage)
    return piece.cast("large_binary") if name.endswith("_view") else piece


def _spelled_out(piece: Any) -> Any:
    return _plain(piece.dictionary).take(piece.indices) if hasattr(piece, "indices") else piece


def _cells(piece: Any) -> Cells:
    name = str(piece.type)
    if _kind(name) == "text" or name.startswith("dictionary"):
        coded = piece if hasattr(piece, "indices") else piece.dictionary_encode()
        words = _plain(coded.dictionary)
        is_text = _kind(str(words.type)) == "text"
        levels = text_cells(np.array(words.to_pylist(), object)) if is_text else _cells(words)
        codes = coded.indices.cast("int64")
        return levels.take((codes.fill_null(-1) if codes.null_count else codes).to_numpy())
    if name.startswith(("decimal", "null")):
        # Through their digits, since the direct cast is not to the nearest float: 0.35 misses.
        piece = piece.cast("string").cast("float64")
    elif piece.null_count and name.startswith(("int", "uint", "bool")):
        filled = piece.fill_null(False if name == "bool" else 0)
        return Cells(*(part.to_numpy(zero_copy_only=False) for part in (filled, piece.is_null())))
    return Cells(piece.to_numpy(zero_copy_only=False))
