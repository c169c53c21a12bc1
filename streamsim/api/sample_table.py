"""The table's own columns at a stored sample's rows, and which of them are in doubt."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamsim.design.levels import labels_like
from streamsim.design.roles import Roles
from streamsim.design.schema import Schema
from streamsim.design.terms import Category
from streamsim.interface.errors import DataError
from streamsim.interface.formula import parse_formula
from streamsim.interface.options import Selection
from streamsim.interface.syntax import COMPARISONS
from streamsim.results.drawn import Drawn
from streamsim.tables.columns.cells import Cells, parse_duration, parse_number
from streamsim.tables.columns.clocks import CLOCK_PARTS
from streamsim.tables.columns.expressions import parts_of
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.stores import CellStore
from streamsim.tables.columns.table import Column, Table, sources_of, unreadable_column
from streamsim.tables.columns.times import parse_time
from streamsim.tables.inputs import open_table

_ADVICE = "Fit the table, or draw the sample from it with streamsim sample"
_BY_TYPE = {*COMPARISONS, *CLOCK_PARTS, "cut"}


@dataclass
class SampleTable:
    """Samples of streams, of Dask collections and of version 1 do not record their originals."""

    table: Table
    decoded: list[Column]
    """Those whose type and zone are unknown."""
    summed: dict[str, Column]
    """By role, stand-ins for an offset and an exposure of which only the sum is known."""

    def check_use(self, roles: Roles, schema: Schema, drawn: Schema) -> None:
        """Refuses whatever depends on more than the sample knows."""
        others = sources_of(roles.factors) + roles.tested
        others += sources_of(
            c for role, c in roles.single.items() if self.summed.get(role) is not c
        )
        in_place = [roles.single.get(role) is column for role, column in self.summed.items()]
        is_summed = any(column in others for column in self.summed.values())
        if is_summed or (any(in_place) and not all(in_place)):
            raise DataError(
                f"it holds {drawn.offset} and {drawn.exposure} only as one offset, so neither can "
                f"be used apart. {_ADVICE}"
            )
        new = [text for text in schema.missing if text not in drawn.missing]
        checked = () if new else drawn.inputs
        compared = roles.tested + [
            c for c in roles.modelled if schema.missing and c.name not in checked
        ]
        for column in (*roles.factors, *roles.single.values()):
            parts = parts_of(getattr(column, "expression", None))
            compared += column.sources * any(part[0] in _BY_TYPE for part in parts)
        pairs = zip(roles.factors, schema.factors, strict=True)
        labelled = [c for c, term in pairs if term.levels is not None and c.kind == "number"]
        for column in (c for c in compared + labelled if c in self.decoded):
            if column.name == drawn.exposure or _type_matters(column, column in labelled, new):
                raise DataError(
                    f"it does not hold column {column.name} exactly as the table did, so it "
                    f"cannot be compared, matched with missing, or made a category. {_ADVICE}"
                )


def sample_table(drawn: Drawn, path: str | os.PathLike[str]) -> SampleTable:
    """The file's columns, with those of the table that it was drawn from in front of them."""
    schema, originals = drawn.schema, drawn.originals
    columns = {column.name: column for column in open_table(path, Selection()).columns}
    own = drawn.roles()
    written = {"row", "weight", own["y"], own["offset"], *own["x"], *own["linear"]}
    kept = {name: column for name, column in columns.items() if name not in written}
    rebuilt = {name: column for name, column in _decoded(drawn) if name}
    for name in written.intersection([*drawn.selection.keep, *originals]) - rebuilt.keys():
        if f"{name}_" in kept:  # its name was taken
            kept[name] = replace(kept[f"{name}_"], name=name)
    exact = {n: c for n, c in rebuilt.items() if n != schema.exposure and c.kind != "unreadable"}
    columns |= rebuilt | kept | exact
    for name, (kind, zone, dtype, values, missing, labels) in originals.items():
        if values is None and dtype is None:  # labels, which were written as they are
            continue
        values = columns[name].all_cells().values.astype(dtype) if values is None else values
        columns[name] = Column(name, kind, CellStore(Cells(values, missing, labels)), zone=zone)
    for term in schema.terms:
        if isinstance(term, Category) and not schema.formula:
            columns[term.name].kind = "category"
    named = Lookup(Table(list(columns.values()))).named
    for name in parse_formula(schema.formula).names if schema.formula else ():
        if not named(name):  # as in . - name
            columns[name] = unreadable_column(name, f"is not in this sample. {_ADVICE}")
    for name in columns.keys() - schema.inputs:  # a formula's dot stands for none of these
        columns[name].note = columns[name].note or "no column of the model"
    summed = {}
    if (
        schema.offset
        and schema.exposure
        and not schema.offset_expression
        and not {schema.offset, schema.exposure} <= {*kept, *originals}
    ):
        offset = drawn.evidence.sample.rows.offset
        assert offset is not None
        summed = {
            "offset": _column(schema.offset, Cells(offset)),
            "exposure": _column(schema.exposure, Cells(np.ones(len(offset)))),
        }
        columns |= {column.name: column for column in summed.values()}
    decoded = [columns[name] for name in rebuilt | kept if name not in originals]
    ordered = {name: columns[name] for name in schema.inputs if name in columns} | columns
    return SampleTable(Table(list(ordered.values()), numbered=False), decoded, summed)


def _decoded(drawn: Drawn) -> Iterator[tuple[str | None, Column]]:
    """Where a column had several roles, the most faithful comes last."""
    schema, rows = drawn.schema, drawn.evidence.sample.rows
    found = {}
    if rows.offset is not None and not (schema.offset and schema.exposure):
        found[schema.offset or schema.exposure] = Cells(
            rows.offset if schema.offset else np.exp(rows.offset)
        )
    labels = schema.response_levels
    found[schema.weights] = Cells(rows.weights())
    found[schema.response or "y"] = Cells(rows.y.astype(int) if labels else rows.y, None, labels)
    if schema.trials:
        found[schema.trials] = Cells(rows.weights())
        found[schema.response or "y"] = Cells(rows.y * rows.weights())
    if schema.trials and schema.weights:
        for name in (schema.trials, schema.weights):
            del found[name]
            why = f"is in this sample only in the product of trials and weights. {_ADVICE}"
            yield name, unreadable_column(name, why, len(rows))
    for term, x in zip(schema.terms, schema.split(rows.x), strict=True):
        if isinstance(term, Category) and not term.expression:
            found.setdefault(term.name, term.decode(x))
        elif term.is_plain:
            found[term.name] = Cells(x[:, 0])
    for name in schema.inputs if schema.formula else ():
        if name not in found and name not in (schema.trials, schema.weights):
            why = f"is in this sample only as the formula transformed it. {_ADVICE}"
            yield name, unreadable_column(name, why, len(rows))
    for key, cells in found.items():
        yield key, _column(key or "", cells)


def _column(name: str, cells: Cells) -> Column:
    return Column(name, "number" if cells.labels is None else "category", CellStore(cells))


def _type_matters(column: Column, as_labels: bool, sentinels: list[str]) -> bool:
    """Whether its values may have been zoned times, durations, float32, long IDs or truths."""
    cells = column.all_cells()
    if cells.labels is not None:
        numbers = [text for text in sentinels if parse_number(text) is not None]
        if any(set(labels_like(text, cells.labels)) - {text} for text in numbers):
            return True
        words = (label for label in cells.labels if parse_number(label) is None)
        return any(parse_time(w, "") is not None or parse_duration(w) is not None for w in words)
    values = np.unique(cells.values[~cells.is_missing()])
    if values.dtype.kind != "f":
        return values.dtype.kind in "mM"
    if np.abs(values).max(initial=0) >= 2**53 or (as_labels and np.isin(values, (0, 1)).all()):
        return True
    narrow = values.astype(np.float32)
    return bool((narrow == values).all() and (narrow.astype(str).astype(float) != values).any())
