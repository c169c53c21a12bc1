from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.interpolate import BSpline

from streamsim.models.spline import Knots, Spline

AT = np.array([-2.0, -1.9999, -0.5, 0.0, 0.3, 3.0, 40.0])
COEFFICIENTS = np.random.default_rng(0).normal(size=len(AT) + 2)
SCIPY = BSpline(np.pad(AT, 3, "edge"), COEFFICIENTS, 3)


def test_values_and_derivatives_match_scipy():
    u = np.append(np.random.default_rng(1).uniform(-2, 4, 500), AT[1:] - 1e-9)
    for order, values in enumerate(Spline(Knots(AT), COEFFICIENTS)(u, derivatives=2)):
        assert_allclose(values, SCIPY(u, order), rtol=1e-6, atol=1e-9)


def test_the_link_is_linear_beyond_its_end_knots():
    ends, beyond = AT[[0, -1]], np.array([-5.0, 70.0])
    expected = SCIPY(ends) + SCIPY(ends, 1) * (beyond - ends)
    assert_allclose(Spline(Knots(AT), COEFFICIENTS)(beyond)[0], expected)
    assert_allclose(Spline(Knots(AT), COEFFICIENTS).mirrored()(-beyond)[0], expected)


def test_bspline_penalty_is_the_integral_of_the_squared_second_derivative():
    integral = sum(quad(lambda u: SCIPY(u, 2) ** 2, *ends)[0] for ends in pairwise(AT))
    assert np.square(Knots(AT).roughness("bspline") @ COEFFICIENTS).sum() == pytest.approx(integral)


def test_a_spline_moves_to_knots_that_hold_it_unchanged():
    finer, u = Knots(np.sort(np.append(AT, [-1.0, 1.0]))), np.linspace(-2, 40, 200)
    assert_allclose(Spline(Knots(AT), COEFFICIENTS).on(finer)(u)[0], SCIPY(u), atol=1e-7)
