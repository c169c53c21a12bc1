"""Reading scattered rows as few runs of consecutive ones."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from streamsim.numerics.arrays import Ints

_BATCH_BYTES = 2**20

ReadRuns = Callable[[Ints, Ints], np.ndarray]
"""Takes the first rows and the lengths of runs, and returns their rows one after another."""


def gather(rows: Ints, read_runs: ReadRuns, gap: int, row_bytes: int) -> np.ndarray:
    """Rows at most `gap` apart share a run. What lies between them is read and thrown away."""
    steps = np.diff(rows, prepend=rows[0] - gap - 1)
    # Where each row would land if all runs were read into one buffer.
    landing = np.cumsum(np.where(steps > gap, 1, steps)) - 1
    batch = landing // max(_BATCH_BYTES // row_bytes, 1)
    edges = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(rows)]
    out = None
    for start, stop in pairwise(edges):
        own = rows[start:stop]
        breaks = np.flatnonzero(steps[start + 1 : stop] > gap)
        firsts, lasts = own[np.append(0, breaks + 1)], own[np.append(breaks, -1)]
        runs = read_runs(firsts, lasts - firsts + 1)
        if out is None:
            out = np.empty((len(rows), *runs.shape[1:]), runs.dtype)
        # With any mode but "raise", take writes straight into `out`.
        runs.take(landing[start:stop] - landing[start], axis=0, out=out[start:stop], mode="clip")
    assert out is not None
    return out
