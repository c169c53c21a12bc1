"""A stream as a reducer: rows wait for a whole block, and blocks go into its state."""

import copy
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from streamsim.design.levels import Census
from streamsim.design.schema import Schema
from streamsim.fitting.evidence import Evidence, Provenance
from streamsim.fitting.stream.checks import (
    Fingerprint,
    check_same_terms,
    check_same_types,
    count_complete,
    suits_short_rows,
)
from streamsim.fitting.stream.evidence import settled_sample, short_evidence, stream_evidence
from streamsim.fitting.stream.pending import Pending
from streamsim.fitting.stream.recoding import recode, recode_response
from streamsim.fitting.stream.state import KEPT, StreamState
from streamsim.fitting.sufficiency import check_enough, check_sizes
from streamsim.interface.errors import naming
from streamsim.interface.options import Method
from streamsim.models.catalogue import make_model
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.passes.loop import Pass, Reducer, Tally
from streamsim.passes.memory import Budget, row_bytes
from streamsim.passes.plan import Span, has_short_rows
from streamsim.passes.stream_plan import StreamPlan
from streamsim.passes.sums import Sum, Variation
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import block_from
from streamsim.sampling.top import Top
from streamsim.sources.source import LocalSource
from streamsim.system.threads import use_threads

NAME = "the stream"
_LONG_STREAM = 2_000_000
_LONG_SHORT_ROWS = 100_000  # sooner, since each of their blocks costs a matrix


@dataclass
class Stream(Reducer):
    """It changes only by rebinding its own fields, so a shallow copy is a checkpoint."""

    model: Model
    census: Census
    state: StreamState
    pending: Pending
    plan: StreamPlan
    budget: Budget
    prior: tuple[Fit, Schema] | None = None
    """An earlier fit, which takes the place of pilots."""
    tally: Tally = field(default_factory=Tally)
    seen: int = 0
    seconds: float = 0.0
    source: LocalSource | None = None
    """The batch that is being read."""
    may_have_gaps: bool = True
    kept_bytes: int = 0
    """Of a row's kept columns, at most."""
    owns_state: bool = False
    """Until then its state is that of the stream it was copied from."""

    def __copy__(self) -> Stream:
        twin = Stream(**vars(self))
        twin.owns_state = False
        return twin

    @staticmethod
    def begin(
        method: Method,
        census: Census,
        threads: int,
        budget: Budget,
        prior: tuple[Fit, Schema] | None,
    ) -> Stream:
        model = make_model(method, census.schema)
        check_sizes(model)
        tops, width = (Top(method.size or 0), Top(method.pilot or 0)), len(model.columns)
        schema, salt = census.schema, int(stream_key(method.seed or 0))
        plan = StreamPlan.ample(method, schema, threads, has_short_rows(schema, method))
        state = StreamState(schema, *tops, Variation.of(width), salt, is_short=plan.is_short)
        pending = Pending(plan.pending)
        stream = Stream(model, census, state, pending, plan, budget, prior, may_have_gaps=False)
        stream.conform(census.schema)
        return stream

    def read(self, source: LocalSource, is_named: bool) -> Fingerprint | None:
        """Returns that of a batch that `is_named`."""
        has_doubled = source.stop.bit_length() > source.start.bit_length()
        kept_bytes = row_bytes(source.first_kept()) if has_doubled else 0
        is_short, has_grown = self.plan.is_short, source.schema != self.census.schema
        if not self.state.used or (has_grown and not is_short):
            is_short = suits_short_rows(source, self.model.method)
        self._adopt(source.census, kept_bytes, is_short)
        rows, self.source, is_short = range(source.start, source.stop), source, self.plan.is_short
        sums = Sum(partial(Fingerprint.of, cells=len(source.schema.layout.coded) * is_short))
        reading = Pass([self, *[sums] * is_named], short=is_short)
        tally = reading.read(source, Span(rows, self.plan.read)).tally
        self.tally, self.source = add(self.tally, tally), None
        return sums.total

    def absorb(self, block: Block) -> int:
        assert self.source
        complete = count_complete(block)
        self.may_have_gaps |= complete < len(block)
        kept = self.source.kept(slice(self.seen, self.seen + len(block)))
        rows = block.arrays() | {KEPT + name: column for name, column in kept.items()}
        check_same_types(rows, self.pending.buffers)
        self.take(rows)
        return complete

    def take(self, rows: dict[str, Any]) -> None:
        """Rows that were checked and tallied already."""
        self.model = self.model.having_seen(rows["y"])
        self._queue(rows)
        self.seen += len(rows["y"])

    def blank_columns(self) -> list[str]:
        """Those that were missing in every row so far."""
        tally, schema = self.tally, self.census.schema
        if self.seen > tally.dropped + tally.filtered:
            return []
        names = [*schema.names, schema.response or "y"]
        return [name for name in names if tally.missing[name] == tally.dropped]

    def merge(self, later: Self) -> None:
        """Its rows are numbered after ours."""
        theirs, self.may_have_gaps = later.census.schema, True
        check_same_terms(self.census.schema, theirs)
        # Rows that either has let go are lost to both.
        size, pilot = min(self.plan.size, later.plan.size), min(self.plan.pilot, later.plan.pilot)
        self.plan = replace(self.plan, size=size, pilot=pilot)
        self._adopt(self.census.merged(later.census), later.kept_bytes)
        if later.state.used and later.plan.is_short != self.plan.is_short:
            self.conform(self.census.schema, bool(self.state.used) or later.plan.is_short)
        schema, waiting = self.census.schema, later.pending.rows()
        self.model = self.model.having_seen(
            recode_response(np.array(later.model.classes), theirs, schema)
        )
        self._own_state().merge(later.state, self.seen, self.plan)
        self.state.keep_stretches_within(self.plan.stretch_bytes)
        if later.pending.length:
            waiting = self._recoded(waiting, theirs, later.plan.is_short)
            check_same_types(waiting, self.pending.buffers)
            self._queue(waiting | {"row": waiting["row"] + self.seen})
        self.seen += later.seen
        self.seconds += later.seconds
        self.tally = add(self.tally, later.tally)

    def evidence(self, hands_out_rows: bool) -> tuple[Model, Evidence, dict[str, np.ndarray]]:
        """With the kept columns. The stream goes on as if this had not been asked."""
        ended = copy.copy(self)
        if self.pending.length:
            ended._score(self.pending.rows())
        state, method = ended.state, self.model.method
        model = make_model(method, self.census.settled())
        if model.schema.response_levels is None:  # the sample may lack some
            model = replace(model, classes=self.model.classes)
        seconds, pilot_rows = {"score": self.seconds}, min(self.plan.pilot, state.used)
        provenance = Provenance(NAME, (), *self.census.remarks(), seconds, pilot_rows=pilot_rows)
        if self.plan.size < min(method.size or 0, state.used):
            provenance = replace(provenance, wanted_sample_rows=method.size)
        tally = self.tally._replace(used=state.used)
        check_enough(model, tally)
        found = short_evidence(state, model, tally, provenance) if state.is_short else None
        if found and not hands_out_rows:
            return model, found, {}
        state = self._with_dense_rows(state) if state.is_short else state
        if state.sample.size < min(method.size or 0, state.used):
            provenance = replace(provenance, wanted_sample_rows=method.size)
        if found:
            found = replace(found, provenance=replace(provenance, exact=found.provenance.exact))
            found = found.handing_out(settled_sample(state, model))
        found = found or stream_evidence(state, model, tally, provenance)
        return model, found, _kept(state.sample.rows(KEPT))

    def _with_dense_rows(self, short: StreamState) -> StreamState:
        """As many as the budget holds. Only least squares has a use for its moments."""
        state, shape = short.twin(), (short.schema, self.kept_bytes, False)
        plan = replace(self.plan, is_short=False).within(self.budget, self.model.method, *shape)
        state.conform(state.schema, replace(plan, pilot=0))
        state.variation = Variation(np.outer([0.0, 1.0], short.varies))
        return replace(state, moments=state.moments * self.model.moments_suffice)

    def conform(self, schema: Schema, is_short: bool | None = None) -> None:
        """Take on this schema, with as many rows as the budget holds of its width."""
        old, model = self.state.schema, replace(self.model, schema=schema)
        was_short = self.plan.is_short
        check_sizes(model)
        is_short = was_short if is_short is None else is_short
        if is_new := is_short != was_short:
            plan = StreamPlan.ample(model.method, schema, self.plan.threads, is_short)
            if self.state.sample.cutoff:  # rows were lost, which no room brings back
                plan = replace(plan, size=self.plan.size, pilot=self.plan.pilot)
            self.plan = plan
        shape = schema, self.kept_bytes, not model.moments_suffice
        self.model, self.plan = model, self.plan.within(self.budget, model.method, *shape)
        sizes = self.state.sample.size, self.state.reservoir.size
        if is_new or schema != old or sizes != (self.plan.size, self.plan.pilot):
            self._own_state().conform(schema, self.plan)
        if is_new or schema != old or self.pending.capacity != self.plan.pending:
            waiting, self.pending = self.pending.rows(), Pending(self.plan.pending)
            # Once even for no rows, as the buffers remember the columns' types.
            for at in range(0, len(waiting["y"]) or 1, self.plan.read) if waiting else ():
                piece = {name: column[at : at + self.plan.read] for name, column in waiting.items()}
                self._queue(self._recoded(piece, old, was_short))

    def _recoded(self, waiting: dict[str, Any], old: Schema, was_short: bool) -> dict[str, Any]:
        rows = block_from(waiting)
        # The column that marks a row's gap may not be in the new schema.
        rows = replace(rows, y=np.where(np.isfinite(rows.x).all(axis=1), rows.y, np.nan))
        rows = recode(rows, old, self.state.schema, was_short, self.plan.is_short)
        return waiting | rows.arrays()

    def _adopt(self, census: Census, kept_bytes: int, is_short: bool | None = None) -> None:
        old, new, self.census = self.census.schema, census.schema, census
        is_cut = (
            self.plan.size < self.state.sample.size or self.plan.pilot < self.state.reservoir.size
        )
        is_same = is_short in (None, self.plan.is_short) and (new is old or new == old)
        if is_cut or kept_bytes > self.kept_bytes or not is_same:
            self.kept_bytes = max(kept_bytes, self.kept_bytes)
            self.conform(new, is_short)

    def _own_state(self) -> StreamState:
        if not self.owns_state:
            self.state, self.owns_state = self.state.twin(), True
        return self.state

    def _queue(self, rows: dict[str, Any]) -> None:
        start, stop = 0, len(rows["y"])
        while (end := start + self._block_rows() - self.pending.length) <= stop:
            if self.pending.length:
                self._score(self.pending.plus(rows, start, end).rows())
                self.pending = self.pending.emptied()
            else:
                self._score({name: column[start:end] for name, column in rows.items()})
            start = end
        self.pending = self.pending.plus(rows, start, stop)

    def _block_rows(self) -> int:
        """Short at first, so that the pilot keeps up; then long, to spread the cost of Python."""
        is_long = self.state.used >= (_LONG_SHORT_ROWS if self.plan.is_short else _LONG_STREAM)
        return self.pending.capacity // (1 if is_long else 4)

    def _score(self, rows: dict[str, np.ndarray]) -> None:
        start, block = time.perf_counter(), block_from(rows)
        if self.may_have_gaps and block.complete() is not block:
            complete = block.is_complete()
            rows = {name: column[complete] for name, column in rows.items()}
        if len(rows["y"]):
            stretches = len(self.state.stretches)
            with naming(NAME), use_threads(self.plan.threads):
                self._own_state().absorb(self.model, block_from(rows), _kept(rows), self.prior)
            if len(self.state.stretches) > stretches:
                self.state.keep_stretches_within(self.plan.stretch_bytes)
        self.seconds += time.perf_counter() - start


def _kept(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(KEPT): one for name, one in rows.items() if name.startswith(KEPT)}
