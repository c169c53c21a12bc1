from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.interpolate import BSpline

from streamsim.models.index.smoothing import Layout, Roughness, Scatter, Smoother, best_smooth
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


@pytest.fixture
def points():
    random = np.random.default_rng(2)
    u = np.append(random.uniform(-2, 2, 400), [-2.0, 2.0])
    return Scatter(u, np.sin(2 * u) + 0.3 * random.normal(size=len(u)), np.ones(len(u)))


def test_truncated_basis_equals_a_ridge_on_truncated_powers(points):
    at, weight = np.linspace(-2, 2, 9), np.random.default_rng(3).uniform(1, 3, len(points.u))
    design = np.hstack(
        [points.u[:, None] ** np.arange(4), np.maximum(points.u[:, None] - at[1:-1], 0) ** 3]
    )
    weighted = design.T * weight / weight.sum()
    twin = design @ np.linalg.solve(
        weighted @ design + 0.01 * np.diag([0] * 4 + [1] * 7), weighted @ points.y
    )
    spline = Smoother(points._replace(weight=weight), Knots(at)).spline(
        Roughness(0.01, "truncated", 0.0)
    )
    assert_allclose(spline(points.u)[0], twin, atol=1e-8)


def test_lambda_minimises_gcv_from_explicit_hat_matrices(points):
    knots, rows = Knots(np.linspace(-2, 2, 22)), len(points.u)
    design = BSpline.design_matrix(points.u, np.pad(knots.at, 3, "edge"), 3).toarray()
    root = knots.roughness("bspline")

    def gcv(penalty):
        hat = design @ np.linalg.solve(design.T @ design + rows * penalty * root.T @ root, design.T)
        return np.mean((points.y - hat @ points.y) ** 2) / (1 - np.trace(hat) / rows) ** 2

    chosen = Smoother(points, knots).best("bspline", None).penalty.strength
    assert gcv(chosen) == pytest.approx(min(map(gcv, np.logspace(-8, 1, 60))), rel=2e-4)


def test_the_link_does_not_soar_across_a_gap(points):
    far = Scatter(
        np.append(points.u, 200), np.append(points.u * 3, 0.0), np.ones(len(points.u) + 1)
    )
    spline = best_smooth(far, len(far.u), [Layout("mixed", 20)], "bspline", None).spline
    assert np.abs(spline(np.linspace(-2, 200, 5000))[0]).max() < 8
