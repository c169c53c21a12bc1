"""The method on one screen: pilot, then score, draw and fit, again if the fit asks for it."""

from dataclasses import replace

import numpy as np

from streamsim.arrays import Ints
from streamsim.errors import DataError
from streamsim.models.fit import Fit
from streamsim.models.model import Model, Population
from streamsim.models.newton import Point
from streamsim.models.scoring import Scorer, make_scorer
from streamsim.pipeline.estimate import Estimate, Evidence, estimate
from streamsim.pipeline.job import Job
from streamsim.pipeline.passes import DrawPass, ScorePass, Scores, Tally
from streamsim.pipeline.pilot import draw_pilot
from streamsim.sampling.calibration import calibrate
from streamsim.sampling.multinomial import plan_draw, tile_rows
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample, priority_sample

_MOST_ROUNDS, _MOST_FLOORS = 5, 3
# A guide is far off if its deviance on the sample exceeds the fit's by this share, beyond chance.
_FAR = 0.25
# After the first round that is no worry if the coefficients agree within so many standard errors.
_AGREEMENT = 4.0
_ROUNDING = 1e-12  # of Σy²: two fits that are both this close to perfect do not differ


def fit_by_rounds(job: Job, model: Model) -> Estimate:
    sample, whole = draw_pilot(job, model)
    if whole:
        return fit_whole(job, model, sample, whole)

    pilot_rows, guide = len(sample), None
    for number in range(1, _MOST_ROUNDS + 1):
        with job.timed("fit"):
            if guide is None or guide.problem:
                guide = model.guide(sample.weighted(), guide and guide.fit)
            scorer = make_scorer(
                guide, sample.weighted(), job.method.criterion, job.method.calibrate
            )
        sample = result = evidence = None  # type: ignore[assignment]  # free them before the draw
        sample, scores = score_and_draw(job, scorer, number)
        with job.timed("fit"):
            evidence = _evidence(sample, scorer, scores, job.method.calibrate)
            result = estimate(model, evidence)
            doubt = _doubt(model, result, guide, number == 1)
            sample, guide = evidence.sample, result.solution
        noisy = number == 1 and result.distance > _tolerable_distance(
            job, model, result, pilot_rows
        )
        if not job.method.calibrate or not (doubt or noisy):
            break
        if result.solution.problem and number > 1:
            break
    solution = replace(result.solution, problem=result.solution.problem or doubt)
    return replace(result, solution=solution, facts={"pilot_rows": pilot_rows, "rounds": number})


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
            mass = scores.top.cutoff * np.count_nonzero(sample.noise)
        else:
            scores = job.run(ScorePass(scorer, size // 2 * take_all, tile_rows(len(job.rows))))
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
    return sample, scores


def draw_by_priority(
    job: Job, scorer: Scorer, size: int, number: int, excluded: Ints | None = None
) -> tuple[Sample, Scores]:
    key = stream_key(job.seed, "priority", number)
    # Starting from half the threshold that the pilot expects keeps most rows from being copied.
    for cutoff in (scorer.expected_mass / size / 2, 0.0):
        scores = job.run(ScorePass(scorer, size, 1, key, excluded, cutoff))
        sample = priority_sample(scores.top) if len(scores.top) else None
        if not cutoff or scores.top.cutoff > cutoff:
            break
    scores.top.clear()
    if sample is None:
        raise DataError("no complete rows are left to draw")
    return sample, scores


def _evidence(sample: Sample, scorer: Scorer, scores: Scores, calibrated: bool) -> Evidence:
    table = Population(scores.tally.used, scorer.scaling(scores.sums))
    evidence = Evidence(sample, table, scores.tally, scorer.fit)
    if not calibrated:
        return evidence
    tilted, calibration = calibrate(sample, evidence.auxiliary_rows, scorer.totals(scores.sums))
    return replace(evidence, sample=tilted, whitener=calibration.whitener)


def _doubt(model: Model, result: Estimate, guide: Point[Fit], is_first: bool) -> str | None:
    """A reason why the standard errors of this round cannot be trusted."""
    solution, evidence = result.solution, result.evidence
    if solution.problem:
        return solution.problem
    rows = evidence.sample.weighted()
    for j in np.flatnonzero(evidence.table.scaling.varies & ~solution.fit.kept):
        if np.ptp(rows.x[:, j]) == 0:
            return f'"{model.columns[j]}" varies in the table but not in the sample; raise --size'
    if evidence.whitener is None:
        return None
    # Take-all rows are in the fit exactly, however badly the guide predicted them.
    drawn = replace(rows, weight=rows.weight * (evidence.sample.noise > 0))
    chance = 3 * len(guide.whitener) / guide.terms.rows
    allowed = (1 + _FAR + chance) * solution.fit.deviance(
        drawn
    ) + _ROUNDING * solution.terms.rounding
    moved = np.abs(solution.fit.coefficients().values) - np.abs(guide.fit.coefficients().values)
    se = np.sqrt(sum(result.coefficient_variances()))
    if guide.fit.deviance(drawn) > allowed and (
        is_first or (np.abs(moved) > _AGREEMENT * se).any()
    ):
        return "each new sample still gave a different fit; raise --size"
    return None


def _tolerable_distance(job: Job, model: Model, result: Estimate, pilot_rows: int) -> float:
    """Twice what these sizes give with a good pilot, but enough not to bother below."""
    rows, columns = result.evidence.table.rows, len(result.solution.fit.slopes)
    return max(model.tolerable_distance, 3 * rows * columns / (pilot_rows * job.plan.size))
