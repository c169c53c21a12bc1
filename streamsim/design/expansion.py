"""A formula's sums and products, multiplied out over a table's columns."""

from collections.abc import Callable, Collection, Iterable
from itertools import product

from streamsim.design.smooth_calls import splines_of
from streamsim.design.terms import Category, Factor, Key, Number, Polynomial
from streamsim.interface.errors import DataError
from streamsim.interface.formula import Formula
from streamsim.interface.syntax import SMOOTHS, Node
from streamsim.tables.columns.expressions import Computed
from streamsim.tables.columns.limits import MAX_DEGREE, MAX_FACTORS, MAX_MODEL_COLUMNS
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.resolving import Resolver
from streamsim.tables.columns.table import HOLDS, Column

Products = dict[frozenset[Key], tuple[Factor, ...]]
"""In the order that they were written; a:b and b:a are one."""


class Factors:
    """Makes factors of columns, and remembers which each is of."""

    def __init__(self, categorical: Collection[Column]) -> None:
        self._categorical = categorical
        self.columns: dict[Key, Column] = {}

    def of(self, column: Column, as_category: bool = False) -> Factor:
        expression = column.expression if isinstance(column, Computed) else None
        if as_category or column.kind in ("text", "category") or column in self._categorical:
            return self.add(Category(column.name, (), expression=expression), column)
        return self.add(Number(column.name, expression=expression), column)

    def add(self, factor: Factor, column: Column) -> Factor:
        if self.columns.setdefault(factor.key, column) is not column:
            raise DataError(f'several columns are called "{factor.name}". Leave out all but one')
        return factor

    def each(self, columns: Iterable[Column]) -> Products:
        return _keyed((self.of(column),) for column in columns)


class Expansion:
    def __init__(
        self, formula: Formula, lookup: Lookup, factors: Factors, dot: Callable[[], list[Column]]
    ) -> None:
        self._formula, self._text, self._factors, self._dot = formula, formula.text, factors, dot
        self._resolver = Resolver(formula.text, lookup)
        self._polynomials: dict[tuple[Column, int], Factor] = {}

    def products(self) -> tuple[Products, Products]:
        """Those inside the index and those outside; without an index, all count as inside."""
        inside: Products = {}
        outside: Products = {}
        index = next(iter(self._formula.nodes("index")), None)
        for node in self._formula.summands:
            if node.kind == "-":
                gone = self._expanded(node.args[0])
                inside, outside = _without(inside, gone), _without(outside, gone)
            elif node is index:
                inside = self._sum(node.args)
            else:
                outside |= _without(self._expanded(node), outside)
        if index is None:
            return self._without_twins(outside), {}
        if any(node.kind == "." for node in index.walk()):
            inside = _without(inside, outside)
        elif self._formula.nodes("."):
            outside = _without(outside, inside)
        for key in inside.keys() & outside.keys():
            name = ":".join(factor.name for factor in inside[key])
            raise self._text.mistake(index, f"{name} is both inside and outside the index")
        both = self._without_twins(inside | outside)
        if not (inside := _without(both, outside)):
            raise self._text.mistake(index, "no predictor is left for the index")
        return inside, _without(both, inside)

    def _without_twins(self, products: Products) -> Products:
        """The dot does not bring as a number what C() has made a category."""
        categories = (
            name for key in products if len(key) == 1 for kind, name in key if kind == Category.kind
        )
        twins = {frozenset({(Number.kind, name)}) for name in categories}
        return _without(products, twins if self._formula.nodes(".") else ())

    def _sum(self, nodes: Iterable[Node]) -> Products:
        found: Products = {}
        for node in nodes:
            if node.kind == "-":
                found = _without(found, self._expanded(node.args[0]))
            else:
                found |= _without(self._expanded(node), found)
        return found

    def _expanded(self, node: Node) -> Products:
        if node.kind in ("+", "("):
            return self._sum(node.args)
        if node.kind == ".":
            return self._factors.each(self._dot())
        if node.kind in SMOOTHS:
            return self._smooth(node)
        if node.kind not in ("*", ":"):
            return _keyed([(self._factor(node),)])
        found = self._expanded(node.args[0])
        for other in map(self._expanded, node.args[1:]):
            if len(found) * len(other) > 2 * MAX_MODEL_COLUMNS:  # a:b and b:a are counted twice
                raise self._text.mistake(
                    node, f"this gives more than {MAX_MODEL_COLUMNS:,} terms, which is the limit"
                )
            pairs = product(found.values(), other.values())
            crossed = [tuple(dict.fromkeys(a + b)) for a, b in pairs]
            if max(map(len, crossed), default=0) > MAX_FACTORS:
                raise self._text.mistake(node, f"an interaction has at most {MAX_FACTORS} factors")
            found = _keyed([*found.values(), *other.values()] * (node.kind == "*") + crossed)
        return found

    def _smooth(self, node: Node) -> Products:
        """Each level's curve is centred, so its category comes as a term too."""
        pairs = splines_of(node, self._text, self._resolver)
        splines, by = tuple(self._factors.add(*pair) for pair in pairs), node.args[-3]
        if by.kind == "absent":
            return _keyed([splines])
        if by.kind == "poly":
            raise self._text.mistake(by, "a smooth is by a category or a number")
        factor = self._factor(by)
        return _keyed([(factor,)] * (factor.levels is not None) + [(*splines, factor)])

    def _factor(self, node: Node) -> Factor:
        column = self._resolver.column(node.args[0] if node.kind in ("C", "poly") else node)
        if node.kind != "poly":
            factor = self._factors.of(column, as_category=node.kind == "C")
            if column.kind == "time" and factor.levels is None and not column.is_blank():
                advice = f"Write year({self._text.of(node)}), or month, weekday or hour"
                raise self._text.mistake(node, f"column {column.name} holds times. {advice}")
            return factor
        typed = self._text.of(node.args[1])
        if typed not in map(str, range(1, MAX_DEGREE + 1)):
            raise self._text.mistake(node.args[1], f"poly's degree is from 1 to {MAX_DEGREE}")
        if column.kind in HOLDS.keys() - {"number"} and not column.is_blank():
            raise self._text.mistake(node, f"poly needs numbers, not {HOLDS[column.kind]}")
        expression = column.expression if isinstance(column, Computed) else ("column", column.name)
        factor = Polynomial(self._text.of(node), expression=expression, centres=(0.0,) * int(typed))
        known = self._polynomials.setdefault((column, int(typed)), factor.bare())
        return self._factors.add(known, column)


def _keyed(products: Iterable[tuple[Factor, ...]]) -> Products:
    found: Products = {}
    for factors in products:
        found.setdefault(frozenset(factor.key for factor in factors), factors)
    return found


def _without(products: Products, gone: Collection[frozenset[Key]]) -> Products:
    return {key: factors for key, factors in products.items() if key not in gone}
