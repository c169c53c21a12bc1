"""Pass one: a uniform sample of the complete rows, or all of them if they are few."""

import numpy as np

from streamsim.fitting.sufficiency import check_varies
from streamsim.models.model import Model
from streamsim.passes.job import Job
from streamsim.passes.reducers import Reservoir
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample, block_from, priority_sample

# Past this share of the rows, picking them out costs more than reading them all.
_SPARSE_SHARE = 0.3
_LEAST_RARE_ROWS = 100


def draw_pilot(job: Job, model: Model) -> Sample:
    if len(job.rows) > job.plan.whole:
        sample = uniform_sample(job, job.plan.pilot)
        if sample.weight.sum() > job.plan.whole:
            return sample if job.method.response_free else _with_rare_rows(job, model, sample)
    # With room to spare, as the number of complete rows was only estimated.
    everything = job.run("pilot", Reservoir(_key(job), 2 * job.plan.whole))
    return priority_sample(everything.tops[0], pop=True)


def is_whole(job: Job, pilot: Sample) -> bool:
    return len(pilot) == job.tally.used


def uniform_sample(job: Job, size: int) -> Sample:
    """The rows it gives do not depend on the share tried, so the layout may choose that."""
    # Further rows from a chunk that is decoded anyway cost little; a second pass costs much.
    margin = 1.1 if job.source.chunk_rows == 1 else 4.0
    share = margin * (size + 4 * np.sqrt(size) + 4) / len(job.rows)
    while True:
        share = share if share < _SPARSE_SHARE else 1.0
        found = job.run("pilot", Reservoir(_key(job), size, share))
        if found.counts[0] > size or share == 1:
            return priority_sample(found.tops[0], pop=True)
        share *= 1.5 * size / max(int(found.counts[0]), 1)


def _with_rare_rows(job: Job, model: Model, uniform: Sample) -> Sample:
    """If nearly all responses are one value, take up to half the pilot from the other rows."""
    size = job.plan.pilot
    common = float(np.partition(uniform.rows.y, size // 2)[size // 2])
    enough = min(max(_LEAST_RARE_ROWS, 10 * len(model.columns)), size // 10 + 1)
    if np.count_nonzero(uniform.rows.y != common) >= enough:
        return uniform
    found = job.run("pilot", Reservoir(_key(job), size, common=common))
    rare_size = min(int(found.counts[1]), size // 2)
    strata = []
    for top, count, wanted in zip(
        found.tops, found.counts.tolist(), (size - rare_size, rare_size), strict=True
    ):
        top.size = wanted
        rows = block_from(top.rows())
        strata.append(Sample.included_with(rows, np.full(len(rows), len(rows) / max(count, 1))))
    sample = Sample.concatenate(strata)
    check_varies(model, sample.rows.y)
    return sample


def _key(job: Job) -> np.uint64:
    return stream_key(job.seed, "pilot")
