"""The exact minimum of a quadratic with an L1 penalty, whatever the quadratic's rank."""

from typing import NamedTuple

import numpy as np

from streamsim.models.linear.lasso_kernels import sweep_coordinates
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import inverse_root

_MOST_SWEEPS = 30
# One solve is exact, but for rounding; a second finds a direction that has no curvature.
_SOLVES = 3
_ROUNDING = 1e-15


class Quadratic(NamedTuple):
    """½·dᵀ·hessian·d − gradientᵀd, for d = slopes − origin."""

    hessian: Floats
    gradient: Floats
    origin: Floats
    curvatures: Floats
    """The diagonal, raised to its rounding error, so that no step is endless."""

    def pull(self, slopes: Floats) -> Floats:
        return self.gradient - self.hessian @ (slopes - self.origin)

    def rounding(self, slopes: Floats) -> Floats:
        """Of the pull."""
        size = np.sqrt(self.curvatures)
        moved = size * (size @ np.abs(slopes - self.origin))
        return 10 * _ROUNDING * (np.abs(self.gradient) + moved)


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
    hessian, signs = quadratic.hessian[np.ix_(active, active)], np.sign(slopes[active])
    curvatures, root = quadratic.curvatures[active], None
    for _ in range(_SOLVES):
        left = quadratic.pull(slopes)[active] - signs * thresholds[active]
        if (np.abs(left) <= quadratic.rounding(slopes)[active]).all():
            break
        if root is None:
            root = inverse_root(hessian + np.diag(curvatures - hessian.diagonal()))
        way = root.T @ (root @ left)
        length = left @ way / max(way @ hessian @ way, _ROUNDING * curvatures @ way**2, 1e-300)
        shrinks = np.flatnonzero(signs * (slopes[active] + length * way) <= 0)
        if len(shrinks):
            to_zero = -slopes[active[shrinks]] / way[shrinks]
            slopes[active] += to_zero.min() * way
            slopes[active[shrinks[to_zero.argmin()]]] = 0.0
            return False
        slopes[active] += length * way
    return True
