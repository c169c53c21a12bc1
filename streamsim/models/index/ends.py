"""The slopes with which a reported link goes on beyond its end knots.

The tangent at an end knot may rest on a row or two, and point anywhere. A chord that reaches far
enough inward to be well determined takes its place, by way of one more, very short, piece.
"""

import numpy as np

from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Floats

# A slope is well determined if its standard error is below this share of the link's mean slope.
_TOLERATED_ERROR = 0.5
_SHORT = 0.01  # of the piece beside it


def with_steady_ends(spline: Spline, covariance: Floats, plain: Floats) -> tuple[Spline, Floats]:
    """The same spline between its end knots, and the new covariance, in which it comes last.

    `plain` is the covariance under equal noise. Unlike the sandwich, it does not trust a row for
    having been fitted exactly.
    """
    knots, own = spline.knots, slice(len(covariance) - spline.knots.size, None)
    tolerance = _TOLERATED_ERROR * np.ptp(spline(knots.at)[0]) / np.ptp(knots.at)
    cautious = (covariance + plain)[own, own] / 2
    ends, slopes = [], []
    for inward in (knots.at, knots.at[::-1]):
        chord = _steady_chord(knots, inward, cautious, tolerance)
        if chord is not None:
            ends.append(inward[0] - _SHORT * (inward[1] - inward[0]))
            slopes.append(chord)
    if not ends:
        return spline, covariance

    longer = Knots(np.sort(np.append(knots.at, ends)))
    grid = knots.grid(3)
    conditions = np.vstack([_basis(longer, grid), _basis(longer, np.array(ends), slopes=True)])
    to_longer = np.linalg.lstsq(conditions, np.vstack([_basis(knots, grid), *slopes]))[0]
    to_new = np.eye(len(covariance) + len(ends), len(covariance))
    to_new[own, own] = to_longer
    return Spline(longer, to_longer @ spline.coefficients), to_new @ covariance @ to_new.T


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
