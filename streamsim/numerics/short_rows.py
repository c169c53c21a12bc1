"""Rows that are as short as their terms: a category is one value, and a spline four."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations_with_replacement

import numpy as np

from streamsim.compiled.primitives import DOUBLES
from streamsim.numerics.arrays import Floats, Ints

SLOTS = DOUBLES // 2
"""In a kernel's lanes. A slot holds two sums side by side, which then cost one addition."""
_LEAST_SAVED, _PRODUCTS_A_COLUMN = 32, 16


def padded(count: int) -> int:
    return count + -count % SLOTS


@dataclass(frozen=True, eq=False)
class Layout:
    """What a short row's numbers mean: a cell of each coded group, their values, the dense ones.

    A row's cell names the columns that its values of that group belong to. The dense columns and
    the constant, which is column `width`, are a last group with only one cell.
    """

    width: int
    coded: tuple[Ints, ...]
    """For each group, [cell, value] gives the column."""
    dense: Ints

    @cached_property
    def groups(self) -> list[Ints]:
        return [*self.coded, np.append(self.dense, self.width)[None]]

    @cached_property
    def starts(self) -> list[int]:
        """Of each group among a row's values."""
        return list(accumulate((group.shape[1] for group in self.coded), initial=0))

    @property
    def values(self) -> int:
        return self.starts[-1] + len(self.dense)

    @property
    def size(self) -> int:
        return len(self.coded) + self.values

    @property
    def is_faster(self) -> bool:
        """Than dense rows, for sums with matrices."""
        is_shorter = self.width - self.values >= _LEAST_SAVED
        return is_shorter and self.values**2 <= _PRODUCTS_A_COLUMN * self.width

    @cached_property
    def by_value(self) -> list[Ints]:
        """The columns that each of a row's values may belong to."""
        return [columns for group in self.groups for columns in group.T][:-1]

    def split(self, x: Floats) -> tuple[Floats, Floats]:
        """The cells and the values."""
        return x[:, : len(self.coded)], x[:, len(self.coded) :]

    def spread(self, x: Floats) -> Floats:
        """The rows with all their columns."""
        full, row = np.zeros((len(x), self.width)), np.arange(len(x))[:, None]
        cells, values = self.split(x)
        for group, start, cell in zip(self.coded, self.starts, cells.T, strict=False):
            full[row, group[cell.astype(int)]] = values[:, start : start + group.shape[1]]
        full[:, self.dense] = values[:, self.starts[-1] :]
        return full

    def shortened(self, full: Floats) -> Floats:
        """The reverse of `spread`: each row takes the cell that holds its values."""
        row, is_set = np.arange(len(full))[:, None], full != 0
        cells = [
            is_set[:, group].sum(axis=2, dtype=np.uint16).argmax(axis=1) for group in self.coded
        ]
        values = [full[row, group[cell]] for group, cell in zip(self.coded, cells, strict=True)]
        return np.column_stack([*cells, *values, full[:, self.dense]])

    @cached_property
    def outline(self) -> Ints:
        """Of each group: its first value, their count, and its first slot in a row and a vector."""
        counts = [group.shape[1] for group in self.groups]
        in_row = [0, *accumulate(map(padded, counts))]
        in_vector = [0, *accumulate(len(g) * padded(g.shape[1]) for g in self.groups)]
        return np.array([self.starts, counts, in_row[:-1], in_vector[:-1]]).T.copy()

    @cached_property
    def vector_places(self) -> Ints:
        """The column of each slot of a vector. A spare slot's lies past the constant."""
        wide = (_widened(group, padded(group.shape[1]), self.width + 1) for group in self.groups)
        return np.concatenate([group.ravel() for group in wide])

    @cached_property
    def pairs(self) -> Ints:
        """Groups a and b, the slots from a cell of a to the next and of b, and the first slot.

        A matrix is held only where two groups' cells can meet, so a category's own is a diagonal.
        """
        found, start = [], 0
        by_count = sorted(range(len(self.groups)), key=lambda at: self.groups[at].shape[1])
        for a, b in combinations_with_replacement(by_count, 2):
            (cells, count), (others, more) = self.groups[a].shape, self.groups[b].shape
            cell = count * (padded(more) if more > 1 else 1)
            found.append([a, b, cell * others * (a != b), cell, start])
            start += padded(cell * others * (cells if a != b else 1))
        return np.array([*found, [0, 0, 0, 0, start]])

    @property
    def matrix_slots(self) -> int:
        return int(self.pairs[-1, -1])

    def vectors(self, slots: Floats) -> Floats:
        """The two vectors whose sums these are."""
        return np.stack(
            [np.bincount(self.vector_places, sums)[: self.width + 1] for sums in slots.T]
        )

    def matrices(self, slots: Floats) -> list[np.ndarray]:
        """The symmetric matrices whose sums these are."""
        (places, share), side = self._matrix_places(), self.width + 2
        halves = (np.bincount(places, sums * share, side**2).reshape(side, -1) for sums in slots.T)
        return [half[:-1, :-1] + half.T[:-1, :-1] for half in halves]

    def quadratic_form(self, matrix: Floats) -> Floats:
        """The slots whose products with a row's own sum to aᵀ·matrix·a."""
        places, share = self._matrix_places()
        return np.column_stack([2 * share * np.pad(matrix, (0, 1)).ravel()[places], 0 * share])

    def _matrix_places(self) -> tuple[Ints, Floats]:
        """Each slot's place in a matrix with a spare row and column, and ½ if it has a twin."""
        side = self.width + 2
        places, share = np.full(self.matrix_slots, side**2 - 1), np.ones(self.matrix_slots)
        for a, b, _, cell, start in self.pairs[:-1].tolist():
            down = side * self.groups[a][:, :, None]
            across = _widened(self.groups[b], cell // down.shape[1], side - 1)[:, None]
            own = (down + across if a == b else down[:, None] + across).ravel()
            places[start : start + len(own)] = own
            share[start : start + len(own)] = 0.5 if a == b else 1.0
        return places, share


def _widened(group: Ints, count: int, spare: int) -> Ints:
    return np.pad(group, ((0, 0), (0, count - group.shape[1])), constant_values=spare)
