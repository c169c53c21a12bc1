"""Which column plays which part in a model, as the user's selection says."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from streamsim.design.contrasts import coded
from streamsim.design.expansion import Expansion, Factors
from streamsim.design.schema import KINDS, Schema
from streamsim.interface.errors import DataError
from streamsim.interface.formula import Formula
from streamsim.interface.options import Selection
from streamsim.tables.columns.conditions import parse_condition
from streamsim.tables.columns.expressions import Computed
from streamsim.tables.columns.limits import MAX_MODEL_COLUMNS
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.resolving import Resolver
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import HOLDS, Column, Table, listing, sources_of

ResponseUse = Literal["required", "optional", "absent"]
ROW_ROLES = ("offset", "exposure", "weights", "trials")
_NOT_BY_DEFAULT = {
    "text": "text; name it in -x or --categorical to dummy-code it",
    "category": "a category; name it in -x or --categorical to dummy-code it",
    "time": "a time",
}


@dataclass
class Roles:
    factors: list[Column]
    """In the order of the schema's. These, the response and the offset may be computed."""
    single: dict[str, Column]
    """The roles that one column fills: y, offset, exposure and weights, where present."""
    keep: list[Column]
    conditions: list[Computed]
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def modelled(self) -> list[Column]:
        """The table's own columns, as are the next two."""
        return sources_of([*self.factors, *self.single.values()])

    @property
    def tested(self) -> list[Column]:
        return sources_of(self.conditions)

    @property
    def columns(self) -> list[Column]:
        return [*self.modelled, *self.tested, *self.keep]


def row_choices(lookup: Lookup, selection: Selection) -> tuple[list[Column], list[Computed]]:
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
    if formula := selection.parsed:
        single |= _formula_roles(formula, lookup, single, response)
    is_named = formula and formula.response
    if "y" not in single and not is_named and (y := _response(lookup, selection, response)):
        single["y"] = y
    keep, conditions = row_choices(lookup, selection)
    linear, categorical, dropped = (
        [column for typed in names for column in lookup.several(typed)]
        for names in (selection.linear, selection.categorical, selection.drop)
    )
    # fit(frame, y=frame["price"]) must not predict the price from itself.
    echoes = {column.name for column in given.values()}
    taken = {
        *sources_of(single.values()),
        *dropped,
        *(c for c in table.columns if c.name in echoes),
    }
    roles, factors = Roles([], single, keep, conditions), Factors(set(categorical))

    def predictors() -> list[Column]:
        chosen = _predictors(lookup, selection, roles, taken)
        return chosen + [column for column in categorical if column not in taken]

    if formula:
        inside, outside = Expansion(formula, lookup, factors, predictors).products()
        gone = {frozenset({(kind, column.name)}) for column in dropped for kind in KINDS}
    else:
        inside, outside, gone = factors.each(predictors()), factors.each(linear), set()
    intercept = not formula or formula.has_intercept
    terms = [
        *coded(
            (p for key, p in inside.items() if key not in outside and key not in gone),
            False,
            intercept,
        ),
        *coded((p for key, p in outside.items() if key not in gone), True, intercept),
    ]
    schema = Schema(
        tuple(terms), missing=selection.missing, formula=selection.formula, intercept=intercept
    )
    roles.factors = [factors.columns[factor.key] for factor in schema.factors]
    for column in sources_of(roles.factors):
        _refuse_response(column, single)
        roles.left_out.pop(column.name, None)
    if response == "absent":
        single.pop("y", None)
    _check_terms(roles, len(terms))
    recorded: dict[str, Any] = {}
    for role, column in single.items():
        field_name = "response" if role == "y" else role
        recorded[field_name] = column.name
        if isinstance(column, Computed):
            recorded[f"{field_name}_expression"] = column.expression
    if y := single.get("y"):
        is_named_so = formula and formula.response and formula.response.kind == "C"
        recorded["response_levels"] = Factors(categorical).of(y, bool(is_named_so)).levels
    schema = replace(schema, **recorded)
    schema.check_names()
    check_kinds(roles, schema)
    return roles, schema


def _formula_roles(
    formula: Formula, lookup: Lookup, filled: Mapping[str, Column], response: ResponseUse
) -> dict[str, Column]:
    found, text, node = {}, formula.text, formula.response
    if formula.offsets:
        if "offset" in filled:
            raise text.mistake(formula.offsets[0], "an offset was given as an array too")
        name, summands = (
            " + ".join(map(text.of, formula.offsets)),
            [o.args[0] for o in formula.offsets],
        )
        found["offset"] = Resolver(text, lookup).sum_of(summands, name)
    if node is None:
        return found
    node = node.args[0] if node.kind == "C" else node
    if not node.is_name and ("y" in filled or response == "absent"):
        given = "an array y is" if "y" in filled else "labels are"
        raise text.mistake(node, f"{given} taken as given, so write only a name before the ~")
    if "y" not in filled and (
        response == "required" or not node.is_name or lookup.matches(node.value)
    ):
        found["y"] = Resolver(text, lookup, lookup.response).column(node)
    return found


def unused_columns(table: Table, selection: Selection, roles: Roles) -> dict[str, str]:
    """What `choose_roles` would report of a table whose roles were settled by an earlier one."""
    names = {column.name for column in roles.modelled}
    names.update(selection.parsed.names if selection.parsed else ())
    if selection.names_predictors or all(c.name in names for c in table.columns + table.beside):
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
    if selection.formula:
        roles.left_out = {k: why.replace("-x", "the formula") for k, why in roles.left_out.items()}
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


def _check_terms(roles: Roles, count: int) -> None:
    if not count:
        reasons = listing(f"{name} ({why})" for name, why in roles.left_out.items())
        raise DataError("there are no predictors" + (f". Left out: {reasons}" if reasons else ""))
    if count > MAX_MODEL_COLUMNS:
        raise DataError(
            f"there are {count:,} predictors, more than the limit of "
            f"{MAX_MODEL_COLUMNS:,}. Choose some with -x, or give --rows-axis if they are rows"
        )
    for name, alike in Counter(column.name for column in set(roles.modelled)).items():
        if alike > 1:
            raise DataError(f'{alike} columns are called "{name}". Leave out all but one')


def check_kinds(roles: Roles, schema: Schema) -> None:
    """Labels and times never pass for numbers. A column without values becomes numbers."""
    for column in roles.columns:
        if column.kind == "unreadable":
            raise DataError(f"column {column.name} cannot be read: it {column.note}")
    numeric = [c for c, f in zip(roles.factors, schema.factors, strict=True) if f.levels is None]
    numeric += [
        c for role, c in roles.single.items() if role != "y" or schema.response_levels is None
    ]
    for column in numeric:
        if column.kind != "number" and column.is_blank():
            column.kind, column.decode, column.slot = "number", None, None
            column.fields, column.index = (), None
            column.store = ArrayStore(np.broadcast_to(np.nan, column.store.rows))
        elif column.kind != "number":
            advice = ". For a category, name it in categorical" * (column in roles.factors)
            raise DataError(
                f"column {column.name} is not numeric: it holds {HOLDS[column.kind]}{advice}"
            )
