"""How kernels are compiled: on first call, for one signature, cached on disk, without the GIL."""

import contextlib
import functools
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import numba
from numba.core import caching
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. Full fastmath would also remove the checks for NaN.
FASTMATH = {"contract", "reassoc", "nsz", "arcp"}
_FLAGS: dict[str, Any] = {"nogil": True, "fastmath": FASTMATH, "error_model": "numpy"}


def reads(dtype: Any, dimensions: int = 1, layout: str = "C") -> Any:
    """The type of an array that a kernel only reads. Layout "A" takes any strides."""
    return numba.types.Array(dtype, dimensions, layout, readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """The type of a contiguous array that a kernel fills."""
    return numba.types.Array(dtype, dimensions, "C")


def step(function: Function) -> Function:
    """A part of a kernel, compiled into the kernels that call it."""
    options = {
        "_nrt": False,
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        **_FLAGS,
    }
    return cast(Function, numba.njit(**options)(function))


def kernel(*argument_types: Any) -> Callable[[Function], Function]:
    """Compile for these types alone, so that no other dtype or layout compiles a second time."""

    def decorate(function: Function) -> Function:
        if numba.config.DISABLE_JIT:
            return function
        return cast(Function, Kernel(function, argument_types))

    return decorate


def start_numba() -> None:
    """Numba's own start-up, which would otherwise be timed as part of the first pass."""
    cpu_target.target_context.refresh()


class Kernel:
    """A function that is compiled, or loaded from the cache, when it is first called."""

    def __init__(self, function: Callable[..., Any], argument_types: tuple[Any, ...]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._types = function, argument_types
        self._compiled: Callable[..., Any] | None = None
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.load())(*arguments)

    def load(self) -> Callable[..., Any]:
        with self._lock:
            if self._compiled is None:
                # LLVM holds its thread for seconds; waiting for another one lets Ctrl-C through.
                outcome: Future[Callable[..., Any]] = Future()
                threading.Thread(target=self._compile, args=(outcome,), daemon=True).start()
                self._compiled = outcome.result()
            return self._compiled

    def _compile(self, outcome: Future[Callable[..., Any]]) -> None:
        try:
            dispatcher: Any = numba.njit(no_cfunc_wrapper=True, **_FLAGS)(self._function)
            with contextlib.suppress(RuntimeError):  # no folder to cache in: compile each run
                dispatcher._cache = _Cache(self._function)
            dispatcher.compile(self._types)
            dispatcher.disable_compile()
            outcome.set_result(dispatcher)
        except Exception as error:
            outcome.set_exception(error)


@functools.cache
def _kernel_sources_stamp() -> int:
    files = sorted([Path(__file__), *Path(__file__).parent.rglob("*kernels.py")])
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


class _SharedSteps:
    """Numba watches only a kernel's own file, but its steps may stand in another."""

    def get_source_stamp(self) -> int:
        return _kernel_sources_stamp()


class _ReadableWhenWarm:
    """Numba passes over a cache that it cannot write to, such as that of a read-only image."""

    def ensure_cache_path(self: Any) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):
            caching._CacheLocator.ensure_cache_path(self)


class _Chosen(_SharedSteps, _ReadableWhenWarm, caching.UserProvidedCacheLocator): ...


class _BesideSource(_SharedSteps, _ReadableWhenWarm, caching.InTreeCacheLocator): ...


class _InHome(_SharedSteps, _ReadableWhenWarm, caching.UserWideCacheLocator): ...


class _Locations(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar[Any] = [_Chosen, _BesideSource, _InHome]


class _Cache(caching.FunctionCache):
    _impl_class = _Locations

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)
