"""Which column plays which part in a model, as the user's selection says."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from streamsim.design.schema import Schema
from streamsim.design.terms import Category, Number, Term
from streamsim.interface.errors import DataError
from streamsim.interface.options import Selection
from streamsim.tables.columns.conditions import Condition, parse_condition
from streamsim.tables.columns.limits import MAX_MODEL_COLUMNS
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import Column, Table, listing

ResponseUse = Literal["required", "optional", "absent"]
ROW_ROLES = ("offset", "exposure", "weights")
_NOT_BY_DEFAULT = {
    "text": "text; name it in -x or --categorical to dummy-code it",
    "category": "a category; name it in -x or --categorical to dummy-code it",
    "time": "a time",
}


@dataclass
class Roles:
    terms: list[Column]
    """In the order of the schema's terms."""
    single: dict[str, Column]
    """The roles that one column fills: y, offset, exposure and weights, where present."""
    keep: list[Column]
    conditions: list[Condition]
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def modelled(self) -> list[Column]:
        return [*self.terms, *self.single.values()]

    @property
    def tested(self) -> list[Column]:
        return [condition.column for condition in self.conditions]

    @property
    def columns(self) -> list[Column]:
        return [*self.modelled, *self.tested, *self.keep]


def row_choices(lookup: Lookup, selection: Selection) -> tuple[list[Column], list[Condition]]:
    """The columns to keep and the conditions to meet."""
    keep = [column for typed in selection.keep for column in lookup.several(typed)]
    return keep, [parse_condition(text, lookup) for text in selection.where]


def choose_roles(
    table: Table, selection: Selection, given: Mapping[str, Column], response: ResponseUse
) -> tuple[Roles, Schema]:
    """`given` holds the roles that arrays fill. The schema's categories have no levels yet."""
    lookup = Lookup(table)
    single = {role: lookup.one(typed) for role in ROW_ROLES if (typed := getattr(selection, role))}
    single |= given
    if "y" not in single and (y := _response(lookup, selection, response)):
        single["y"] = y
    keep, conditions = row_choices(lookup, selection)
    linear, categorical, dropped = (
        [column for typed in names for column in lookup.several(typed)]
        for names in (selection.linear, selection.categorical, selection.drop)
    )
    # fit(frame, y=frame["price"]) must not predict the price from itself.
    echoes = {column.name for column in given.values()}
    taken = {*single.values(), *dropped, *(c for c in table.columns if c.name in echoes)}
    roles = Roles([], single, keep, conditions)
    chosen = _predictors(lookup, selection, roles, taken)
    chosen += [column for column in categorical if column not in taken] + linear
    for column in linear:
        _refuse_response(column, single)
    roles.terms = sorted(dict.fromkeys(chosen), key=set(linear).__contains__)
    for column in roles.terms:
        roles.left_out.pop(column.name, None)
    if response == "absent":
        single.pop("y", None)
    _check_terms(roles)

    def term_for(column: Column) -> Term:
        if column.kind in ("text", "category") or column in categorical:
            return Category(column.name, (), linear=column in linear)
        return Number(column.name, linear=column in linear)

    y = single.get("y")
    schema = Schema(
        tuple(map(term_for, roles.terms)),
        y.name if y else None,
        term_for(y).levels if y else None,
        missing=selection.missing,
        **{role: single[role].name for role in ROW_ROLES if role in single},
    )
    schema.check_names()
    check_kinds(roles, schema)
    return roles, schema


def unused_columns(table: Table, selection: Selection, roles: Roles) -> dict[str, str]:
    """What `choose_roles` would report of a table whose roles were settled by an earlier one."""
    names = {column.name for column in roles.modelled}
    if selection.x or all(column.name in names for column in table.columns + table.beside):
        return {}
    lookup = Lookup(table)
    taken = {column for typed in selection.drop for column in lookup.matches(typed)}
    taken |= {column for column in table.columns + table.beside if column.name in names}
    others = Roles([], roles.single, roles.keep, [])
    late = _predictors(lookup, selection, others, taken)
    return others.left_out | {c.name: "not a numeric predictor when the stream began" for c in late}


def _response(lookup: Lookup, selection: Selection, response: ResponseUse) -> Column | None:
    if selection.y is not None:
        needed = response == "required" or lookup.matches(selection.y)
        return lookup.response(selection.y) if needed else None
    table = lookup.table
    if table.response is None and response == "required":
        usable = (c.name for c in table.beside + table.columns if c.kind != "unreadable")
        raise DataError(f"which column is the response? Give -y with one of {listing(usable)}")
    return table.response


def _predictors(
    lookup: Lookup, selection: Selection, roles: Roles, taken: set[Column]
) -> list[Column]:
    """A dataset's path in `x` stands for its default predictors."""
    chosen = []
    for typed in selection.x or [None]:
        columns = lookup.table.columns if typed is None else lookup.several(typed)
        if typed is None or len(columns) > 1:
            chosen += _defaults([c for c in columns if c not in taken], roles)
        else:
            _refuse_response(columns[0], roles.single)
            chosen += [] if columns[0] in taken - {*roles.single.values()} else columns
    if not selection.x:
        spare = (c for c in lookup.table.beside if c not in taken and c not in roles.keep)
        roles.left_out |= {c.name: c.note or "a dataset beside the matrix" for c in spare}
    return chosen


def _defaults(columns: list[Column], roles: Roles) -> list[Column]:
    """Every numeric column of the table's length. The others go to `roles.left_out`."""
    lengths = Counter(column.store.rows for column in columns if column.kind == "number")
    y = roles.single.get("y")
    rows = max(lengths, key=lambda length: (lengths[length], length), default=0)
    rows = y.store.rows if y and y.store.rows in lengths else rows
    chosen = []
    for column in columns:
        why = column.note or _NOT_BY_DEFAULT.get(column.kind)
        # A length that is nearly right is a damaged column, which is refused later.
        if not why and not rows / 2 <= column.store.rows <= 2 * rows:
            why = f"has {column.store.rows:,} rows, not {rows:,}"
        if column in roles.keep:
            continue
        if why:
            roles.left_out[column.name] = why
        else:
            chosen.append(column)
    return chosen


def _refuse_response(column: Column, single: Mapping[str, Column]) -> None:
    if column is single.get("y"):
        raise DataError(f"column {column.name} is the response, so it cannot be a predictor too")


def _check_terms(roles: Roles) -> None:
    if not roles.terms:
        reasons = listing(f"{name} ({why})" for name, why in roles.left_out.items())
        raise DataError("there are no predictors" + (f". Left out: {reasons}" if reasons else ""))
    if len(roles.terms) > MAX_MODEL_COLUMNS:
        raise DataError(
            f"there are {len(roles.terms):,} predictors, more than the limit of "
            f"{MAX_MODEL_COLUMNS:,}. Choose some with -x, or give --rows-axis if they are rows"
        )
    for name, count in Counter(column.name for column in set(roles.modelled)).items():
        if count > 1:
            raise DataError(f'{count} columns are called "{name}". Leave out all but one')


def check_kinds(roles: Roles, schema: Schema) -> None:
    """Labels and times never pass for numbers. A column without values becomes numbers."""
    for column in roles.columns:
        if column.kind == "unreadable":
            raise DataError(f"column {column.name} cannot be read: it {column.note}")
    numeric = [c for c, term in zip(roles.terms, schema.terms, strict=True) if term.levels is None]
    numeric += [
        c for role, c in roles.single.items() if role != "y" or schema.response_levels is None
    ]
    for column in numeric:
        if column.kind != "number" and column.is_blank():
            column.kind, column.decode, column.slot = "number", None, None
            column.fields, column.index = (), None
            column.store = ArrayStore(np.broadcast_to(np.nan, column.store.rows))
        elif column.kind != "number":
            what = {"text": "text", "category": "categories", "time": "times"}[column.kind]
            advice = ". For a category, name it in categorical" * (column in roles.terms)
            raise DataError(f"column {column.name} is not numeric: it holds {what}{advice}")
