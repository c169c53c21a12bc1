"""How uncertain each row's prediction is, which sets the bandwidths of the sandwich."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from streamsim.models.quantile import kernels
from streamsim.models.quantile.features import Features, few_axes
from streamsim.models.quantile.programme import used_root
from streamsim.numerics.arrays import Bools, Floats

_MOST_TURNS, _SETTLED = 40, 0.05
# The rule is for a window of quantiles. One of residuals overstates the density of a heavy tail.
_NARROWING = 0.6


@dataclass(frozen=True)
class Spread:
    tau: float
    sparsity: float
    """About 1 / the density of the whole table's residuals at 0."""
    leverage_axes: Floats
    error_axes: Floats
    """Under these a row's length is the standard error of its prediction."""

    @property
    def widening(self) -> float:
        """Hall and Sheather's bandwidth, over the standard error and the sixth root of the rows."""
        normal = NormalDist()
        z = normal.inv_cdf(self.tau)
        half_width = (1.5 * (1.96 * normal.pdf(z)) ** 2 / (2 * z * z + 1)) ** (1 / 3)
        return float(_NARROWING * half_width / np.sqrt(3 * self.tau * (1 - self.tau)))

    def settled(
        self,
        features: Features,
        residual: Floats,
        own: Floats,
        whole: Floats,
        noise: Floats,
        used: Bools,
    ) -> Spread:
        """With errors that the sandwich gives back if the bandwidths come from them.

        A level with wide responses thus gets a wide window, and one with few rows too. Rows
        have their `own` weights and their `whole` ones, with those that they stand for. `noise` is
        the variance that the draw adds to the gradient.
        """
        leverage = own * features.squared_lengths(self.leverage_axes)
        wide = kernels.bandwidths(leverage, self.widening)
        axes, error = self.error_axes, np.sqrt(features.squared_lengths(self.error_axes))
        for _ in range(_MOST_TURNS):
            density = kernels.density(residual, error, leverage, wide, self.tau, self.sparsity)
            hessian = features.gram(whole * density)
            middle = features.gram(whole * own * kernels.squared_score(residual, error, self.tau))
            axes = error_axes(used_root(hessian, used), middle + noise, used)
            before, error = error, np.sqrt(features.squared_lengths(axes))
            if (np.abs(error - before) <= _SETTLED * before).all():
                break
        return replace(self, error_axes=axes)


def error_axes(root: Floats, middle: Floats, used: Bools) -> Floats:
    """Of the sandwich, without multiplying it out: beside ties it has too few digits for that."""
    return few_axes(used_root(middle, used)) @ middle @ root.T @ root
