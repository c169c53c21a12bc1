"""From a parsed expression to a table's column, or to one that is computed from them."""

import contextlib
import math
from collections.abc import Callable, Iterator
from itertools import pairwise

from streamsim.interface.errors import DataError
from streamsim.interface.syntax import COMPARISONS, CONSTANTS, SMOOTHS, Node, Text
from streamsim.tables.columns.cells import parse_number
from streamsim.tables.columns.expressions import Expression, computed, edge_values, is_typed
from streamsim.tables.columns.limits import MAX_LEVELS
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.table import Column

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_VALUES = ("number", "time", "text")
_MISPLACED = {
    ":": "an interaction has no place inside a function. Multiply with *",
    ".": "the dot has no place inside a function",
    "list": 'a list belongs after "in", or in cut',
}


class Resolver:
    """Equal expressions give one column, under the name that came first."""

    def __init__(
        self, text: Text, lookup: Lookup, find: Callable[[str], Column] | None = None
    ) -> None:
        self._text, self._lookup, self._find = text, lookup, find or lookup.one
        self._found: dict[str, Column] = {}
        self._computed: dict[Expression, Column] = {}

    def column(self, node: Node) -> Column:
        if node.is_name:
            with self._at(node):
                return self._find(node.value)
        return self.sum_of([node], self._text.of(node))

    def sum_of(self, nodes: list[Node], name: str) -> Column:
        summands = [self._expression(node) for node in nodes]
        expression = ("+", *summands) if len(summands) > 1 else summands[0]
        if not is_typed(expression) and expression[0] == "column":
            return self._found[expression[1]]
        if expression not in self._computed:
            with self._at(nodes[0]):
                self._computed[expression] = computed(name, expression, self._found.__getitem__)
        return self._computed[expression]

    def typed(self, node: Node) -> str:
        """A label, a date or a number, as it was written."""
        return node.value if node.kind == "text" else self._text.of(node)

    @contextlib.contextmanager
    def _at(self, node: Node) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise self._text.mistake(node, error) from None

    def _expression(self, node: Node) -> Expression:
        kind, args = node.kind, node.args
        if kind == "name" and node.value.lower() in CONSTANTS and not self._is_column(node):
            return CONSTANTS[node.value.lower()]
        if node.is_name:
            column = self.column(node)
            self._found[column.name] = column
            return "column", column.name
        if kind in _VALUES:
            value = parse_number(node.value) if kind == "number" else node.value
            return ("inf",) if value == math.inf else value
        if kind in ("(", "I"):
            return self._expression(args[0])
        if kind in COMPARISONS:
            return self._comparison(node)
        if kind == "cut":
            return kind, self._expression(args[0]), *self._edges(args[1])
        if kind in ("C", "poly", "offset", "index", *SMOOTHS, *_MISPLACED):
            otherwise = f"{kind}() is a term of a formula, and has no place here"
            raise self._text.mistake(node, _MISPLACED.get(kind, otherwise))
        unbounded = None, ("-", ("inf",)), ("inf",)  # clip's
        arguments = [
            unbounded[at] if arg.kind == "absent" else self._expression(arg)
            for at, arg in enumerate(args)
        ]
        if kind == "-" and isinstance(arguments[0], int | float):
            return -arguments[0]
        return kind, *arguments

    def _comparison(self, node: Node) -> Expression:
        sign, (left, *others) = node.kind, node.args
        if sign != "in" and not _has_names(left):
            sign, left, others = _MIRRORED.get(sign, sign), others[0], [left]
        if not _has_names(left):
            raise self._text.mistake(node, "no column is compared. Put its name in `backticks`")
        column = self.column(left)
        compared = [self._compared(column, other) for other in others]
        for other, value in zip(others, compared, strict=True):
            if sign == "in" and not is_typed(value):
                raise self._text.mistake(other, "a list holds only values. Put a label in quotes")
        return sign, self._expression(left), *compared

    def _compared(self, column: Column, node: Node) -> Expression:
        """A bare word is a label or a value, unless it names a column that could be meant."""
        if any(part.kind == "column" for part in node.walk()):
            return self._expression(node)
        other = self.column(node) if self._is_column(node) else None
        is_exact = other is not None and other.name == node.value
        if column.kind == "number":  # but one without values may turn out to hold labels
            is_label = node.kind == "name" and not is_exact and column.is_blank()
            return node.value if is_label else self._expression(node)
        kinds = {column.kind, other.kind if other else None}
        # In a condition a word is a label, even if a column has that name.
        are_labels = kinds <= {"text", "category"} and is_exact and self._text.option != "where"
        return self._expression(node) if are_labels or kinds == {"time"} else self.typed(node)

    def _edges(self, node: Node) -> list[Expression]:
        edges = list(map(self._expression, node.args)) if node.kind == "list" else []
        values = edge_values(edges)
        are_numbers = all(isinstance(value, int | float) for value in values)
        if not (are_numbers and 1 < len(edges) <= MAX_LEVELS + 1) or any(
            low >= high for low, high in pairwise(values)
        ):
            raise self._text.mistake(node, "cut needs rising edges, such as [0, 18, 65, inf]")
        return edges

    def _is_column(self, node: Node) -> bool:
        return node.kind == "name" and bool(self._lookup.matches(node.value))


def _has_names(node: Node) -> bool:
    return any(part.is_name for part in node.walk())
