"""Columns that are computed from others, by the operations listed here and no others."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.interface.syntax import COMPARISONS, MAX_DEPTH
from streamsim.tables.columns.cells import Cells, label_of
from streamsim.tables.columns.clocks import CLOCK_PARTS, clock_part
from streamsim.tables.columns.comparisons import against_cells, against_typed
from streamsim.tables.columns.table import HOLDS, Column, ColumnKind

Expression = Any
"""A number, a typed value (str), ("column", name), or a tuple of an operation and its arguments."""

_ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "clip": np.clip,
    "inf": lambda: math.inf,
}
_LOGIC = ("and", "or", "not")
CONDITIONS = (*COMPARISONS, *_LOGIC)
_OPERATIONS = {"column", "cut", *_ARITHMETIC, *CONDITIONS, *CLOCK_PARTS}


@dataclass(eq=False, slots=True)
class Computed(Column):
    """A `Reading` gives its cells. Its store is that of an input, and only tells its length."""

    expression: Expression = None
    inputs: dict[str, Column] = field(default_factory=dict)

    @property
    def sources(self) -> list[Column]:
        return list(self.inputs.values())

    def is_blank(self) -> bool:
        return any(column.is_blank() for column in self.sources)

    def evaluate(self, read: Callable[[Column], Cells]) -> Cells:
        with np.errstate(all="ignore"):
            return _Evaluation(self, read).cells(self.expression)


def computed(name: str, expression: Expression, find: Callable[[str], Column]) -> Computed:
    """Refuses an operation on a column of the wrong kind."""
    inputs = {one: find(one) for one in names_in(expression)}
    if not inputs:
        raise DataError(f"{name} has no column in it. Put an odd name in `backticks`")
    store = next(iter(inputs.values())).store
    return Computed(name, _kind(expression, inputs), store, expression=expression, inputs=inputs)


def parts_of(expression: Expression) -> Iterator[tuple[Any, ...]]:
    """Its operations and columns, outermost first."""
    if isinstance(expression, tuple):
        yield expression
        for argument in expression[1:]:
            yield from parts_of(argument)


def names_in(expression: Expression) -> list[str]:
    return list(dict.fromkeys(part[1] for part in parts_of(expression) if part[0] == "column"))


def from_json(stored: Any, depth: int = 0) -> Expression:
    if stored is None or isinstance(stored, str | int | float):
        return stored
    if stored[0] not in _OPERATIONS or depth > 2 * MAX_DEPTH:
        raise ValueError(f"it has an unknown operation, {stored[0]}")
    return tuple(from_json(item, depth + 1) for item in stored)


def cut_labels(expression: Expression) -> list[str]:
    """Of the intervals, from the lowest. None unless it is a cut."""
    edges = edge_values(expression[2:]) if expression and expression[0] == "cut" else []
    return [f"({label_of(low)},{label_of(high)}]" for low, high in pairwise(edges)]


def edge_values(edges: Expression) -> list[Any]:
    infinite = {("inf",): math.inf, ("-", ("inf",)): -math.inf}
    return [infinite.get(edge, edge) for edge in edges]


def is_typed(expression: Expression) -> bool:
    return not isinstance(expression, tuple)


def _kind(expression: Expression, inputs: dict[str, Column]) -> ColumnKind:
    if isinstance(expression, str):
        raise DataError(f'"{expression}" is no number. Put a column\'s name in `backticks`')
    if is_typed(expression):
        return "number"
    operation, *arguments = expression
    if operation == "column":
        column = inputs[arguments[0]]
        if column.kind == "unreadable":
            raise DataError(f"column {column.name} cannot be read: it {column.note}")
        return column.kind
    if operation not in COMPARISONS:
        wanted = "time" if operation in CLOCK_PARTS else "number"
        for argument in arguments:
            _require(argument, inputs, (wanted,), operation)
    elif all(map(is_typed, arguments[1:])):
        _kind(arguments[0], inputs)
    elif not any(inputs[name].is_blank() for name in names_in(arguments[0])):
        kind = _kind(arguments[0], inputs)
        is_label = kind in ("text", "category")
        if is_label and operation not in ("==", "!="):
            _require(arguments[0], inputs, ("number", "time"), operation)
        _require(arguments[1], inputs, ("text", "category") if is_label else (kind,), operation)
    return "category" if operation == "cut" else "number"


def _require(
    argument: Expression, inputs: dict[str, Column], kinds: tuple[str, ...], operation: str
) -> None:
    kind = _kind(argument, inputs)
    column = None if is_typed(argument) or argument[0] != "column" else inputs[argument[1]]
    if kind not in kinds and not (column and column.is_blank()):
        owner = f"column {column.name}" if column else "its argument"
        raise DataError(f'"{operation}" needs {HOLDS[kinds[0]]}, but {owner} holds {HOLDS[kind]}')


@dataclass
class _Evaluation:
    """What is missing stays so, but for `and` and `or` where the other side decides."""

    whole: Computed
    read: Callable[[Column], Cells]

    def cells(self, expression: Expression) -> Cells:
        if is_typed(expression) or expression[0] in _ARITHMETIC:
            return Cells(np.atleast_1d(self._numbers(expression)))
        operation, first, *rest = expression
        if operation == "column":
            return _without_infinities(self.read(self.whole.inputs[first]))
        if operation in _LOGIC:
            return self._logic(operation, [self.cells(one) for one in (first, *rest)])
        cells = self.cells(first)
        is_column = not is_typed(first) and first[0] == "column"
        column = self.whole.inputs[first[1]] if is_column else self.whole
        if operation in CLOCK_PARTS:
            if cells.values.dtype.kind != "M" and not cells.is_missing().all():
                raise DataError(f'"{operation}" needs times, but {column.name} holds durations')
            return clock_part(operation, cells, column.zone)
        if operation == "cut":
            return _cut(cells, expression)
        is_number = not (is_column or cells.labels or isinstance(rest[0], str) or rest[1:])
        if is_number or not is_typed(rest[0]):
            return against_cells(cells, operation, self.cells(rest[0]))
        return against_typed(column, cells, operation, list(map(str, rest)))

    def _numbers(self, expression: Expression) -> Any:
        """In float64 with NaN for missing, and not copied if they are so already."""
        if is_typed(expression):
            return float(expression)
        operation, *arguments = expression
        if operation not in _ARITHMETIC:
            cells = self.cells(expression)
            is_time = cells.values.dtype.kind in "mM" and cells.missing is None
            if is_time or cells.labels is not None:  # a column without values may be of any kind
                return np.full(len(cells.values), np.nan)
            return np.asarray(cells.values, float) if cells.missing is None else cells.numbers()
        function, values = _ARITHMETIC[operation], list(map(self._numbers, arguments))
        if operation == "^":
            return _power(*values)
        while len(values) > 2 and operation in "+*":
            values[:2] = [function(*values[:2])]
        return function(*values)

    @staticmethod
    def _logic(operation: str, sides: list[Cells]) -> Cells:
        if operation == "not":
            return Cells(sides[0].values == 0, sides[0].is_missing())
        is_or = operation == "or"
        decided, missing = np.zeros((2, 1), bool)
        for side in sides:
            gaps = side.is_missing()
            decided = decided | ((side.values.astype(bool, copy=False) == is_or) & ~gaps)
            missing = missing | gaps
        return Cells(decided == is_or, missing & ~decided)


def _without_infinities(cells: Cells) -> Cells:
    """In a table they are missing, whatever an operation would make of them."""
    if cells.values.dtype.kind == "f" and (infinite := np.isinf(cells.values)).any():
        return cells.masked(infinite)
    return cells


def _power(base: Any, exponent: Any) -> Any:
    """NumPy's is slow for a negative base, and makes 1 of NaN⁰."""
    if np.ndim(exponent) == 0 and exponent in (2, 3, 4):
        square = base * base
        return square if exponent == 2 else square * (base if exponent == 3 else square)
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))


def _cut(cells: Cells, expression: Expression) -> Cells:
    edges, codes = edge_values(expression[2:]), np.full(len(cells.values), -1, np.int16)
    if cells.labels is None and cells.values.dtype.kind != "M":
        values = cells.numbers() if cells.values.dtype.kind == "m" else cells.values
        for edge in edges:
            codes += values > edge
        codes[codes == len(edges) - 1] = -1
    cut = Cells(codes, None, cut_labels(expression))
    return cut if cells.missing is None else cut.masked(cells.missing)
