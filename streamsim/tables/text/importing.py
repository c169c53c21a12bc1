"""`streamsim import`: CSV, TSV and Parquet files into one HDF5 table."""

import contextlib
import itertools
import os
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from streamsim.files.hdf5_table import Hdf5Table
from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.files.writers import finishing
from streamsim.interface.errors import StreamsimError, naming
from streamsim.interface.progress import Progress, silent
from streamsim.system.atomic import PathLike
from streamsim.system.interrupts import kept_interrupts
from streamsim.tables.text.arrow import to_stored
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.dialect import Dialect

Item = TypeVar("Item")


@dataclass(frozen=True)
class Imported:
    rows: int
    columns: tuple[str, ...]
    kinds: tuple[str, ...]
    """For each column: number, category, text or time."""
    notes: tuple[str, ...]
    """Sentences for the user, on columns that look like numbers or dates but are stored as text."""


@kept_interrupts()
def import_tables(
    inputs: Sequence[PathLike],
    out: PathLike,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str = "utf-8",
    missing: Sequence[str] = (),
    text: Collection[str] = (),
    progress: Progress = silent,
    force: bool = False,
) -> Imported:
    """Stack the inputs, matching columns by name. `text` names columns that are not parsed."""
    reader = TableReader(Dialect(delimiter, decimal, skip_rows, encoding), missing, text)
    _check_paths(inputs, Path(out))
    with output(out, Kind.TABLE, inputs, force) as draft, naming(str(inputs[0])):
        imported = _copy(reader, inputs, draft, "import", progress)
        for column in reader.columns.values():
            column.words.refuse_strays()
        notes = tuple(reader.notes())
        imported = imported or _copy(reader, inputs, draft, "import again", progress)
        if imported is None:
            raise StreamsimError(f"{inputs[0]}: the input changed while it was being read")
    return Imported(*imported, notes)


def _copy(
    reader: TableReader, inputs: Sequence[PathLike], draft: Path, stage: str, progress: Progress
) -> tuple[int, tuple[str, ...], tuple[str, ...]] | None:
    """Rows, names and kinds; or None if a type widened, after reading on to settle them all."""
    rows, schema, widened = 0, None, False
    with (
        finishing(Hdf5Table(draft, None, {})) as table,
        contextlib.closing(_ahead(reader.cells(inputs))) as parsed,
        contextlib.closing(_ahead(itertools.starmap(reader.typed, parsed))) as batches,
    ):
        for batch in batches:
            if schema is None:
                schema = batch.schema
            widened = widened or batch.schema != schema
            if not widened:
                table.append(dict(zip(schema.names, map(to_stored, batch.columns), strict=True)))
            rows += len(batch)
            progress(stage, rows, None)
    return None if widened or schema is None else (rows, tuple(schema.names), tuple(table.kinds))


def _ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Make the next item on another thread, so that parsing, converting and writing overlap."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _check_paths(inputs: Sequence[PathLike], out: Path) -> None:
    if not inputs:
        raise StreamsimError(f"{out}: there are no files to import")
    for path in inputs:
        if not os.path.isfile(path):
            is_there = os.path.exists(path) or str(path) == "-"
            cause = "import reads files, not folders or pipes" if is_there else "no such file"
            raise StreamsimError(f"{path}: {cause}")
