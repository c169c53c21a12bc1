"""The arguments of s() and te()."""

import math
from collections.abc import Iterator

from streamsim.design.smooths import Spline
from streamsim.interface.syntax import Node, Text
from streamsim.tables.columns.cells import parse_number
from streamsim.tables.columns.expressions import Computed
from streamsim.tables.columns.limits import MAX_SPLINE_SIZE
from streamsim.tables.columns.resolving import Resolver
from streamsim.tables.columns.table import HOLDS, Column

_SIZES = {"s": 20, "te": 8}
# Whether each of mgcv's names is cyclic. The others all give the one cubic spline that we have.
_BASES = {"cc": True, "cp": True, "cr": False, "bs": False, "ps": False, "tp": False}


def splines_of(call: Node, text: Text, resolver: Resolver) -> Iterator[tuple[Spline, Column]]:
    *variables, sizes, _, kinds, limits = call.args
    each = (_for_each(text, node, len(variables)) for node in (sizes, kinds))
    is_pair = limits.kind == "list" and limits.args[0].kind != "list"
    ranges = [limits] * len(variables) if is_pair else _for_each(text, limits, len(variables))
    columns = [resolver.column(node) for node in variables]
    if len(set(columns)) < len(columns):
        raise text.mistake(call, "te needs two different columns")
    for at, (column, size, kind, limit) in enumerate(zip(columns, *each, ranges, strict=True)):
        if column.kind in HOLDS.keys() - {"number"} and not column.is_blank():
            raise text.mistake(variables[at], f"a smooth needs numbers, not {HOLDS[column.kind]}")
        typed = str(_SIZES[call.kind]) if size.kind == "absent" else text.of(size)
        if typed not in map(str, range(4, MAX_SPLINE_SIZE + 1)):
            advice = ". For a smooth of two columns, write te(x, z)" * size.is_name
            raise text.mistake(size, f"k is from 4 to {MAX_SPLINE_SIZE}{advice}")
        if kind.kind != "absent" and kind.value not in _BASES:
            raise text.mistake(kind, 'bs is "cc" for a cyclic smooth, or "cr" for the usual one')
        spline = Spline(
            text.of(call) + f".{at + 1}" * (len(variables) > 1),
            expression=column.expression
            if isinstance(column, Computed)
            else ("column", column.name),
            variable=text.of(variables[at]),
            size=int(typed),
            cyclic=_BASES.get(kind.value, False),
        )
        yield spline if limit.kind == "absent" else spline.over(*_range(text, limit)), column


def _for_each(text: Text, node: Node, count: int) -> list[Node]:
    if node.kind == "list" and len(node.args) != count:
        raise text.mistake(node, "give one value, or one for each of te's columns")
    return list(node.args) if node.kind == "list" else [node] * count


def _range(text: Text, node: Node) -> tuple[float, float]:
    ends = [parse_number(text.of(end).replace(" ", "")) for end in node.args]
    low, high = ends if node.kind == "list" and len(ends) == 2 else (None, None)
    if low is None or high is None or not 1e-12 * abs(low) < high - low < math.inf:
        raise text.mistake(node, "range needs two rising numbers, such as [0, 24]")
    return low, high
