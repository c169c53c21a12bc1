"""Keeping the link near the rows. Least squares does not mind one that soars across a gap."""

import numpy as np

from streamsim.models.index.descent import Point
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import solve

_MOST_ROUNDS = 50


def within_bounds(point: Point, link: Floats, stiffness: Floats) -> Floats:
    """The coefficients nearest to `link`, in the objective's own measure, that keep the bounds."""
    low, high = _bounds(point)
    change, side = np.zeros(len(link)), np.zeros(len(link))
    for _ in range(_MOST_ROUNDS):  # an active set method
        pressed = side * (stiffness @ change) < 0
        now = np.where(side, side * pressed, 1.0 * (link + change > high) - (link + change < low))
        if np.array_equal(now, side):
            break
        side, free = now, now == 0
        change = np.where(free, 0.0, np.where(side > 0, high, low) - link)
        change[free] = -solve(stiffness[np.ix_(free, free)], stiffness[free] @ change)
    return link + change


def _bounds(point: Point) -> tuple[Floats, Floats]:
    """For each B-spline, the range of the mean responses around it, and as much again each way.

    Those at the ends are free: the rows may well show only the start of a rise.
    """
    spline, (filled, means) = point.swept.spline, point.sweep.means(point.swept)
    low, high = np.full((2, spline.knots.size), [[-np.inf], [np.inf]])
    for k in range(filled[0] + 3, filled[-1] - 1):  # B-spline k reaches from piece k − 2 to k + 1
        first, stop = np.searchsorted(filled, [k - 2, k + 2])
        around = means[first - 1 : stop + 1]
        low[k], high[k] = around.min() - np.ptp(around), around.max() + np.ptp(around)
    return low, high
