"""A stream's batches as blocks. Nothing is remembered between them but the schema."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.design.encoding import Encoder
from streamsim.design.levels import check_level_count, check_width, count_labels
from streamsim.design.parts import assign_roles, check_stores
from streamsim.design.roles import Roles
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.options import Selection
from streamsim.numerics.block import Block
from streamsim.tables.columns.cells import parse_number
from streamsim.tables.columns.reading import Reading, needs_of
from streamsim.tables.columns.table import Column
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.inputs import open_table, role_columns

_NAME = "the batch"


def encode_batch(
    data: Any, arrays: Mapping[str, Any], selection: Selection, schema: Schema | None
) -> tuple[Block, Schema, dict[str, np.ndarray]]:
    """The block, the schema grown by the batch's new levels, and the columns of `keep`.

    `arrays` holds the roles that arrays fill. The block may share memory with the batch.
    """
    if selection.rows:
        raise StreamsimError("rows cannot be chosen by number in a stream: slice the batches")
    with naming(_NAME):
        table = open_table(data, selection, schema.names if schema else ())
        given = role_columns(arrays, table)
    (part,), schema = assign_roles([(_NAME, table)], selection, given, "required", schema)
    roles, count = part.roles, len(part.rows)
    with naming(_NAME), Workspace() as workspace:
        if table.path or any(column.path for column in given.values()):
            check_stores(roles.columns, part.rows, schema.missing, workspace)
        reading = Reading(workspace, needs_of(roles.columns), slice(0, count), schema.missing)
        schema = _grown(schema, roles, reading)
        block = Encoder(roles, schema).encode(reading, np.arange(count))
        return block, schema, {column.name: reading.copy(column) for column in roles.keep}


def _grown(schema: Schema, roles: Roles, reading: Reading) -> Schema:
    def extended(column: Column, known: tuple[str, ...]) -> tuple[str, ...]:
        new = [label for label in count_labels(reading, column, roles) if label not in known]
        if new and column.kind == "number" and not all(map(_could_be_number, known)):
            raise DataError(f"column {column.name} held text, and now holds numbers")
        check_level_count(column.name, [*known, *new], column is roles.single["y"])
        return (*known, *new)

    grown = schema
    for at, (column, term) in enumerate(zip(roles.terms, schema.terms, strict=True)):
        if term.levels is not None and (levels := extended(column, term.levels)) != term.levels:
            term = replace(term, levels=tuple(sorted(levels)))
            grown = replace(grown, terms=(*grown.terms[:at], term, *grown.terms[at + 1 :]))
            check_width(grown)
    if schema.response_levels is not None:
        levels = extended(roles.single["y"], schema.response_levels)
        grown = (
            grown if levels == schema.response_levels else replace(grown, response_levels=levels)
        )
    return grown


def _could_be_number(label: str) -> bool:
    return label in ("True", "False") or parse_number(label) is not None
