"""A quantile: keep the rows near the fit, sum the others, solve exactly, and again.

A row adds only a straight line to the loss until the fit crosses it. So the table's sums and a
sample of the rows that may be crossed give the whole loss, and exactly once all those are kept.
"""

from dataclasses import replace

import numpy as np

from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.evidence import Checked, Evidence, Provenance
from streamsim.fitting.pilot import draw_pilot
from streamsim.fitting.quantile_round import WIDEST_FOCUS, Round
from streamsim.fitting.quantile_start import Responses, Start, pilot_fit, table_frame
from streamsim.fitting.short_start import shown_rows
from streamsim.fitting.sufficiency import check_enough, check_varies
from streamsim.models.model import Model, Population, check_squares
from streamsim.numerics.short_rows import Layout
from streamsim.passes.job import Job
from streamsim.passes.nearby import Nearby
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_MOST_PASSES = 16
# The variance that the last sample may add to any coefficient, as a share of its own.
_LEFT, _EXACT_LEFT = 0.04, 1e-4


def fit_quantile(job: Job, model: Model) -> Conclusion | None:
    """None if short rows cannot settle the rank, so that dense rows have to."""
    width = len(model.columns)
    layout = model.schema.layout if job.plan.is_short else Layout(width, (), np.arange(width))
    sample = draw_pilot(job, model)
    if len(sample) == job.tally.used or not len(sample):
        check_enough(model, job.tally)
    check_varies(model, sample.rows.y)
    check_squares(np.square(np.minimum(np.abs(sample.rows.y), 1e150)))
    shown, sample = shown_rows(layout, sample), _thinned(sample, job.plan.pilot)
    pilot = sample.weighted()
    if (frame := table_frame(job, model, layout, pilot, shown.rows.x)) is None:
        return None
    with job.timed("fit"):
        start, responses = pilot_fit(layout, *frame, pilot, job.method.tau), Responses.of(pilot)
        first = start.line, start.family, start.spread, _key(job, 0), job.plan.size, WIDEST_FOCUS
        nearby = Nearby(layout, *first, sums_sandwich=False).expecting(sample)
    del pilot, sample, frame

    is_exact = job.method.exact or job.tally.used <= job.plan.whole
    found, passes, is_settled = _last_round(job, nearby, start, responses, is_exact)
    problem = None if is_settled else f"the fit had not settled in {passes} passes; raise --size"
    is_exact = is_exact and is_settled
    with job.timed("fit"):
        table = Population(job.tally.used, start.line.scaling)
        solution, variance, errors = found.outcome(table.rows)
        variance = Variance.of_full_fit(variance.full) if is_exact else variance
        checked = Checked(replace(solution, problem=problem), variance, is_surveyed=True)
        provenance = Provenance.of(job, exact=is_exact, checks=passes, sample_rows=table.rows)
        conclusion = conclude(model, Evidence(shown, table, job.tally, provenance, checked=checked))
        return replace(conclusion, quality=start.family.quality(errors))


def _last_round(
    job: Job, nearby: Nearby, start: Start, responses: Responses, is_exact: bool
) -> tuple[Round, int, bool]:
    """With the number of passes, and whether it has settled."""
    flat, passes = (np.inf, start.family.level), 0
    while True:
        job.run("exact" if job.method.exact else "check", nearby, backwards=passes % 2 == 0)
        check_squares(np.array([nearby.tallies.loss]))
        flat, passes = min(flat, (nearby.tallies.flat_loss, nearby.family.level)), passes + 1
        with job.timed("fit"):
            found = Round(nearby, start, flat)
            is_settled = nearby.sums_sandwich and found.is_last(_EXACT_LEFT if is_exact else _LEFT)
            if is_settled or passes == _MOST_PASSES:
                return found, passes, is_settled
            nearby = found.next_pass(_key(job, passes), responses)
        del found  # before more rows are drawn


def _key(job: Job, number: int) -> np.uint64:
    return stream_key(job.seed, "nearby", number)


def _thinned(sample: Sample, size: int) -> Sample:
    """A table that came whole needs no more than a pilot's rows for a start."""
    if (stride := len(sample) // size) < 2:
        return sample
    rows = sample.rows[np.arange(0, len(sample), stride)]
    return Sample.included_with(rows, np.full(len(rows), 1 / stride))
