"""Passes over a table's labels: for its levels, so that a rare one is not lost, and for `where`."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamsim.design.levels import (
    Census,
    LabelCounts,
    count_labels,
    find_label,
    labelled_columns,
    labels_like,
)
from streamsim.interface.errors import naming, suggestion
from streamsim.interface.progress import Progress, silent
from streamsim.sources.placement import Placement
from streamsim.sources.walker import Walker
from streamsim.system.threads import map_in_order
from streamsim.tables.columns.limits import MAX_LEVELS

_TASK_ROWS = 2**17


def take_census(placed: Placement, progress: Progress = silent) -> Census:
    parts, rows, census = placed.parts, placed.rows, placed.census
    schema = census.schema
    columns = labelled_columns(parts[0].roles, schema)
    if not columns:
        return census
    known = [(term.name, term.levels) for term in schema.terms if term.levels is not None]
    known.append((schema.response or "", ()))
    walker = Walker(parts, lambda r: labelled_columns(r, schema) + r.tested, schema.missing)

    def count(start: int) -> LabelCounts:
        found: LabelCounts = defaultdict(Counter)
        for part, reading in walker.walk(slice(start, min(start + _TASK_ROWS, rows.stop))):
            with naming(part.name):
                for (name, levels), column in zip(
                    known, labelled_columns(part.roles, schema), strict=False
                ):
                    found[name].update(count_labels(reading, column, part.roles, levels))
        return found

    starts = rows[::_TASK_ROWS]
    serial = len(starts) == 1 or any(column.store.holds_objects for column in columns)
    with contextlib.closing(walker), naming(placed.name):
        counted = map(count, starts) if serial else map_in_order(count, starts)
        for start, found in zip(starts, counted, strict=True):
            census = census.counted(found)
            progress("levels", min(start + _TASK_ROWS, rows.stop) - rows.start, len(rows))
    return census


def with_spellings(placed: Placement, known: Mapping[str, str]) -> Placement:
    """Points each condition on a label to the table's spelling of it. `known` are earlier ones."""
    if not placed.parts[0].roles.conditions:
        return placed
    spellings, unmatched = {}, {}
    for at, condition in enumerate(placed.parts[0].roles.conditions):
        text, typed = condition.text, condition.value
        if not condition.names_a_label:
            continue
        labels = {typed} if known.get(text) == typed else _labels_like(placed, at)
        with naming(placed.name):
            label = find_label(typed, labels)
        if label is None:
            hint = suggestion(typed, labels)
            unmatched[text] = f'No row has "{typed}" in column {condition.column.name}.{hint}'
            continue
        spellings[text] = label
        for part in placed.parts:
            part.roles.conditions[at] = replace(part.roles.conditions[at], value=label)
    return placed._replace(census=replace(placed.census, spellings=spellings, unmatched=unmatched))


def _labels_like(placed: Placement, at: int) -> set[str]:
    """Those that a condition could mean, and some to suggest. An exact one ends the search."""
    typed, found = placed.parts[0].roles.conditions[at].value, set[str]()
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
