"""Tilt a sample's weights until it reproduces totals that are known for the whole table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.numerics.kernels import NARROW
from streamsim.numerics.linear_algebra import inverse_root, solve
from streamsim.numerics.precision import Precision, in_least_precision
from streamsim.numerics.rowmatrix import RowMatrix, sum_over_parts
from streamsim.sampling.sample import Sample

Auxiliaries = Callable[[slice], RowMatrix]
"""The auxiliary variables of some of a sample's rows."""

_LARGEST_TILT = 0.9
_LEAST_SUPPORT = 10
_RELAXATION = 3.0
_ROUNDING = 1e-10
_TOLERANCE, _SLOW = 1e-9, 0.01
_MOST_SWEEPS = 60


class _Spread(NamedTuple):
    estimate: Floats
    gram: Floats
    fourth_powers: Floats


class _Dual(NamedTuple):
    value: float
    shift: Floats
    hessian: Floats


def calibrate(sample: Sample, auxiliaries: Auxiliaries, totals: Floats) -> tuple[Sample, Floats]:
    """w' = w·(1 + 0.9·tanh(z/0.9)) with z = w(1 − q)·aᵀη, so weights stay positive and bounded.

    An auxiliary that rests on few rows is matched loosely, and not at all below ten. The matrix
    that comes back maps the auxiliaries, each scaled by √noise, to nearly orthonormal ones.
    """
    spread = in_least_precision(
        partial(_spread, sample, auxiliaries), lambda s: s.gram, len(totals) > NARROW
    )
    variance = np.diagonal(spread.gram)
    support = variance**2 / np.maximum(spread.fourth_powers, np.finfo(float).tiny)
    # One certain row, far from the pilot, can leave nothing of the others in a total's digits.
    is_resolved = np.square(_ROUNDING * totals) < variance
    used = np.flatnonzero((support >= _LEAST_SUPPORT) & is_resolved)
    square = np.ix_(used, used)
    slack = _RELAXATION / support[used] * variance[used]
    shortfall = (totals - spread.estimate)[used]

    weight = sample.weight.copy()
    eta = np.zeros(len(totals))
    value, gradient, hessian = 0.0, shortfall, spread.gram[square]
    length, step, gain, is_slow = 1.0, None, np.inf, False
    for _ in range(_MOST_SWEEPS):  # Newton on the convex dual, with a line search
        if step is None:
            length, step = 1.0, solve(hessian + np.diag(slack), gradient)
            # The Hessian hardly changes while the tilts are small, and costs most of a sweep.
            earlier_gain, gain = gain, float(gradient @ step)
            is_slow = is_slow or gain > _SLOW * earlier_gain
            if gain < _TOLERANCE * (1 - value):
                break
        trial, tilted = eta.copy(), np.empty(len(sample))
        trial[used] += length * step
        dual = _dual(sample, auxiliaries, trial, tilted, is_slow)
        trial_value = dual.value + float(trial[used] @ (slack * trial[used] / 2 - shortfall))
        if trial_value > value:
            length /= 4
            continue
        eta, weight, value, step = trial, tilted, trial_value, None
        gradient = shortfall - dual.shift[used] - slack * eta[used]
        hessian = dual.hessian[square] if is_slow else hessian

    whitener = np.zeros((len(used), len(totals)))
    whitener[:, used] = inverse_root(spread.gram[square] + np.diag(slack))
    return replace(sample, weight=weight), whitener


def _sweep[Sums: tuple](
    work: Callable[[slice], Sums], sample: Sample, auxiliaries: Auxiliaries
) -> Sums:
    return sum_over_parts(work, len(sample), 2 * len(auxiliaries(slice(0, 1)).dense) + 8)


def _spread(sample: Sample, auxiliaries: Auxiliaries, precision: Precision) -> _Spread:
    def of_part(part: slice) -> _Spread:
        values, noise = auxiliaries(part), sample.noise[part]
        gram, fourth_powers = values.gram(noise, precision), values.fourth_powers().total(noise**2)
        return _Spread(values.total(sample.weight[part]), gram, fourth_powers)

    return _sweep(of_part, sample, auxiliaries)


def _dual(
    sample: Sample, auxiliaries: Auxiliaries, eta: Floats, out: Floats, curved: bool
) -> _Dual:
    """The dual's terms at η; the tilted weights go to `out`."""

    def of_part(part: slice) -> _Dual:
        values, weight, noise = auxiliaries(part), sample.weight[part], sample.noise[part]
        reach = noise / weight
        z = reach * values.times(eta) / _LARGEST_TILT
        tanh = np.tanh(z)
        out[part] = weight * (1 + _LARGEST_TILT * tanh)
        log_cosh = np.abs(z) - np.log1p(np.abs(tanh))
        value = _LARGEST_TILT**2 * (weight / np.where(reach > 0, reach, 1.0)) @ log_cosh
        shift = values.total(_LARGEST_TILT * weight * tanh)
        return _Dual(value, shift, values.gram(noise * (1 - tanh**2)) if curved else np.zeros(0))

    return _sweep(of_part, sample, auxiliaries)
