"""Options with which `streamsim fit` would accept a file, tried before they are suggested."""

from collections.abc import Iterator
from dataclasses import fields, replace

from streamsim.design.parts import check_stores, common_length
from streamsim.design.roles import choose_roles
from streamsim.interface.errors import DataError
from streamsim.interface.options import Selection
from streamsim.tables.columns.conditions import parse_rows
from streamsim.tables.columns.table import Table
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.layouts.catalogue import Catalogue
from streamsim.tables.layouts.choice import choose_table


def fit_options(
    found: Catalogue, tables: list[Table], selection: Selection, workspace: Workspace
) -> tuple[list[str], str]:
    """The options as words, and a remark on what was guessed. Raises if nothing would work."""
    errors = []
    for attempt in _attempts(found, tables, selection):
        try:
            table = choose_table(found, attempt)
            roles, schema = choose_roles(table, attempt, {}, "required")
            rows = parse_rows(attempt.rows, common_length(roles.columns))
            check_stores(roles.columns, rows, attempt.missing, workspace)
        except DataError as error:
            errors.append(error)
            continue
        model = ["--model", "logistic"] * (schema.response_levels is not None)
        guessed = f" (with {schema.response} as the response, for example)"
        return _words(attempt) + model, guessed * (attempt.y != selection.y)
    raise errors[-1]


def _attempts(found: Catalogue, tables: list[Table], selection: Selection) -> Iterator[Selection]:
    """What the user gave; then each table, longest first, with its last number as the response."""
    yield selection
    readable = [table for table in tables if table.columns]
    for table in sorted(readable, key=lambda table: -table.columns[0].store.rows):
        chosen = replace(selection, table=table.path) if len(found.tables) > 1 else selection
        numbers = [c for c in table.columns + table.beside if c.kind == "number" and not c.note]
        if selection.y is None and table.response is None and numbers:
            chosen = replace(chosen, y=numbers[-1].name)
        yield chosen


def _words(selection: Selection) -> list[str]:
    words = []
    for declared in fields(selection):
        value, rules = getattr(selection, declared.name), declared.metadata
        if value == declared.default:
            continue
        flag = rules.get("flag", "--" + declared.name.replace("_", "-"))
        if rules.get("many") == "commas":
            value = ",".join(value)
        for one in value if rules.get("many") == "repeated" else [value]:
            words += [flag, str(one)]
    return words
