"""A stream's batches as sources. Nothing is remembered between them but the census."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from streamsim.design.contrasts import coded
from streamsim.design.levels import Census, labelled_columns
from streamsim.design.roles import Roles, unused_columns
from streamsim.design.schema import Schema
from streamsim.design.terms import Category, Factor
from streamsim.interface.errors import DataError, naming
from streamsim.interface.options import Selection
from streamsim.sources.census import take_census, with_spellings
from streamsim.sources.placement import place
from streamsim.sources.source import LocalSource
from streamsim.tables.columns.cells import parse_duration, parse_number
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.table import Column, Table
from streamsim.tables.columns.times import parse_time
from streamsim.tables.inputs import open_table, role_columns

_NAME = "the batch"


def open_batch(
    data: Any,
    arrays: Mapping[str, Any],
    selection: Selection,
    known: Census | None,
    first_row: int = 0,
    blank: Collection[str] = (),
    has_classes: bool = False,
) -> LocalSource:
    """Its census is that of the stream so far, and its schema has every level of that.

    `blank` names the columns that have had no value yet, and so have no kind.
    """
    schema = known.schema if known else None
    with naming(_NAME):
        table = open_table(data, selection, schema.names if schema else ())
        if known and blank:
            schema = _with_late_labels(known.schema, table, arrays, selection, blank)
            known = replace(known, schema=schema)
        tables = [(_NAME, table)]
        placed = place(tables, selection, arrays, "required", schema, first_row, has_classes)
        spellings = known.spellings if known else {}
        if known and known.began_in_version_1:
            spellings = _as_in_version_1(placed.parts[0].roles, selection)
        census = take_census(placed := with_spellings(placed, spellings))
        census = replace(census, filters=[list(selection.where)])
        if known:
            roles = placed.parts[0].roles
            _check_still_text(roles, known.schema, census)
            unused = unused_columns(table, selection, roles)
            census = known.merged(replace(census, left_out=unused))
        census = census.with_early_knots()
    return LocalSource(placed, census, census.schema)


def _with_late_labels(
    schema: Schema,
    table: Table,
    arrays: Mapping[str, Any],
    selection: Selection,
    blank: Collection[str],
) -> Schema:
    lookup = Lookup(table)

    def now_has_labels(name: str, column: Column | None) -> bool:
        column = column or lookup.named(name)
        return bool(name in blank and column and column.kind in ("text", "category"))

    def with_labels(factor: Factor) -> Factor:
        if not (factor.is_plain and now_has_labels(factor.name, None)):
            return factor
        if not selection.names_predictors:  # a table would have left it out, and kept the rows
            raise DataError(
                f"column {factor.name} was empty at first, so it was taken for numbers, but it "
                "holds text. Begin again, and name it in categorical or in drop"
            )
        return Category(factor.name, ())

    terms = []
    for linear in (False, True):
        products = [[*map(with_labels, t.factors)] for t in schema.terms if t.linear == linear]
        terms += coded(products, linear, schema.intercept)
    levels, y = schema.response_levels, role_columns(arrays, table).get("y")
    if levels is None and now_has_labels(schema.response or "y", y):
        levels = ()
    return replace(schema, terms=tuple(terms), response_levels=levels)


def _as_in_version_1(roles: Roles, selection: Selection) -> dict[str, str]:
    """Takes the zones from the conditions, and gives their labels as they were typed."""
    words = [text for text in selection.missing if parse_number(text) is None]
    if any(parse_time(text, "") is not None or parse_duration(text) is not None for text in words):
        for column in (c for c in roles.modelled + roles.tested if c.kind == "time"):
            raise DataError(
                f"this sampler began in streamsim 0.1.0, which did not apply missing to column "
                f"{column.name}. Take its result, and begin a new one"
            )
    for condition in roles.conditions:
        condition.inputs = {name: replace(c, zone="") for name, c in condition.inputs.items()}
    return {condition.name: condition.expression[2] for condition in roles.conditions}


def is_flat(data: Any) -> bool:
    """Whether it is plain values in a line, which may be one column or one row."""
    if isinstance(data, list | tuple):
        return bool(data) and (data[0] is None or isinstance(data[0], Real | np.generic))
    return getattr(data, "ndim", 0) == 1 and not getattr(data.dtype, "names", None)


def as_one_row(vector: Any) -> Any:
    return [vector] if isinstance(vector, list | tuple) else np.asanyarray(vector)[None]


def _check_still_text(roles: Roles, schema: Schema, census: Census) -> None:
    levels = [term.levels for term in schema.factors if term.levels is not None]
    for column, known in zip(
        labelled_columns(roles, schema), [*levels, schema.response_levels or ()], strict=False
    ):
        is_new = column.kind == "number" and census.counts.get(column.name, {}).keys() - {*known}
        if is_new and any(parse_number(k) is None and k not in ("True", "False") for k in known):
            raise DataError(f"column {column.name} held text, and now holds numbers")
