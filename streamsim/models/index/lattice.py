"""Where the link's knots lie: on a lattice that no sample moves, or as the user asks."""

from functools import lru_cache

import numpy as np

from streamsim.models.spline import Knots
from streamsim.numerics.arrays import Floats

FINEST = 0.05
"""The lattice's step, on the scale of `warp`."""
# Beyond this, 12 standard deviations out, steps lengthen, so that a code such as 1e9 costs few.
_EVEN, _GROWTH, _LONGEST, _END = 2.5, 1.2, 1.2, 45
_LEAST_SPACING = 0.015
_QUANTILE_SHARE = {"equal": 0.0, "mixed": 0.5, "quantile": 1.0}


def warp(u: Floats) -> Floats:
    """Nearly u/2 among the usual rows, and a logarithm beyond them."""
    return np.arcsinh(u / 2)


def unwarp(t: Floats) -> Floats:
    return 2 * np.sinh(t)


def lattice(step: float, low: float, high: float) -> Knots:
    """The part of it that spans these indices, and a knot more at each end."""
    first, last = np.searchsorted(_all_knots(step), [np.fmin(low, 0), np.fmax(high, 0)]).tolist()
    return _part(step, max(first - 2, 0), last + 2)


@lru_cache
def _all_knots(step: float) -> Floats:
    upper = [step]
    while upper[-1] < _END:
        step = min(step * _GROWTH, _LONGEST) if upper[-1] > _EVEN else step
        upper.append(upper[-1] + step)
    return unwarp(np.concatenate([np.negative(upper[::-1]), [0.0], upper]))


@lru_cache(8)
def _part(step: float, first: int, stop: int) -> Knots:
    return Knots(_all_knots(step)[first:stop])


def spaced_knots(quantiles: Floats, count: int, spacing: str) -> Knots:
    """`count` interior ones, which split a blend of the index's distribution and a uniform one.

    The quantiles are at even shares from 0 to 1.
    """
    low, high = quantiles[0], max(quantiles[-1], quantiles[0] + 1e-6)
    share = _QUANTILE_SHARE[spacing]
    blend = share * np.linspace(0, 1, len(quantiles)) + (1 - share) * (quantiles - low) / (
        high - low
    )
    spaced = [low]
    for knot in np.interp(np.linspace(0, 1, count + 2), blend, quantiles)[1:-1].tolist():
        if min(knot - spaced[-1], high - knot) > _LEAST_SPACING:  # ties pile quantiles up
            spaced.append(knot)
    return Knots(np.array([*spaced, high]))
