"""How a column's numbers or codes become columns of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from streamsim.numerics.arrays import Bools, Floats
from streamsim.tables.columns.cells import Cells


@dataclass(frozen=True)
class Term(ABC):
    """Its fields are its stored state."""

    kind: ClassVar[str]
    is_plain: ClassVar[bool] = False
    """Whether it is its column's numbers as they are, which then need not be copied."""

    name: str
    """Of the table's column."""
    levels: tuple[str, ...] | None = None
    """Sorted by label. None if the column is read as numbers."""
    reference: str | None = None
    """The level that has no column. None while a stream may still bring a more frequent one."""
    linear: bool = False
    """Whether it stays outside a single-index model's index. Such terms come last."""

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def encode(self, cells: Cells, out: Floats) -> None:
        """Fills one column of `out` for each of `columns`, with NaN in rows that are unusable."""

    def unusable(self, cells: Cells) -> Bools:
        return cells.is_missing()

    def members(self, x: Floats) -> Iterator[tuple[str, Bools]]:
        """Each level, and which of these encoded rows have it."""
        return iter(())


class Number(Term):
    kind = "number"
    is_plain = True

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def encode(self, cells: Cells, out: Floats) -> None:
        cells.numbers(out[:, 0])


class Category(Term):
    """A 0/1 column for each level but the reference."""

    kind = "category"

    @cached_property
    def _order(self) -> list[str]:
        return sorted(self.levels or (), key=lambda level: level == self.reference)

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self._order if level != self.reference]

    def encode(self, cells: Cells, out: Floats) -> None:
        position = cells.positions_in(self._order)
        hit = np.flatnonzero((position >= 0) & (position < out.shape[1]))
        out[:] = 0
        out[hit, position[hit]] = 1
        out[position < 0] = np.nan

    def unusable(self, cells: Cells) -> Bools:
        return cells.positions_in(self._order) < 0

    def members(self, x: Floats) -> Iterator[tuple[str, Bools]]:
        return zip(self._order, [*(x.T > 0), x.sum(axis=1) == 0], strict=False)

    def decode(self, x: Floats) -> Cells:
        return Cells(np.column_stack([x, x.sum(axis=1) == 0]).argmax(axis=1), None, self._order)


KINDS: dict[str, type[Term]] = {term.kind: term for term in (Number, Category)}
