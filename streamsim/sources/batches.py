"""A stream's batches as sources. Nothing is remembered between them but the census."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from streamsim.design.levels import Census, labelled_columns
from streamsim.design.roles import Roles, unused_columns
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError, naming
from streamsim.interface.options import Selection
from streamsim.sources.census import take_census, with_spellings
from streamsim.sources.placement import place
from streamsim.sources.source import LocalSource
from streamsim.tables.columns.cells import parse_number
from streamsim.tables.inputs import open_table

_NAME = "the batch"


def open_batch(
    data: Any,
    arrays: Mapping[str, Any],
    selection: Selection,
    known: Census | None,
    first_row: int = 0,
) -> LocalSource:
    """Its census is that of the stream so far, and its schema has every level of that."""
    schema = known.schema if known else None
    with naming(_NAME):
        table = open_table(data, selection, schema.names if schema else ())
        placed = place([(_NAME, table)], selection, arrays, "required", schema, first_row)
        census = take_census(placed := with_spellings(placed, known.spellings if known else {}))
        if known:
            roles = placed.parts[0].roles
            _check_still_text(roles, known.schema, census)
            unused = unused_columns(table, selection, roles)
            census = known.merged(replace(census, left_out=unused))
    return LocalSource(placed, census, census.schema)


def is_flat(data: Any) -> bool:
    """Whether it is plain values in a line, which may be one column or one row."""
    if isinstance(data, list | tuple):
        return bool(data) and (data[0] is None or isinstance(data[0], Real | np.generic))
    return getattr(data, "ndim", 0) == 1 and not getattr(data.dtype, "names", None)


def as_one_row(vector: Any) -> Any:
    return [vector] if isinstance(vector, list | tuple) else np.asanyarray(vector)[None]


def _check_still_text(roles: Roles, schema: Schema, census: Census) -> None:
    levels = [term.levels for term in schema.terms if term.levels is not None]
    for column, known in zip(
        labelled_columns(roles, schema), [*levels, schema.response_levels or ()], strict=False
    ):
        is_new = column.kind == "number" and census.counts.get(column.name, {}).keys() - {*known}
        if is_new and any(parse_number(k) is None and k not in ("True", "False") for k in known):
            raise DataError(f"column {column.name} held text, and now holds numbers")
