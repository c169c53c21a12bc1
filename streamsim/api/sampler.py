"""The sampler that an ETL job carries along."""

import copy
import os
import threading
import time
from collections.abc import Hashable
from dataclasses import asdict, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from streamsim.api.batch_ids import id_text, untyped_id
from streamsim.design.levels import Census
from streamsim.design.roles import ROW_ROLES
from streamsim.design.schema import Schema
from streamsim.fitting.conclusion import conclude
from streamsim.fitting.evidence import Evidence
from streamsim.fitting.stream.checks import Fingerprint, is_ordinary
from streamsim.fitting.stream.stream import NAME, Stream
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.notices import warn_of
from streamsim.interface.options import Method, Selection, split_options
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.passes.job import Setting
from streamsim.passes.memory import Budget
from streamsim.results.drawn import Drawn
from streamsim.results.reporting import report
from streamsim.results.result import Result
from streamsim.sampling.randomness import pick_seed
from streamsim.sampling.sample import block_from
from streamsim.sources.batches import as_one_row, is_flat, open_batch
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.limits import core_count
from streamsim.system.threads import use_threads

DEFAULT_SIZE, DEFAULT_PILOT = 50_000, 10_000
_ROUTE = {"exact": False, "criterion": Method.criterion, "draw": "priority", "rows": None}
_Taken = tuple[Stream, Fingerprint | None]


class StreamSampler:
    """One pass over batches of rows, in bounded memory; `result()` fits at any time.

    Takes the options of `fit`. `pilot` is the size of the uniform reservoir from which pilots
    are fitted, or an earlier result to use in their place. Threads may share it.
    """

    def __init__(
        self, model: str | None = None, *, pilot: int | Result | None = None, **options: Any
    ) -> None:
        self._prior: tuple[Fit, Schema] | None = None
        if isinstance(pilot, Result):
            if (model or pilot.model).lower() != pilot.model:
                raise StreamsimError(f"the pilot is a {pilot.model} model, not a {model} model")
            if pilot.l1_ratio:
                raise StreamsimError("a lasso cannot be a stream's pilot")
            if options.get("formula") not in (None, pilot.fitted.schema.formula):
                raise StreamsimError("the pilot has another formula, and a stream takes its terms")
            model, self._prior, pilot = pilot.model, (pilot.fitted.fit, pilot.fitted.schema), None
        given = options | {"model": model, "pilot": pilot}
        self._selection, method, self._resources = split_options(given, "a stream", **_ROUTE)
        if method.selects_columns:
            raise StreamsimError(
                "a lasso reads its table again to check its zeros, so it cannot be fitted to a "
                "stream. Import the rows first"
            )
        self._budget = Budget(self._resources.memory_bytes)
        self._method = replace(
            method,
            size=method.size or DEFAULT_SIZE,
            pilot=method.pilot or DEFAULT_PILOT,
            seed=pick_seed() if method.seed is None else method.seed,
        )
        self._stream: Stream | None = None
        self._batches: dict[str, str] = {}
        """A fingerprint of each batch that had an ID."""
        self._plain_width: int | None = None
        self._lock = threading.RLock()

    @classmethod
    def in_setting(cls, setting: Setting, **options: Any) -> Self:
        """For a command, whose budget covers its whole process and its outputs."""
        sampler = cls(**options)
        sampler._budget = setting.budget(sampler._resources)
        return sampler

    @property
    def _threads(self) -> int:
        return (
            self._stream.plan.threads if self._stream else self._resources.threads or core_count()
        )

    @property
    def rows_seen(self) -> int:
        return self._stream.seen if self._stream else 0

    def update(
        self, X: Any, y: Any = None, *, batch_id: Hashable | None = None, **columns: Any
    ) -> Self:
        """Take a batch. `columns` may give `offset`, `exposure` or `weights` as arrays.

        A batch whose `batch_id` was seen before is skipped. One that is bad, or is interrupted,
        raises and changes nothing.
        """
        columns = {role: values for role, values in columns.items() if values is not None}
        for role in columns.keys() - ROW_ROLES:
            raise StreamsimError(f'update takes no "{role}"')
        name = None if batch_id is None else id_text(batch_id)
        with self._lock:
            if name and (name in self._batches or untyped_id(batch_id) in self._batches):
                return self
            try:
                taken = self._with_plain(X, y, columns, bool(name))
                stream, fingerprint = taken or self._with_encoded(X, y, columns, bool(name))
            except DataError as error:
                place = f"{NAME}, in the batch from row {self.rows_seen:,}"
                raise StreamsimError(f"{place}: {error}") from None
            self._commit(stream, {name: str(list(fingerprint or ()))} if name else {})
        return self

    def merge(self, other: StreamSampler) -> Self:
        """Take in a copy of a sampler that saw other rows, which are numbered after ours."""
        first, second = sorted((self._lock, other._lock), key=id)  # one order, so no deadlock
        with first, second, naming("cannot merge the samplers"):
            self._check_mergeable(other)
            if other._stream:
                stream = self._next_stream(Census(other._stream.census.schema))
                stream.merge(other._stream)
                self._plain_width = None
                self._commit(stream, other._batches)
        return self

    def sample(self) -> Drawn:
        """The drawn rows so far, with calibrated weights."""
        with naming(NAME), use_threads(self._threads):
            model, evidence, kept = self._evidence(True)
        return Drawn(evidence, model.schema, self._as_applied(), self._method, kept)

    def result(self) -> Result:
        """The fit to the rows so far. The stream goes on as if this had not been asked."""
        start = time.perf_counter()
        with naming(NAME), use_threads(self._threads):
            found = conclude(*self._evidence(False)[:2])
            found.evidence.provenance.seconds["fit"] = time.perf_counter() - start
            return report(found, self._as_applied())

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the whole state to an HDF5 file, atomically."""
        from streamsim.api.checkpoint import Checkpoint, save_checkpoint  # streams need no h5py

        options = asdict(self._selection) | asdict(self._method) | asdict(self._resources)
        with self._lock:
            save_checkpoint(
                Checkpoint(options, self._prior, self._batches, self._stream), path, force
            )

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        errors: str | None = None,
        memory: str | None = None,
        threads: int | None = None,
    ) -> Self:
        """It keeps the options that it was given, but for those that are given here."""
        from streamsim.api.checkpoint import load_checkpoint

        saved = load_checkpoint(path, errors)
        given: dict[str, Any] = {"memory": memory, "threads": threads}
        sampler = cls(
            **saved.options | {n: value for n, value in given.items() if value is not None}
        )
        _, sampler._prior, sampler._batches, stream = saved
        if stream:
            stream.plan = replace(stream.plan, threads=sampler._threads)
            stream.budget = sampler._budget
            with naming(str(path)):
                stream.conform(stream.state.schema)
        sampler._stream = stream
        return sampler

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return vars(self) | {"_lock": None, "_batches": dict(self._batches)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _as_applied(self) -> Selection:
        assert self._stream
        return replace(self._selection, where=self._stream.census.where())

    def _commit(self, stream: Stream, batches: dict[str, str]) -> None:
        """The only change that an update or a merge makes."""
        before, new = self._stream, batches.keys() - self._batches.keys() if batches else ()
        try:
            self._stream = stream
            self._batches.update(batches)
        except BaseException:
            self._stream = before
            for name in new:
                self._batches.pop(name, None)
            raise

    def _next_stream(self, census: Census) -> Stream:
        if self._stream:
            return copy.copy(self._stream)
        return Stream.begin(self._method, census, self._threads, self._budget, self._prior)

    def _with_plain(self, X: Any, y: Any, columns: dict[str, Any], is_named: bool) -> _Taken | None:
        """Complete floats like the last batch's need no source, which makes one row cheap."""
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and not columns
        if not (is_plain and (type(y) is np.ndarray or isinstance(y, Real))):
            return None
        x, y = X[None] if X.ndim == 1 else X, np.asarray(y).ravel()
        if x.shape != (len(y), self._plain_width) or y.dtype.kind not in "fiub":
            return None
        assert self._stream
        if len(y) > self._stream.plan.read or not is_ordinary(x, y := y.astype(float, copy=False)):
            return None
        stream = self._stream.__copy__()
        rows = {"row": np.arange(stream.seen, stream.seen + len(y)), "x": x, "y": y}
        stream.take(rows)
        return stream, Fingerprint.of(block_from(rows)) if is_named else None

    @kept_interrupts()
    def _with_encoded(self, X: Any, y: Any, columns: dict[str, Any], is_named: bool) -> _Taken:
        known = self._stream.census if self._stream else self._prior and _unsettled(self._prior[1])
        is_bare = type(X) is np.ndarray and not columns and self._selection == Selection()
        if y is not None and is_flat(X) and np.size(y) == 1:
            X, y = as_one_row(X), y if np.ndim(y) else np.atleast_1d(y)
        arrays = {"y": y, **columns}
        blank = self._stream.blank_columns() if self._stream and not self._prior else ()
        rest = known, self.rows_seen, blank, self._method.has_classes
        with open_batch(X, arrays, self._selection, *rest) as source:
            stream = self._next_stream(source.census)
            fingerprint = stream.read(source, is_named)
            source.check_unchanged()
        schema = source.schema
        is_bare = is_bare and not schema.response_levels and all(t.is_plain for t in schema.terms)
        self._plain_width = len(schema.terms) if is_bare else None
        return stream, fingerprint

    def _evidence(self, hands_out_rows: bool) -> tuple[Model, Evidence, dict[str, np.ndarray]]:
        with self._lock:
            if self._stream is None:
                raise DataError("there are no rows yet")
            warn_of(self._stream.census.unmatched.values())
            return self._stream.evidence(hands_out_rows)

    def _check_mergeable(self, other: StreamSampler) -> None:
        for name, ours in vars(self._method).items():
            if name != "seed" and ours != getattr(other._method, name):
                raise DataError(
                    f"one has {name}={ours!r} and the other {getattr(other._method, name)!r}"
                )
        if self._selection.keep != other._selection.keep:
            raise DataError("they keep different columns")
        origins = [set(one._stream.state.origins if one._stream else ()) for one in (self, other)]
        if other is self or origins[0] & origins[1]:
            raise DataError(
                "they began with the same rows and seed, so one is a copy or was merged "
                "already. Its rows would count twice"
            )
        for batch, _ in self._batches.items() & other._batches.items():
            raise DataError(f"both saw batch {batch}, so its rows would count twice")


def _unsettled(schema: Schema) -> Census:
    return Census(schema.with_factors(lambda factor: factor.unsettled()))
