"""Smooth terms: a spline of one column or two, perhaps for each level or times a number."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from streamsim.design.knots import fences_for, knots_for, sample_in
from streamsim.design.terms import Entry, Factor, Product, Values
from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.basis import Basis

_LEAST_VALUES = 3


@dataclass(frozen=True)
class Spline(Factor):
    """A column for each of its B-splines, of which a row has four."""

    kind, band = "spline", 4
    variable: str = ""
    """As the formula has it."""
    size: int = 0
    cyclic: bool = False
    knots: tuple[float, ...] = ()
    fences: tuple[float, ...] = ()
    """Far values lie beyond them. Each adds a column to the size that the formula gave."""
    has_range: bool = False
    """Whether the formula gave the knots' range."""
    is_early: bool = False
    """Whether a stream fixed the knots before it had seen all its rows."""
    beyond: float = 0.0
    """Then, the share of the distinct values that lie beyond them."""

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.knots, self.cyclic, self.fences)

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}[{j + 1}]" for j in range(self.size)]

    @property
    def knot_count(self) -> int:
        return self.size - len(self.fences) + (1 if self.cyclic else -2)

    def over(self, low: float, high: float) -> Spline:
        knots = np.linspace(low, high, self.knot_count)
        return replace(self, knots=tuple(knots.tolist()), has_range=True)

    def placed(self, summary: Floats, is_early: bool = False) -> Spline:
        """With knots for these values, if it has none yet."""
        if self.knots:
            return self
        knots: tuple[float, ...] = ()
        if len(summary) >= _LEAST_VALUES:
            knots = knots_for(summary, self.knot_count, self.cyclic)
        if not (knots and np.diff(knots).min() > 0):
            rows = "a stream's first batch has" if is_early else "the rows that are used have"
            advice = "Give range=[low, high]" if is_early else "Use it as a number or a category"
            raise DataError(
                f"{self.name} needs {_LEAST_VALUES} clearly different values for its knots, "
                f"but {rows} {min(len(summary), _LEAST_VALUES - 1)}. {advice}"
            )
        fences = () if self.cyclic else fences_for(summary, knots[0], knots[-1], is_early)
        size = self.size + len(fences)
        return replace(self, knots=knots, fences=fences, size=size, is_early=is_early)

    def settled(self, summary: Floats) -> Spline:
        if not (self.is_early and len(summary)):
            return self.placed(summary)
        values = sample_in(summary)
        is_beyond = (values < self.knots[0]) | (values > self.knots[-1])
        return replace(self, beyond=float(is_beyond.mean()))

    def unsettled(self) -> Spline:
        return replace(self, is_early=not self.has_range, beyond=0.0)

    def bare(self) -> Spline:
        if self.has_range:
            return self
        size = self.size - len(self.fences)
        return replace(self, knots=(), fences=(), size=size, is_early=False, beyond=0.0)

    def entries(self, values: Values) -> list[Entry]:
        first, each = self.basis(values[self.key])
        columns = [first, first + 1, first + 2, first + 3]
        for column in columns[1:] if self.cyclic else ():
            column[column >= self.size] -= self.size
        return list(map(Entry, columns, each, strict=True))


class Curve(NamedTuple):
    """One function of a smooth term, with its columns in the model."""

    name: str
    term: Smooth
    columns: slice

    @property
    def most_freedom(self) -> int:
        return int(self.columns.stop - self.columns.start - self.term.is_centred)

    @property
    def is_unplanned(self) -> Bools:
        """For each column, whether it pools what a stream brought beyond its knots."""
        each = [spline.basis.is_fenced & spline.is_early for spline in self.term.splines]
        return np.ravel(reduce(np.logical_or.outer, each[::-1]))


class Smooth(Product):
    """Its splines, then the factor that it is `by`."""

    kind = "smooth"

    @staticmethod
    def over(factors: Sequence[Factor]) -> Smooth:
        variables = [f.variable for f in factors if isinstance(f, Spline)]
        name = f"{'s' if len(variables) == 1 else 'te'}({', '.join(variables)})"
        parts = tuple(f if f.levels is None else replace(f, full=True) for f in factors)
        return Smooth(":".join([name, *(f.name for f in parts[len(variables) :])]), parts=parts)

    @property
    def splines(self) -> list[Spline]:
        return [factor for factor in self.parts if isinstance(factor, Spline)]

    @property
    def is_centred(self) -> bool:
        """Whether other terms hold its level, as they do unless it multiplies a number."""
        return isinstance(self.parts[-1], Spline) or self.parts[-1].levels is not None

    @property
    def columns(self) -> list[str]:
        size = math.prod(spline.size for spline in self.splines)
        return [f"{curve.name}[{j + 1}]" for curve in self.curves(0) for j in range(size)]

    def curves(self, first: int) -> Iterator[Curve]:
        size, levels = math.prod(spline.size for spline in self.splines), self.parts[-1].levels
        names = [self.name] if levels is None else [f"{self.name}[{level}]" for level in levels]
        for at, name in enumerate(names):
            yield Curve(name, self, slice(first + at * size, first + (at + 1) * size))
