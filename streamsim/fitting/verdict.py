"""Whether a fit and its standard errors can be trusted."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamsim.design.smooths import Spline
from streamsim.fitting.evidence import Evidence
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats, Ints
from streamsim.sampling.sample import Sample

# A guide is far off if its deviance on the sample exceeds the fit's by this share, beyond chance.
_FAR = 0.25
_DRAWN_SHARE = 0.75
# After the first round that is no worry if the coefficients agree within so many standard errors.
_AGREEMENT = 4.0
_ROUNDING = (
    1e-12  # of `Totals.rounding`: two fits that are both this close to perfect do not differ
)

# A row's pull is gone when its predictor moves by 1, which is twice this subsampling error.
_LOOSE = 0.5
_NUDGE = 0.01
_LEAST_LABELS = 10
# Times a column's usual range. In a larger unit, its usual rows keep under three digits.
_DROWNED = 1e13
# Of a column's values. A curve is level beyond its knots, which is wrong for any more.
_MOST_BEYOND = 0.05


class Verdict(NamedTuple):
    problem: str | None = None
    is_stuck: bool = False
    """Whether further steps, on however many rows, would leave the problem as it is."""


def judge(
    model: Model,
    evidence: Evidence,
    solution: Solution,
    variances: Callable[[], Floats],
    subsampling: Callable[[], Floats],
) -> Verdict:
    """`variances` are the coefficients'; `subsampling` is in the solution's white coordinates."""
    if model.schema.has_smooths and _parts_the_classes(solution, evidence.sample):
        return Verdict(
            "perfect separation: the smooths predict every response exactly, so no finite curves "
            "fit best. Leave one out, or give a penalty with --lambda",
            True,
        )
    for j in () if model.family.has_even_noise else _drowned_columns(evidence):
        return Verdict(
            f'"{model.columns[j]}" has values so far out that the others are lost in rounding. '
            "If one stands for missing, give --missing",
            True,
        )
    for spline in () if solution.problem else model.schema.factors:
        if isinstance(spline, Spline) and spline.beyond > _MOST_BEYOND:
            return Verdict(
                f"{spline.beyond:.0%} of the values of {spline.variable} lie beyond the knots "
                "that the stream fixed at its start; give its smooth a range=[low, high]",
                True,
            )
    provenance = evidence.provenance
    if solution.problem or provenance.exact or (evidence.checked and provenance.checks):
        return Verdict(solution.problem, solution.is_stuck)
    if provenance.estimator and (count := _rarest_labels(model, solution, evidence.sample)):
        return Verdict(
            f"one class has only {count} of the labels, too few to stand for its rows; label more"
        )
    unfitted = evidence.table.scaling.varies & ~solution.fit.predictor.kept
    for j in () if evidence.checked else np.flatnonzero(unfitted):
        if np.ptp(evidence.sample.rows.x[:, j]) == 0:
            name = model.columns[j]
            return Verdict(
                f'"{name}" varies in the table but not in the sample; raise --size', True
            )
    # A check would measure what is in doubt here, and labels are too few for any fit to be firm.
    is_last = not (evidence.provenance.rounds and model.method.is_checked)
    is_bent = not (model.predictor.is_flexible or model.family.has_even_noise)
    if (
        is_last
        and is_bent
        and not evidence.provenance.estimator
        and _rests_on_loose_rows(evidence.sample, solution, subsampling())
    ):
        return Verdict(
            "a few rows hold the fit in this sample, but may not in the whole table; "
            "raise --size, or give --missing if they are codes"
        )
    guide = evidence.start
    if guide is None or evidence.whitener is None or not _is_far(guide, evidence, solution):
        return Verdict()
    # An index's sign is arbitrary in a guide.
    before, after = (np.abs(fit.predictor.coefficients().values) for fit in (guide, solution.fit))
    errors = np.sqrt(variances() + solution.fit.predictor.rival_variances())
    has_moved = (np.abs(after - before) > _AGREEMENT * errors).any()
    if has_moved or evidence.provenance.rounds == 1:
        return Verdict("the fit had not settled, but was still far from the last; raise --size")
    return Verdict()


def _rarest_labels(model: Model, solution: Solution, sample: Sample) -> int:
    """The count of the rarest class, if its rows' own spread cannot tell the draw's."""
    if not (model.schema.classes or solution.fit.family.event_name(None) is not None):
        return 0
    count = int(np.unique(sample.rows.y, return_counts=True)[1].min())
    return count * (count < _LEAST_LABELS)


def _drowned_columns(evidence: Evidence) -> Ints:
    """Those whose standard deviation a fill value, such as 1e30, has made far too large a unit."""
    x = evidence.sample.rows.x
    low, high = np.quantile(x[:: len(x) // 1000 + 1], [0.01, 0.99], axis=0)
    return np.flatnonzero((evidence.table.scaling.scale > _DROWNED * (high - low)) & (high > low))


def _parts_the_classes(solution: Solution, sample: Sample) -> bool:
    fit = solution.fit
    is_all_or_none = fit.family.takes_trials and np.array_equal(np.unique(sample.rows.y), [0, 1])
    if (fit.family.event_name(None) is None and not is_all_or_none) or fit.penalty.strength:
        return False
    return solution.totals.parts_classes


def _rests_on_loose_rows(sample: Sample, solution: Solution, subsampling: Floats) -> bool:
    """Whether some coefficient owes most of its precision to rows that chance could set free.

    A far row that is predicted well is a wall: it stops the fit on one side only. The standard
    errors take it for a spring, which is right only if the other rows surely press against it.
    """
    rows = sample.rows[sample.noise == 0]
    at = solution.fit.linearise(rows)
    white = solution.step.whitener @ at.jacobian.full()
    family, both = solution.fit.family, (at.predictor + _NUDGE, at.predictor)
    with np.errstate(all="ignore"):  # a probit's pull fades several times as fast
        fading = np.log(np.divide(*(family.derivatives(at.y, u, family.mean(u))[2] for u in both)))
    loose = _LOOSE / np.fmax(np.abs(fading) / _NUDGE, 1)
    is_loose = np.einsum("ji,ji->i", subsampling @ white, white) > loose**2
    leverage = rows.weights() * at.curvature * np.einsum("ji,ji->i", white, white)
    return bool(leverage[is_loose].sum() > 0.5)


def _is_far(guide: Fit, evidence: Evidence, solution: Solution) -> bool:
    sample = evidence.sample
    # Take-all rows are in the fit exactly, however badly the guide predicted them. So they are
    # left out of the comparison, unless they are what the fit's own error mostly comes from.
    rows = replace(sample, weight=sample.weight * (sample.noise > 0)).weighted()
    deviance = solution.fit.deviance(rows)
    if deviance < _DRAWN_SHARE * solution.totals.deviance:
        rows, deviance = sample.weighted(), solution.totals.deviance
    chance = 3 * guide.predictor.free().shape[1] / evidence.start_rows
    allowed = (1 + _FAR + chance) * deviance
    return guide.deviance(rows) > allowed + _ROUNDING * solution.totals.rounding
