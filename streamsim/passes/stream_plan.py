"""How many rows a stream holds where, from its width and the memory budget."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from streamsim.design.schema import Schema
from streamsim.interface.options import Method
from streamsim.passes.memory import (
    MB,
    Budget,
    has_curve,
    matrix_bytes,
    part_bytes,
    short_sums_bytes,
    stretch_bytes,
)
from streamsim.passes.plan import block_rows

_READ_BYTES = 64 * MB
_LEAST_PENDING, _LEAST_SIZE, _LEAST_PILOT = 1024, 2_000, 1_000
# Of the budget's room for stretches, and the most that they get of any.
_STRETCH_SHARE, _MOST_STRETCH_BYTES = 0.125, 512 * MB
_LEAST_STRETCHES, _USUAL_STRETCHES = 4, 64


@dataclass(frozen=True)
class StreamPlan:
    threads: int
    read: int
    """Rows of a batch that are encoded at a time."""
    pending: int
    size: int
    pilot: int
    stretch_bytes: int = 0
    """What the stretches may hold between them."""
    is_short: bool = False

    @staticmethod
    def ample(method: Method, schema: Schema, threads: int, is_short: bool) -> StreamPlan:
        pending = min(
            4 * block_rows(0, schema.layout.size if is_short else len(schema.columns)), 2**16
        )
        sizes = method.size or 0, method.pilot or 0
        return StreamPlan(threads, _READ_BYTES // 8, pending, *sizes, 0, is_short)

    def within(
        self, budget: Budget, method: Method, schema: Schema, kept: int, has_stretches: bool
    ) -> StreamPlan:
        """This plan, or a smaller one. `kept` is the bytes of a row's kept columns."""
        columns, has_stretches = schema.width, has_stretches and not self.is_short
        row = 8 * (schema.layout.size + 20 if self.is_short else columns + 8) + kept
        least = has_stretches * _LEAST_STRETCHES * stretch_bytes(columns)
        auxiliaries = has_stretches * (columns + 2 + 48 * has_curve(method))

        def need(plan: StreamPlan) -> float:
            # An update or a result changes a copy, so that the stream itself stays as it was.
            tops = 2 * 1.25 * (plan.size + plan.pilot) * row
            updating = (3 * plan.read + 4 * plan.pending + 3 * plan.pilot) * row
            # The sample as it was seen and recoded, and two copies of its auxiliaries.
            concluding = plan.size * (2 * row + 8 * 24 + 2 * 8 * auxiliaries)
            # The five folds of a stretch's regressions each have their own sums.
            matrices = matrix_bytes(method, columns, plan.threads) + 6 * least
            matrices += self.is_short * short_sums_bytes(schema.layout, 1, True)
            parts = plan.threads * part_bytes(max(plan.size, plan.pilot + plan.pending), columns)
            peak = tops + plan.pending * row + max(updating, concluding) + matrices + parts
            return budget.with_outputs(peak + plan.stretch_bytes, method, plan.size, columns, kept)

        # Judged as from the start, so that the amount named does not depend on earlier cuts.
        *_, smallest = StreamPlan.ample(method, schema, 1, self.is_short)._smaller(columns, least)
        budget.first_that_fits([smallest], need)
        share = min(int(_STRETCH_SHARE * budget.room), _MOST_STRETCH_BYTES)
        read = min(self.read, 1 << (_READ_BYTES // row).bit_length() - 1)  # so, whole blocks
        stretches = max(least, has_stretches * share)
        start = replace(self, read=read, stretch_bytes=stretches)
        return budget.first_that_fits(start._smaller(columns, least), need)

    def _smaller(self, columns: int, least_stretch_bytes: int) -> Iterator[StreamPlan]:
        """What costs only time gives way first, and then what costs precision."""
        yield (plan := self)
        while plan.read > plan.pending // 2:
            yield (plan := replace(plan, read=max(plan.read // 2, plan.pending // 2)))
        stretches = min(plan.stretch_bytes, _USUAL_STRETCHES * stretch_bytes(columns))
        yield (plan := replace(plan, stretch_bytes=stretches))
        while plan.threads > 1:
            yield (plan := replace(plan, threads=plan.threads // 2))
        least_size = min(max(_LEAST_SIZE, 10 * columns), plan.size)
        least_pilot = min(max(_LEAST_PILOT, 3 * columns), plan.pilot)
        while True:
            # Short blocks are slow, and far below the sample's size they save little.
            if plan.pending > max(_LEAST_PENDING, plan.size // 2):
                plan = replace(plan, pending=plan.pending // 2, read=plan.pending // 4)
            elif plan.size > least_size or plan.pilot > least_pilot:
                size, pilot = int(0.9 * plan.size), int(0.9 * plan.pilot)
                plan = replace(plan, size=max(size, least_size), pilot=max(pilot, least_pilot))
            else:
                break
            yield plan
        yield replace(plan, stretch_bytes=least_stretch_bytes)
