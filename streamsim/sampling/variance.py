"""The two parts of a fit's variance, from the influence of its sample's rows."""

from typing import NamedTuple, Protocol

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.numerics.precision import Precision
from streamsim.numerics.rowmatrix import cross_products, sum_over_parts
from streamsim.sampling.calibration import Auxiliaries
from streamsim.sampling.sample import Sample

# Keeps the correction finite for a row that an auxiliary rests on.
_LARGEST_LEVERAGE = 0.9


class Calibration(NamedTuple):
    auxiliaries: Auxiliaries
    whitener: Floats


class Influence(NamedTuple):
    """A row's influence H⁻¹g is its column of `directions`, times its `pull`."""

    directions: np.ndarray
    pull: Floats
    spread: Floats
    """What stands for the pull's variance in a fit to every row."""
    shrinkage: Floats | float
    """The share of each row's residual that is left once the fit has bent toward it."""

    @property
    def values(self) -> np.ndarray:
        return self.directions * self.pull.astype(self.directions.dtype, copy=False)

    def sandwich(self, weight: Floats | float = 1.0) -> Floats:
        return cross_products(self.directions, weight * self.spread)


class Influences(Protocol):
    """Of any part of a sample's rows."""

    @property
    def whitener(self) -> Floats:
        """Turns gradients into influences."""

    def gradients(self, part: slice, precision: Precision) -> np.ndarray: ...

    def of(self, part: slice, precision: Precision) -> Influence: ...


class Variance(NamedTuple):
    full: Floats
    """What a fit to every row would have."""
    subsampling: Floats
    """What the draw adds."""

    @staticmethod
    def of_full_fit(full: Floats) -> Variance:
        return Variance(full, np.zeros_like(full))


def variance(
    sample: Sample, influences: Influences, calibration: Calibration | None, precision: Precision
) -> Variance:
    """Calibration removes the part of the influence that the auxiliaries explain."""
    width = 2 * len(influences.whitener)
    if calibration is not None:

        def cross(part: slice) -> Floats:
            weighted = calibration.auxiliaries(part).full(sample.noise[part], precision)
            return (influences.gradients(part, precision) @ weighted.T).astype(float)

        total = sum_over_parts(cross, len(sample), width)
        slopes = (influences.whitener @ total @ calibration.whitener.T).astype(precision)
        whitener = calibration.whitener.astype(precision)

    def of_part(part: slice) -> Variance:
        rows, noise = influences.of(part, precision), sample.noise[part]
        full = rows.sandwich(sample.weight[part])
        values, shrinkage = rows.values, rows.shrinkage
        if calibration is not None:
            white = whitener @ calibration.auxiliaries(part).full(None, precision)
            leverage = np.minimum(noise * np.einsum("ji,ji->i", white, white), _LARGEST_LEVERAGE)
            values, shrinkage = values - slopes @ white, 1 - leverage
        return Variance(full, cross_products(values, noise / np.square(shrinkage)))

    return sum_over_parts(of_part, len(sample), width)
