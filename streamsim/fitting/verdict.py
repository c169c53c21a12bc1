"""Whether a round's fit can be trusted, and whether another round would pay."""

from dataclasses import replace

import numpy as np

from streamsim.fitting.estimate import Estimate
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.models.newton import Point, Solution

# A guide is far off if its deviance on the sample exceeds the fit's by this share, beyond chance.
_FAR = 0.25
_DRAWN_SHARE = 0.75
# After the first round that is no worry if the coefficients agree within so many standard errors.
_AGREEMENT = 4.0
_ROUNDING = 1e-12  # of Σy²: two fits that are both this close to perfect do not differ


def judge(model: Model, result: Estimate, guide: Point[Fit], is_first: bool) -> Solution[Fit]:
    """The round's solution, with a problem if its standard errors cannot be trusted."""
    solution, evidence = result.solution, result.evidence
    if solution.problem:
        return solution
    for j in np.flatnonzero(evidence.table.scaling.varies & ~solution.fit.kept):
        if np.ptp(evidence.sample.rows.x[:, j]) == 0:
            problem = (
                f'"{model.columns[j]}" varies in the table but not in the sample; raise --size'
            )
            return replace(solution, problem=problem, is_stuck=True)
    if evidence.whitener is None or not _is_far(result, guide):
        return solution
    # An index's sign is arbitrary in a guide.
    before, after = (np.abs(fit.coefficients().values) for fit in (guide.fit, solution.fit))
    full, subsampling = result.coefficient_variances()
    if is_first or (np.abs(after - before) > _AGREEMENT * np.sqrt(full + subsampling)).any():
        return replace(solution, problem="each new sample still gave a different fit; raise --size")
    return solution


def is_noisy(model: Model, result: Estimate, pilot_rows: int) -> bool:
    """Over twice the distance that these sizes give with a good pilot, and enough to matter."""
    rows, columns = result.evidence.table.rows, len(model.columns)
    usual = 1.5 * rows * columns / (pilot_rows * result.evidence.sample.draws)
    return result.distance > max(model.tolerable_distance, 2 * usual)


def _is_far(result: Estimate, guide: Point[Fit]) -> bool:
    sample, solution = result.evidence.sample, result.solution
    # Take-all rows are in the fit exactly, however badly the guide predicted them. So they are
    # left out of the comparison, unless they are what the fit's own error mostly comes from.
    rows = replace(sample, weight=sample.weight * (sample.noise > 0)).weighted()
    deviance = solution.fit.deviance(rows)
    if deviance < _DRAWN_SHARE * solution.terms.deviance:
        rows, deviance = sample.weighted(), solution.terms.deviance
    chance = 3 * len(guide.whitener) / guide.terms.rows
    allowed = (1 + _FAR + chance) * deviance
    return guide.fit.deviance(rows) > allowed + _ROUNDING * solution.terms.rounding
