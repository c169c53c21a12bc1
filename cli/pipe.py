"""Feeding a sampler from standard input, for fit - and sample -."""

import sys
from dataclasses import replace
from typing import Any

from streamsim.api.sampler import StreamSampler
from streamsim.interface.errors import printable
from streamsim.passes.job import Setting
from streamsim.system.interrupts import kept_interrupts
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.dialect import Dialect
from streamsim.tables.text.pipe import read_pipe, reader_bytes


@kept_interrupts()
def sample_pipe(
    dialect: dict[str, Any], options: dict[str, Any], setting: Setting
) -> StreamSampler:
    text = dialect.pop("text", ())
    reader = TableReader(Dialect(**dialect), options.get("missing", ()), text)
    sampler = StreamSampler(**options)  # refuses bad options before any wait
    for batch in read_pipe(reader):
        if not sampler.rows_seen:
            taken = setting.process_bytes + reader_bytes(len(reader.columns))
            sampler = StreamSampler.in_setting(replace(setting, process_bytes=taken), **options)
        sampler.update(batch)
        setting.progress("read", sampler.rows_seen, None)
    for note in reader.notes():
        print(printable(f"streamsim: {note}"), file=sys.stderr)
    return sampler
