"""The one grammar of formulas and conditions. It is closed: text is parsed, and never run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamsim.interface.errors import DataError, printable, suggestion

MAX_LENGTH, MAX_DEPTH = 20_000, 32
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
# Each function's arguments. Those with a ? may be left out.
FUNCTIONS = {
    **dict.fromkeys(("log", "log1p", "exp", "sqrt", "abs", "I", "offset"), "x"),
    **dict.fromkeys(("year", "month", "weekday", "hour"), "time"),
    "clip": "x lower? upper?",
    "C": "x ref?",
    "cut": "x breaks",
    "poly": "x degree",
    "s": "x k? by? bs? range?",
    "te": "x z k? by? bs? range?",
    "index": "...",
    "c": "...",
}
CONSTANTS = {"inf": ("inf",), "true": 1, "false": 0}
"""In any case, unless a column has that name."""
SMOOTHS = ("s", "te")
_KNOWN_ELSEWHERE = {"factor": "C", "as.factor": "C", "ln": "log", "bs": "s", "ns": "s", "ti": "te"}
_SPELLINGS = {"**": "^", "=": "==", "%in%": "in", "!": "not"} | {
    sign * count: word for sign, word in (("&", "and"), ("|", "or")) for count in (1, 2)
}
_BINDING = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 7, "^": 9, "not": 4}
_BINDING |= dict.fromkeys(COMPARISONS, 4)
_PREFIXES = {"not": 3, "-": 8, "+": 8}
_CHAINS = ("or", "and", "+", "*", ":")
_CLOSERS = {"(": ")", "[": "]"}
_TOKEN = r"""(?xs)\s*(?:
    (?P<time> \d{4}-\d\d-\d\d (?:[T\ ]\d\d:[\d:.]+ (?:Z|[+-]\d\d(?::?\d\d)?)?)?
            | \d+\ ?(?:d|h|min|[mun]?s|(?:day|hour|minute|(?:milli|micro|nano)?second)s?)\b )
  | (?P<number> (?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+) (?:[eE][+-]?[0-9]+)? (?![\w.]) )
  | (?P<sign> \*\*|[<>=!]=|&&|\|\||%in%|(?:and|or|not|in)(?![\w.])|\.(?!\w)|[-+*/:^<>=!&|~,()\[\]] )
  | (?P<name> (?:[\w.]|[^\x00-\x7f\s−×“”‘’])+ )
  | (?P<column> `(?:[^`]|``)+` )
  | (?P<text> "[^"]*"|'[^']*' )
  | (?P<end> $ )
  | (?P<stray> . ))"""
_SHOWN = 40


class Node(NamedTuple):
    """A token, an operator or a call, with its place in the text."""

    kind: str
    """An operator or a function; or name, column (in backticks), number, time, text, list, absent,
    `(` or `.`."""
    start: int
    end: int
    args: tuple[Node, ...] = ()
    value: str = ""
    depth: int = 0

    def walk(self) -> Iterator[Node]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "column")


class Text(NamedTuple):
    """What the user typed for an option."""

    option: str
    typed: str

    def of(self, node: Node) -> str:
        return re.sub(r"\s*\n\s*", " ", self.typed[node.start : node.end])

    def mistake(self, node: Node, what: object) -> DataError:
        start, end = max(node.start - _SHOWN, 0), node.start + _SHOWN
        shown = "…" * (start > 0) + self.typed[start:end] + "…" * (end < len(self.typed))
        place = f'{self.option} "{shown}", at position {node.start + 1}'
        return DataError(printable(f"{place}: {what}"))


class Parser:
    """By precedence climbing, with R's precedences."""

    def __init__(self, text: Text) -> None:
        if len(text.typed) > MAX_LENGTH:
            raise DataError(
                f"{text.option} has {len(text.typed):,} characters, "
                f"more than the limit of {MAX_LENGTH:,}"
            )
        self._text, self._open = text, 0
        self._tokens = [_token(match) for match in re.finditer(_TOKEN, text.typed)][::-1]

    @property
    def next(self) -> Node:
        return self._tokens[-1]

    def takes(self, kind: str) -> Node | None:
        return self._tokens.pop() if self.next.kind == kind else None

    def expects(self, kind: str, wanted: str) -> Node:
        if token := self.takes(kind):
            return token
        found, hint = self._text.of(self.next), ""
        if self.next.kind == "stray":
            hint = ". It is never closed" if found in "`'\"" else ". Put an odd name in `backticks`"
        elif self.next.kind in ("name", "number"):
            hint = ". Put a name with blanks in `backticks`, and a label in quotes"
        found = f'"{found}"' if found else "the end"
        raise self._text.mistake(self.next, f"expected {wanted}, but found {found}{hint}")

    def expression(self, least: int = 0) -> Node:
        self._open += 1
        self._check_depth(self.next, self._open)
        left = self._operand()
        while _BINDING.get(self.next.kind, 0) > least:
            sign = self._tokens.pop()
            kind, binding = sign.kind, _BINDING[sign.kind]
            if binding == 4 and left.kind in (*COMPARISONS, "not"):
                raise self._text.mistake(sign, 'join two comparisons with "and"')
            if kind in ("in", "not"):
                left = self._membership(left, is_negated=kind == "not")
                continue
            right = self.expression(binding - (kind == "^"))
            if kind == "-":  # so that a long sum is one flat node
                kind, right = "+", self._node("-", sign, right)
            chained = left.args if kind == left.kind and kind in _CHAINS else (left,)
            left = self._node(kind, left, *chained, right)
        self._open -= 1
        return left

    def _membership(self, left: Node, is_negated: bool) -> Node:
        if is_negated:
            self.expects("in", '"in"')
        items = self._listed()
        member = self._node("in", left, left, *items.args, end=items.end)
        return self._node("not", left, member) if is_negated else member

    def _operand(self) -> Node:
        token = self.next
        if token.kind in _PREFIXES:
            self._tokens.pop()
            operand = self.expression(_PREFIXES[token.kind])
            return operand if token.kind == "+" else self._node(token.kind, token, operand)
        if token.kind == "[":
            return self._listed()
        if self.takes("("):
            inner = self.expression()
            return self._node("(", token, inner, end=self._close(token))
        kind = token.kind if token.kind in ("column", "number", "time", "text", ".") else "name"
        self.expects(kind, "a column, a value or a function")
        return self._call(token) if kind == "name" and self.next.kind == "(" else token

    def _listed(self) -> Node:
        first = self.next
        if first.value == "c":
            self.takes("name")
        opener = self.takes("(") or self.expects("[", "a list such as [1, 2]")
        items = [self.expression()]
        while self.takes(",") and self.next.kind not in _CLOSERS.values():
            items.append(self.expression())
        return self._node("list", first, *items, end=self._close(opener))

    def _call(self, name: Node) -> Node:
        if name.value not in FUNCTIONS:
            raise self._text.mistake(name, _unknown_function(name.value))
        if FUNCTIONS[name.value] == "...":
            items = self._listed()
            return items._replace(
                kind="list" if name.value == "c" else name.value, start=name.start
            )
        declared, opener = FUNCTIONS[name.value].split(), self._tokens.pop()
        names, given = [one.rstrip("?") for one in declared], dict[str, Node]()
        usage = f"Write {name.value}({', '.join(names)})"
        while self.next.kind != ")" and (not given or self.takes(",")):
            first, key = self.next, next((one for one in names if one not in given), None)
            if first.kind == "name" and self._text.of(self._tokens[-2]) == "=":
                key = first.value
                del self._tokens[-2:]
            if key is None or key not in names or key in given:
                what = "no further argument" if key in (None, *names) else f'no argument "{key}"'
                raise self._text.mistake(first, f"{name.value} takes {what}. {usage}")
            given[key] = self.expression()
        end = self._close(opener)
        for key in (one for one in declared if one in names and one not in given):
            raise self._text.mistake(name, f"{name.value} lacks its {key}. {usage}")
        args = (given.get(key, Node("absent", end, end)) for key in names)
        return self._node(name.value, name, *args, end=end)

    def _close(self, opener: Node) -> int:
        closer = _CLOSERS[opener.kind]
        wanted = f'"{closer}" to close the "{opener.kind}" at position {opener.start + 1}'
        return self.expects(closer, wanted).end

    def _node(self, kind: str, first: Node, *args: Node, end: int = 0) -> Node:
        depth = 1 + max(arg.depth for arg in args)
        self._check_depth(first, depth)
        return Node(kind, first.start, end or args[-1].end, args, depth=depth)

    def _check_depth(self, node: Node, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._text.mistake(node, f"it is nested deeper than the limit of {MAX_DEPTH}")


def _token(match: re.Match[str]) -> Node:
    kind = match.lastgroup or ""
    value = match[kind]
    if kind == "sign":
        return Node(_SPELLINGS.get(value, value), *match.span(kind))
    if kind in ("column", "text"):
        value = value[1:-1].replace("``", "`") if kind == "column" else value[1:-1]
    return Node(kind, *match.span(kind), value=value)


def _unknown_function(name: str) -> str:
    known = [one for one in FUNCTIONS if one != "c"]
    hint = suggestion(_KNOWN_ELSEWHERE.get(name, name.rpartition(".")[2]), known)
    return f'there is no function "{name}".{hint or " The functions are " + ", ".join(known)}'
