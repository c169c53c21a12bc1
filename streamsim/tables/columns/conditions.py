"""Choosing rows: `--rows START:STOP`, and `--where` with an expression."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from streamsim.interface.errors import DataError
from streamsim.interface.syntax import Parser, Text
from streamsim.tables.columns.cells import parse_duration, parse_number
from streamsim.tables.columns.comparisons import TRUTHS
from streamsim.tables.columns.expressions import CONDITIONS, Computed, Expression, computed
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.resolving import Resolver
from streamsim.tables.columns.table import Column

_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_LONE = rf"({_QUOTED}\s*|[^<>=!]+)([<>=!]=|[<>=])\s*({_QUOTED}|[^<>=\s][^<>=]*)"
_WORD = r"\b(?:and|or|not)\b"
_JOIN = r"(?:\b(?:and|or)\b|[&|])"
_NO_LABEL = rf"^`.*`|^{_QUOTED}\s*{_JOIN}|{_JOIN}.*(?:\bin|%in%)\s*c?[\[(]"


class Mention(NamedTuple):
    """A label that a condition compares a column with."""

    key: str
    column: Column
    label: str
    is_needed: bool
    """Whether no row meets the condition without it."""


def parse_condition(typed: str, lookup: Lookup) -> Computed:
    """True in the rows that meet it. In a lone 'COLUMN OP VALUE', neither needs quotes."""
    text = Text("where", typed)
    parser = Parser(text)
    if not (match := re.fullmatch(_LONE, typed.strip())):
        return _parsed(text, parser, lookup)
    left, sign, right = map(str.strip, match.groups())
    name, value = (part[1:-1] if re.fullmatch(_QUOTED, part) else part for part in (left, right))
    if not lookup.matches(name):
        if left != name or (re.fullmatch(r"[\w ]+ [\w ]+", name) and not re.search(_WORD, name)):
            raise lookup.unknown(name)
        return _parsed(text, parser, lookup)
    column = lookup.one(name)
    is_value = value != right or parse_number(value) is not None or value.lower() in TRUTHS
    takes_labels = column.kind in ("text", "category")
    is_mirrored = parse_number(left) is not None and lookup.matches(value)  # 18 <= age
    is_label = takes_labels and not (is_mirrored or re.search(_NO_LABEL, value))
    if not is_value and (not is_label or (re.search(_JOIN, value) and column.is_blank())):
        try:
            return _parsed(text, parser, lookup)
        except DataError:
            is_time = column.kind == "time" and not re.search(_JOIN, value)
            if not (is_time or parse_duration(value) is not None or column.is_blank()):
                raise
    expression = "==" if sign == "=" else sign, ("column", column.name), value
    return computed(typed, expression, lambda _: column)


def _parsed(text: Text, parser: Parser, lookup: Lookup) -> Computed:
    node = parser.expression()
    parser.expects("end", '"and" or "or"')
    found = Resolver(text, lookup).column(node)
    if not isinstance(found, Computed) or found.expression[0] not in CONDITIONS:
        raise text.mistake(node, "this is no condition, such as 'age >= 18 and town in [A, B]'")
    return replace(found, name=text.typed)


def respelled(condition: Computed, spell: Callable[[Mention], str]) -> Computed:
    def visit(part: Expression, is_needed: bool) -> Expression:
        if not isinstance(part, tuple) or part[0] == "column":
            return part
        sign, *arguments = part
        if sign in ("==", "!=", "in") and arguments[0][0] == "column":
            return sign, arguments[0], *labels(part, is_needed and sign == "==")
        return sign, *(visit(one, is_needed and sign == "and") for one in arguments)

    def labels(part: Expression, is_needed: bool) -> Iterator[Expression]:
        column, is_whole = condition.inputs[part[1][1]], part is condition.expression
        for value in part[2:]:
            key = condition.name if is_whole and len(part) == 3 else f"{column.name} == {value}"
            is_label = column.kind in ("text", "category") and isinstance(value, str)
            yield spell(Mention(key, column, value, is_needed)) if is_label else value

    return replace(condition, expression=visit(condition.expression, True))


def parse_rows(text: str | None, count: int) -> range:
    """As a Python slice: either end may be left out, and a negative one counts from the end."""
    if count == 0:
        raise DataError("there are no rows")
    match = re.fullmatch(r"(-?[0-9]{1,30})?:(-?[0-9]{1,30})?", re.sub(r"[\s,_]", "", text or ":"))
    if not match:
        raise DataError(f'rows must be START:STOP, such as 0:1000000, not "{text}"')
    start, stop = (None if end is None else int(end) for end in match.groups())
    rows = range(count)[start:stop]
    if not rows:
        raise DataError(f"rows {text} holds none of the table's {count:,} rows")
    return rows
