"""pyarrow, and ways in and out of its arrays.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas where it is installed, which
costs more time and memory than a small import. These functions go through the buffers.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamsim.files.cells import MISSING_INTEGER
from streamsim.files.hdf5_table import Coded
from streamsim.interface.errors import import_extra
from streamsim.numerics.arrays import Bools

arrow_csv: Any = import_extra("pyarrow.csv", "arrow")
pa: Any = import_extra("pyarrow", "arrow")
pc: Any = import_extra("pyarrow.compute", "arrow")

Array = Any
Batch = Any
Type = Any

_cast_options = functools.cache(pc.CastOptions.safe)


def strings(texts: Iterable[str]) -> Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def booleans(mask: Bools) -> Array:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits])


def nulled(array: Array, where: Array) -> Array:
    return pc.if_else(where, pa.nulls(len(array), array.type), array)


def try_cast(array: Array, type: Type, likely: bool = False) -> Array | None:
    options = _cast_options(type)
    try:
        if not likely:  # a cast that fails is slow, so fail on a few values if possible
            pc.call_function("cast", [array[:32]], options)
        return pc.call_function("cast", [array], options)
    except pa.ArrowInvalid:
        return None


def raw(array: Array, dtype: Any, extra: int = 0) -> np.ndarray:
    """The values (or, with one `extra`, a string array's offsets), arbitrary where null."""
    stop = array.offset + len(array) + extra
    return np.frombuffer(array.buffers()[1] or b"", dtype, stop)[array.offset :]


def is_true(array: Array) -> Bools:
    return _bits(array, 1) & is_valid(array)


def is_valid(array: Array) -> Bools:
    return _bits(array, 0) if array.null_count else np.ones(len(array), dtype=bool)


def to_stored(array: Array) -> np.ndarray | Coded:
    """As the HDF5 table takes it."""
    if array.type == pa.string():
        coded = array.dictionary_encode()
        return Coded(_filled(coded.indices, np.int32, -1), coded.dictionary.to_pylist())
    if array.type == pa.bool_():
        return is_true(array)
    if pa.types.is_floating(array.type):
        return _filled(array, np.dtype(f"f{array.type.byte_width}").type, np.nan)
    if array.type == pa.uint64():
        return raw(array, np.uint64)
    whole = _filled(array, np.int64, MISSING_INTEGER)
    return whole.view(f"M8[{array.type.unit}]") if pa.types.is_timestamp(array.type) else whole


def to_numpy(array: Array) -> np.ndarray:
    """As a stream takes it."""
    values = to_stored(array)
    if isinstance(values, Coded):
        return np.array([*values.labels, ""], object).take(values.codes)
    if array.null_count and values.dtype.kind in "ib":
        return np.ma.masked_array(values, ~is_valid(array))
    return values


def _filled(array: Array, dtype: type, missing: float) -> np.ndarray:
    values = raw(array, dtype)
    return np.where(is_valid(array), values, missing) if array.null_count else values


def _bits(array: Array, buffer: int) -> Bools:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)
    bits = np.unpackbits(packed, count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)
