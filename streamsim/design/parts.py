"""The files or frames that make up one table, each with its own columns in the model's roles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from streamsim.design.matching import match_roles
from streamsim.design.roles import ResponseUse, Roles, choose_roles
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError, naming
from streamsim.interface.options import Selection
from streamsim.tables.columns.stores import Store, WindowStore
from streamsim.tables.columns.table import Column, Table, listing
from streamsim.tables.columns.times import without_sentinels
from streamsim.tables.columns.workspace import Workspace


@dataclass(eq=False)
class Part:
    name: str
    roles: Roles
    rows: range
    """Its rows' numbers in the whole table."""


def assign_roles(
    tables: Sequence[tuple[str, Table]],
    selection: Selection,
    given: Mapping[str, Column],
    response: ResponseUse,
    known: Schema | None,
) -> tuple[list[Part], Schema]:
    """The first table decides the schema, unless one is known; the others must agree with it."""
    parts: list[Part] = []
    schema = known
    for name, table in tables:
        with naming(name):
            if schema is None:
                roles, schema = choose_roles(table, selection, given, response)
            else:
                if known is None:
                    _check_same_columns(table, *tables[0], selection)
                roles = match_roles(table, selection, given, response, schema)
            if parts:
                _check_same_kinds(roles, parts[0])
            start = parts[-1].rows.stop if parts else 0
            count = common_length(c for c in roles.columns if c not in given.values())
            parts.append(Part(name, roles, range(start, start + count)))
    assert schema is not None
    with naming(listing(part.name for part in parts)):
        _share_out(given, parts)
    return parts, schema


def common_length(columns: Iterable[Column]) -> int:
    by_length: dict[int, Column] = {}
    for column in columns:
        by_length.setdefault(column.store.rows, column)
    # A writer extends its datasets one after another, so they may be caught at different lengths.
    if len(by_length) > 1 and not all(column.store.growing for column in by_length.values()):
        lengths = (
            f"{getattr(column.store, 'path', column.name)} has {rows:,} rows"
            for rows, column in by_length.items()
        )
        raise DataError(f"the lengths differ: {listing(lengths)}")
    return min(by_length)


def _share_out(given: Mapping[str, Column], parts: list[Part]) -> None:
    """An array that fills a role runs over all the parts."""
    total = parts[-1].rows.stop
    for role, column in given.items():
        if column.store.rows != total:
            raise DataError(
                f"the lengths differ: it has {total:,} rows, {role} has {column.store.rows:,}"
            )
        for part in parts if len(parts) > 1 else ():
            if role in part.roles.single:
                part.roles.single[role] = replace(
                    column, store=WindowStore(column.store, part.rows)
                )


def _check_same_columns(table: Table, first_name: str, first: Table, selection: Selection) -> None:
    """Without `x`, the order of the files must not decide which predictors are used."""
    if not (table.named and first.named) and len(table.columns) != len(first.columns):
        raise DataError(
            f"it has {len(table.columns):,} columns, but {first_name} has {len(first.columns):,}"
        )
    if table.named != first.named:
        raise DataError(f"either it or {first_name} has no column names, so they cannot be matched")
    known = {
        name.strip().casefold() for name in (*(c.name for c in first.columns), *selection.drop)
    }
    for column in () if selection.names_predictors else table.columns:
        if column.kind == "number" and column.name.strip().casefold() not in known:
            raise DataError(
                f'it has a column "{column.name}" that {first_name} lacks. Choose columns with -x'
            )


def _check_same_kinds(roles: Roles, first: Part) -> None:
    if roles.single.keys() != first.roles.single.keys():
        raise DataError(f"either it or {first.name} has no response")
    pairs = zip(roles.factors + roles.keep, first.roles.factors + first.roles.keep, strict=False)
    for own, other in pairs:
        is_alike = own.kind == other.kind or {own.kind, other.kind} == {"text", "category"}
        if not (is_alike or (own in roles.factors and (own.is_blank() or other.is_blank()))):
            raise DataError(
                f"column {own.name} is of kind {own.kind} here, but {other.kind} in {first.name}"
            )


def check_stores(
    columns: Iterable[Column], rows: range, sentinels: Sequence[str], workspace: Workspace
) -> None:
    by_store: dict[Store, list[Column]] = defaultdict(list)
    for column in columns:
        by_store[column.store].append(column)
    for store, held in by_store.items():
        store.check(workspace, rows, partial(_is_missing, held, sentinels))


def _is_missing(columns: list[Column], sentinels: Sequence[str], stored: Any) -> bool:
    return all(
        without_sentinels(c.cells(stored), sentinels, c.zone).is_missing().all() for c in columns
    )
