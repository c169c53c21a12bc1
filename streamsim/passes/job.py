"""A table, a plan and a way to run passes over them, with the time that each stage took."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from streamsim.interface.errors import DataError, naming
from streamsim.interface.options import Method, Resources
from streamsim.interface.progress import Progress, silent
from streamsim.models.model import TOO_LARGE
from streamsim.numerics.short_rows import Layout
from streamsim.passes.loop import Pass, Reducer, Tally
from streamsim.passes.memory import Budget, Outputs
from streamsim.passes.plan import Plan, Span, make_plan, plan_sums, suits_sums
from streamsim.sampling.randomness import pick_seed
from streamsim.sampling.sample import Sample
from streamsim.sources.source import LocalSource, Source
from streamsim.system.threads import map_in_order, use_threads


@dataclass(frozen=True)
class Setting:
    """Where a job runs."""

    progress: Progress = silent
    process_bytes: int = 0
    """Memory outside our own allocations that a budget has to cover."""
    client: Any = None
    """A Dask client, to run the passes on its workers."""
    outputs: Outputs = Outputs()  # noqa: RUF009

    def budget(self, resources: Resources) -> Budget:
        return Budget(resources.memory_bytes, self.process_bytes, self.outputs)


@dataclass
class Job:
    source: Source
    method: Method
    plan: Plan
    setting: Setting
    resources: Resources
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("pilot", "score", "draw", "fit"), 0.0)
    )
    tally: Tally = field(default_factory=Tally)
    """Empty until a pass has read every row."""
    passes: Counter[str] = field(default_factory=Counter)

    @property
    def rows(self) -> range:
        return range(self.source.start, self.source.stop)

    @property
    def local(self) -> LocalSource:
        """The source, where this process has to read it."""
        assert isinstance(self.source, LocalSource)
        return self.source

    @property
    def seed(self) -> int:
        assert self.method.seed is not None
        return self.method.seed

    @property
    def layout(self) -> Layout | None:
        """Of the passes' rows, if they are short."""
        return self.source.schema.layout if self.plan.is_short else None

    def spread(self, drawn: Sample) -> Sample:
        """With all its columns."""
        if not self.layout:
            return drawn
        return replace(drawn, rows=replace(drawn.rows, x=self.layout.spread(drawn.rows.x)))

    def run[SomeReducer: Reducer](
        self, stage: str, first: SomeReducer, *others: Reducer, backwards: bool = False
    ) -> SomeReducer:
        """One pass over the table, after which the reducers hold what they kept of it.

        `backwards`, it starts with the rows that the pass before has left in the system's cache.
        """
        whole, count = (
            Pass([first, *others], not any(self.tally), self.plan.is_short),
            len(self.rows),
        )
        spans = self._spans()
        self.passes[stage] += 1
        with self.timed(stage):
            self.setting.progress(stage, done := 0, count)
            for rows, part in self._parts(stage, whole, spans[::-1] if backwards else spans):
                whole.merge(part)
                self.setting.progress(stage, done := done + rows, count)
            self.source.check_unchanged()
        if whole.names_causes:
            self.tally = whole.tally
        elif any(whole.tally) and whole.tally.used != self.tally.used:
            raise DataError(TOO_LARGE)
        return first

    def skim[SomeReducer: Reducer](
        self, stage: str, reducer: SomeReducer, every: int
    ) -> SomeReducer:
        """A pass over one span in so many. Those need not be typical, and are not tallied."""
        whole, spans = Pass([reducer], False, self.plan.is_short), self._spans()
        with self.timed(stage):
            for _, part in self._parts(stage, whole, spans[every // 2 :: every]):
                whole.merge(part)
        return reducer

    def _spans(self) -> list[Span]:
        return self.plan.spans(self.rows, self.source.chunk_rows)

    def _parts(self, stage: str, whole: Pass, spans: list[Span]) -> Iterator[tuple[int, Pass]]:
        """In order, each with its number of rows."""
        if self.setting.client is None:
            source = self.local
            return map_in_order(lambda s: (len(s.rows), whole.fresh(s.rows).read(source, s)), spans)
        from streamsim.passes.cluster import run_on_cluster

        in_order = sorted(spans, key=lambda span: span.rows.start)  # a task takes a run of them
        merged = run_on_cluster(self.setting.client, self.source, in_order, stage, whole)
        return iter([(len(self.rows), merged)])

    @contextlib.contextmanager
    def drawing(self, is_checked: bool = True) -> Iterator[None]:
        """With a plan for a sample, where the one before was to sum every row."""
        budget = self.setting.budget(self.resources)
        self.source.close()  # its buffers are for other blocks
        self.plan = make_plan(
            self.source, self.method, self.resources, budget, is_checked=is_checked
        )
        with use_threads(self.plan.threads):
            yield

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start


@contextlib.contextmanager
def start_job(
    source: Source,
    method: Method,
    resources: Resources,
    setting: Setting,
    labels: int = 0,
    selects: bool = False,
    may_sum: bool = False,
) -> Iterator[Job]:
    method = replace(method, seed=pick_seed()) if method.seed is None else method
    with naming(source.name):
        budget = setting.budget(resources)
        if may_sum and suits_sums(source, method):
            plan = plan_sums(source, method, resources, budget)
        else:
            is_checked = method.parts.is_smooth  # other losses have passes of their own
            plan = make_plan(source, method, resources, budget, labels, selects, is_checked)
        with use_threads(plan.threads):
            yield Job(source, method, plan, setting, resources)
