"""The two parts of a fit's variance, from the influence of its sample's rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamsim.arrays import Floats
from streamsim.rowmatrix import cross_products, sum_over_parts
from streamsim.sampling.calibration import Calibration
from streamsim.sampling.sample import Sample

# Keeps the correction finite for a row that an auxiliary rests on.
_LARGEST_LEVERAGE = 0.9


class Influence(NamedTuple):
    """H⁻¹g, a column for each row."""

    values: Floats
    shrinkage: Floats | float
    """The share of each row's residual that is left once the fit has bent toward it."""

    def sandwich(self, weight: Floats | float = 1.0) -> Floats:
        rooted = self.values * (np.sqrt(weight) / self.shrinkage)
        return cross_products(rooted)


class Variance(NamedTuple):
    full: Floats
    """What a fit to every row would have."""
    subsampling: Floats
    """What the draw adds."""


class _FirstSweep(NamedTuple):
    full: Floats
    cross: Floats


class _Sum(NamedTuple):
    matrix: Floats


def variance(
    sample: Sample,
    influence: Callable[[slice], Influence],
    calibration: Calibration | None,
    parameters: int,
) -> Variance:
    """Calibration removes the part of the influence that the auxiliaries explain."""

    def first(part: slice) -> _FirstSweep:
        rows, noise = influence(part), sample.noise[part]
        if calibration is None:
            return _FirstSweep(rows.sandwich(sample.weight[part]), rows.sandwich(noise))
        cross = rows.values @ calibration.auxiliaries(part).scaled(noise).full().T
        return _FirstSweep(rows.sandwich(sample.weight[part]), cross)

    full, cross = sum_over_parts(first, len(sample), 2 * parameters)
    if calibration is None:
        return Variance(full, cross)
    slopes = cross @ calibration.whitener.T

    def second(part: slice) -> _Sum:
        noise = sample.noise[part]
        white = calibration.whitener @ calibration.auxiliaries(part).full()
        leverage = np.minimum(noise * np.einsum("ji,ji->i", white, white), _LARGEST_LEVERAGE)
        unexplained = influence(part).values - slopes @ white
        return _Sum(Influence(unexplained, 1 - leverage).sandwich(noise))

    return Variance(full, sum_over_parts(second, len(sample), 2 * parameters).matrix)
