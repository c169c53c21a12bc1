"""The method on one screen: pilot, then score, draw and fit, again if the fit asks for it."""

from dataclasses import replace

import numpy as np

from streamsim.fitting.estimate import Estimate, Evidence, estimate
from streamsim.fitting.pilot import draw_pilot
from streamsim.fitting.verdict import is_noisy, judge
from streamsim.interface.errors import DataError
from streamsim.models.model import Model, Population
from streamsim.models.scoring import Scorer, mainstays, make_scorer
from streamsim.numerics.arrays import Ints
from streamsim.passes.job import Job
from streamsim.passes.passes import DrawPass, ScorePass, Scores, Tally
from streamsim.sampling.calibration import calibrate
from streamsim.sampling.multinomial import plan_draw, tile_rows
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample, priority_sample

_MOST_ROUNDS, _MOST_FLOORS = 5, 3
_SETBACK = 30


def fit_by_rounds(job: Job, model: Model) -> Estimate:
    sample, whole = draw_pilot(job, model)
    if whole:
        return fit_whole(job, model, sample, whole)

    method, pilot_rows, guide, number = job.method, len(sample), None, 0
    least_distance = np.inf
    while True:
        number += 1
        with job.timed("fit"):
            if guide is None or guide.problem:
                guide = model.guide(sample.weighted(), guide.fit if guide else None)
            scorer = make_scorer(guide, sample.weighted(), method.criterion, method.calibrate)
            if number > 1 and method.criterion != "uniform":
                scorer = replace(scorer, certain=mainstays(guide, sample.weighted()))
        del sample  # before the next is drawn
        sample, scores = score_and_draw(job, scorer, number)
        with job.timed("fit"):
            result = estimate(model, _evidence(model, sample, scorer, scores))
            verdict = judge(model, result, guide, is_first=number == 1)
        sample, guide = result.evidence.sample, result.solution
        # Past the second round, more seldom help, unless this one fell far behind an earlier one.
        could_improve = number == 1 or result.distance > _SETBACK * least_distance
        again = verdict.problem or (could_improve and is_noisy(model, result, pilot_rows))
        least_distance = min(least_distance, result.distance)
        gives_up = number == _MOST_ROUNDS or (number > 1 and result.solution.problem)
        if gives_up or not (again and method.calibrate):
            facts = {"pilot_rows": pilot_rows, "rounds": number}
            return replace(result, solution=verdict, facts=facts)
        del result


def fit_whole(job: Job, model: Model, every_row: Sample, tally: Tally) -> Estimate:
    with job.timed("fit"):
        table = Population(tally.used, model.moments(every_row.weighted()).scaling())
        return replace(estimate(model, Evidence(every_row, table, tally)), facts={"exact": True})


def score_and_draw(job: Job, scorer: Scorer, number: int) -> tuple[Sample, Scores]:
    """Passes two and three of round `number`."""
    size, take_all = job.plan.size, job.method.calibrate
    for attempt in range(1, _MOST_FLOORS + 1):
        if job.method.draw == "priority":
            sample, scores = draw_by_priority(job, scorer, size, number)
            mass = scores.top.cutoff * int(np.count_nonzero(sample.noise))
        else:
            tile, hopeless = tile_rows(len(job.rows)), scorer.expected_mass / size / 4
            scores = job.run(ScorePass(scorer, size // 2 * take_all, tile, cutoff=hopeless))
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
        sample = job.run(DrawPass(scorer, plan)).sample()
    job.source.close()  # its buffers make room for the fit; a later read opens it again
    return sample, scores


def draw_by_priority(
    job: Job, scorer: Scorer, size: int, number: int, excluded: Ints | None = None
) -> tuple[Sample, Scores]:
    key = stream_key(job.seed, "priority", number)
    # Starting from half the threshold that the pilot expects keeps most rows from being copied.
    for cutoff in (scorer.expected_mass / size / 2, 0.0):
        scores = job.run(ScorePass(scorer, size, 1, key, excluded, cutoff))
        sample = priority_sample(scores.top, pop=True) if len(scores.top) else None
        if not cutoff or scores.top.cutoff > cutoff:
            break
    if sample is None:
        raise DataError("no complete rows are left to draw")
    return sample, scores


def _evidence(model: Model, sample: Sample, scorer: Scorer, scores: Scores) -> Evidence:
    model.moments(sample.rows[sample.noise == 0])  # refuses a huge value before it spoils the sums
    table = Population(scores.tally.used, scorer.scaling(scores.sums))
    evidence = Evidence(sample, table, scores.tally, scorer.fit)
    if not model.method.calibrate:
        return evidence
    tilted, calibration = calibrate(sample, evidence.auxiliary_rows, scorer.totals(scores.sums))
    return replace(evidence, sample=tilted, whitener=calibration.whitener)
