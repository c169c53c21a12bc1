"""Tables with their columns in a model's roles and their rows numbered, before any is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from streamsim.design.classes import with_classes
from streamsim.design.levels import Census, parse_references
from streamsim.design.parts import Part, assign_roles, check_stores
from streamsim.design.roles import ResponseUse
from streamsim.design.schema import Schema
from streamsim.interface.errors import naming
from streamsim.interface.options import Selection
from streamsim.tables.columns.conditions import parse_rows
from streamsim.tables.columns.stamps import Stamp
from streamsim.tables.columns.table import Table, listing
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.inputs import role_columns


class Placement(NamedTuple):
    name: str
    parts: list[Part]
    rows: range
    stamps: list[Stamp]
    census: Census
    """Nothing is counted yet."""


def place(
    tables: Sequence[tuple[str, Table]],
    selection: Selection,
    arrays: Mapping[str, Any],
    response: ResponseUse = "required",
    schema: Schema | None = None,
    first_row: int = 0,
    has_classes: bool = False,
) -> Placement:
    """`arrays` holds the roles (y, offset, exposure, weights) that arrays fill instead of columns.

    With `schema` nothing is inferred: its columns are found by name. `first_row` is added to every
    row number.
    """
    name, first = listing(name for name, _ in tables), tables[0][1]
    with naming(name):
        given = role_columns(arrays, first)
        parts, found = assign_roles(tables, selection, given, response, schema)
        if has_classes and not found.classes:
            found = with_classes(found, parts[0].roles.single.get("y"))
        if set(selection.missing) - set(found.missing):
            found = replace(found, missing=tuple(dict.fromkeys(found.missing + selection.missing)))
        count = parts[-1].rows.stop
        rows = parse_rows(selection.rows, count) if selection.rows else range(count)
        references = parse_references(selection, first, found)
    for part in parts:
        used = range(max(rows.start, part.rows.start), min(rows.stop, part.rows.stop))
        with naming(part.name), Workspace() as workspace:
            own = range(used.start - part.rows.start, used.stop - part.rows.start)
            check_stores(part.roles.columns, own, found.missing, workspace)
        part.rows = range(part.rows.start + first_row, part.rows.stop + first_row)
    stores = {column.store: None for part in parts for column in part.roles.columns}
    growing = {path: store.growing for store in stores for path in store.paths}
    stamps = [Stamp.of(*file) for file in growing.items()]
    census = Census(found, parts[0].roles.left_out, references)
    return Placement(
        name, parts, range(rows.start + first_row, rows.stop + first_row), stamps, census
    )
