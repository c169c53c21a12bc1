"""A table as blocks of float64 rows: the one thing that the layers above know of files."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamsim.design.encoding import Encoder
from streamsim.design.levels import LabelCounts, count_labels, parse_references, with_levels
from streamsim.design.parts import Part, assign_roles, check_stores
from streamsim.design.roles import ResponseUse
from streamsim.design.schema import Schema
from streamsim.interface.errors import naming
from streamsim.interface.options import Selection
from streamsim.interface.progress import Progress, silent
from streamsim.numerics.block import Block
from streamsim.sources.census import take_census
from streamsim.sources.walker import Walker
from streamsim.tables.columns.conditions import parse_rows
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.stamps import Stamp
from streamsim.tables.columns.stores import Rows
from streamsim.tables.columns.table import listing
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.inputs import open_tables, role_columns


def open_source(
    data: Any,
    selection: Selection,
    *,
    arrays: Mapping[str, Any] | None = None,
    response: ResponseUse = "required",
    schema: Schema | None = None,
    first_row: int = 0,
    progress: Progress = silent,
) -> "Source":
    """`arrays` holds the roles (y, offset, exposure, weights) that arrays fill instead of columns.

    With `schema` nothing is inferred: its columns are found by name. `first_row` is added to every
    row number.
    """
    tables = open_tables(data, selection, schema.names if schema else ())
    name = listing(name for name, _ in tables)
    with naming(name):
        given = role_columns(arrays or {}, tables[0][1])
    parts, found = assign_roles(tables, selection, given, response, schema)
    found = replace(found, missing=tuple(dict.fromkeys(found.missing + selection.missing)))
    with naming(name):
        rows = parse_rows(selection.rows, parts[-1].rows.stop)
    for part in parts:
        used = range(max(rows.start, part.rows.start), min(rows.stop, part.rows.stop))
        with naming(part.name), Workspace() as workspace:
            own = range(used.start - part.rows.start, used.stop - part.rows.start)
            check_stores(part.roles.columns, own, found.missing, workspace)
        part.rows = range(part.rows.start + first_row, part.rows.stop + first_row)
    rows = range(rows.start + first_row, rows.stop + first_row)
    stamps = _stamps(parts)
    if schema is None:
        with naming(name):
            references = parse_references(selection.reference, Lookup(tables[0][1]), found)
            found = with_levels(found, take_census(parts, found, rows, progress), references)
    return Source(name, parts, found, rows, stamps)


def _stamps(parts: list[Part]) -> list[Stamp]:
    stores = {column.store: None for part in parts for column in part.roles.columns}
    growing = {path: store.growing for store in stores for path in store.paths}
    return [Stamp.of(*file) for file in growing.items()]


class Source:
    """Safe to read from many threads. A copy or a pickle opens its own files when it is read."""

    def __init__(
        self, name: str, parts: list[Part], schema: Schema, rows: range, stamps: list[Stamp]
    ) -> None:
        self.name, self.schema, self.start, self.stop = name, schema, rows.start, rows.stop
        self.paths = tuple(stamp.path for stamp in stamps)
        self.has_response = "y" in parts[0].roles.single
        self.left_out = parts[0].roles.left_out
        """Why each column that is not used by default was left out."""
        self.chunk_rows = max(c.store.chunk_rows for part in parts for c in part.roles.columns)
        """Rows in the longest filtered chunk that is read."""
        self._parts, self._stamps = parts, stamps
        self._encoders = {part: Encoder(part.roles, schema) for part in parts}
        self._model = Walker(parts, lambda roles: roles.modelled + roles.tested, schema.missing)
        self._kept = Walker(parts, lambda roles: roles.keep)

    def reader_bytes(self, block_rows: int) -> int:
        """An estimate of one thread's buffers and decoded chunks."""
        encoded = 8 * block_rows * (len(self.schema.columns) + 2)
        copies = 1 if self._model.is_one_piece(block_rows) else 3
        buffers = self._model.reader_bytes(block_rows) + self._kept.reader_bytes(block_rows)
        return buffers + copies * encoded

    def read(self, rows: Rows) -> Block:
        """All of these rows, with NaN for what is missing. Valid until this thread's next read."""
        row = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        blocks, done = [], 0
        for part, reading in self._model.walk(rows):
            with naming(part.name):
                block = self._encoders[part].encode(reading, row[done : done + reading.count])
            if reading.count == len(row):
                return block
            blocks.append(Block.concatenate([block]))  # a copy, as the next piece reuses buffers
            done += reading.count
        return Block.concatenate(blocks)

    def missing_counts(self, rows: slice) -> dict[str, int]:
        """How many rows each column makes unusable, among those that meet the conditions."""
        counts: Counter[str] = Counter()
        for part, reading in self._model.walk(rows):
            with naming(part.name):
                passing = reading.passing(part.roles.conditions)
                for name, unusable in self._encoders[part].unusable(reading).items():
                    counts[name] += int((unusable if passing is None else unusable[passing]).sum())
        return dict(+counts)

    def unseen_levels(self, rows: slice) -> LabelCounts:
        """The labels that the schema's categories lack, with their counts."""
        unseen: LabelCounts = defaultdict(Counter)
        for part, reading in self._model.walk(rows):
            for column, term in zip(part.roles.terms, self.schema.terms, strict=True):
                if term.levels is not None:
                    with naming(part.name):
                        counts = count_labels(reading, column, part.roles)
                    unseen[term.name].update({k: counts[k] for k in counts.keys() - term.levels})
        return {name: counts for name, counts in unseen.items() if counts}

    def kept(self, rows: Rows) -> dict[str, np.ndarray]:
        """The columns of `keep`, each in its own type. The rows may come in any order."""
        names = [column.name for column in self._parts[0].roles.keep]
        if not names:
            return {}
        order: Rows = slice(None)
        if not isinstance(rows, slice):
            rows, order = np.unique(rows, return_inverse=True)
        pieces = []
        for part, reading in self._kept.walk(rows):
            with naming(part.name):
                pieces.append([reading.copy(column) for column in part.roles.keep])
        columns = zip(names, zip(*pieces, strict=True), strict=True)
        return {name: np.concatenate(column)[order] for name, column in columns}

    def check_unchanged(self) -> None:
        for stamp in self._stamps:
            stamp.check()

    def close(self) -> None:
        self._model.close()
        self._kept.close()

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
