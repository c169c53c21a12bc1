"""A table, a plan and a way to run passes over them, with the time that each stage took."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from streamsim.interface.errors import naming
from streamsim.interface.options import Method, Resources
from streamsim.interface.progress import Progress, silent
from streamsim.passes.passes import Pass, State
from streamsim.passes.plan import Plan, Span, make_plan
from streamsim.sampling.randomness import pick_seed
from streamsim.sources.source import Source
from streamsim.system.threads import map_in_order, use_threads


@dataclass(frozen=True)
class Setting:
    """Where a job runs."""

    progress: Progress = silent
    process_bytes: int = 0
    """Memory outside our own allocations that a budget has to cover."""
    client: Any = None
    """A Dask client, to run the passes on its workers."""


@dataclass
class Job:
    source: Source
    method: Method
    plan: Plan
    setting: Setting
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("pilot", "score", "draw", "fit"), 0.0)
    )

    @property
    def rows(self) -> range:
        return range(self.source.start, self.source.stop)

    @property
    def seed(self) -> int:
        assert self.method.seed is not None
        return self.method.seed

    def run(self, work: Pass[State]) -> State:
        """One pass over the table."""
        report = partial(self.setting.progress, work.stage)
        with self.timed(work.stage):
            report(0, len(self.rows))
            spans = self.plan.spans(self.rows, self.source.chunk_rows)
            if self.setting.client is None:
                state = self._run_here(work, spans, report)
            else:
                from streamsim.passes.cluster import run_on_cluster

                state = run_on_cluster(self.setting.client, self.source, spans, work)
                report(len(self.rows), len(self.rows))
            self.source.check_unchanged()
        return state

    def _run_here(
        self, work: Pass[State], spans: list[Span], report: Callable[[int, int], None]
    ) -> State:
        states = map_in_order(partial(work.run, self.source), spans)
        total = next(states)
        for span, state in zip(spans[1:], states, strict=True):
            total = work.merge(total, state)
            report(span.rows.stop - self.rows.start, len(self.rows))
        return total

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start


@contextlib.contextmanager
def start_job(
    source: Source, method: Method, resources: Resources, setting: Setting
) -> Iterator[Job]:
    method = replace(method, seed=pick_seed()) if method.seed is None else method
    with naming(source.name):
        plan = make_plan(source, method, resources, setting.process_bytes)
        with use_threads(plan.threads):
            yield Job(source, method, plan, setting)
