"""What one thread keeps from read to read: open files, readers and buffers."""

import math
from collections.abc import Callable, Hashable
from typing import Any, Literal

import numpy as np


class Workspace:
    def __init__(self, compiled: bool = True) -> None:
        self.compiled = compiled
        """Whether readers may call kernels, which might have to be compiled first."""
        self._held: dict[Hashable, Any] = {}
        self._buffers: dict[Hashable, np.ndarray] = {}

    def hold[Held](self, key: Hashable, make: Callable[[], Held]) -> Held:
        """The thing under this key, made on first use and closed with the workspace."""
        if key not in self._held:
            self._held[key] = make()
        held: Held = self._held[key]
        return held

    def buffer(
        self, key: Hashable, shape: tuple[int, ...], dtype: np.dtype, order: Literal["C", "F"] = "C"
    ) -> np.ndarray:
        """An array over reused memory, since fresh pages cost as much as filling them."""
        size = math.prod(shape) * dtype.itemsize
        memory = self._buffers.get(key)
        if memory is None or len(memory) < size:
            memory = self._buffers[key] = np.empty(size, np.uint8)
        return np.ndarray(shape, dtype, memory.data, order=order)

    def close(self) -> None:
        """The workspace may be used again afterwards."""
        held, self._held, self._buffers = self._held, {}, {}
        for thing in reversed(list(held.values())):
            if hasattr(thing, "close"):
                thing.close()

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
