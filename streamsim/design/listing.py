"""A model's columns as a person reads them: levels in their natural order, and not too many."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from streamsim.design.schema import Schema
from streamsim.design.smooths import Smooth
from streamsim.design.terms import Category, Factor, Term
from streamsim.tables.columns.cells import parse_number

_MOST_LINES, _FIRST, _LAST = 30, 10, 3


class Line(NamedTuple):
    name: str
    column: int | Literal["reference", "omitted"]


def lines(schema: Schema) -> Iterator[Line]:
    """Each reference is shown once: among its levels, or else before its first interaction."""
    position = {name: at for at, name in enumerate(schema.columns)}
    shown = {term.name for term in schema.terms if isinstance(term, Category) and not term.full}
    for term in (term for term in schema.terms if not isinstance(term, Smooth)):
        for factor in term.factors:
            if factor.reference is not None and not factor.full and factor.name not in shown:
                shown.add(factor.name)
                yield Line(f"{factor.name}[{factor.reference}]", "reference")
        ordered: Term = term.with_factors(_in_natural_order)
        if isinstance(ordered, Category):
            ordered = replace(ordered, full=True)
        own = {*term.columns}
        every = [Line(n, position[n] if n in own else "reference") for n in ordered.columns]
        yield from _abridged(every) if len(every) > _MOST_LINES else every


def _in_natural_order(factor: Factor) -> Factor:
    numbers = [parse_number(level) for level in factor.levels or ()]
    if not factor.levels or any(number is None or number != number for number in numbers):
        return factor
    pairs = sorted(zip(numbers, factor.levels, strict=True))
    return replace(factor, levels=tuple(level for _, level in pairs))


def _abridged(every: list[Line]) -> list[Line]:
    middle = every[_FIRST:-_LAST]
    reference = [line for line in middle if line.column == "reference"]
    omitted = Line(f"... {len(middle) - len(reference):,} more", "omitted")
    return [*every[:_FIRST], *reference, omitted, *every[-_LAST:]]
