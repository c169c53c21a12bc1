"""`streamsim import`: CSV, TSV and Parquet files into one HDF5 table."""

import contextlib
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from streamsim.files.hdf5_table import Hdf5Table
from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.files.writers import finishing
from streamsim.interface.errors import StreamsimError, naming
from streamsim.interface.progress import Progress, silent
from streamsim.system.atomic import PathLike
from streamsim.system.interrupts import kept_interrupts, raise_if_interrupted
from streamsim.tables.columns.stamps import Stamp
from streamsim.tables.text.arrow import to_stored
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.dialect import Dialect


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
    no_header: bool = False,
    missing: Sequence[str] = (),
    text: Collection[str] = (),
    progress: Progress = silent,
    force: bool = False,
) -> Imported:
    """Stack the inputs, matching columns by name. `text` names columns that are not parsed."""
    reader = TableReader(Dialect(delimiter, decimal, skip_rows, encoding, no_header), missing, text)
    _check_paths(inputs, Path(out))
    stamps = [Stamp.of(Path(path), growing=False) for path in inputs]
    with output(out, Kind.TABLE, inputs, force) as draft, naming(str(inputs[0])):
        imported = _copy(reader, stamps, draft, "import", progress)
        for column in reader.columns.values():
            column.words.refuse_strays()
        notes = tuple(reader.notes())
        imported = imported or _copy(reader, stamps, draft, "import again", progress)
        if imported is None:
            raise StreamsimError(f"{inputs[0]}: the input changed while it was being read")
    return Imported(*imported, notes)


def _copy(
    reader: TableReader, inputs: Sequence[Stamp], draft: Path, stage: str, progress: Progress
) -> tuple[int, tuple[str, ...], tuple[str, ...]] | None:
    """Rows, names and kinds; or None if a type widened, after reading on to settle them all."""
    rows, schema, widened = 0, None, False
    parsed = _ahead(reader.cells([stamp.path for stamp in inputs]))
    with finishing(Hdf5Table(draft, None, {})) as table, _unchanged(inputs):
        for batch in _ahead(itertools.starmap(reader.typed, parsed)):
            if schema is None:
                schema = batch.schema
            widened = widened or batch.schema != schema
            if not widened:
                table.append(dict(zip(schema.names, map(to_stored, batch.columns), strict=True)))
            raise_if_interrupted()
            rows += len(batch)
            progress(stage, rows, None)
        table.column_attributes = {name: c.attributes for name, c in reader.columns.items()}
    return None if widened or schema is None else (rows, tuple(schema.names), tuple(table.kinds))


@contextlib.contextmanager
def _unchanged(inputs: Sequence[Stamp]) -> Iterator[None]:
    """A file that is being rewritten may also look malformed, but that is not the cause."""
    failure = None
    try:
        yield
    except StreamsimError as error:
        failure = error
    for stamp in inputs:
        stamp.check()
    if failure:
        raise failure


def _ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Make the next item on another thread, so that parsing, converting and writing overlap."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
    finally:
        thread.shutdown(wait=False)  # an interrupt does not wait for a slow read


def _check_paths(inputs: Sequence[PathLike], out: Path) -> None:
    if not inputs:
        raise StreamsimError(f"{out}: there are no files to import")
    for path in inputs:
        if not os.path.isfile(path):
            is_there = os.path.exists(path) or str(path) == "-"
            cause = "import reads files, not folders or pipes" if is_there else "no such file"
            raise StreamsimError(f"{path}: {cause}")
