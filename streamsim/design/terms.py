"""How numbers and codes become columns of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamsim.design.polynomials import Recurrence
from streamsim.numerics.arrays import Bools, Floats, Ints
from streamsim.tables.columns.cells import Cells
from streamsim.tables.columns.expressions import Expression, cut_labels, names_in

Key = tuple[str, str]
Values = Mapping[Key, np.ndarray]
"""What each factor has read of a block, however many terms it is in."""
_ALWAYS_STORED = ("name", "levels", "reference", "linear")


class Entry(NamedTuple):
    """A value for each row, in one of a term's columns. The row's other columns are 0."""

    column: int | Ints
    value: Any
    """NaN where the row is unusable."""


@dataclass(frozen=True)
class Term(ABC):
    """Its fields are its stored state."""

    kind: ClassVar[str]

    name: str
    """Of the table's column, or as the formula has it."""
    levels: tuple[str, ...] | None = None
    """In the order of their columns. None unless it is a category."""
    reference: str | None = None
    """The level that has no column. None while a stream may still bring a more frequent one."""
    linear: bool = False
    """Whether it stays outside a single-index model's index. Such terms come last."""

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @property
    @abstractmethod
    def factors(self) -> tuple[Factor, ...]: ...

    @abstractmethod
    def with_factors(self, change: Callable[[Factor], Factor]) -> Term: ...

    @abstractmethod
    def entries(self, values: Values) -> list[Entry]:
        """As few as a row needs: one for a category, however many levels it has."""

    @cached_property
    def width(self) -> int:
        return math.prod(len(factor.columns) for factor in self.factors)

    @property
    def cells(self) -> Ints:
        """For each column that a row's first entry can have, those of all its entries."""
        found, stride = np.zeros((1, 1), np.int64), 1
        for factor in self.factors:
            width = factor.width
            own = stride * ((np.arange(width)[:, None] + np.arange(factor.band or width)) % width)
            shape = np.multiply(own.shape, found.shape)
            found = (own[:, None, :, None] + found[:, None]).reshape(shape)
            stride *= width
        return found

    @property
    def is_coded(self) -> bool:
        """Whether its entries' columns differ from row to row."""
        return any(factor.band for factor in self.factors)

    @property
    def is_plain(self) -> bool:
        """Whether it is a column's numbers as they are, which then need not be copied."""
        return False

    def members(self, x: Floats) -> Iterator[tuple[str, Bools]]:
        """Each level, and which of these encoded rows have it."""
        return iter(())

    def state(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"kind": self.kind} | {k: v for k, v in own.items() if v or k in _ALWAYS_STORED}


@dataclass(frozen=True)
class Factor(Term):
    """A term of one column, which is the table's own or is computed."""

    band: ClassVar[int] = 0
    """How many neighbouring columns a row has entries in, unless that is all of them."""

    expression: Expression = None
    full: bool = False
    """Whether its columns span the constant too."""

    @property
    def key(self) -> Key:
        return self.kind, self.name

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (self,)

    @property
    def inputs(self) -> list[str]:
        """The names of the table's columns that it reads."""
        return names_in(self.expression) if self.expression else [self.name]

    def with_factors(self, change: Callable[[Factor], Factor]) -> Factor:
        return change(self)

    def unsettled(self) -> Factor:
        """As a stream holds it: with columns from which those of any later settling follow."""
        return self

    def bare(self) -> Factor:
        """As it was before any row was seen."""
        return self

    def read(self, cells: Cells) -> np.ndarray:
        return cells.values if cells.missing is None else cells.numbers()

    def unusable(self, cells: Cells) -> Bools:
        return cells.is_missing()


class Number(Factor):
    kind = "number"

    @property
    def is_plain(self) -> bool:
        return self.expression is None

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def entries(self, values: Values) -> list[Entry]:
        return [Entry(0, values[self.key])]


class Category(Factor):
    """A 0/1 column for each level but the reference."""

    kind, band = "category", 1

    @cached_property
    def _order(self) -> list[str]:
        return sorted(self.levels or (), key=lambda level: level == self._omitted)

    @property
    def _omitted(self) -> str | None:
        return None if self.full else self.reference

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self._order if level != self._omitted]

    def with_levels(self, levels: set[str]) -> Category:
        """Sorted by label, but a cut's from the lowest."""
        ordered = [label for label in cut_labels(self.expression) if label in levels]
        return replace(self, levels=tuple(ordered or sorted(levels)))

    def unsettled(self) -> Category:
        return replace(self, reference=None)

    def bare(self) -> Category:
        return replace(self, levels=(), reference=None)

    def read(self, cells: Cells) -> Ints:
        return cells.positions_in(self.levels or ())

    def unusable(self, cells: Cells) -> Bools:
        return self.read(cells) < 0

    @cached_property
    def _by_code(self) -> tuple[Ints, Floats]:
        """Each level's entry, and last that of a missing one."""
        has_column = np.array([*(level != self._omitted for level in self.levels or ()), False])
        return (np.cumsum(has_column) - 1) * has_column, np.append(has_column[:-1], np.nan)

    def entries(self, values: Values) -> list[Entry]:
        (column, value), codes = self._by_code, values[self.key]
        return [Entry(column.take(codes), value.take(codes))]

    def members(self, x: Floats) -> Iterator[tuple[str, Bools]]:
        return zip(self._order, [*(x.T > 0), x.sum(axis=1) == 0], strict=False)

    def decode(self, x: Floats) -> Cells:
        return Cells(np.column_stack([x, x.sum(axis=1) == 0]).argmax(axis=1), None, self._order)


@dataclass(frozen=True)
class Polynomial(Factor):
    """A column for each degree from 1, or from 0 while it is not settled."""

    kind = "polynomial"
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    @property
    def degree(self) -> int:
        return len(self.centres)

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(self.centres, self.norms)

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}[{j}]" for j in range(not self.full, self.degree + 1)]

    def around(self, centre: float, spread: float) -> Polynomial:
        """Unsettled: Chebyshev's, which are far from collinear within two spreads of the centre."""
        centres, norms = (centre,) * self.degree, (1.0, *(spread,) * self.degree)
        return replace(self, centres=centres, norms=norms, full=True)

    def unsettled(self) -> Polynomial:
        return self.around(self.centres[0], self.norms[1])

    def bare(self) -> Polynomial:
        return self.around(0.0, 1.0)

    def entries(self, values: Values) -> list[Entry]:
        each = self.recurrence.values(values[self.key])[not self.full :]
        return [Entry(*entry) for entry in enumerate(each)]


@dataclass(frozen=True)
class Product(Term):
    """An interaction. Its first factor's columns vary fastest."""

    kind = "product"
    parts: tuple[Factor, ...] = ()

    @staticmethod
    def of(factors: list[Factor], linear: bool) -> Term:
        if len(factors) == 1:
            return replace(factors[0], linear=linear)
        return Product(":".join(f.name for f in factors), linear=linear, parts=tuple(factors))

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.parts

    @property
    def columns(self) -> list[str]:
        return [":".join(names[::-1]) for names in product(*(f.columns for f in self.parts[::-1]))]

    def with_factors(self, change: Callable[[Factor], Factor]) -> Product:
        return replace(self, parts=tuple(map(change, self.parts)))

    def entries(self, values: Values) -> list[Entry]:
        found, stride = self.parts[0].entries(values), self.parts[0].width
        for factor in self.parts[1:]:
            found = [
                Entry(a.column + stride * b.column, np.multiply(a.value, b.value, dtype=float))
                for b, a in product(factor.entries(values), found)
            ]
            stride *= factor.width
        return found

    def state(self) -> dict[str, Any]:
        return super().state() | {"parts": [factor.state() for factor in self.parts]}
