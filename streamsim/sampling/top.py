"""The bounded top-k behind the reservoir, the take-all rows and the priority draw."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamsim.numerics.arrays import Floats, Ints

Columns = Mapping[str, np.ndarray]

# Spare slots, as a share of `size`. They make the cost of finding a new cutoff constant per row.
_SLACK = 0.25
_MOVED_ROWS = 1024


class Top:
    """The rows whose key is above `cutoff`, which rises to the (size + 1)-th largest key.

    What is kept in the end does not depend on the order in which rows arrive or states merge.
    """

    def __init__(self, size: int, cutoff: float = 0.0) -> None:
        self.size, self.cutoff = size, cutoff
        self.clear()

    def clear(self) -> None:
        self._slots: dict[str, np.ndarray] = {"key": np.empty(0)}
        self._free = np.empty(0, np.int64)
        self._is_borrowed = False

    def twin(self) -> Top:
        """A copy whose changes leave this one as it is. It shares our rows until it drops some."""
        twin = Top(self.size, self.cutoff)
        twin._slots = self._slots | {"key": self._slots["key"].copy()}
        twin._free, twin._is_borrowed = self._free, True
        return twin

    def __len__(self) -> int:
        return int(np.count_nonzero(self._slots["key"] > self.cutoff))

    def add(self, key: Floats, columns: Columns) -> None:
        """Offer rows; those that stay are copied."""
        chosen = np.flatnonzero(key > self.cutoff)
        if len(self._slots) > 1 and not len(chosen):
            return
        if len(chosen) > len(self._free) or len(self._slots) == 1:
            self._grow(len(chosen), columns)
        if len(chosen) > len(self._free):
            self._raise_cutoff(key[chosen])
            self._free = np.flatnonzero(self._slots["key"] <= self.cutoff)
            if self._is_borrowed:
                self._slots = {name: column.copy() for name, column in self._slots.items()}
                self._is_borrowed = False
            chosen = chosen[key[chosen] > self.cutoff]
        slots, self._free = self._free[: len(chosen)], self._free[len(chosen) :]
        for name, column in {**columns, "key": key}.items():
            self._slots[name][slots] = column[chosen]

    def merge(self, other: Top) -> Top:
        """Take in another's rows, in place."""
        self.cutoff = max(self.cutoff, other.cutoff)
        if len(other._slots) > 1:
            self.add(other._slots["key"], other._slots)
        return self

    def remade(self, size: int, change: Callable[[dict[str, np.ndarray]], Columns]) -> Top:
        """A new one with the best `size` of our rows, which are changed a few at a time."""
        best = self.twin()
        best.size = size
        kept = best._kept()
        remade = Top(size, best.cutoff)
        for start in range(0, len(kept), _MOVED_ROWS):
            moved = kept[start : start + _MOVED_ROWS]
            columns = change({name: column[moved] for name, column in self._slots.items()})
            remade.add(columns["key"], columns)
        return remade

    def rows(self, prefix: str = "") -> dict[str, np.ndarray]:
        """A copy of the kept rows in order of `row`, with their `key`. Settles `cutoff`.

        Only the columns whose names begin with `prefix` are copied.
        """
        kept = self._kept()
        return {name: one[kept] for name, one in self._slots.items() if name.startswith(prefix)}

    def relabel(self, name: str, labels: Ints) -> None:
        """Each value of a column of positions becomes the label at that position."""
        if name in self._slots:
            self._slots[name] = labels[self._slots[name]]

    def pop_rows(self) -> dict[str, np.ndarray]:
        """`rows`, leaving none behind. Slots that were filled in order need no second copy."""
        kept, slots = self._kept(), self._slots
        self.clear()
        if (np.diff(kept) < 0).any() or not all(c.flags.writeable for c in slots.values()):
            return {name: column[kept] for name, column in slots.items()}
        for start in range(0, len(kept), _MOVED_ROWS):
            moved = kept[start : start + _MOVED_ROWS]
            stop = start + len(moved)
            if moved[-1] >= stop:  # otherwise they are in place already
                for column in slots.values():
                    column[start:stop] = column[moved]
        return {name: column[: len(kept)] for name, column in slots.items()}

    def _kept(self) -> Ints:
        self._raise_cutoff(np.empty(0))
        kept = np.flatnonzero(self._slots["key"] > self.cutoff)
        return kept[np.argsort(self._slots["row"][kept], kind="stable")] if len(kept) else kept

    def __getstate__(self) -> dict[str, Any]:
        """Only the kept rows travel between machines."""
        slots = self.rows()
        return vars(self) | {"_slots": slots, "_free": self._free[:0]}

    def _raise_cutoff(self, waiting: Floats) -> None:
        keys = np.concatenate([self._slots["key"], waiting])
        if len(keys) > self.size:
            keys.partition(len(keys) - self.size - 1)
            self.cutoff = max(self.cutoff, float(keys[-self.size - 1]))

    def _grow(self, wanted: int, columns: Columns) -> None:
        held, most = len(self._slots["key"]), self.size + int(_SLACK * self.size) + 1
        capacity = 4 * held + wanted
        if capacity >= most // 8:  # slots cost no memory until they are filled
            capacity = max(most, held)
        if capacity == held and len(self._slots) > 1:
            return
        for name, column in {**columns, "key": self._slots["key"]}.items():
            grown = np.zeros((capacity, *column.shape[1:]), column.dtype)
            grown[:held] = self._slots.get(name, column[:0])
            self._slots[name] = grown
        self._free = np.concatenate([self._free, np.arange(held, capacity)])
