"""The one-pass sampler's accuracy, and what Dask sends. Writes docs/etl.md."""

import pickle
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path

import numpy as np

import streamsim
from streamsim.fitting.rounds import fit_by_rounds
from streamsim.interface.options import Method, Resources, Selection
from streamsim.models.catalogue import make_model
from streamsim.passes.job import Job, Setting, SomeReducer, start_job
from streamsim.passes.loop import Pass, Reducer
from streamsim.passes.plan import Span
from streamsim.sources.source import open_source

from .accuracy import Z
from .distance import Yardstick
from .pages import figure, publish, table
from .tables import ALL_DESIGNS, GLMS, Table, on_all_cores, real, run_sections, simulated

BATCH, SEEDS = 10_000, range(3)


def streamed(
    data: Table, model: str, seed: int, workers: int = 1, size: int | None = None
) -> streamsim.Result:
    """Each worker gets a run of consecutive rows, and all get the same seed."""
    samplers, edges = [], np.linspace(0, len(data.y), workers + 1).astype(int)
    for start, stop in pairwise(edges):
        sampler = streamsim.StreamSampler(model, seed=seed, size=size, threads=1)
        for at in range(start, stop, BATCH):
            batch = data.take(slice(at, min(at + BATCH, stop)))
            sampler.update(batch.x, batch.y, offset=batch.offset)
        samplers.append(sampler)
    return reduce(streamsim.StreamSampler.merge, samplers).result()


def _distance_row(folder: Path, name: str) -> list[str]:
    is_design = name in ALL_DESIGNS
    data = simulated(name, 10**6) if is_design else real(folder, name)
    model = ALL_DESIGNS[name].model if is_design else GLMS.get(name, "linear")
    yardstick = Yardstick(data.fit(model=model, exact=True, seed=0), data)
    shuffled = data if is_design else data.take(np.random.default_rng(0).permutation(len(data.y)))
    cells = []
    for ordered in (None if is_design else data, shuffled, data.sorted()):
        means = [
            np.mean([yardstick(streamed(ordered, model, s, k)) for s in SEEDS])
            for k in (1, 8)
            if ordered
        ]
        cells.append(" / ".join(figure(float(mean)) for mean in means))
    uniform = [
        shuffled.take(slice(s * 48_000, s * 48_000 + 50_000)).fit(model=model) for s in SEEDS
    ]
    return [name, model, *cells, figure(float(np.mean([yardstick(fit) for fit in uniform])))]


def distance(folder: Path) -> None:
    names = ["d1", "d4", "fremtpl2", "electric", "flights", "skin", "logistic", "poisson"]
    header = ["table", "model", "file order", "shuffled", "sorted by response", "uniform sample"]
    publish("stream-distance", table(header, on_all_cores(partial(_distance_row, folder), names)))


def _covered(design: str, in_order: bool, seed: int) -> float:
    data, truth = simulated(design, 200_000, seed), ALL_DESIGNS[design]
    fit = streamed(data.sorted() if in_order else data, truth.model, seed, size=10_000)
    return float(np.mean(np.abs(fit.coef - truth.coefficients()) < Z * fit.se))


def coverage(folder: Path) -> None:
    rows = [
        [
            design,
            *(
                f"{np.mean(on_all_cores(partial(_covered, design, o), range(count))):.1%}"
                for o in (False, True)
            ),
        ]
        for design, count in (("ridge", 60), ("logistic", 60), ("poisson", 60), ("d4", 25))
    ]
    publish("stream-coverage", table(["design", "shuffled", "sorted by response"], rows))


def traffic(folder: Path) -> None:
    """Pickled sizes, as Dask would send them, for a partition that is an eighth of the table."""
    data, rows = simulated("logistic", 10**7), []

    class Measured(Job):
        def run(self, stage: str, first: SomeReducer, *others: Reducer) -> SomeReducer:
            block, work = self.plan.block_rows, Pass([first, *others])
            partition = Span(self.rows[: len(self.rows) // 8 // block * block], block)
            state = work.fresh(partition.rows).read(self.local, partition)
            sizes = (f"{len(pickle.dumps(value)):,}" for value in (work, state))
            rows.append([stage, f"{len(partition.rows):,}", *sizes])
            return super().run(stage, first, *others)

    source = open_source(data.x, Selection(), arrays={"y": data.y})
    with start_job(source, Method(model="logistic", seed=0), Resources(), Setting()) as job:
        fit_by_rounds(Measured(**vars(job)), make_model(job.method, source.schema))
    publish(
        "traffic", table(["pass", "rows in the partition", "bytes to a worker", "bytes back"], rows)
    )


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (distance, coverage, traffic)})
