"""Rows chosen without their responses, and the weighted and unweighted fits to them."""

from dataclasses import replace

import numpy as np

from streamsim.fitting.estimate import Estimate, Evidence, estimate, influence
from streamsim.fitting.pilot import check_varies, draw_pilot
from streamsim.fitting.rounds import draw_by_priority, fit_whole
from streamsim.models.fit import Fit
from streamsim.models.model import Model, Population
from streamsim.models.newton import Solution
from streamsim.models.scoring import make_scorer
from streamsim.numerics.arrays import Floats, Ints
from streamsim.passes.job import Job
from streamsim.passes.passes import Tally
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance

_HAUSMAN_LEVEL = 0.01


def fit_response_free(job: Job, model: Model) -> Estimate:
    """On a table that has every response, as if only the drawn ones had been measured."""
    pilot, whole = draw_pilot(job, model)
    if whole:
        return fit_whole(job, model, pilot, whole)
    picks, tally = draw_response_free(job, model, pilot, pilot.rows.row, job.plan.size)
    with job.timed("fit"):
        result = estimate_labelled(model, combine([pilot, picks]), tally)
    facts = {"pilot_rows": len(pilot), "sample_rows": len(picks), "rounds": 1}
    return replace(result, facts=result.facts | facts)


def draw_response_free(
    job: Job, model: Model, labelled: Sample, asked: Ints, size: int
) -> tuple[Sample, Tally]:
    """`size` rows that are not among those `asked` for before, with π ∝ √v·‖H⁻¹x‖."""
    with job.timed("fit"):
        guide = model.guide(labelled.weighted())
        scorer = make_scorer(guide, labelled.weighted(), "response-free")
    sample, scores = draw_by_priority(job, scorer, size, len(asked), np.sort(asked))
    return sample, scores.tally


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


def estimate_labelled(model: Model, sample: Sample, tally: Tally) -> Estimate:
    """Unweighted is more precise if the model is right, and biased if it is not."""
    check_varies(model, sample.rows.y)
    table = Population(tally.used, model.moments(sample.weighted()).scaling())
    weighted = estimate(model, Evidence(sample, table, tally))
    if model.method.estimator == "weighted":
        return replace(weighted, facts={"estimator": "weighted"})

    plain = model.fit(sample.rows, replace(table, rows=len(sample)), weighted.solution.fit)
    own, full = (
        _influences(plain, sample, 1.0),
        _influences(weighted.solution, sample, sample.weight),
    )
    facts: dict[str, object] = {"estimator": "unweighted"}
    if model.method.estimator == "auto":
        facts["hausman_p"] = p = _hausman(
            plain.fit, weighted.solution.fit, own - full * sample.weight
        )
        if p < _HAUSMAN_LEVEL:
            return replace(weighted, facts=facts | {"estimator": "weighted"})

    # The sample's own sandwich is the whole variance; the full fit's share of it is about r/n.
    total = influence(plain, sample.rows).sandwich()
    floor = min(_share_of_full(own, full, sample.weight), 1.0)
    return Estimate(plain, Variance(floor * total, (1 - floor) * total), weighted.evidence, facts)


def _share_of_full(own: Floats, full: Floats, weight: Floats) -> float:
    spread = np.square(own).sum(axis=1)
    return float(np.mean((np.square(full) @ weight)[spread > 0] / spread[spread > 0]))


def _influences(solution: Solution[Fit], sample: Sample, stands_for: Floats | float) -> Floats:
    """On the reported coefficients."""
    rows = influence(solution, sample.rows, stands_for)
    return solution.fit.coefficients().jacobian @ solution.whitener.T @ rows.values


def _hausman(plain: Fit, weighted: Fit, influence_gap: Floats) -> float:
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
