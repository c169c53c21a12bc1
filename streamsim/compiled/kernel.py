"""Declaring and calling kernels.

Importing Numba takes longer than most fits do, and more memory. So it only compiles: the machine
code is cached, loaded by its back end llvmlite, and called through ctypes, which frees the GIL.
"""

import functools
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np

from streamsim.compiled.routine import Routine
from streamsim.compiled.signature import ArrayKind, leaves, regrouped
from streamsim.interface.errors import is_out_of_memory
from streamsim.system.interrupts import raise_if_interrupted

_loading = threading.Lock()


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compiled for its annotations. It allocates nothing, and returns a count or nothing."""
    return Kernel(Routine(function))


class Kernel:
    """A function that is loaded from the cache, or compiled, when it is first called."""

    def __init__(self, routine: Routine) -> None:
        functools.update_wrapper(self, routine.function)
        self.routine = routine
        self.cached_in: Path | None = None
        self.uncompiled: str | None = None
        """Why it was loaded without machine code of its own, if it was."""
        self._name, self._kinds = routine.function.__name__, list(leaves(routine.function))
        self._arrays = [(at, *k) for at, k in enumerate(self._kinds) if isinstance(k, ArrayKind)]
        self._entry: Callable[..., int] | None = None
        self._specialisations: dict[frozenset[Any], Kernel] = {}

    def specialised(self, **steps: Callable[..., Any]) -> Kernel:
        """The kernel in which, and in whose steps, these global names stand for these steps."""
        key = frozenset(steps.items())
        if key not in self._specialisations:
            routine = Routine(self.routine.function, {**self.routine.given, **steps})
            used = {
                name for part in routine.reached() for name in part.given.keys() & part.called()
            }
            for name, given in steps.items():
                if name not in used:
                    raise TypeError(f"{self._name} calls nothing named {name}")
                if not hasattr(given, "is_step") or given.__closure__:
                    raise TypeError(f"{name} must be a @step that is no closure")
            self._specialisations.setdefault(key, Kernel(routine))  # of two threads, one wins
        return self._specialisations[key]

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
                raise TypeError(f"{self._name}: value {at} is no {self._kinds[at]}")
        count = (self._entry or self.load())(*values)
        if count < 0:
            raise RuntimeError(f"{self._name} raised an error; see NUMBA_DISABLE_JIT")
        return count

    def load(self) -> Callable[..., int]:
        with _loading:
            self._entry = self._entry or self._best_entry()
            return self._entry

    def _best_entry(self) -> Callable[..., int]:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
            self.uncompiled = "NUMBA_DISABLE_JIT is set"
            return self._entry_to(self.routine.interpreted())
        try:
            from streamsim.compiled import cache, linker

            code, self.cached_in = cache.fetch(self.routine, linker.target(), self._compile)
            return linker.link(code, self._kinds)
        except Exception as error:  # a change to Numba's private parts can raise anything
            raise_if_interrupted()
            if is_out_of_memory(error):
                raise
            from streamsim.compiled import fallback

            fallback.warn_once()
            self.cached_in, self.uncompiled = None, f"{self._name} failed with {error!r:.200}"
            return self._entry_to(fallback.jitted(self.routine))

    def _entry_to(self, function: Callable[..., Any]) -> Callable[..., int]:
        return lambda *values: function(*regrouped(self.routine.function, iter(values))) or 0

    def _compile(self) -> bytes:
        logging.getLogger("streamsim").info("compiling %s", self._name)
        from streamsim.compiled.compiler import machine_code

        def work() -> None:
            try:
                outcome.set_result(machine_code(self.routine))
            except Exception as error:
                outcome.set_exception(error)

        # LLVM holds its thread for seconds; waiting for another one lets Ctrl-C through.
        outcome: Future[bytes] = Future()
        threading.Thread(target=work, daemon=True).start()
        raise_if_interrupted()
        return outcome.result()
