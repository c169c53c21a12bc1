"""What kernels can do beyond Numba's own Python. `intrinsics.py` has each one's machine code.

Lanes are 64 bytes of values that stay in vector registers, however wide the processor's are. They
can be added, subtracted and multiplied, by other lanes or by a number on their right.
"""

import os

import numpy as np

from streamsim.compiled.kernel import step
from streamsim.compiled.signature import Bytes, StridedMatrix

Lanes = np.ndarray
LANE_BYTES = 64
DOUBLES, SINGLES = LANE_BYTES // 8, LANE_BYTES // 4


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
    first, second = matrix[row : row + DOUBLES, column : column + 2].T.copy()
    return first, second


@step
def spread(value: np.floating) -> Lanes:
    return np.full(LANE_BYTES // value.itemsize, value)


@step
def read_at(file: int, out: Bytes, offset: int) -> int:
    return os.preadv(file, [out.data], offset)


@step
def copy(source: Bytes, target: Bytes, count: int) -> None:
    target[:count] = source[:count]
