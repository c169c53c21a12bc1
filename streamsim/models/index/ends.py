"""The slopes with which a reported link goes on beyond its end knots.

The tangent at an end knot may rest on a row or two, and point anywhere. A chord that reaches far
enough inward to be well determined takes its place, by way of one more, very short, piece.
"""

from typing import NamedTuple

import numpy as np

from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Floats

# A slope is well determined if its standard error is below this share of the link's mean slope.
_TOLERATED_ERROR = 0.5
_SHORT = 0.01  # of the piece beside it
_SHORTEST = 1e-4


class Finish(NamedTuple):
    low: float
    high: float
    """The least and the greatest index of any row."""
    caution: float
    """How many rows count as one, where a slope is to be trusted far beyond them."""
    mass: Floats
    """The rows' total weight under each B-spline."""


def finished(
    spline: Spline, finish: Finish, covariance: Floats, plain: Floats
) -> tuple[Spline, Floats]:
    """The same spline as far as there are rows, and the new covariance, in which it comes last.

    `plain` is the covariance under equal noise. Unlike the sandwich, it does not trust a row for
    having been fitted exactly.
    """
    knots, count = spline.knots, len(covariance) - spline.knots.size
    low, high = np.clip([finish.low, finish.high], *knots.at[[0, -1]])
    high = max(high, low + _SHORTEST)
    at = np.concatenate(
        [[low], knots.at[(knots.at > low + _SHORTEST) & (knots.at < high - _SHORTEST)], [high]]
    )
    tolerance = _TOLERATED_ERROR * np.ptp(spline(at)[0]) / np.ptp(at)
    cautious = (covariance + finish.caution * plain)[count:, count:] / 2
    grid, ends, slopes = Knots(at).grid(3), [], []
    for inward, has_rows in (
        (at, finish.low < low - _SHORTEST),
        (at[::-1], finish.high > high + _SHORTEST),
    ):
        chord = None if has_rows else _steady_chord(knots, inward, cautious, tolerance)
        if chord is not None:
            ends.append(inward[0] - _SHORT * (inward[1] - inward[0]))
            slopes.append(chord)

    longer = Knots(np.sort(np.append(at, ends)))
    conditions = np.vstack([_basis(longer, grid), _basis(longer, np.array(ends), slopes=True)])
    to_longer = np.linalg.lstsq(conditions, np.vstack([_basis(knots, grid), *slopes]))[0]
    to_new = np.eye(count + longer.size, len(covariance))
    to_new[count:, count:] = to_longer
    level = spline.coefficients[knots.size // 2]  # taken out, it costs the rest no digits
    link = Spline(longer, level + to_longer @ (spline.coefficients - level))
    return link, to_new @ covariance @ to_new.T


def _steady_chord(
    knots: Knots, inward: Floats, covariance: Floats, tolerance: float
) -> Floats | None:
    """As a combination of the B-splines' coefficients. None if the tangent will do."""
    inward = inward[: len(inward) // 2 + 1]
    values = _basis(knots, inward)
    chords = (values[1:] - values[0]) / (inward[1:] - inward[0])[:, None]
    slopes = np.vstack([_basis(knots, inward[:1], slopes=True), chords])
    is_steady = ((slopes @ covariance) * slopes).sum(axis=1) <= tolerance**2
    is_steady[-1] = True
    return None if is_steady[0] else slopes[is_steady.argmax()]


def _basis(knots: Knots, u: Floats, slopes: bool = False) -> Floats:
    return knots.design(np.ascontiguousarray(u), slopes).full().T
