"""The sampler that an ETL job carries along."""

import copy
import os
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.estimate import Evidence, estimate
from streamsim.fitting.stream.checks import check_kinds, check_magnitude, missing_counts
from streamsim.fitting.stream.conclusion import gather_evidence
from streamsim.fitting.stream.pending import Pending
from streamsim.fitting.stream.recoding import (
    recode,
    recode_response,
    union,
    with_references,
    without_references,
)
from streamsim.fitting.stream.state import KEPT, StreamState
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.options import Method, Selection, split_options
from streamsim.models.catalogue import make_model
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.numerics.rowmatrix import add
from streamsim.passes.passes import Tally
from streamsim.passes.plan import block_rows
from streamsim.results.drawn import Drawn
from streamsim.results.reporting import report
from streamsim.results.result import Result
from streamsim.sampling.randomness import pick_seed, stream_key
from streamsim.sampling.sample import block_from
from streamsim.sampling.top import Top
from streamsim.sources.batches import encode_batch
from streamsim.system.threads import core_count, use_threads

DEFAULT_SIZE, DEFAULT_PILOT = 50_000, 10_000
_LONG_STREAM = 2_000_000
_NAME = "the stream"


class StreamSampler:
    """One pass over batches of rows, in bounded memory; `result()` fits at any time.

    Takes the options of `fit`. `pilot` is the size of the uniform reservoir from which pilots
    are fitted, or an earlier result to use in their place.
    """

    def __init__(
        self, model: str | None = None, *, pilot: int | Result | None = None, **options: Any
    ) -> None:
        self._prior: tuple[Fit, Schema] | None = None
        if isinstance(pilot, Result):
            if (model or pilot.model).lower() != pilot.model:
                raise StreamsimError(f"the pilot is a {pilot.model} model, not a {model} model")
            model, self._prior, pilot = pilot.model, (pilot.fitted.fit, pilot.fitted.schema), None
        self._selection, method, resources = split_options(
            options | {"model": model, "pilot": pilot}
        )
        if (
            method.exact
            or method.criterion != Method.criterion
            or resources.memory
            or self._selection.rows
        ):
            raise StreamsimError(
                "exact, criterion, rows and memory do not apply to a stream; size sets its memory"
            )
        self._threads = resources.threads or core_count()
        self._method = replace(
            method,
            draw="priority",
            size=method.size or DEFAULT_SIZE,
            pilot=method.pilot or DEFAULT_PILOT,
            seed=pick_seed() if method.seed is None else method.seed,
        )
        self._state: StreamState | None = None
        self._model: Model
        self._pending = Pending(0)
        self._seen, self._seconds = 0, 0.0
        self._tally = Tally()
        self._batches: dict[str, str] = {}
        self._plain_width: int | None = None

    @property
    def rows_seen(self) -> int:
        return self._seen

    def update(
        self, X: Any, y: Any = None, *, batch_id: Hashable | None = None, **columns: Any
    ) -> Self:
        """Take a batch. `columns` may give `offset`, `exposure` or `weights` as arrays.

        A batch whose `batch_id` was seen before is skipped. A bad one raises and changes nothing.
        """
        columns = {role: values for role, values in columns.items() if values is not None}
        for role in columns.keys() - {"offset", "exposure", "weights"}:
            raise StreamsimError(f'update takes no "{role}"')
        if batch_id is not None and str(batch_id) in self._batches:
            return self
        try:
            rows, model, schema, tally = self._plain(X, y, columns) or self._encoded(X, y, columns)
            check_magnitude(rows["x"], rows["y"])
        except DataError as error:
            raise StreamsimError(
                f"{_NAME}, in the batch from row {self._seen:,}: {error}"
            ) from None
        self._adopt(schema, model)
        self._tally = tally
        if batch_id is not None:
            self._batches[str(batch_id)] = (
                f"{len(rows['y'])}/{np.nansum(rows['y'])}/{np.nansum(rows['x'])}"
            )
        self._take(rows)
        self._seen += len(rows["y"])
        return self

    def merge(self, other: "StreamSampler") -> Self:
        """Take in a copy of a sampler that saw other rows, which are numbered after ours."""
        with naming("cannot merge the samplers"):
            self._check_mergeable(other)
            if other._state is None:
                return self
            theirs = other._state.schema
            schema = union(self._state.schema, theirs) if self._state else theirs
            seen = recode_response(np.array(other._model.responses), theirs, schema)
            model = self._model_for(schema).having_seen(seen)
        self._adopt(schema, model)
        assert self._state
        self._state.merge(other._state, self._seen)
        if other._pending.count:
            waiting = other._pending.rows()
            waiting |= recode(block_from(waiting), theirs, schema).arrays()
            self._take(waiting | {"row": waiting["row"] + self._seen})
        self._seen += other._seen
        self._seconds += other._seconds
        self._tally = add(self._tally, other._tally)
        self._batches |= other._batches
        self._plain_width = None
        return self

    def sample(self) -> Drawn:
        """The drawn rows so far, with calibrated weights."""
        with naming(_NAME), use_threads(self._threads):
            evidence, _, schema, kept = self._evidence()
        return Drawn(evidence, schema, self._selection, self._method, kept, self._facts(evidence))

    def result(self) -> Result:
        """The fit to the rows so far. The stream goes on as if this had not been asked."""
        start = time.perf_counter()
        with naming(_NAME), use_threads(self._threads):
            evidence, model, schema, _ = self._evidence()
            found = replace(estimate(model, evidence), facts=self._facts(evidence))
            seconds = {"score": self._seconds, "fit": time.perf_counter() - start}
            return report(
                found, schema, self._selection, self._method, source=_NAME, seconds=seconds
            )

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the whole state to an HDF5 file, atomically."""
        from streamsim.api.checkpoint import save

        save(self, path, force)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        from streamsim.api.checkpoint import restore

        return restore(cls, path)

    def _plain(
        self, X: Any, y: Any, columns: dict[str, Any]
    ) -> tuple[dict[str, Any], Model, Schema, Tally] | None:
        """A float array like the last one needs no encoding, which is what makes one row cheap."""
        if (
            type(X) is not np.ndarray
            or X.dtype != np.float64
            or columns
            or y is None
            or not self._state
        ):
            return None
        x, y = X[None] if X.ndim == 1 else X, np.asarray(y).ravel()
        if x.shape != (len(y), self._plain_width) or y.dtype.kind not in "fiub":
            return None
        y = y.astype(float, copy=False)
        rows = {"row": np.arange(self._seen, self._seen + len(y)), "x": x, "y": y}
        return rows, self._model.having_seen(y), self._state.schema, self._tally

    def _encoded(
        self, X: Any, y: Any, columns: dict[str, Any]
    ) -> tuple[dict[str, Any], Model, Schema, Tally]:
        known = (
            self._state.schema
            if self._state
            else self._prior and without_references(self._prior[1])
        )
        if isinstance(X, list | tuple):
            X = np.asarray(X)
        if (
            y is not None
            and np.ndim(X) == 1
            and np.size(y) == 1
            and not getattr(X.dtype, "names", None)
        ):
            X, y = np.asarray(X)[None], np.ravel(y)
        block, schema, kept = encode_batch(X, {"y": y, **columns}, self._selection, known)
        model = self._model_for(schema).having_seen(block.y)
        rows = block.arrays() | {KEPT + name: column for name, column in kept.items()}
        rows["row"] = block.row + self._seen
        check_kinds(rows, self._pending.rows())
        unselected = self._selection == Selection() and type(X) is np.ndarray and not columns
        self._plain_width = block.x.shape[1] if unselected and not schema.response_levels else None
        filtered = Tally(0, -block.filtered, block.filtered, Counter())
        return rows, model, schema, add(self._tally, filtered)

    def _model_for(self, schema: Schema) -> Model:
        if self._state and schema == self._state.schema:
            return self._model
        model = make_model(self._method, schema)
        model.check_sizes()
        return replace(model, responses=self._model.responses) if self._state else model

    def _adopt(self, schema: Schema, model: Model) -> None:
        self._model = model
        if self._state is None:
            tops = Top(self._method.size or 0), Top(self._method.pilot or 0)
            self._state = StreamState(schema, *tops, int(stream_key(self._method.seed or 0)))
            self._pending = Pending(min(4 * block_rows(0, len(schema.columns)), 2**16))
        elif schema is not self._state.schema and schema != self._state.schema:
            waiting, count = self._pending.rows(), self._pending.count
            self._pending = Pending(self._pending.capacity)
            if waiting:
                waiting |= recode(block_from(waiting), self._state.schema, schema).arrays()
                self._pending.append(waiting, 0, count)
            self._state.conform(schema)

    def _take(self, rows: dict[str, Any]) -> None:
        pending, start, stop = self._pending, 0, len(rows["y"])
        while (end := start + self._block_rows() - pending.count) <= stop:
            if pending.count:
                pending.append(rows, start, end)
                self._absorb(pending.rows())
            else:
                self._absorb({name: column[start:end] for name, column in rows.items()})
            start, pending.count = end, 0
        pending.append(rows, start, stop)

    def _block_rows(self) -> int:
        """Short at first, so that the pilot keeps up; then long, to spread the cost of Python."""
        used = self._state.used if self._state else 0
        return self._pending.capacity // (1 if used >= _LONG_STREAM else 4)

    def _absorb(self, rows: dict[str, np.ndarray]) -> None:
        assert self._state
        start, block = time.perf_counter(), block_from(rows)
        if block.complete() is not block:
            complete = block.is_complete()
            self._tally = add(
                self._tally,
                Tally(0, int((~complete).sum()), 0, missing_counts(block, self._state.schema)),
            )
            rows = {name: column[complete] for name, column in rows.items()}
        if len(rows["y"]):
            kept = {
                name.removeprefix(KEPT): column
                for name, column in rows.items()
                if name.startswith(KEPT)
            }
            with naming(_NAME), use_threads(self._threads):
                self._state.absorb(self._model, block_from(rows), kept, self._prior)
        self._seconds += time.perf_counter() - start

    def _evidence(self) -> tuple[Evidence, Model, Schema, dict[str, np.ndarray]]:
        if self._state is None:
            raise DataError("there are no rows yet")
        ended = copy.copy(self)
        state = ended._state = copy.deepcopy(self._state)
        if self._pending.count:
            ended._absorb(self._pending.rows())
        schema = with_references(state.schema, state.level_counts, self._selection.reference)
        model = make_model(self._method, schema)
        evidence = gather_evidence(state, model, schema, ended._tally._replace(used=state.used))
        kept = {
            n.removeprefix(KEPT): c for n, c in state.sample.rows().items() if n.startswith(KEPT)
        }
        return evidence, model, schema, kept

    def _facts(self, evidence: Evidence) -> dict[str, Any]:
        exact = evidence.moments is not None or len(evidence.sample) == evidence.tally.used
        return {
            "exact": exact,
            "pilot_rows": 0 if exact else min(self._method.pilot or 0, evidence.tally.used),
        }

    def _check_mergeable(self, other: "StreamSampler") -> None:
        for name, ours in vars(self._method).items():
            if name != "seed" and ours != getattr(other._method, name):
                raise DataError(
                    f"one has {name}={ours!r} and the other {getattr(other._method, name)!r}"
                )
        if self._selection.keep != other._selection.keep:
            raise DataError("they keep different columns")
        shared = (
            self._state and other._state and set(self._state.origins) & set(other._state.origins)
        )
        if other is self or shared:
            raise DataError(
                "they began with the same rows and seed, so one is a copy or was merged "
                "already. Its rows would count twice"
            )
        for batch, _ in self._batches.items() & other._batches.items():
            raise DataError(f"both saw batch {batch}, so its rows would count twice")
