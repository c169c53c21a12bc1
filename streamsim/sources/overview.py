"""What `streamsim inspect` shows: a file's tables, and a command that would fit one."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from streamsim.design.parts import Part, check_stores
from streamsim.design.roles import Roles
from streamsim.interface.errors import DataError, naming, printable
from streamsim.interface.options import Selection
from streamsim.sources.suggested_fit import fit_options
from streamsim.sources.walker import Walker
from streamsim.tables.columns.stores import DerivedStore, Store
from streamsim.tables.columns.table import Column, Table
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.attributes import text
from streamsim.tables.hdf5.files import command_word, find_file
from streamsim.tables.hdf5.filters import filters_of
from streamsim.tables.hdf5.store import DatasetStore
from streamsim.tables.layouts.choice import read_catalogue, tables_under

_SHOWN_COLUMNS = 200
_SHOWN_DATASETS = 12
_COUNTED_ROWS = 2**16


class DatasetFacts(NamedTuple):
    path: str
    shape: str
    type: str
    storage: str


class ColumnFacts(NamedTuple):
    name: str
    kind: str
    note: str
    missing: int | None


@dataclass(frozen=True)
class TableFacts:
    path: str
    layout: str
    rows: int
    datasets: list[DatasetFacts]
    columns: list[ColumnFacts]
    problem: str


@dataclass(frozen=True)
class Overview:
    path: str
    writer: str
    tables: list[TableFacts]
    others: list[DatasetFacts]
    """Vectors that belong to no table."""
    command: str | None
    advice: str
    """What the command had to guess, or why there is none."""


def describe(
    path: str | os.PathLike[str], selection: Selection, count_missing: bool = False
) -> Overview:
    name = os.fsdecode(path)
    with naming(name), Workspace(compiled=False) as workspace:
        file = find_file(path)
        found = read_catalogue(file, workspace, selection)
        tables = tables_under(found.tables, selection.table) if selection.table else found.tables
        facts = [_table_facts(table, workspace, selection, count_missing) for table in tables]
        shown = {dataset.path for table in facts for dataset in table.datasets}
        spare = [column for at, column in found.vectors.items() if at not in shown]
        others = [] if selection.table else _datasets(spare, workspace)
        others = [dataset for dataset in others if dataset.path not in shown]
        try:
            options, advice = fit_options(found, tables, selection, workspace)
        except DataError as error:
            return Overview(name, found.writer, facts, others, None, str(error))
        task = text(file.open(workspace), "task")
        options += ["--model", task] * (
            task in ("logistic", "poisson") and "--model" not in options
        )
    command = f"streamsim fit {command_word(path)} {shlex.join(options)}".strip()
    return Overview(name, found.writer, facts, others, command, advice)


def _table_facts(
    table: Table, workspace: Workspace, selection: Selection, count_missing: bool
) -> TableFacts:
    every, problem = table.columns + table.beside, table.problem
    readable = [column for column in every if column.kind != "unreadable"]
    missing: dict[Column, int] = {}
    try:
        for rows in dict.fromkeys(column.store.rows for column in readable):
            columns = [column for column in readable if column.store.rows == rows]
            check_stores(columns, range(rows), selection.missing, workspace)
            missing |= _missing_counts(columns, rows, selection) if count_missing else {}
    except DataError as error:
        problem = str(error)
    facts = [
        ColumnFacts(
            c.name, c.kind, "the response" if c is table.response else c.note, missing.get(c)
        )
        for c in every
    ]
    rows = readable[0].store.rows if readable else 0
    return TableFacts(table.path, table.layout, rows, _datasets(every, workspace), facts, problem)


def _missing_counts(columns: list[Column], rows: int, selection: Selection) -> dict[Column, int]:
    part = Part("", Roles(columns, {}, [], []), range(rows))
    walker = Walker([part], lambda roles: roles.factors, selection.missing, compiled=False)
    counts = dict.fromkeys(columns, 0)
    with closing(walker):
        for start in range(0, rows, _COUNTED_ROWS):
            for _, reading in walker.walk(slice(start, min(start + _COUNTED_ROWS, rows))):
                for column in columns:
                    counts[column] += int(reading.cells(column).is_missing().sum())
    return counts


def _datasets(columns: list[Column], workspace: Workspace) -> list[DatasetFacts]:
    stores = dict.fromkeys(store for column in columns for store in _dataset_stores(column.store))
    return [_dataset_facts(store, workspace) for store in stores]


def _dataset_stores(store: Store) -> Iterator[DatasetStore]:
    if isinstance(store, DatasetStore):
        yield store
    for inner in store.inner if isinstance(store, DerivedStore) else ():
        yield from _dataset_stores(inner)


def _dataset_facts(store: DatasetStore, workspace: Workspace) -> DatasetFacts:
    dataset = store.file.open(workspace)[store.path]
    storage = "virtual" if dataset.is_virtual else "contiguous"
    if dataset.chunks:
        filters = (one.name for one in filters_of(dataset))
        storage = ", ".join([f"chunks of {_extent(dataset.chunks)}", *filters])
    words = {"V": "records", "S": "text", "O": "variable-length"}
    stored = words.get(dataset.dtype.kind, dataset.dtype.name)
    return DatasetFacts(store.path, _extent(dataset.shape), stored, storage)


def _extent(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{size:,}" for size in shape)


def render(overview: Overview) -> str:
    lines = [overview.path + f", written by {overview.writer}" * bool(overview.writer)]
    for table in overview.tables:
        lines += ["", *_table_lines(table)]
    if overview.others:
        lines += ["", "Other datasets", *_aligned(overview.others, _SHOWN_COLUMNS, "datasets")]
    if overview.command:
        lines += ["", f"To fit it{overview.advice}:", f"  {overview.command}"]
    else:
        lines += ["", f"It cannot be fitted as it is: {overview.advice}"]
    return "\n".join(map(printable, lines))


def _table_lines(table: TableFacts) -> list[str]:
    if not table.columns:
        return [f"Not a table: {table.problem}"]
    lines = [f"Table {table.path} ({table.layout}): {table.rows:,} rows"]
    lines += _aligned(table.datasets, _SHOWN_DATASETS, "datasets")
    counted = any(column.missing is not None for column in table.columns)
    rows = [("column", "kind", "missing" * counted, "")] + [
        (c.name, c.kind, "" if c.missing is None else f"{c.missing:,}", c.note)
        for c in table.columns
    ]
    lines += ["", *_aligned(rows, _SHOWN_COLUMNS + 1, "columns")]
    return lines + [f"  Cannot be read: {table.problem}"] * bool(table.problem)


def _aligned(rows: Sequence[tuple[str, ...]], most: int, noun: str) -> list[str]:
    """A long list loses its middle, since the response tends to come last."""
    hidden = len(rows) - most
    shown = [*rows[: most - 1], rows[-1]] if hidden > 0 else rows
    cells = [list(map(printable, row)) for row in shown]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells]
    if hidden > 0:
        lines.insert(-1, f"  … {hidden:,} more {noun}")
    return lines
