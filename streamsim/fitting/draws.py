"""Passes two and three, repeated where the pilot misjudged the table's scores."""

from dataclasses import replace

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Ints
from streamsim.passes.job import Job
from streamsim.passes.reducers import Draw, Scores
from streamsim.passes.scoring import Scorer
from streamsim.sampling.multinomial import plan_draw, tile_rows
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample, priority_sample

_MOST_FLOORS = 3


def score_and_draw(job: Job, scorer: Scorer, number: int) -> tuple[Sample, Scores]:
    """Passes two and three of round `number`."""
    size, take_all = job.plan.size, job.method.calibrate
    scorer = replace(scorer, layout=job.layout)
    for attempt in range(1, _MOST_FLOORS + 1):
        if job.method.draw == "priority":
            sample, scores = draw_by_priority(job, scorer, size, number)
            mass = scores.top.cutoff * int(np.count_nonzero(sample.noise))
        else:
            tile, hopeless = tile_rows(len(job.rows)), scorer.expected_mass / size / 4
            scores = job.run("score", Scores(scorer, size // 2 * take_all, hopeless, tile))
            with job.timed("draw"):
                largest = scores.top.rows() if take_all else None
                purpose = job.seed, "draw", number
                plan = plan_draw(purpose, job.rows, np.frombuffer(scores.tile_mass), largest, size)
                del scores.tile_mass[:], largest
                scores.top.clear()
            mass = plan.mass
        raised = scorer.with_floor_for(mass, scores.sums) if take_all else None
        if raised is None or attempt == _MOST_FLOORS:
            break
        scorer = raised
    if job.method.draw == "multinomial":
        sample = job.spread(job.run("draw", Draw(scorer, plan)).drawn.sample())
    job.source.close()  # its buffers make room for the fit; a later read opens it again
    return sample, scores


def draw_by_priority(
    job: Job, scorer: Scorer, size: int, number: int, excluded: Ints | None = None
) -> tuple[Sample, Scores]:
    key, scorer = stream_key(job.seed, "priority", number), replace(scorer, layout=job.layout)
    # Starting from half the threshold that the pilot expects keeps most rows from being copied.
    for cutoff in (scorer.expected_mass / size / 2, 0.0):
        scores = job.run("score", Scores(scorer, size, cutoff, 1, key, excluded))
        sample = priority_sample(scores.top, pop=True) if len(scores.top) else None
        if not cutoff or scores.top.cutoff > cutoff:
            break
    if sample is None:
        raise DataError("no complete rows are left to draw")
    return job.spread(sample), scores
