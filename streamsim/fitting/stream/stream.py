"""A stream as a reducer: rows wait for a whole block, and blocks go into its state."""

import copy
import time
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from streamsim.design.levels import Census
from streamsim.design.schema import Schema
from streamsim.fitting.evidence import Evidence, Provenance
from streamsim.fitting.stream.checks import check_same_terms, check_same_types, count_complete
from streamsim.fitting.stream.evidence import stream_evidence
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
from streamsim.passes.plan import Span, block_rows
from streamsim.passes.sums import Variation
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import block_from
from streamsim.sampling.top import Top
from streamsim.sources.source import LocalSource
from streamsim.system.threads import use_threads

NAME = "the stream"
_LONG_STREAM = 2_000_000


@dataclass
class Stream(Reducer):
    """It changes only by rebinding its own fields, so a shallow copy is a checkpoint."""

    model: Model
    census: Census
    state: StreamState
    pending: Pending
    threads: int
    prior: tuple[Fit, Schema] | None = None
    """An earlier fit, which takes the place of pilots."""
    tally: Tally = field(default_factory=Tally)
    seen: int = 0
    seconds: float = 0.0
    source: LocalSource | None = None
    """The batch that is being read."""
    may_have_gaps: bool = True

    def __copy__(self) -> "Stream":
        return Stream(**vars(self))

    @staticmethod
    def begin(
        method: Method, census: Census, threads: int, prior: tuple[Fit, Schema] | None
    ) -> "Stream":
        model = make_model(method, census.schema)
        check_sizes(model)
        tops, width = (Top(method.size or 0), Top(method.pilot or 0)), len(model.columns)
        state = StreamState(
            census.schema, *tops, Variation.of(width), int(stream_key(method.seed or 0))
        )
        pending = Pending(min(4 * block_rows(0, width), 2**16))
        return Stream(model, census, state, pending, threads, prior, may_have_gaps=False)

    def read(self, source: LocalSource, *others: Reducer) -> None:
        self._adopt(source.census)
        rows, self.source = range(source.start, source.stop), source
        tally = Pass([self, *others]).read(source, Span(rows, max(len(rows), 1))).tally
        self.tally, self.source = add(self.tally, tally), None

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

    def merge(self, later: Self) -> None:
        """Its rows are numbered after ours."""
        theirs, self.may_have_gaps = later.census.schema, True
        check_same_terms(self.census.schema, theirs)
        self._adopt(self.census.merged(later.census))
        schema, waiting = self.census.schema, later.pending.rows()
        self.model = self.model.having_seen(
            recode_response(np.array(later.model.classes), theirs, schema)
        )
        self.state = self.state.twin()
        self.state.merge(later.state, self.seen)
        if later.pending.length:
            waiting |= recode(block_from(waiting), theirs, schema).arrays()
            check_same_types(waiting, self.pending.buffers)
            self._queue(waiting | {"row": waiting["row"] + self.seen})
        self.seen += later.seen
        self.seconds += later.seconds
        self.tally = add(self.tally, later.tally)

    def evidence(self) -> tuple[Model, Evidence, dict[str, np.ndarray]]:
        """With the kept columns. The stream goes on as if this had not been asked."""
        ended = copy.copy(self)
        if self.pending.length:
            ended._score(self.pending.rows())
        state, method = ended.state, self.model.method
        model = make_model(method, self.census.settled())
        seconds, pilot_rows = {"score": self.seconds}, min(method.pilot or 0, state.used)
        provenance = Provenance(NAME, (), *self.census.remarks(), seconds, pilot_rows=pilot_rows)
        tally = self.tally._replace(used=state.used)
        check_enough(model, tally)
        return model, stream_evidence(state, model, tally, provenance), _kept(state.sample.rows())

    def _adopt(self, census: Census) -> None:
        old, new, self.census = self.census.schema, census.schema, census
        if new is old or new == old:
            return
        self.model = replace(self.model, schema=new)
        check_sizes(self.model)
        if waiting := self.pending.rows():
            waiting |= recode(block_from(waiting), old, new).arrays()
            self.pending = Pending(self.pending.capacity).plus(waiting, 0, self.pending.length)
        self.state = self.state.twin()
        self.state.conform(new)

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
        return self.pending.capacity // (1 if self.state.used >= _LONG_STREAM else 4)

    def _score(self, rows: dict[str, np.ndarray]) -> None:
        start, block = time.perf_counter(), block_from(rows)
        if self.may_have_gaps and block.complete() is not block:
            complete = block.is_complete()
            rows = {name: column[complete] for name, column in rows.items()}
        if len(rows["y"]):
            self.state = self.state.twin()
            with naming(NAME), use_threads(self.threads):
                self.state.absorb(self.model, block_from(rows), _kept(rows), self.prior)
        self.seconds += time.perf_counter() - start


def _kept(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(KEPT): one for name, one in rows.items() if name.startswith(KEPT)}
