"""Passes over a table's labels: for its levels, so that a rare one is not lost, and for `where`."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.design.knots import summary_of
from streamsim.design.levels import (
    Census,
    LabelCounts,
    count_labels,
    find_label,
    labels_like,
)
from streamsim.design.polynomials import Quadrature
from streamsim.design.roles import Roles
from streamsim.design.smooths import Spline
from streamsim.design.terms import Category, Factor, Polynomial
from streamsim.interface.errors import DataError, naming, suggestion
from streamsim.interface.progress import Progress, silent
from streamsim.numerics.arrays import Floats
from streamsim.sources.placement import Placement
from streamsim.sources.walker import Walker
from streamsim.system.threads import map_in_order
from streamsim.tables.columns.conditions import Mention, respelled
from streamsim.tables.columns.limits import MAX_LEVELS
from streamsim.tables.columns.table import Column, sources_of

_TASK_ROWS = 2**17


def take_census(placed: Placement, progress: Progress = silent) -> Census:
    parts, rows, census = placed.parts, placed.rows, placed.census
    schema = census.schema
    factors = [*schema.factors, Category(schema.response or "", schema.response_levels and ())]

    def counted_in(roles: Roles) -> list[tuple[Factor, Column]]:
        pairs = zip(factors, [*roles.factors, roles.single.get("y")], strict=True)
        return [
            (f, c)
            for f, c in pairs
            if c and (f.levels is not None or isinstance(f, Polynomial | Spline))
        ]

    if not (columns := sources_of(column for _, column in counted_in(parts[0].roles))):
        return census
    walker = Walker(parts, lambda r: [c for _, c in counted_in(r)] + r.tested, schema.missing)

    def count(start: int) -> tuple[LabelCounts, dict[str, Any]]:
        found: LabelCounts = defaultdict(Counter)
        values: dict[str, Any] = {}
        for part, reading in walker.walk(slice(start, min(start + _TASK_ROWS, rows.stop))):
            with naming(part.name):
                passing = reading.passing(part.roles.conditions)
                for factor, column in counted_in(part.roles):
                    name, cells = factor.name, reading.cells(column)
                    if factor.levels is not None:
                        found[name].update(count_labels(cells, passing, factor.levels or ()))
                        continue
                    x = cells.numbers()
                    used = np.isfinite(x) if passing is None else np.isfinite(x) & passing
                    values[name] = _summarised(
                        factor, x if used.all() else x[used], values.get(name)
                    )
        return found, values

    starts = rows[::_TASK_ROWS]
    serial = len(starts) == 1 or any(column.store.holds_objects for column in columns)
    with contextlib.closing(walker), naming(placed.name):
        counted = map(count, starts) if serial else map_in_order(count, starts)
        for start, found in zip(starts, counted, strict=True):
            census = census.counted(*found)
            progress("levels", min(start + _TASK_ROWS, rows.stop) - rows.start, len(rows))
    return census


def _summarised(factor: Factor, x: Floats, earlier: Any) -> Any:
    if not isinstance(factor, Polynomial):
        return summary_of(x if earlier is None else np.append(earlier, x))
    more = Quadrature.of(x, factor.degree)
    return more if earlier is None else more.merged(earlier, factor.degree)


def with_spellings(
    placed: Placement, known: Mapping[str, str], is_whole: bool = False
) -> Placement:
    """Points each label in a condition to the table's spelling of it. `known` are earlier ones.

    In a whole table, a label that a condition cannot do without has to occur.
    """
    if not placed.parts[0].roles.conditions:
        return placed
    spellings, unmatched = dict[str, str](), {}

    def spell(mention: Mention) -> str:
        key, column, typed, is_needed = mention
        is_known = known.get(key) == typed
        labels = {typed} if is_known else _labels_like(placed, mention)
        if (label := find_label(typed, labels)) is not None:
            return spellings.setdefault(key, label)
        hint = suggestion(typed, labels)
        if any(typed == other.name for other in placed.parts[0].roles.modelled):
            hint += f" For the column, write `{typed}`."
        unmatched[key] = f'No row has "{typed}" in column {column.name}.{hint}'
        if is_whole and is_needed:
            raise DataError(unmatched[key])
        return typed

    with naming(placed.name):
        for condition in placed.parts[0].roles.conditions:
            respelled(condition, spell)
    for part in placed.parts:
        part.roles.conditions = [
            respelled(condition, lambda mention: spellings.get(mention.key, mention.label))
            for condition in part.roles.conditions
        ]
    return placed._replace(census=replace(placed.census, spellings=spellings, unmatched=unmatched))


def _labels_like(placed: Placement, mention: Mention) -> set[str]:
    """Those that a condition could mean, and some to suggest. An exact one ends the search."""
    typed, found = mention.label, set[str]()
    at = placed.parts[0].roles.tested.index(mention.column)
    walker = Walker(placed.parts, lambda roles: roles.tested[at : at + 1])
    with contextlib.closing(walker):
        for start in placed.rows[::_TASK_ROWS]:
            for part, reading in walker.walk(
                slice(start, min(start + _TASK_ROWS, placed.rows.stop))
            ):
                with naming(part.name):
                    codes, _, labels = reading.cells(part.roles.tested[at])
                if labels is None:  # a category of numbers or times
                    return {typed}
                present = [
                    labels[code] for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()
                ]
                if typed in present:
                    return {typed}
                found.update(
                    present[: max(MAX_LEVELS - len(found), 0)], labels_like(typed, present)
                )
    return found
