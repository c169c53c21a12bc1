"""Which of a file's tables is meant. Where several could be, they are listed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import h5py

from streamsim.interface.errors import DataError, suggestion
from streamsim.interface.options import Selection
from streamsim.tables.columns.lookup import Lookup, absolute
from streamsim.tables.columns.table import Table, evident_response, listing
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.files import H5PY_ERRORS, FileHandle, find_file, one_line
from streamsim.tables.layouts import matlab
from streamsim.tables.layouts.catalogue import (
    GRID,
    Catalogue,
    add_dataset,
    list_tables,
    other_datasets,
)
from streamsim.tables.layouts.datasets import matrix_table


def hdf5_table(data: Any, selection: Selection, needed: Sequence[str] = ()) -> Table:
    """`data` is a path, or an open h5py file, group or dataset."""
    if not isinstance(data, h5py.HLObject):
        file = find_file(data)
    elif not data:
        raise DataError("its file is closed")
    elif isinstance(data, h5py.Dataset):
        return _lone_dataset(data, selection)
    else:
        file = FileHandle.borrow(data.file)
        selection = replace(selection, table=selection.table or data.name.strip("/") or None)
    with Workspace() as workspace:
        return choose_table(read_catalogue(file, workspace, selection), selection, needed)


def read_catalogue(file: FileHandle, workspace: Workspace, selection: Selection) -> Catalogue:
    root = file.open(workspace)
    try:
        return list_tables(file, root, selection)
    except H5PY_ERRORS as error:
        raise DataError(f"the file is corrupt: {one_line(error)}") from None


def _lone_dataset(dataset: h5py.Dataset, selection: Selection) -> Table:
    found, path = Catalogue(FileHandle.borrow(dataset.file)), dataset.name
    add_dataset(found, path, dataset)
    if found.vectors:
        return Table([replace(found.vectors[path], name="x0")], path, named=False)
    if found.matrices:
        found.tables.append(matrix_table(found.file, path, dataset, selection.rows_axis, None))
    table = choose_table(found, Selection(table=path))
    return replace(table, response=evident_response(table.columns))


def choose_table(found: Catalogue, selection: Selection, needed: Sequence[str] = ()) -> Table:
    typed = [*selection.x, *filter(None, [selection.y])]
    problems = {table.path: table.problem for table in found.tables if table.problem}
    for path in map(absolute, [*typed, *filter(None, [selection.table])]):
        if path in problems:
            raise DataError(problems[path])
    tables = tables_under(found.tables, selection.table) if selection.table else found.tables
    table = _only(tables, selection, [*needed, *typed])
    return replace(table, elsewhere=other_datasets(found))


def tables_under(tables: list[Table], typed: str) -> list[Table]:
    """The table at this path, or else those inside it, or the one that it is a part of."""
    path = absolute(typed)
    chosen = (
        [table for table in tables if table.path == path]
        or [table for table in tables if table.path.startswith(path.rstrip("/") + "/")]
        or [table for table in tables if path in (f"{table.path}/table", f"{table.path}/columns")]
    )
    if not chosen:
        paths = [table.path for table in tables]
        hint = suggestion(path, paths) or f" The tables are {listing(paths)}" * bool(paths)
        raise DataError(f'no table "{typed}".{hint}')
    return chosen


def _only(tables: list[Table], selection: Selection, names: list[str]) -> Table:
    readable = [table for table in tables if table.columns]
    broken = [table for table in tables if table.problem]
    # Matrices on one grid are columns only if the response is among them.
    grids = [t for t in readable if t.layout == GRID and _holds_all(t, names, selection)]
    readable = grids or [t for t in readable if t.layout != GRID] or readable
    meant = [t for t in readable if t.path in map(absolute, selection.x[:1])]
    # A lone vector is a table only if nothing else could be.
    wide = list(filter(_is_wide, readable))
    candidates = meant or wide or ([] if broken and not selection.x else readable)
    if not candidates:
        broken.sort(key=lambda table: table.layout != matlab.TABLE)  # the likeliest to be meant
        raise DataError(broken[0].problem if broken else "the file holds no table")
    for fits in (
        lambda table: all(map(Lookup(table).matches, names)),
        lambda table: (
            not selection.x or any(c.path == absolute(selection.x[0]) for c in table.columns)
        ),
        lambda table: table.path.endswith("/X") and table.response in table.beside,
    ):
        if len(candidates) > 1:
            candidates = list(filter(fits, candidates)) or candidates
    if len(candidates) > 1:
        paths = listing(table.path for table in candidates)
        raise DataError(f"there are {len(candidates):,} tables: {paths}. Choose one with --table")
    return candidates[0]


def _holds_all(grid: Table, names: list[str], selection: Selection) -> bool:
    has_response = selection.y or grid.response or len(names) > len(selection.x)
    return bool(has_response) and all(map(Lookup(grid).matches, names))


def _is_wide(table: Table) -> bool:
    readable = sum(column.kind != "unreadable" for column in table.columns + table.beside)
    return readable > 1 or table.layout.startswith("matrix")
