"""What kernels can do beyond Numba's own Python. `intrinsics.py` has each one's machine code.
What stands here runs in Python, and under plain `njit`.

Lanes are 64 bytes of values that stay in vector registers, however wide the processor's are. They
can be added, subtracted and multiplied, by other lanes or by a number on their right.
"""

import ctypes
from typing import Any

import numpy as np

from streamsim.compiled.routine import step
from streamsim.compiled.signature import Bytes, StridedMatrix

Lanes = np.ndarray
LANE_BYTES = 64
DOUBLES, SINGLES = LANE_BYTES // 8, LANE_BYTES // 4
LARGEST_EXPONENT = 100.0

_pread = ctypes.CDLL(None).pread
_pread.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int64]
_pread.restype = ctypes.c_ssize_t


@step
def exp(x: Any) -> Any:
    """Clipped, so that sums of squares stay finite. Outside a kernel it takes arrays too."""
    return np.exp(np.minimum(np.maximum(x, -LARGEST_EXPONENT), LARGEST_EXPONENT))


@step
def log(x: Any) -> Any:
    """Of values above 0."""
    return np.log(x)


@step
def get(matrix: np.ndarray, row: int, column: int) -> Lanes:
    """The matrix's rows must be contiguous, here and in `put` and `pairs`."""
    return matrix[row, column : column + LANE_BYTES // matrix.itemsize].copy()


@step
def put(matrix: np.ndarray, row: int, column: int, lanes: Lanes) -> None:
    """Rounds doubles if the matrix holds singles."""
    matrix[row, column : column + len(lanes)] = lanes


@step
def pairs(matrix: StridedMatrix, row: int, column: int) -> tuple[Lanes, Lanes]:
    """Lanes down this column and the next."""
    block = matrix[row : row + DOUBLES]
    return block[:, column].copy(), block[:, column + 1].copy()


@step
def spread(value: np.floating) -> Lanes:
    return np.full(LANE_BYTES // np.asarray(value).itemsize, value)


@step
def read_at(file: int, out: Bytes, offset: int) -> int:
    return _pread(file, out.ctypes.data, len(out), offset)


@step
def copy(source: Bytes, target: Bytes, count: int) -> None:
    target[:count] = source[:count]
