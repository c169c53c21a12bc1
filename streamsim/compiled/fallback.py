"""Kernels through Numba's public `njit` alone, for a Numba that `compiler.py` does not fit.

It is slower: it compiles in every process, and the primitives' lanes are small arrays.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numba

from streamsim.compiled.routine import NUMBA_OPTIONS, Routine


@functools.cache
def jitted(routine: Routine) -> Callable[..., Any]:
    return numba.njit(nogil=True, **NUMBA_OPTIONS)(routine.linked(jitted))


@functools.cache
def warn_once() -> None:
    warnings.warn(
        f"the fast route to machine code failed with Numba {numba.__version__}, so every run "
        "compiles slower kernels. Install streamsim again, to get a Numba that it was tested with",
        RuntimeWarning,
        stacklevel=1,
    )
