"""A text table on standard input, which can be read only once."""

from collections.abc import Iterator

import numpy as np

from streamsim.interface.errors import StreamsimError, printable
from streamsim.tables.text.arrow import Array, Batch, Type, pa, to_numpy
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.delimited import batch_bytes
from streamsim.tables.text.spellings import BOOLEAN, EMPTY, TEXT
from streamsim.tables.text.streams import STANDARD_INPUT


def reader_bytes(columns: int) -> int:
    """What reading adds to a process, as measured: pyarrow itself, and a batch in all its forms."""
    return 80 * 2**20 + 7 * batch_bytes(columns) + 2**14 * columns


def read_pipe(reader: TableReader) -> Iterator[dict[str, np.ndarray]]:
    """The values that `import` would store. No column may change kind: a batch is past recall."""
    first: dict[str, Type] = {}
    for source, cells in reader.cells([STANDARD_INPUT]):
        batch = reader.typed(source, cells)
        # Until its first value a column is open, unless it was left out for want of a name.
        first = first or {name: reader.columns[name].type for name in batch.schema.names}
        for name in batch.schema.names:
            column = reader.columns[name]
            if first.get(name) == EMPTY:
                first[name] = column.type
            before, now = name in first and _kind(first[name]), _kind(column.type)
            column.words.refuse_strays(even_many=before == "numbers")
            if before != now:
                assert cells.lines is not None
                raise StreamsimError(
                    f'{source}: column "{printable(name)}" shows only after line {cells.lines[0]} '
                    f"that it holds {now}, and a pipe cannot be read again. Import the table"
                    + f", or give --text '{printable(name)}'"
                    * (now == "text")
                )
        yield {name: to_numpy(_truths_kept(reader, batch, name)) for name in batch.schema.names}
        pa.default_memory_pool().release_unused()


def _kind(type: Type) -> str:
    return "text" if type == TEXT else "times" if pa.types.is_timestamp(type) else "numbers"


def _truths_kept(reader: TableReader, batch: Batch, name: str) -> Array:
    """A late gap must not turn the level True into a second one, 1."""
    return batch[name].cast(BOOLEAN) if reader.columns[name].type == BOOLEAN else batch[name]
