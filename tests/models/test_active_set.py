import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamsim.models.linear.active_set import Quadratic, minimise
from streamsim.models.linear.lasso_kernels import sweep_coordinates

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 8))
DESIGNS = {
    "plain": X,
    "powers": np.linspace(1, 2, 200)[:, None] ** np.arange(8),
    "dependent": np.c_[X, X[:, 0], X[:, 1] + X[:, 2]],
    "wide": RANDOM.normal(size=(20, 60)),
}


def test_a_sweep_matches_its_twin():
    hessian, gradient, thresholds = X.T @ X, 100 * X[0], np.full(8, 40.0)
    slopes, expected, pull = np.zeros(8), np.zeros(8), gradient.copy()
    changed = sweep_coordinates(hessian, hessian.diagonal().copy(), thresholds, slopes, pull)
    for j in range(8):
        aim = gradient[j] - hessian[j] @ expected
        expected[j] = np.sign(aim) * max(abs(aim) - 40, 0) / hessian[j, j]
    assert_allclose(slopes, expected)
    assert_allclose(pull, gradient - hessian @ slopes)
    assert 0 < changed == np.count_nonzero(expected) < 8


@pytest.mark.parametrize("share", [0.3, 1e-3, 1e-6])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_minimum_meets_the_conditions_of_an_optimum(design, share):
    x, random = DESIGNS[design] / DESIGNS[design].std(), np.random.default_rng(1)
    y = x[:, :3].sum(axis=1) + random.normal(size=len(x))
    hessian, threshold = x.T @ x, share * np.abs(x.T @ y).max()
    start = random.normal(size=x.shape[1])
    quadratic = Quadratic(hessian, x.T @ (y - x @ start), start, hessian.diagonal())
    slopes = minimise(quadratic, np.full(len(start), threshold), start)
    pull = x.T @ (y - x @ slopes) / threshold
    assert_allclose(pull[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-5)
    assert np.abs(pull).max() < 1 + 1e-5


def test_a_direction_without_curvature_gives_a_long_step_and_no_overflow():
    hessian = np.array([[1.0, 0, 0], [0, -1e-16, 2e-16], [0, 2e-16, 1e-16]])
    quadratic = Quadratic(hessian, np.array([2.0, 3, -2]), np.zeros(3), np.ones(3))
    slopes = minimise(quadratic, np.ones(3), np.zeros(3))
    assert 1e10 < quadratic.curvature(slopes) < 1e20
