"""The thread pool that a job's passes and fits share."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from streamsim.interface.errors import is_out_of_memory
from streamsim.system.interrupts import deferred_interrupts, kept_interrupts, raise_if_interrupted

_REUSED_BYTES = 6 * 2**20
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


class _Blas:
    """Its threads are the whole process's: the first job in lowers them, the last out restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: set[object] = set()

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def lower(self, job: object) -> None:
        with deferred_interrupts(), self._lock:
            if not self._jobs:
                self._limit = self._libraries.limit(limits=1)
                self._let_go()
            self._jobs.add(job)

    def restore(self, job: object) -> None:
        with self._lock:
            if self._jobs == {job}:
                self._limit.restore_original_limits()
                self._let_go()
            self._jobs.discard(job)

    def _let_go(self) -> None:
        """After one thread's change, threadpoolctl ignores the rest until it ends a `with`."""
        with self._libraries.limit():
            pass


_blas = _Blas()


@functools.cache
def _executor(process: int, count: int) -> ThreadPoolExecutor:
    """Kept between jobs: new threads share one core for longer than a stream's block takes."""
    return ThreadPoolExecutor(count, thread_name_prefix="streamsim")


@contextlib.contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Inside, `map_in_order` runs on `count` threads.

    BLAS gets one thread: more would oversubscribe the pool and make rounding depend on `count`.
    """
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh
    # pages for every temporary array, which takes longer than the arithmetic.
    np.empty(_REUSED_BYTES, np.uint8)
    job, outer_pool = object(), _pool.get()
    with kept_interrupts():
        try:
            _pool.set((_executor(os.getpid(), count), count) if count > 1 else None)
            _blas.lower(job)
            yield
        finally:
            with deferred_interrupts():
                _pool.set(outer_pool)
                _blas.restore(job)


def _with_errors[Item, Returned](
    errors: Any, work: Callable[[Item], Returned], item: Item
) -> Returned:
    with np.errstate(**errors):
        return work(item)


def _submit(pool: ThreadPoolExecutor, *task: Any) -> Future[Any]:
    try:
        with deferred_interrupts():  # the pool outlives the job, so it must stay in order
            return pool.submit(_with_errors, *task)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise MemoryError("no further thread can start; use fewer") from error
        raise


def map_in_order[Item, Returned](
    work: Callable[[Item], Returned], items: Iterable[Item]
) -> Iterator[Returned]:
    """`map` on the pool, with only a few outcomes waiting at a time, so memory stays flat."""
    current = _pool.get()
    if current is None or (isinstance(items, list) and len(items) == 1):
        for item in items:
            raise_if_interrupted()
            yield work(item)
        return
    (pool, count), errors = current, np.geterr()
    running: deque[Future[Returned]] = deque()
    try:
        for item in items:
            raise_if_interrupted()
            running.append(_submit(pool, errors, work, item))
            if len(running) > 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
