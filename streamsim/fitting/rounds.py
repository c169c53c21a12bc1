"""The method on one screen: pilot; score, draw, calibrate and fit, again if that pays; check."""

from dataclasses import replace

from streamsim.fitting.adequacy import is_precise
from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.draws import score_and_draw
from streamsim.fitting.evidence import Provenance, gather
from streamsim.fitting.pilot import draw_pilot, is_whole
from streamsim.fitting.retries import Rounds
from streamsim.fitting.shape import check_with_shape
from streamsim.models.model import Model
from streamsim.passes.job import Job
from streamsim.passes.scoring import make_scorer, searching_scorer
from streamsim.sampling.sample import Sample


def fit_by_rounds(job: Job, model: Model, hands_out_rows: bool = False) -> Conclusion:
    """Rows that are handed out get weights with which any library finds the checked fit."""
    sample = job.spread(draw_pilot(job, model))
    if is_whole(job, sample):
        return fit_whole(job, model, sample)

    model = model.having_seen(sample.rows.y)
    rounds, guide = Rounds(len(sample)), None
    while True:
        with job.timed("fit"):
            if guide is None or guide.problem or model.predictor.is_flexible:
                guide = model.guide(sample.weighted(), guide.fit if guide else None)
            if rounds.searches:
                scorer = searching_scorer(guide, sample.weighted())
            else:
                scorer = make_scorer(guide, sample.weighted(), job.method, rounds.number > 1)
        del sample  # before the next is drawn
        sample, scores = score_and_draw(job, scorer, rounds.number)
        with job.timed("fit"):
            model.moments(sample.rows[sample.noise == 0])  # refuses a value that spoils the sums
            provenance = Provenance.of(job, pilot_rows=rounds.pilot_rows, rounds=rounds.number)
            evidence = gather(model, sample, job.tally, provenance, scorer.scaling(scores.sums))
            evidence = replace(evidence, start=guide.fit, start_rows=guide.totals.rows)
            if job.method.calibrate:
                evidence = evidence.calibrated(scorer.totals(scores.sums))
            found = conclude(model, evidence)
            goes_on = rounds.go_on(found)
        if not goes_on:
            if not job.method.is_checked:
                return found
            found, is_contradicted = check_with_shape(job, found, rounds.may_search(job.method))
            if not (is_contradicted and rounds.may_search(job.method)):
                handed = found.evidence.handing_out(sample) if hands_out_rows else found.evidence
                return found if handed is found.evidence else replace(found, evidence=handed)
            rounds.search()
        sample, guide = evidence.sample, found.solution
        del evidence, found


def draw_at(job: Job, found: Conclusion) -> Conclusion:
    """A sample to hand out, for a fit that every row was summed for."""
    with job.timed("fit"):
        scorer = make_scorer(found.solution, found.evidence.sample.weighted(), job.method)
    sample, _ = score_and_draw(job, scorer, 1)
    assert found.evidence.checked
    checked = found.evidence.checked._replace(
        is_surveyed=not is_precise(found.solution, sample, False)
    )
    provenance = Provenance.of(job, rounds=1, checks=found.evidence.provenance.checks)
    evidence = replace(found.evidence, provenance=provenance, checked=checked)
    return replace(found, evidence=evidence.handing_out(sample))


def fit_whole(job: Job, model: Model, every_row: Sample) -> Conclusion:
    with job.timed("fit"):
        return conclude(model, gather(model, every_row, job.tally, Provenance.of(job, exact=True)))
