"""A text table on standard input, which can be read only once."""

from collections.abc import Iterator

import numpy as np

from streamsim.interface.errors import StreamsimError, printable
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import Column
from streamsim.tables.text.arrow import Array, Type, pa, to_numpy
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.delimited import batch_bytes
from streamsim.tables.text.spellings import BOOLEAN, EMPTY, TEXT
from streamsim.tables.text.streams import STANDARD_INPUT
from streamsim.tables.text.widening import WideningColumn


def reader_bytes(columns: int) -> int:
    """What reading adds to a process, as measured: pyarrow itself, and a batch in all its forms."""
    return 80 * 2**20 + 7 * batch_bytes(columns) + 2**14 * columns


def read_pipe(reader: TableReader) -> Iterator[dict[str, np.ndarray | Column]]:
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
        yield {name: _values(reader.columns[name], batch[name]) for name in batch.schema.names}
        pa.default_memory_pool().release_unused()


def _kind(type: Type) -> str:
    return "text" if type == TEXT else "times" if pa.types.is_timestamp(type) else "numbers"


def _values(column: WideningColumn, array: Array) -> np.ndarray | Column:
    """Times keep their zone, and a late gap must not turn the level True into a second one, 1."""
    values = to_numpy(array.cast(BOOLEAN) if column.type == BOOLEAN else array)
    column.settled_zone = column.zone
    if column.zone in ("", "UTC"):
        return values
    return Column(column.name, "time", ArrayStore(values), zone=column.zone)
