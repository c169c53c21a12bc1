"""A smooth's knots, from a summary of its column that no seed, order or split of rows changes."""

import numpy as np

from streamsim.numerics.arrays import Floats

_SAMPLED, _EXTREMES = 2048, 16
# A value is far if the gap before it is so many times the span of the values further in.
_FAR = 3.0
# Of the knots. The others are at quantiles, which alone would leave a long tail one piece.
_EVEN_SHARE = 0.4
# Of the knots' range. A far narrower piece would leave the penalty no digits.
_NARROWEST = 1e-5
# Of the knots' range. So far beyond them, a stream's later values still count as at the end.
_MARGIN = 0.02


def summary_of(x: Floats) -> Floats:
    """The extremes of the distinct values, and a sample of them. Summaries join into the same."""
    x = np.sort(x + 0.0)  # without −0
    x = x[np.append(True, x[1:] != x[:-1])] if len(x) else x
    is_kept = _is_sampled(x)
    is_kept[:_EXTREMES] = is_kept[-_EXTREMES:] = True
    return x[is_kept]


def sample_in(summary: Floats) -> Floats:
    return summary[_is_sampled(summary)]


def knots_for(summary: Floats, count: int, is_even: bool) -> tuple[float, ...]:
    """From the least value to the greatest, but for far ones."""
    low, high = -_last_near(-summary[::-1]), _last_near(summary)
    inner = sample_in(summary)
    x = np.concatenate([[low], inner[(inner > low) & (inner < high)], [high]])
    even = 1.0 if is_even else _EVEN_SHARE
    below = (1 - even) * np.linspace(0, 1, len(x)) + even * (x - low) / (high - low)
    widths = np.diff(np.interp(np.linspace(0, 1, count), below, x))
    ends = np.cumsum(np.maximum(widths / (high - low), _NARROWEST))
    return (low, *(low + (high - low) * ends[:-1] / ends[-1]).tolist(), high)


def fences_for(summary: Floats, low: float, high: float, is_early: bool) -> tuple[float, ...]:
    """Halfway from the end knots to any far values. A stream may bring those on either side."""
    if is_early:
        return low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    below, above = summary[summary < low][-1:], summary[summary > high][:1]
    return tuple(np.append(below / 2 + low / 2, above / 2 + high / 2).tolist())


def _last_near(x: Floats) -> float:
    """The span is measured from as far in at the other end, which may have far values too."""
    most = min(_EXTREMES - 1, (len(x) - 1) // 4)
    for at in range(len(x) - 1 - most, len(x) - 1):
        if x[at + 1] - x[at] > _FAR * (x[at] - x[most]) * _EXTREMES / (most + 1):
            return float(x[at])
    return float(x[-1])


def _is_sampled(distinct: Floats) -> np.ndarray:
    """Those whose bits have the smallest hashes."""
    if len(distinct) <= _SAMPLED:
        return np.ones(len(distinct), bool)
    hashed = distinct.view(np.uint64).copy()
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        hashed ^= hashed >> np.uint64(32)
        hashed *= np.uint64(factor)
    return hashed < np.partition(hashed, _SAMPLED)[_SAMPLED]
