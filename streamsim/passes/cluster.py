"""Passes on a Dask cluster: a task for each partition, and a tree that merges their states."""

import copy
import uuid
from functools import reduce
from typing import Any

from streamsim.interface.errors import import_extra
from streamsim.passes.loop import Pass
from streamsim.passes.plan import Span
from streamsim.sources.collection import Collection
from streamsim.sources.source import Source
from streamsim.system.threads import use_threads

_FAN_IN = 8
# Spans that one task works through, at most; fewer where that leaves a thread without a task.
_SPANS_A_TASK = 8


def run_on_cluster(client: Any, source: Source, spans: list[Span], stage: str, work: Pass) -> Pass:
    """Tasks are functions of their arguments alone, so Dask can run a lost one again."""
    dask = import_extra("dask", "dask")
    threads = max(sum(client.nthreads().values()), 1)
    length = min(max(len(spans) // (4 * threads), 1), _SPANS_A_TASK)
    shared = dask.delayed(_Opaque(work), traverse=False)
    whole = dask.delayed(_Opaque(source), traverse=False)
    states = []
    for at in range(0, len(spans), length):
        group = spans[at : at + length]
        own_rows = range(group[0].rows.start, group[-1].rows.stop)
        part = source.part(own_rows) if isinstance(source, Collection) else whole
        name = f"{stage}-{uuid.uuid4().hex}"
        states.append(dask.delayed(_run)(shared, part, _Opaque(group), dask_key_name=name))
    while len(states) > 1:
        states = [
            dask.delayed(_merge)(*states[at : at + _FAN_IN])
            for at in range(0, len(states), _FAN_IN)
        ]
    state: Pass = client.compute(states[0]).result().value
    return state


class _Opaque:
    """Keeps Dask from taking a dataclass or tuple apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(work: _Opaque, source: Any, spans: _Opaque) -> _Opaque:
    group: list[Span] = spans.value
    own: Pass = work.value.fresh(range(group[0].rows.start, group[-1].rows.stop))
    # A copy of the source, since tasks on one worker share their arguments.
    with (
        copy.deepcopy(source.value if isinstance(source, _Opaque) else source) as opened,
        use_threads(1),
    ):
        for span in group:
            own.merge(own.fresh(span.rows).read(opened, span))
    return _Opaque(own)


def _merge(first: _Opaque, *others: _Opaque) -> _Opaque:
    return _Opaque(
        reduce(Pass.merge, (other.value for other in others), copy.deepcopy(first.value))
    )
