"""The thread pool that a job's passes and fits share."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from streamsim.system.interrupts import kept_interrupts, raise_if_interrupted

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_REUSED_BYTES = 6 * 2**20
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def core_count() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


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
    token = _pool.set((_executor(os.getpid(), count), count) if count > 1 else None)
    try:
        with kept_interrupts(), _blas().limit(limits=1, user_api="blas"):
            yield
    finally:
        _pool.reset(token)


def _with_errors(errors: Any, work: Callable[[Item], Outcome], item: Item) -> Outcome:
    with np.errstate(**errors):
        return work(item)


def map_in_order(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """`map` on the pool, with only a few outcomes waiting at a time, so memory stays flat."""
    current = _pool.get()
    if current is None or (isinstance(items, list) and len(items) == 1):
        for item in items:
            raise_if_interrupted()
            yield work(item)
        return
    (pool, count), errors = current, np.geterr()
    running: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            raise_if_interrupted()
            running.append(pool.submit(_with_errors, errors, work, item))
            if len(running) > 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
