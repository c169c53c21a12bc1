"""Rows chosen without their responses, and the weighted and unweighted fits to them."""

from dataclasses import replace

import numpy as np

from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.draws import draw_by_priority
from streamsim.fitting.evidence import Evidence, Provenance, gather
from streamsim.fitting.influence import Sandwich
from streamsim.fitting.pilot import draw_pilot, is_whole
from streamsim.fitting.rounds import fit_whole
from streamsim.models.model import Model
from streamsim.models.predictor import Predictor
from streamsim.numerics.arrays import Bools, Floats, Ints
from streamsim.passes.job import Job
from streamsim.passes.scoring import make_scorer
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_HAUSMAN_LEVEL = 0.01


def fit_response_free(job: Job, model: Model) -> Conclusion:
    """On a table that has every response, as if only the drawn ones had been measured."""
    pilot = job.spread(draw_pilot(job, model))
    if is_whole(job, pilot):
        return fit_whole(job, model, pilot)
    picks, varies = draw_response_free(job, model, pilot, pilot.rows.row, job.plan.size)
    provenance = Provenance.of(job, pilot_rows=len(pilot), sample_rows=len(picks), rounds=1)
    with job.timed("fit"):
        sample = combine([pilot, picks])
        return conclude_labelled(model, gather(model, sample, job.tally, provenance, varies=varies))


def draw_response_free(
    job: Job, model: Model, labelled: Sample, asked: Ints, size: int
) -> tuple[Sample, Bools]:
    """`size` rows not `asked` for before, with π ∝ √v·‖H⁻¹x‖; and what varies."""
    with job.timed("fit"):
        guide = model.guide(labelled.weighted())
        scorer = make_scorer(guide, labelled.weighted(), job.method)
    sample, scores = draw_by_priority(job, scorer, size, len(asked), np.sort(asked))
    return sample, scorer.scaling(scores.sums).varies


def combine(lists: list[Sample]) -> Sample:
    """Lists that were drawn one after another, each from the rows that were left.

    Each list, with the earlier ones counted once, stands for the table. They are averaged in
    proportion to their mean inclusion probability, which is proportional to their precision.
    """
    share = np.array([np.mean(1 / one.weight) for one in lists])
    share /= share.sum()
    later = share[::-1].cumsum()[::-1] - share
    weight = [a * one.weight + b for one, a, b in zip(lists, share, later, strict=True)]
    joined = Sample.concatenate(lists)
    return Sample.included_with(joined.rows, 1 / np.concatenate(weight))


def conclude_labelled(model: Model, evidence: Evidence) -> Conclusion:
    """Unweighted is more precise if the model is right, and biased if it is not."""
    sample, p = evidence.sample, None
    weighted = conclude(model, evidence.noting(estimator="weighted"))
    if model.method.estimator == "weighted":
        return weighted

    plain = model.fit(sample.rows, replace(evidence.table, rows=len(sample)), weighted.solution.fit)
    sandwich = Sandwich(plain, model.method.errors, len(sample))
    own = _influences(sandwich, sample, 1.0)
    full = _influences(weighted.sandwich, sample, sample.weight)
    # With equal weights the two are one fit, and a test would compare their rounding errors.
    if model.method.estimator == "auto" and np.ptp(sample.weight) > 1e-6 * sample.weight.max():
        p = _hausman(
            plain.fit.predictor, weighted.solution.fit.predictor, own - full * sample.weight
        )
        if p < _HAUSMAN_LEVEL:
            return replace(weighted, evidence=weighted.evidence.noting(hausman_p=p))

    # The sample's own sandwich is the whole variance; the full fit's share of it is about r/n.
    total = sandwich.variance(sandwich.influence(sample.rows).sandwich())
    floor = min(_share_of_full(own, full, sample.weight), 1.0)
    evidence = evidence.noting(estimator="unweighted", hausman_p=p)
    return Conclusion(model, evidence, plain, Variance(floor * total, (1 - floor) * total))


def _share_of_full(own: Floats, full: Floats, weight: Floats) -> float:
    spread = np.square(own).sum(axis=1)
    return float(np.mean((np.square(full) @ weight)[spread > 0] / spread[spread > 0]))


def _influences(sandwich: Sandwich, sample: Sample, stands_for: Floats | float) -> Floats:
    """On the reported coefficients."""
    rows = sandwich.influence(sample.rows, stands_for)
    return sandwich.point.to_coefficients @ rows.values


def _hausman(plain: Predictor, weighted: Predictor, influence_gap: Floats) -> float:
    """The p-value of the two fits' difference, against the variance of their influences' one."""
    from scipy.special import chdtrc

    scale = np.linalg.norm(influence_gap, axis=1)
    varies = scale > 0
    gap = (plain.coefficients().values - weighted.coefficients().values)[varies] / scale[varies]
    unit = influence_gap[varies] / scale[varies, None]
    values, axes = np.linalg.eigh(unit @ unit.T)
    real = values > 1e-9
    return (
        float(chdtrc(real.sum(), (np.square(gap @ axes)[real] / values[real]).sum()))
        if real.any()
        else 1.0
    )
