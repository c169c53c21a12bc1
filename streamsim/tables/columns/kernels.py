"""Turning a matrix that lies row by row into columns."""

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.signature import IntVector, Matrix

_ROWS = 64  # so many stay in the first-level cache


@kernel
def transpose(matrix: Matrix, columns: IntVector, out: Matrix) -> None:
    for start in range(0, len(matrix), _ROWS):
        rows = matrix[start : start + _ROWS]
        for at in range(len(columns)):
            j = np.uint64(columns[at])
            column = out[j, start:]
            for i in range(len(rows)):
                column[i] = rows[i, j]
