"""Whether a fit and its standard errors can be trusted."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamsim.fitting.evidence import Evidence
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats

# A guide is far off if its deviance on the sample exceeds the fit's by this share, beyond chance.
_FAR = 0.25
_DRAWN_SHARE = 0.75
# After the first round that is no worry if the coefficients agree within so many standard errors.
_AGREEMENT = 4.0
_ROUNDING = (
    1e-12  # of `Totals.rounding`: two fits that are both this close to perfect do not differ
)


class Verdict(NamedTuple):
    problem: str | None = None
    is_stuck: bool = False
    """Whether further steps, on however many rows, would leave the problem as it is."""


def judge(
    model: Model, evidence: Evidence, solution: Solution, variances: Callable[[], Floats]
) -> Verdict:
    """`variances` are the coefficients'."""
    if solution.problem or evidence.provenance.exact or evidence.checked:
        return Verdict(solution.problem, solution.is_stuck)
    for j in np.flatnonzero(evidence.table.scaling.varies & ~solution.fit.predictor.kept):
        if np.ptp(evidence.sample.rows.x[:, j]) == 0:
            name = model.columns[j]
            return Verdict(
                f'"{name}" varies in the table but not in the sample; raise --size', True
            )
    guide = evidence.start
    if guide is None or evidence.whitener is None or not _is_far(guide, evidence, solution):
        return Verdict()
    # An index's sign is arbitrary in a guide.
    before, after = (np.abs(fit.predictor.coefficients().values) for fit in (guide, solution.fit))
    has_moved = (np.abs(after - before) > _AGREEMENT * np.sqrt(variances())).any()
    if has_moved or evidence.provenance.rounds == 1:
        return Verdict("each new sample still gave a different fit; raise --size")
    return Verdict()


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
