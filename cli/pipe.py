"""Feeding a sampler from standard input, for fit - and sample -."""

import math
import sys
from typing import Any

from streamsim.api.sampler import StreamSampler
from streamsim.interface.errors import StreamsimError, printable
from streamsim.interface.options import Resources
from streamsim.passes.job import Setting
from streamsim.system.interrupts import kept_interrupts
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.dialect import Dialect
from streamsim.tables.text.pipe import read_pipe, reader_bytes

_LEAST_SAMPLER_BYTES = 8 * 2**20


@kept_interrupts()
def sample_pipe(
    dialect: dict[str, Any], options: dict[str, Any], setting: Setting
) -> StreamSampler:
    text = dialect.pop("text", ())
    reader = TableReader(Dialect(**dialect), options.get("missing", ()), text)
    sampler = _sampler(options, setting.process_bytes + reader_bytes(0))  # refuses before any wait
    for batch in read_pipe(reader):
        if not sampler.rows_seen:
            sampler = _sampler(options, setting.process_bytes + reader_bytes(len(reader.columns)))
        sampler.update(batch)
        setting.progress("read", sampler.rows_seen, None)
    for note in reader.notes():
        print(printable(f"streamsim: {note}"), file=sys.stderr)
    return sampler


def _sampler(options: dict[str, Any], taken: int) -> StreamSampler:
    """With what the process and the reader leave of the memory budget."""
    if (budget := Resources(memory=options.get("memory")).memory_bytes) is not None:
        if budget < (least := taken + _LEAST_SAMPLER_BYTES):
            raise StreamsimError(
                f"standard input: reading it needs {math.ceil(least / 2**20)} MB or more, "
                f"and the memory budget is {budget >> 20} MB. Raise --memory"
            )
        options = options | {"memory": str(budget - taken)}
    return StreamSampler(**options)
