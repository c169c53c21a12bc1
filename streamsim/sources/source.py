"""A table as blocks of float64 rows: the one thing that the layers above know of files."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamsim.design.encoding import Encoder
from streamsim.design.levels import Census, LabelCounts, count_labels
from streamsim.design.roles import ResponseUse
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError, naming
from streamsim.interface.options import Selection
from streamsim.interface.progress import Progress, silent
from streamsim.numerics.arrays import Bools
from streamsim.numerics.block import Block
from streamsim.sources.census import take_census, with_spellings
from streamsim.sources.originals import Original, read_originals
from streamsim.sources.placement import Placement, place
from streamsim.sources.walker import Walker
from streamsim.tables.columns.stores import Rows
from streamsim.tables.inputs import open_tables


def open_source(
    data: Any,
    selection: Selection,
    *,
    arrays: Mapping[str, Any] | None = None,
    response: ResponseUse = "required",
    schema: Schema | None = None,
    first_row: int = 0,
    progress: Progress = silent,
) -> LocalSource:
    """The arguments are those of `place`."""
    tables = open_tables(data, selection, schema.names if schema else ())
    placed = place(tables, selection, arrays or {}, response, schema, first_row)
    return source_of(placed, progress, is_settled=schema is not None)


def source_of(
    placed: Placement, progress: Progress = silent, is_settled: bool = False
) -> LocalSource:
    with naming(placed.name):
        if not placed.rows:
            raise DataError("there are no rows")
        placed = with_spellings(placed, {}, is_whole=not is_settled)
        if is_settled:
            return LocalSource(placed, placed.census, placed.census.schema)
        census = take_census(placed, progress)
        return LocalSource(placed, census, census.settled())


class Source:
    """What a job knows of its table, wherever the rows are."""

    def __init__(self, name: str, rows: range, census: Census, schema: Schema) -> None:
        self.name, self.start, self.stop = name, rows.start, rows.stop
        self.census, self.schema = census, schema
        self.paths: tuple[Path, ...] = ()
        self.chunk_rows = 1
        """Rows in the longest filtered chunk that is read."""
        self.open_bytes = 0
        """What the descriptions of its files, datasets and columns hold, as measured."""

    def reader_bytes(self, block_rows: int, short: bool = False) -> int:
        """An estimate of one thread's buffers and decoded chunks."""
        return 0

    def kept(self, rows: Rows) -> dict[str, np.ndarray]:
        """The columns of `keep`, each in its own type. The rows may come in any order."""
        raise NotImplementedError

    def originals(self, block: Block) -> dict[str, Original]:
        """For these rows; none where this process does not read the table."""
        return {}

    def first_kept(self) -> dict[str, np.ndarray]:
        """A few rows of them, to judge their size by."""
        return {}

    def check_unchanged(self) -> None: ...

    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class LocalSource(Source):
    """Safe to read from many threads. A copy or a pickle opens its own files when it is read."""

    def __init__(self, placed: Placement, census: Census, schema: Schema) -> None:
        super().__init__(placed.name, placed.rows, census, schema)
        self._parts = parts = placed.parts
        self._stamps = placed.stamps
        self.paths = tuple(stamp.path for stamp in placed.stamps)
        self.has_response = "y" in parts[0].roles.single
        used = [column for part in parts for column in part.roles.columns]
        stores = {column.store for column in used}
        self.chunk_rows = max(store.chunk_rows for store in stores)
        self.open_bytes = 2_000 * len(parts) + 6_000 * len(stores) + 400 * len(used)
        self._encoders = {part: Encoder(part.roles, schema) for part in parts}
        self._model = Walker(parts, lambda roles: roles.modelled + roles.tested, schema.missing)
        self._kept = Walker(parts, lambda roles: roles.keep)

    def reader_bytes(self, block_rows: int, short: bool = False) -> int:
        width = self.schema.layout.size if short else len(self.schema.columns)
        encoded = 8 * block_rows * (width + 2)
        copies = 1 if self._model.is_one_piece(block_rows) else 3
        buffers = self._model.reader_bytes(block_rows) + self._kept.reader_bytes(block_rows)
        return buffers + copies * encoded + 8 * block_rows * self._encoders[self._parts[0]].scratch

    def read(self, rows: Rows, short: bool = False) -> Block:
        """All of these rows, with NaN for what is missing. Valid until this thread's next read."""
        row = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        blocks, done = [], 0
        for part, reading in self._model.walk(rows):
            with naming(part.name):
                block = self._encoders[part].encode(
                    reading, row[done : done + reading.count], short
                )
            if reading.count == len(row):
                return block
            blocks.append(Block.concatenate([block]))  # a copy, as the next piece reuses buffers
            done += reading.count
        return Block.concatenate(blocks)

    def missing_counts(self, rows: slice) -> dict[str, int]:
        """How many rows each column makes unusable, among those that meet the conditions."""
        counts: Counter[str] = Counter()
        for piece in self.gaps(rows):
            counts.update({name: int(unusable.sum()) for name, unusable in piece.items()})
        return dict(+counts)

    def gaps(self, rows: slice) -> Iterator[dict[str, Bools]]:
        """Piece by piece, the rows that meet the conditions and that each column makes unusable."""
        for part, reading in self._model.walk(rows):
            with naming(part.name):
                passing = reading.passing(part.roles.conditions)
                unusable = self._encoders[part].unusable(reading)
            yield unusable if passing is None else {k: v & passing for k, v in unusable.items()}

    def unseen_levels(self, rows: slice) -> LabelCounts:
        """The labels that the schema's categories lack, with their counts."""
        unseen: LabelCounts = defaultdict(Counter)
        for part, reading in self._model.walk(rows):
            for column, term in zip(part.roles.factors, self.schema.factors, strict=True):
                if term.levels is not None:
                    with naming(part.name):
                        passing = reading.passing(part.roles.conditions)
                        counts = count_labels(reading.cells(column), passing, term.levels)
                    unseen[term.name].update({k: counts[k] for k in counts.keys() - term.levels})
        return {name: counts for name, counts in unseen.items() if counts}

    def kept(self, rows: Rows) -> dict[str, np.ndarray]:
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

    def originals(self, block: Block) -> dict[str, Original]:
        return read_originals(self._parts, self.schema, block)

    def first_kept(self) -> dict[str, np.ndarray]:
        with contextlib.closing(self._kept):
            return self.kept(slice(self.start, min(self.start + 256, self.stop)))

    def check_unchanged(self) -> None:
        for stamp in self._stamps:
            stamp.check()

    def close(self) -> None:
        self._model.close()
        self._kept.close()
