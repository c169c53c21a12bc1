"""Sample sizes, block sizes and threads, from the table's shape and the memory budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from streamsim.interface.errors import DataError
from streamsim.interface.options import Method, Resources
from streamsim.sampling.multinomial import tile_rows
from streamsim.sources.source import Source
from streamsim.system.limits import available_bytes, core_count

MB = 2**20
BLOCK_BYTES = 4 * MB
_LEAST_BLOCK_ROWS = 256
_LEAST_PILOT, _LEAST_SIZE = 5_000, 20_000
# Below about this many samples' worth of rows, fitting them all is as fast as drawing some.
_WHOLE_SAMPLES = 3


@dataclass(frozen=True)
class Span:
    """The rows of one task."""

    rows: range
    block_rows: int

    def blocks(self) -> Iterator[slice]:
        for start in range(self.rows.start, self.rows.stop, self.block_rows):
            yield slice(start, min(start + self.block_rows, self.rows.stop))


@dataclass(frozen=True)
class Plan:
    pilot: int
    size: int
    whole: int
    """A table with no more complete rows than this is fitted whole."""
    block_rows: int
    threads: int
    wanted_size: int
    """The sample size before the memory budget had its say."""

    def spans(self, rows: range, chunk_rows: int = 1) -> list[Span]:
        """Enough tasks to balance the threads, each long enough that few chunks are cut."""
        blocks = min(max(len(rows) // (32 * self.block_rows), 1), 32)
        blocks = max(blocks, min(8 * chunk_rows, len(rows) // 8, 2**20) // self.block_rows)
        length = blocks * self.block_rows
        return [Span(rows[at : at + length], self.block_rows) for at in range(0, len(rows), length)]


def default_sizes(rows: int, columns: int) -> tuple[int, int]:
    """r0·r = 8np, which adds about a fifth to the full fit's variance.

    r is 4·r0, falling to r0 on wide tables, where a sampled row costs far more than a pilot's.
    """
    ratio = min(max(160 / columns, 1), 4)
    pilot = max(_LEAST_PILOT, int(math.sqrt(8 * rows * columns / ratio)))
    return pilot, max(_LEAST_SIZE, int(ratio * pilot))


def block_rows(rows: int, columns: int) -> int:
    """A power of two, so that blocks hold whole tiles."""
    fitting = max(BLOCK_BYTES // (8 * (columns + 1)), _LEAST_BLOCK_ROWS)
    return max(min(1 << (fitting.bit_length() - 1), 2**16), tile_rows(rows))


def make_plan(source: Source, method: Method, resources: Resources, process_bytes: int = 0) -> Plan:
    """`process_bytes` is what the budget must leave for the interpreter and its libraries."""
    rows, columns = source.stop - source.start, len(source.schema.columns)
    default_pilot, default_size = default_sizes(rows, columns)
    pilot, size = method.pilot or default_pilot, method.size or default_size
    if method.size and not method.pilot:
        pilot = min(pilot, max(size, min(_LEAST_PILOT, rows // 4)))
    whole = max(pilot, size) if method.pilot or method.size else pilot + _WHOLE_SAMPLES * size
    threads = resources.threads or core_count()
    plan = Plan(pilot, size, whole, block_rows(rows, columns), threads, size)

    def need(plan: Plan) -> int:
        return _bytes_needed(source, plan, method)

    given = resources.memory_bytes
    budget = available_bytes() // 2 if given is None else given - process_bytes
    # Threads and blocks give way first, since they do not change the answer.
    while need(plan) > budget and plan.threads > 1:
        plan = replace(plan, threads=plan.threads // 2)
    least_block = max(plan.block_rows // 8, _LEAST_BLOCK_ROWS, tile_rows(rows))
    while need(plan) > budget and plan.block_rows > least_block:
        plan = replace(plan, block_rows=plan.block_rows // 2)
    least_size = method.size or max(2_000, 20 * columns)
    while need(plan) > budget and (
        plan.size > least_size or plan.whole > max(plan.size, plan.pilot)
    ):
        size = max(int(0.9 * plan.size), least_size)
        # The pilot is freed before the draw, so it can grow toward the sample to make up for it.
        pilot = method.pilot or min(size, default_pilot * default_size // size)
        plan = replace(plan, pilot=pilot, size=size, whole=max(pilot, size))
    if need(plan) > budget:
        limit = "half of the available memory" if given is None else "the memory budget"
        raise DataError(
            f"this job needs {math.ceil((need(plan) + process_bytes) / MB)} MB, more than {limit} "
            f"({(budget + process_bytes) // MB} MB). Raise --memory, or use fewer columns"
        )
    return plan


def _bytes_needed(source: Source, plan: Plan, method: Method) -> int:
    """The peak of our own allocations, with a margin."""
    rows, columns = source.stop - source.start, len(source.schema.columns)
    reading = source.reader_bytes(plan.block_rows) + plan.block_rows * 8 * (columns + 8)
    fitting = min(rows * 8 * (6 * columns + 200), max(12 * MB, 6 * 8 * 1024 * columns))
    matrices = 8 * (columns + 50) ** 2 * (12 + 4 * plan.threads + (method.folds or 0))
    held = min(plan.whole if rows <= 2 * plan.whole else max(plan.pilot, plan.size), rows)
    sample = held * 8 * (2.5 * columns + 24)
    tiles = 2 * 8 * rows // tile_rows(rows)
    working = max(reading, fitting) + min(reading, fitting) // 4  # they take turns
    return int(plan.threads * working + matrices + max(sample, tiles))
