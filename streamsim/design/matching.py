"""Finding a known model's columns in another table: a later file, batch or set of new rows."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from streamsim.design.roles import ROW_ROLES, ResponseUse, Roles, check_kinds, row_choices
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import Selection
from streamsim.tables.columns.expressions import Expression, computed, names_in
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.table import Column, Table

# A prediction needs neither.
_OF_RESPONSES = ("weights", "trials")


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
    find = by_position.__getitem__ if by_position else partial(_required, lookup)
    factors = [_bound(factor.name, factor.expression, find) for factor in schema.factors]
    single = {}
    for role in ROW_ROLES:
        recorded, typed = getattr(schema, role), getattr(selection, role)
        if role in given or (role in _OF_RESPONSES and response == "absent"):
            continue
        column = lookup.named(recorded) if recorded and not by_position else None
        if role == "offset" and recorded and schema.offset_expression and not typed:
            column = computed(recorded, schema.offset_expression, partial(_required, lookup))
        if typed and (column is None or response != "required"):
            column = lookup.one(typed)
        if column:
            single[role] = column
        elif recorded and (role not in _OF_RESPONSES or response == "required"):
            raise DataError(f'no column "{recorded}", which is the model\'s {role}')
    if "y" in given and schema.response_expression and response == "required":
        raise DataError(f"the response is {schema.response}, so it takes no array y")
    if response != "absent" and "y" not in given:
        y = _response(lookup, selection, schema, response)
        if y and y not in factors:
            single["y"] = y
        elif response == "required":
            raise lookup.unknown(schema.response or "y")
    roles = Roles(factors, single | dict(given), keep, conditions)
    if response == "absent" or (schema.trials and "trials" not in roles.single):
        roles.single.pop("y", None)
    check_kinds(roles, schema)
    return roles


def _bound(name: str, expression: Expression, find: Callable[[str], Column]) -> Column:
    if expression is None or expression[0] == "column":
        return find(expression[1] if expression else name)
    return computed(name, expression, find)


def _required(lookup: Lookup, name: str) -> Column:
    column = lookup.named(name)
    if column is None:
        raise lookup.unknown(name)
    return column


def _response(
    lookup: Lookup, selection: Selection, schema: Schema, response: ResponseUse
) -> Column | None:
    if (expression := schema.response_expression) and (
        selection.y is None or response == "required"
    ):
        is_there = response == "required" or all(map(lookup.named, names_in(expression)))
        return (
            computed(schema.response or "", expression, partial(_required, lookup))
            if is_there
            else None
        )
    recorded = lookup.named(schema.response) if schema.response else None
    if selection.y is not None and (recorded is None or response == "optional"):
        return lookup.response(selection.y)
    # A model from a response-free sample recorded no name.
    return recorded if schema.response else lookup.table.response


def _by_position(
    table: Table, selection: Selection, schema: Schema, keep: list[Column]
) -> dict[str, Column] | None:
    """The terms' columns in a matrix without names, or None where x0, x1, … find them."""
    names, width = schema.names, len(table.columns)
    own = {column.name for column in table.columns}
    if own.issuperset(names):
        known = own.intersection([*schema.inputs, *(column.name for column in keep)])
        # With no gap among the known columns, nothing suggests that the model left any out.
        gapless = known == {f"x{at}" for at in range(len(known))}
        is_chosen = selection.x or selection.drop or Selection(schema.formula).names_predictors
        if len(known) == width or table.path or is_chosen or not gapless:
            return None
    elif width == len(names):
        # Linear terms come last in a schema, wherever their columns were.
        numbered = all(re.fullmatch(r"x[0-9]+", name) for name in names)
        order = sorted(names, key=lambda name: int(name[1:])) if numbered else names
        return dict(zip(order, table.columns, strict=True))
    elif table.beside or table.elsewhere.keys() - {table.path}:
        lookup = Lookup(table)
        if all(map(lookup.named, names)):
            return None
    raise DataError(f"it has {width:,} columns, where the model has {len(names):,} predictors")
