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
    """H⁻¹g, a column for each row."""

    values: np.ndarray
    shrinkage: Floats | float
    """The share of each row's residual that is left once the fit has bent toward it."""

    def sandwich(self, weight: Floats | None = None) -> Floats:
        if np.ndim(self.shrinkage):
            weight = (1.0 if weight is None else weight) / np.square(self.shrinkage)
        return cross_products(self.values, weight)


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
    def of_full_fit(full: Floats) -> "Variance":
        return Variance(full, np.zeros_like(full))


class _Sum(NamedTuple):
    matrix: Floats


def variance(
    sample: Sample, influences: Influences, calibration: Calibration | None, precision: Precision
) -> Variance:
    """Calibration removes the part of the influence that the auxiliaries explain."""
    width = 2 * len(influences.whitener)
    if calibration is not None:

        def cross(part: slice) -> _Sum:
            weighted = calibration.auxiliaries(part).full(sample.noise[part], precision)
            return _Sum((influences.gradients(part, precision) @ weighted.T).astype(float))

        total = sum_over_parts(cross, len(sample), width).matrix
        slopes = (influences.whitener @ total @ calibration.whitener.T).astype(precision)
        whitener = calibration.whitener.astype(precision)

    def of_part(part: slice) -> Variance:
        rows, noise = influences.of(part, precision), sample.noise[part]
        full = rows.sandwich(sample.weight[part])
        if calibration is not None:
            white = whitener @ calibration.auxiliaries(part).full(None, precision)
            leverage = np.minimum(noise * np.einsum("ji,ji->i", white, white), _LARGEST_LEVERAGE)
            rows = Influence(rows.values - slopes @ white, 1 - leverage)
        return Variance(full, rows.sandwich(noise))

    return sum_over_parts(of_part, len(sample), width)
