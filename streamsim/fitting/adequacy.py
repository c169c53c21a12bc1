"""Whether a sample is good enough for the standard errors of its table."""

from typing import NamedTuple

import numpy as np

from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.rowmatrix import sum_over_parts
from streamsim.passes.check import Measures
from streamsim.sampling.sample import Sample

# How far a standard error may be misjudged: that of nineteen columns in twenty, and any column's.
_USUAL, _WORST = 0.04, 0.15
# A sample's own noise is a standard deviation, which a misjudgement may well exceed.
_USUAL_NOISE, _WORST_NOISE = 0.035, 0.07
_STEADY = 0.05
# A far row that bounds a contrast, and that the step sets free, loses two thirds of its curvature.
_HOLDS = 0.3


class _Noise(NamedTuple):
    """For each coefficient: its curvature and its sandwich, and the draw's variance in each."""

    sums: Floats
    variances: Floats


def agrees(sample: Measures, table: Measures, lends_hessian: bool) -> bool:
    """As far as each column alone can tell."""
    seen = table.squares > 0
    with np.errstate(all="ignore"):
        curvature = np.log(sample.curvatures / table.curvatures)[seen] * lends_hessian
        error = np.abs(np.log(sample.squares / table.squares)[seen] / 2 - curvature)
    return _is_within(error, _USUAL, _WORST) and _is_within(np.abs(curvature), _WORST, _WORST)


def is_precise(point: Solution, sample: Sample, lends_hessian: bool) -> bool:
    """By the sample's own account, which also sees a coefficient that rests on a rare contrast."""
    along = _coefficient_directions(point)

    def of_part(part: slice) -> _Noise:
        rows = sample.rows[part]
        at, weight = point.fit.linearise(rows), rows.weights()
        factors = np.stack([weight * at.curvature, np.square(weight * at.score)])
        reach = np.square(along @ at.jacobian.full()).T
        sums = (factors * sample.weight[part]) @ reach
        return _Noise(sums, (np.square(factors) * sample.noise[part]) @ np.square(reach, out=reach))

    sums, variances = sum_over_parts(of_part, len(sample), 2 * along.shape[1] + 8)
    curvature, middle = variances / np.where(variances > 0, np.square(sums), 1.0)
    return _is_within(np.sqrt(curvature * lends_hessian + middle / 4), _USUAL_NOISE, _WORST_NOISE)


def is_steady(point: Solution, sample: Sample) -> bool:
    """Whether the step leaves each coefficient's curvature as it is, and any other nearly so.

    One that a far row bounds can take many steps that are short beside its standard error.
    """
    if point.fit.family.has_even_noise:
        return True
    along, whitener, rows = _coefficient_directions(point), point.step.whitener, sample.weighted()
    ends = (fit.totals(rows) for fit in (point.fit, point.stepped(1.0)))
    before, after = (totals.hessian + totals.bend for totals in ends)
    size, change = (np.abs(((along @ m) * along).sum(axis=1)) for m in (before, after - before))
    if not (change <= _STEADY * size).all():
        return False
    return bool(
        np.abs(np.linalg.eigvalsh(whitener @ (after - before) @ whitener.T)).max() <= _HOLDS
    )


def _coefficient_directions(point: Solution) -> Floats:
    """H⁻¹ times each coefficient's derivatives, at unit length."""
    white = point.to_coefficients
    length = np.linalg.norm(white, axis=1)
    return (white[length > 0] / length[length > 0, None]) @ point.step.whitener


def _is_within(errors: Floats, usual: float, worst: float) -> bool:
    return not len(errors) or bool(errors.max() <= worst and np.quantile(errors, 0.95) <= usual)
