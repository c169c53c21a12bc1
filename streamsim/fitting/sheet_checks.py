"""Whether lists of labels were drawn from this table, and from these rows of it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamsim.design.parts import check_stores
from streamsim.files.cells import as_text
from streamsim.files.labels import COLUMNS
from streamsim.files.retyped import differs
from streamsim.interface.errors import DataError, StreamsimError, naming, printable
from streamsim.numerics.arrays import Floats, Ints
from streamsim.tables.columns.reading import Reading, needs_of
from streamsim.tables.columns.table import Column, Table
from streamsim.tables.columns.workspace import Workspace

# A few cells may have been corrected, or mangled in a way of the spreadsheet's own.
_EDITED_CELLS, _EDITED_SHARE = 2, 0.02
# A sound list is refused about once in a million. The slack is for rounded probabilities.
_STANDARD_ERRORS, _SLACK = 5, 0.02
_ROWS_AT_ONCE = 256


def kept_columns(table: Table, heading: str) -> list[Column]:
    """Those that `select` would have written under this heading, given in lower case."""

    def headings(name: str) -> tuple[str, ...]:
        return (f"{name}_",) if name in COLUMNS else (name, f"'{name}")

    every = table.columns + table.beside
    return [column for column in every if heading in headings(column.name.strip().casefold())]


def check_kept(
    name: str, row: Ints, kept: Mapping[str, Sequence[str]], tables: Sequence[tuple[str, Table]]
) -> None:
    """`row` rises. A table that was sorted or rewritten has other rows under those numbers."""
    for heading, saved in kept.items():
        found = [(source, kept_columns(table, heading)) for source, table in tables]
        if any(len(columns) != 1 or columns[0].kind == "unreadable" for _, columns in found):
            continue
        written = _cells([(source, columns[0]) for source, columns in found], row)
        wrong = [one for one in zip(row, written, saved, strict=False) if differs(*one[1:])]
        if len(wrong) > max(_EDITED_CELLS, _EDITED_SHARE * len(row)):
            at, ours, theirs = wrong[0]
            raise StreamsimError(
                printable(
                    f"{name}: its column {heading} disagrees with the table in {len(wrong):,} of "
                    f'{len(row):,} rows: row {at} has "{theirs[:40]}", not "{ours[:40]}". Give the '
                    "table as select saw it; or, if that column was edited, rename it in the sheet"
                )
            )


def _cells(columns: Sequence[tuple[str, Column]], row: Ints) -> Iterator[str]:
    start = 0
    for source, column in columns:
        own = row[(row >= start) & (row < start + column.store.rows)] - start
        start += column.store.rows
        with naming(source), Workspace() as workspace:
            check_stores([column], range(0), (), workspace)
            for at in range(0, len(own), _ROWS_AT_ONCE):
                reading = Reading(workspace, needs_of([column]), own[at : at + _ROWS_AT_ONCE])
                yield from as_text(reading.copy(column))


def check_weights(name: str, weight: Floats, complete: int, on_other_lists: int) -> None:
    """A list's weights estimate the number of rows that it was drawn from."""
    total = weight.sum()
    error = np.sqrt(weight @ (weight - 1)) / total if total else 0.0
    factor = np.exp(_STANDARD_ERRORS * error + _SLACK)
    if not (complete - on_other_lists) / factor <= total <= complete * factor:
        raise DataError(
            f"{name} was drawn from about {total:,.0f} rows, but {complete:,} complete ones are "
            "used here. Give the table, --where and --rows that select had, and keep the lines "
            "that have no label"
        )
