"""A formula as far as it can be understood without a table."""

from functools import lru_cache
from typing import NamedTuple

from streamsim.interface.syntax import CONSTANTS, FUNCTIONS, SMOOTHS, Node, Parser, Text


class Formula(NamedTuple):
    text: Text
    response: Node | None
    summands: list[Node]
    """Those that add or take away terms, an index among them."""
    offsets: list[Node]
    has_intercept: bool

    def nodes(self, *kinds: str) -> list[Node]:
        """On the right of the ~."""
        every = (node for top in self.summands + self.offsets for node in top.walk())
        return [node for node in every if node.kind in kinds]

    @property
    def names(self) -> list[str]:
        """Those on the right that are sure to be columns, and not labels or constants."""
        compared = {arg for node in self.nodes("==", "!=", "in", "C") for arg in node.args[1:]}
        compared |= {part for node in self.nodes(*SMOOTHS) for part in node.args[-2].walk()}
        bare = [node for node in self.nodes("name") if node.value.lower() not in CONSTANTS]
        return [node.value for node in bare + self.nodes("column") if node not in compared]


@lru_cache(16)
def parse_formula(typed: str) -> Formula:
    text = Text("formula", typed)
    parser = Parser(text)
    response = None if parser.next.kind == "~" else parser.expression()
    parser.expects("~", '"~" after the response, as in y ~ a + b')
    right = parser.expression()
    parser.expects("end", "+ and a term")
    if response:
        _check_variable(text, response)
        _refuse_smooths(text, response, "cannot be the response")
    summands, offsets, has_intercept = list[Node](), [], True
    for node in right.args if right.kind == "+" else [right]:
        number = node.args[0] if node.kind == "-" else node
        if number.kind == "number" and number.value in ("0", "1"):
            has_intercept = (number.value == "1") == (number is node)
        elif node.kind == "offset":
            offsets.append(node)
        else:
            if node.kind == "index" and any(other.kind == "index" for other in summands):
                raise text.mistake(node, "a model has one index. List all its columns in the first")
            for part in node.args if node.kind == "index" else [number]:
                _check_terms(text, part)
            summands.append(node)
    formula = Formula(text, response, summands, offsets, has_intercept)
    for product in formula.nodes(":", "*"):
        _refuse_smooths(text, product, "has no interactions. Write s(x, by=g), or te(x, z)")
    for node in () if has_intercept else summands:
        _refuse_smooths(text, node, "is centred on an intercept, so leave out the - 1")
    return formula


def _refuse_smooths(text: Text, node: Node, why: str) -> None:
    for smooth in (part for part in node.walk() if part.kind in SMOOTHS):
        raise text.mistake(smooth, f"a smooth {why}")


def _check_terms(text: Text, node: Node) -> None:
    if node.kind in ("+", "*", ":", "("):
        for at, arg in enumerate(node.args):
            is_removal = at and node.kind == "+" and arg.kind == "-"
            _check_terms(text, arg.args[0] if is_removal else arg)
    elif node.kind != ".":
        _check_variable(text, node)


def _check_variable(text: Text, node: Node) -> None:
    typed = text.of(node)
    if node.kind in ("offset", "index") or typed in ("0", "1"):
        raise text.mistake(node, f"{typed} must stand by itself on the right, joined by +")
    if node.kind in ("number", "time", "text", "list", "."):
        advice = "Put a column's name in `backticks`, and arithmetic in I()"
        raise text.mistake(node, f"{typed} is no column. {advice}")
    if not (node.is_name or node.kind in FUNCTIONS):
        raise text.mistake(node, f"to compute {typed}, write I({typed})")
