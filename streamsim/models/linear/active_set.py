"""The exact minimum of a quadratic with an L1 penalty, whatever the quadratic's rank."""

from typing import NamedTuple

import numpy as np

from streamsim.models.linear.lasso_kernels import sweep_coordinates
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.linear_algebra import inverse_root

_MOST_SWEEPS = 30
# One solve is exact, but for rounding; a second finds a direction that has no curvature.
_SOLVES = 3
_ROUNDING = 1e-14
# More than the rounding of a sum over rows. Line searches make up for it.
_LOOSENING = 1e-13


class Quadratic(NamedTuple):
    """½·dᵀ·hessian·d − gradientᵀd, for d = slopes − origin."""

    hessian: Floats
    gradient: Floats
    origin: Floats
    sizes: Floats
    """What the diagonal was before anything cancelled, which sets the rounding errors."""

    @property
    def curvatures(self) -> Floats:
        return np.maximum(self.hessian.diagonal(), _ROUNDING * self.sizes)

    def curvature(self, way: Floats) -> float:
        """At least its rounding error, so that no step is endless."""
        return float(max(way @ self.hessian @ way, _ROUNDING * self.sizes @ way**2))

    def inverse_root(self, columns: Ints) -> Floats:
        """Of the Hessian's part for these columns, which may depend on each other."""
        part = self.hessian[np.ix_(columns, columns)]
        np.fill_diagonal(part, (self.curvatures + _LOOSENING * self.sizes)[columns])
        return inverse_root(part)

    def pull(self, slopes: Floats) -> Floats:
        return self.gradient - self.hessian @ (slopes - self.origin)

    def rounding(self, slopes: Floats) -> Floats:
        """Of the pull."""
        size = np.sqrt(self.sizes)
        moved = size * (size @ np.abs(slopes - self.origin))
        return _ROUNDING * (np.abs(self.gradient) + moved)


def minimise(quadratic: Quadratic, thresholds: Floats, start: Floats) -> Floats:
    """Of the quadratic + thresholdsᵀ|slopes|.

    Coordinate descent is quick to find the slopes that are not 0, but slow to settle those of
    correlated columns, so linear solves do that. Each round lowers the objective.
    """
    slopes = start.copy()
    for _ in range(_MOST_SWEEPS + 2 * len(slopes)):
        pull = quadratic.pull(slopes)
        for _ in range(_MOST_SWEEPS):
            if not sweep_coordinates(
                quadratic.hessian, quadratic.curvatures, thresholds, slopes, pull
            ):
                break
        while not _settle(quadratic, thresholds, slopes):
            pass
        excess = np.abs(quadratic.pull(slopes)) - thresholds - quadratic.rounding(slopes)
        if not (excess[slopes == 0] > 0).any():
            break
    return slopes


def _settle(quadratic: Quadratic, thresholds: Floats, slopes: Floats) -> bool:
    """Moves the slopes that are not 0 to their optimum, unless one of them reaches 0 first."""
    active = np.flatnonzero(slopes)
    signs, root, way = np.sign(slopes[active]), None, np.zeros(len(slopes))
    for _ in range(_SOLVES):
        left = quadratic.pull(slopes)[active] - signs * thresholds[active]
        if (np.abs(left) <= quadratic.rounding(slopes)[active]).all():
            break
        if root is None:
            root = quadratic.inverse_root(active)
        way[active] = root.T @ (root @ left)
        length = left @ way[active] / (quadratic.curvature(way) + 1e-300)
        crossing = active[signs * (slopes + length * way)[active] <= 0]
        if len(crossing):
            to_zero = -slopes[crossing] / way[crossing]
            slopes += to_zero.min() * way
            slopes[crossing[to_zero.argmin()]] = 0.0
            return False
        slopes += length * way
    return True
