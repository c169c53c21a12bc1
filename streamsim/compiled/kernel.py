"""Declaring and calling kernels.

Importing Numba takes longer than most fits do, and more memory. So it only compiles: the machine
code is cached, loaded by its back end llvmlite, and called through ctypes, which frees the GIL.
"""

import ctypes
import functools
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from streamsim.compiled.signature import ArrayKind, leaves

Function = TypeVar("Function", bound=Callable[..., Any])

_C_TYPES: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double, np.uint64: ctypes.c_uint64}
_loading = threading.Lock()


def step(function: Function) -> Function:
    """A part of a kernel, compiled into the kernels that call it."""
    vars(function)["is_step"] = True
    return function


def kernel(function: Function) -> Function:
    """Compiled for its annotations. It allocates nothing, and returns a count or nothing."""
    return (
        function if os.environ.get("NUMBA_DISABLE_JIT") == "1" else cast(Function, Kernel(function))
    )


class Kernel:
    """A function that is loaded from the cache, or compiled, when it is first called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.cached_in: Path | None = None
        self._function, self._kinds = function, list(leaves(function))
        self._arrays = [(at, *k) for at, k in enumerate(self._kinds) if isinstance(k, ArrayKind)]
        self._entry: Callable[..., int] | None = None

    def __call__(self, *arguments: Any) -> int:
        values: list[Any] = []
        for argument in arguments:
            values += argument if isinstance(argument, tuple) else (argument,)
        for at, dtype, dimensions, contiguous in self._arrays:
            array = values[at]
            if not (
                isinstance(array, np.ndarray)
                and array.dtype == dtype
                and array.ndim == dimensions
                and (not contiguous or array.flags.c_contiguous)
            ):
                raise TypeError(f"{self._function.__name__}: value {at} is no {self._kinds[at]}")
        count = (self._entry or self.load())(*values)
        if count < 0:
            raise RuntimeError(f"{self._function.__name__} raised an error; see NUMBA_DISABLE_JIT")
        return count

    def load(self) -> Callable[..., int]:
        from streamsim.compiled import cache

        with _loading:
            if self._entry is None:
                name = f"{self._function.__module__}.{self._function.__name__}"
                code, self.cached_in = cache.fetch(name, self._compile)
                c_types = (_C_TYPES.get(kind, ctypes.py_object) for kind in self._kinds)
                self._engine, address = cache.link(code)
                self._entry = ctypes.CFUNCTYPE(ctypes.c_int64, *c_types)(address)
            return self._entry

    def _compile(self) -> bytes:
        logging.getLogger("streamsim").info("compiling %s", self._function.__name__)
        from streamsim.compiled.compiler import machine_code

        def work() -> None:
            try:
                outcome.set_result(machine_code(self._function))
            except Exception as error:
                outcome.set_exception(error)

        # LLVM holds its thread for seconds; waiting for another one lets Ctrl-C through.
        outcome: Future[bytes] = Future()
        threading.Thread(target=work, daemon=True).start()
        return outcome.result()
