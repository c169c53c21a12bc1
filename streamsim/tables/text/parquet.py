"""Parquet's columns, in the few types that a table stores."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamsim.files.hdf5_table import CHUNK_ROWS
from streamsim.interface.errors import DataError, import_extra, printable
from streamsim.tables.columns.times import period_frequency, period_starts
from streamsim.tables.frames.arrow import whole_decimals
from streamsim.tables.text.arrow import Array, booleans, is_valid, pa, raw, try_cast
from streamsim.tables.text.delimited import RawBatch, batch_bytes
from streamsim.tables.text.spellings import BOOLEAN, DURATION, EMPTY, FLOAT, INTEGER, TEXT, UNSIGNED


def read_parquet(path: str) -> Iterator[RawBatch]:
    parquet = import_extra("pyarrow.parquet", "arrow")
    # Buffered, or each row group would be read whole. In nanoseconds, INT96 wraps after 2262.
    with parquet.ParquetFile(
        path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    ) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        rows = min(CHUNK_ROWS, 1 + batch_bytes(len(names)) // (8 * max(1, len(names))))
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        for batch in file.iter_batches(rows, columns=names, use_threads=False):
            if len(batch) and names:
                columns = list(map(_stored, batch.schema, batch.columns, strict=True))
                yield RawBatch(batch.schema.names, columns, index_columns=index)


def _stored(field: Any, values: Array) -> Array:
    frequency = period_frequency(values.type, field.metadata)
    storage = whole_decimals(getattr(values, "storage", values), ("uint64", "int64"))
    if getattr(values.type, "extension_name", None) == "arrow.bool8":
        storage = storage.cast(BOOLEAN)
    plain = _period_starts(storage, frequency) if frequency else _plain(storage)
    if plain is None:
        raise DataError(
            f'column "{printable(field.name)}" holds {values.type}, which is not '
            "numbers, text or times. Write the file without it"
        )
    return plain


def _period_starts(ordinals: Array, frequency: str) -> Array | None:
    valid = is_valid(ordinals)
    starts = period_starts(frequency, np.where(valid, raw(ordinals, np.int64), 0)).values
    if starts.dtype.kind != "M":
        return None
    unit = "ns" if starts.dtype == "M8[ns]" else "us"
    buffers = [booleans(valid).buffers()[1], pa.py_buffer(starts.astype(f"M8[{unit}]").view("i8"))]
    return pa.Array.from_buffers(pa.timestamp(unit), len(starts), buffers)


def _plain(values: Array) -> Array | None:
    type, types = values.type, pa.types
    if types.is_dictionary(type):
        return _plain(values.dictionary_decode())
    if type in (EMPTY, BOOLEAN, UNSIGNED) or types.is_floating(type):
        return values
    if types.is_integer(type):
        return values.cast(INTEGER)
    if types.is_decimal(type):
        return values.cast(TEXT).cast(FLOAT)  # the direct cast is not correctly rounded
    if types.is_duration(type):
        return values.cast(DURATION)
    if types.is_date(type):
        return values.cast(pa.timestamp("us"))
    if types.is_timestamp(type):
        return values.cast(pa.timestamp("ns" if type.unit == "ns" else "us", type.tz))
    return None if types.is_nested(type) else try_cast(values, TEXT)
