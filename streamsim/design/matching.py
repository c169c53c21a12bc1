"""Finding a known model's columns in another table: a later file, batch or set of new rows."""

import re
from collections.abc import Mapping

from streamsim.design.roles import ROW_ROLES, ResponseUse, Roles, check_kinds, row_choices
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import Selection
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.table import Column, Table


def match_roles(
    table: Table,
    selection: Selection,
    given: Mapping[str, Column],
    response: ResponseUse,
    schema: Schema,
) -> Roles:
    lookup = Lookup(table)
    keep, conditions = row_choices(lookup, selection)
    by_position = None if table.named else _by_position(table, selection, schema, keep)
    terms = by_position or [_required(lookup, term.name) for term in schema.terms]
    single = {}
    for role in ROW_ROLES:
        recorded, typed = getattr(schema, role), getattr(selection, role)
        if role in given or (role == "weights" and response == "absent"):
            continue
        column = lookup.named(recorded) if recorded and not by_position else None
        if typed and (column is None or response != "required"):
            column = lookup.one(typed)
        if column:
            single[role] = column
        elif recorded and (role != "weights" or response == "required"):
            raise DataError(f'no column "{recorded}", which is the model\'s {role}')
    if response != "absent" and "y" not in given:
        y = _response(lookup, selection, schema, response)
        if y and y not in terms:
            single["y"] = y
        elif response == "required":
            raise lookup.unknown(schema.response or "y")
    roles = Roles(terms, single | dict(given), keep, conditions)
    if response == "absent":
        roles.single.pop("y", None)
    check_kinds(roles, schema)
    return roles


def _required(lookup: Lookup, name: str) -> Column:
    column = lookup.named(name)
    if column is None:
        raise lookup.unknown(name)
    return column


def _response(
    lookup: Lookup, selection: Selection, schema: Schema, response: ResponseUse
) -> Column | None:
    recorded = lookup.named(schema.response) if schema.response else None
    if selection.y is not None and (recorded is None or response == "optional"):
        return lookup.response(selection.y)
    # A model from a response-free sample recorded no name.
    return recorded if schema.response else lookup.table.response


def _by_position(
    table: Table, selection: Selection, schema: Schema, keep: list[Column]
) -> list[Column] | None:
    """The terms of a matrix without names, or None where x0, x1, … find them."""
    names, width = [term.name for term in schema.terms], len(table.columns)
    own = {column.name for column in table.columns}
    if own.issuperset(names):
        others = [schema.response, *(getattr(schema, role) for role in ROW_ROLES)]
        known = own.intersection([*names, *others, *(column.name for column in keep)])
        # With no gap among the known columns, nothing suggests that the model left any out.
        gapless = known == {f"x{at}" for at in range(len(known))}
        if len(known) == width or table.path or selection.x or selection.drop or not gapless:
            return None
    elif width == len(names):
        # Linear terms come last in a schema, wherever their columns were.
        numbered = all(re.fullmatch(r"x[0-9]+", name) for name in names)
        order = sorted(names, key=lambda name: int(name[1:])) if numbered else names
        column_of = dict(zip(order, table.columns, strict=True))
        return [column_of[name] for name in names]
    elif table.beside or table.elsewhere.keys() - {table.path}:
        lookup = Lookup(table)
        if all(map(lookup.named, names)):
            return None
    raise DataError(f"it has {width:,} columns, where the model has {len(names):,} predictors")
