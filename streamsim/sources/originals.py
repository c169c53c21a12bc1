"""What encoding loses of a table's columns, which a sample records so as to be fitted anew."""

import contextlib
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamsim.design.parts import Part
from streamsim.design.roles import Roles
from streamsim.design.schema import Schema
from streamsim.design.terms import Category
from streamsim.interface.errors import naming
from streamsim.numerics.arrays import Bools, Ints
from streamsim.numerics.block import Block
from streamsim.sources.walker import Walker
from streamsim.tables.columns.cells import Cells, text_cells
from streamsim.tables.columns.table import Column, ColumnKind


class Original(NamedTuple):
    """Some rows of a table's column, with only what a sample's own columns do not say."""

    kind: ColumnKind
    zone: str = ""
    dtype: str | None = None
    """None for labels."""
    values: np.ndarray | None = None
    missing: Bools | None = None
    labels: list[str] | None = None
    """What the values are codes of."""


def read_originals(parts: Sequence[Part], schema: Schema, block: Block) -> dict[str, Original]:
    """The modelled and the kept columns, but for any whose type differs between the parts."""
    rows, order = np.unique(block.row, return_inverse=True)
    starts = np.searchsorted(rows, [part.rows.start for part in parts])
    columns = [_by_name(part.roles) for part in parts]
    common = set(columns[0]).intersection(*columns)
    found = {}
    for name, pieces in _read(parts, common, rows[np.unique(starts[starts < len(rows)])]).items():
        types = {None if c.labels is not None else c.values.dtype.str for c in pieces}
        if len(types) == len({own[name].zone for own in columns}) == 1:
            found[name] = Original(columns[0][name].kind, columns[0][name].zone, types.pop())
    shown = {t.name for t in schema.terms if isinstance(t, Category) and not t.expression}
    hidden = {*schema.inputs} - {*shown, schema.response}
    lost = {name for name, original in found.items() if original.dtype or name in hidden}
    widths = accumulate((term.width for term in schema.terms), initial=0)
    for term, at in zip(schema.terms, widths, strict=False):
        if term.is_plain and np.abs(block.x[:, at]).max() < 2**53:
            lost.discard(term.name)
    if np.abs(block.y).max() < 2**53 and schema.response_levels is None and not schema.trials:
        lost.discard(schema.response or "")
    for name, pieces in _read(parts, lost, rows).items() if lost else ():
        if not found[name].dtype:
            codes, _, labels = text_cells(np.concatenate([c.own_type() for c in pieces])[order])
            found[name] = found[name]._replace(values=codes, labels=list(labels or ()))
            continue
        missing = np.concatenate([cells.is_missing() for cells in pieces])[order]
        values = np.concatenate([cells.values for cells in pieces])[order]
        found[name] = found[name]._replace(
            values=values, missing=missing if missing.any() else None
        )
    return found


def _by_name(roles: Roles) -> dict[str, Column]:
    return {column.name: column for column in roles.keep + roles.modelled}


def _read(parts: Sequence[Part], names: Collection[str], rows: Ints) -> dict[str, list[Cells]]:
    def chosen(roles: Roles) -> list[Column]:
        return [column for name, column in _by_name(roles).items() if name in names]

    pieces: dict[str, list[Cells]] = {}
    with contextlib.closing(Walker(parts, chosen)) as walker:
        for part, reading in walker.walk(rows):
            with naming(part.name):
                for column in chosen(part.roles):
                    cells = reading.cells(column)
                    values = cells.values.astype(cells.values.dtype.newbyteorder("="))
                    pieces.setdefault(column.name, []).append(cells._replace(values=values))
    return pieces
