"""A number for each row that tells it from rows with other values, in any process."""

import hashlib
from collections.abc import Sequence

import numpy as np

from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.reading import Reading, needs_of
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.workspace import Workspace

_BLOCK_ROWS = 2**13
_FACTOR, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def fingerprints(columns: Sequence[Column], rows: int) -> np.ndarray:
    out, needs = np.zeros(rows, np.uint64), needs_of(columns)
    with Workspace() as workspace:
        for start in range(0, rows, _BLOCK_ROWS):
            block = slice(start, min(start + _BLOCK_ROWS, rows))
            reading, mixed = Reading(workspace, needs, block), out[block]
            for column in columns:
                mixed += _bits(reading.cells(column))
                mixed ^= mixed >> _HALF
                mixed *= _FACTOR
    return out


def digest(values: np.ndarray | bytes) -> bytes:
    return hashlib.sha256(values if isinstance(values, bytes) else values.data).digest()


def _bits(cells: Cells) -> np.ndarray:
    if cells.labels is not None:
        hashed = [digest(label.encode(errors="replace"))[:8] for label in cells.labels]
        return np.frombuffer(b"".join([*hashed, bytes(8)]), np.uint64)[cells.values]
    wide = np.float64 if cells.values.dtype.kind == "f" else np.int64
    bits = cells.values.astype(wide, copy=False).view(np.uint64)
    return bits if cells.missing is None else np.where(cells.missing, _FACTOR, bits)
