"""The pass over a table's categories that finds their levels, so that a rare one is not lost."""

import contextlib
from collections import Counter
from collections.abc import Sequence

from streamsim.design.levels import LabelCounts, check_level_count, count_labels, labelled_columns
from streamsim.design.parts import Part
from streamsim.design.schema import Schema
from streamsim.interface.errors import naming
from streamsim.interface.progress import Progress
from streamsim.sources.walker import Walker
from streamsim.system.threads import map_in_order

_TASK_ROWS = 2**17


def take_census(
    parts: Sequence[Part], schema: Schema, rows: range, progress: Progress
) -> LabelCounts:
    columns = labelled_columns(parts[0].roles, schema)
    names = [column.name for column in columns]
    totals: LabelCounts = {name: Counter() for name in names}
    if not columns:
        return totals
    walker = Walker(parts, lambda r: labelled_columns(r, schema) + r.tested, schema.missing)

    def count(start: int) -> list[tuple[str, Counter[str]]]:
        found = []
        for part, reading in walker.walk(slice(start, min(start + _TASK_ROWS, rows.stop))):
            with naming(part.name):
                for name, column in zip(names, labelled_columns(part.roles, schema), strict=True):
                    found.append((name, count_labels(reading, column, part.roles)))
        return found

    starts = rows[::_TASK_ROWS]
    serial = any(column.store.holds_objects for column in columns)
    with contextlib.closing(walker):
        counted = map(count, starts) if serial else map_in_order(count, starts)
        for start, found in zip(starts, counted, strict=True):
            for name, counts in found:
                totals[name].update(counts)
                check_level_count(name, totals[name], name == schema.response)
            progress("levels", min(start + _TASK_ROWS, rows.stop) - rows.start, len(rows))
    return totals
