"""Sample sizes, block sizes and threads, from the table's shape and the memory budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from streamsim.design.schema import Schema
from streamsim.interface.options import Method, Resources
from streamsim.passes.memory import (
    LABEL_BYTES,
    MB,
    Budget,
    comparison_bytes,
    converting_bytes,
    has_curve,
    matrix_bytes,
    model_file_bytes,
    part_bytes,
    result_bytes,
    row_bytes,
    sample_bytes,
    short_sums_bytes,
)
from streamsim.sampling.multinomial import tile_rows
from streamsim.sources.source import Source
from streamsim.system.limits import core_count

BLOCK_BYTES = 4 * MB
_LEAST_BLOCK_ROWS = 256
_LEAST_PILOT, _LEAST_SIZE = 5_000, 20_000
# Below about this many samples' worth of rows, fitting them all is as fast as drawing some.
_WHOLE_SAMPLES = 3
_SHORT_PILOT, _SHORT_PILOT_VALUES = 100_000, 2_000_000
_SMALL_MODEL_BYTES = 8 * MB
# Asking the system what is available would take longer than such a prediction.
_SMALL_PREDICTION_BYTES = 64 * MB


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
    is_short: bool = False
    """Whether the passes read short rows."""
    least_span: int = 0
    """Rows that are worth setting up and merging a task's sums for."""

    @property
    def is_summed(self) -> bool:
        """Whether every row is summed, and none is drawn."""
        return not self.size

    def spans(self, rows: range, chunk_rows: int = 1) -> list[Span]:
        """Enough tasks to balance the threads, each long enough that few chunks are cut."""
        blocks = min(max(len(rows) // (32 * self.block_rows), 1), 32)
        blocks = max(blocks, min(8 * chunk_rows, len(rows) // 8, 2**20) // self.block_rows)
        blocks = max(blocks, min(self.least_span, len(rows) // 4) // self.block_rows)
        length = blocks * self.block_rows
        return [Span(rows[at : at + length], self.block_rows) for at in range(0, len(rows), length)]


def default_sizes(rows: int, columns: int) -> tuple[int, int]:
    """r0·r = 8np, which adds about a fifth to the full fit's variance.

    r is 4·r0, falling to r0 on wide tables, where a sampled row costs far more than a pilot's.
    """
    ratio = min(max(160 / columns, 1), 4)
    pilot = max(_LEAST_PILOT, int(math.sqrt(8 * rows * columns / ratio)))
    return pilot, max(_LEAST_SIZE, int(ratio * pilot))


def checked_sizes(rows: int, columns: int) -> tuple[int, int]:
    """Enough that one check is likely to do, and bounded, since a second one costs no memory.

    A check leaves an error in the deviance of about n·p² / (r0·r·√r).
    """
    size = min((200 * rows * columns**2) ** 0.4, max(100 * columns, min(100_000, 4e6 / columns)))
    size = max(size, _LEAST_SIZE)
    unchecked = default_sizes(rows, columns)
    return min(int(2 * size / 3), unchecked[0]), min(int(size), unchecked[1])


def kept_size(checked: int, columns: int, is_short: bool) -> int:
    """The rows that each pass keeps to solve on, where the loss has no curvature."""
    if is_short:
        return max(min(200 * columns, _SHORT_PILOT), _LEAST_SIZE)
    return min(checked, max(_SHORT_PILOT_VALUES // columns, 100 * columns, _LEAST_SIZE))


def block_rows(rows: int, columns: int) -> int:
    """A power of two, so that blocks hold whole tiles."""
    fitting = max(BLOCK_BYTES // (8 * (columns + 1)), _LEAST_BLOCK_ROWS)
    return max(min(1 << (fitting.bit_length() - 1), 2**16), tile_rows(rows))


def make_plan(
    source: Source,
    method: Method,
    resources: Resources,
    budget: Budget,
    labels: int = 0,
    selects: bool = False,
    is_checked: bool = True,
) -> Plan:
    """`labels` counts the rows of any label sheets. A job that `selects` rows concludes nothing.

    Unless a check of its sample may follow, its passes can read short rows.
    """
    rows, columns = source.stop - source.start, len(source.schema.columns)
    is_short = not (is_checked and method.is_checked) and has_short_rows(source.schema, method)
    read = source.schema.layout.size if is_short else columns
    sizes = checked_sizes if method.is_checked else default_sizes
    width = source.schema.width
    default_pilot, default_size = sizes(rows, width)
    if not method.parts.is_smooth:
        default_size = kept_size(default_size, width, is_short)
        default_pilot = min(default_pilot, default_size)
    pilot, size = method.pilot or default_pilot, method.size or default_size
    if method.size and not method.pilot:
        pilot = min(pilot, max(size, min(_LEAST_PILOT, rows // 4)))
    is_tight = method.pilot or method.size or not method.parts.is_smooth
    whole = max(pilot, size) if is_tight else pilot + _WHOLE_SAMPLES * size
    threads = resources.threads or core_count()
    plan = Plan(pilot, size, whole, block_rows(rows, read), threads, size, is_short)
    kept = row_bytes(source.first_kept())

    def choices(plan: Plan) -> Iterator[Plan]:
        least_size = method.size or max(2_000, 20 * width)
        for threads, block in leaner(plan.threads, plan.block_rows, tile_rows(rows)):
            yield (plan := replace(plan, threads=threads, block_rows=block))
        while plan.size > least_size or plan.whole > max(plan.size, plan.pilot):
            size = max(int(0.9 * plan.size), least_size)
            # The pilot is freed before the draw, so it can grow toward the sample instead.
            pilot = method.pilot or min(size, default_pilot * default_size // size)
            yield (plan := replace(plan, pilot=pilot, size=size, whole=max(pilot, size)))

    def need(plan: Plan) -> float:
        reading = source.reader_bytes(plan.block_rows, is_short)
        reading += plan.block_rows * 8 * (read + 8 + 12 * is_short)
        fitting = part_bytes(rows, width + source.schema.lines**2 // 6)  # and pairs of classes
        working = max(reading, fitting) + min(reading, fitting) // 4  # they take turns
        held = min(plan.whole if rows <= 2 * plan.whole else max(plan.pilot, plan.size), rows)
        tiles = 2 * 8 * rows // tile_rows(rows)
        peak = max(sample_bytes(held, columns, kept), tiles)
        if not method.parts.is_smooth:  # its rows stay as they were read, and are gathered twice
            peak = 2 * sample_bytes(held, read)
        if selects:
            peak += sample_bytes(labels, columns, LABEL_BYTES // 3)
        elif method.response_free and (labels or rows > plan.whole):
            compared = comparison_bytes(labels or min(plan.pilot + plan.size, rows), width, budget)
            peak = compared + labels * LABEL_BYTES
        peak += plan.threads * working + matrix_bytes(method, width, plan.threads)
        return source.open_bytes + budget.with_outputs(peak, method, held, width, kept)

    return budget.first_that_fits(choices(plan), need)


def has_short_rows(schema: Schema, method: Method) -> bool:
    """Whether its rows are better scored and summed as they are than with all their columns."""
    return not (has_curve(method) or schema.classes) and schema.layout.is_faster


def suits_sums(source: Source, method: Method) -> bool:
    """Unless an option asks for a sample's own fit, or for a sample of every row."""
    is_whole = max(method.size or 0, method.pilot or 0) >= source.stop - source.start
    if is_whole or not method.calibrate or method.response_free or has_curve(method):
        return False
    is_short = has_short_rows(source.schema, method) and method.parts.is_smooth
    return is_short or source.schema.has_smooths


def plan_sums(source: Source, method: Method, resources: Resources, budget: Budget) -> Plan:
    """A pilot only saves passes, and least squares needs next to none."""
    rows, layout = source.stop - source.start, source.schema.layout
    pilot = min(_SHORT_PILOT, _SHORT_PILOT_VALUES // layout.size, rows // 10)
    pilot = max(pilot * (method.parts.family != "gaussian"), _LEAST_PILOT)
    # Each term costs a block some Python, which threads cannot share, so blocks are twice as long.
    block, span = block_rows(0, layout.size // 2), layout.matrix_slots

    def choices() -> Iterator[Plan]:
        for threads, length in leaner(resources.threads or core_count(), block):
            yield (plan := Plan(pilot, 0, max(pilot, _LEAST_SIZE), length, threads, 0, True, span))
        yield replace(plan, pilot=_LEAST_PILOT, whole=_LEAST_PILOT)

    def need(plan: Plan) -> float:
        reading = source.reader_bytes(plan.block_rows, True) + plan.block_rows * 8 * 8
        held = sample_bytes(min(plan.whole, rows), layout.size)
        sums = short_sums_bytes(layout, plan.threads, source.schema.has_smooths)
        folds = matrix_bytes(method, layout.width, plan.threads) if method.folds else 0
        peak = held + plan.threads * reading + sums + folds
        return source.open_bytes + budget.with_outputs(peak, method, 0, layout.width)

    return budget.first_that_fits(choices(), need)


def leaner(threads: int, block: int, least_block: int = 0) -> Iterator[tuple[int, int]]:
    """Fewer threads, then shorter blocks. They give way first, as they do not change the answer."""
    least_block = max(block // 8, _LEAST_BLOCK_ROWS, least_block)
    yield threads, block
    while threads > 1:
        yield (threads := threads // 2), block
    while block > least_block:
        yield threads, (block := block // 2)


def plan_prediction(
    source: Source, resources: Resources, budget: Budget, has_interval: bool, short: bool
) -> tuple[int, int]:
    """The threads and the rows of a block. Its output is written while it goes on."""
    rows, kept = source.stop - source.start, source.first_kept()
    outputs, columns = 4 * (source.schema.lines + bool(source.schema.classes)), source.schema.width
    writing = budget.writing_bytes(outputs + len(kept), rows, row_bytes(kept))
    held = source.open_bytes + result_bytes(columns) + writing
    output, width = 8 * outputs + row_bytes(kept), source.schema.layout.size if short else columns

    def need(choice: tuple[int, int]) -> int:
        threads, block = choice[0], min(choice[1], rows)
        working = source.reader_bytes(block, short) + block * (8 * 12 + 4 * output)
        working += 3 * 8 * block * width if short else has_interval * part_bytes(block, columns)
        return held + converting_bytes(block, output) + min(threads, -(-rows // block)) * working

    ample = resources.threads or core_count(), block_rows(0, width)
    if budget.given is None and need(ample) < _SMALL_PREDICTION_BYTES:
        return ample
    return budget.first_that_fits(leaner(*ample), need)


def plan_refit(
    rows: int, columns: int, loaded: int, method: Method, resources: Resources, budget: Budget
) -> int:
    """The threads for a stored sample, which cannot shrink. `loaded` is held beside its rows."""

    def need(threads: int) -> float:
        working = threads * part_bytes(rows, columns) + matrix_bytes(method, columns, threads)
        return budget.with_outputs(loaded + rows * 8 * (columns + 24) + working, method, 0, columns)

    return budget.first_that_fits(dict(leaner(resources.threads or core_count(), 0)), need)


def check_model_file(path: Path, budget: Budget) -> None:
    """A small one is read in any case, so that a refusal can name all that its job needs."""
    size = path.stat().st_size if path.is_file() else 0
    if size > _SMALL_MODEL_BYTES:
        need = model_file_bytes(size) + budget.writing_bytes(4, 0)
        budget.first_that_fits([need], float)
