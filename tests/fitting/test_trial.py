"""Messy tables through every route, and the reference that judges them."""

import numpy as np
import pytest
import statsmodels.api as sm

from bench.reference_fit import has_finite_fit, independent_columns, reference_fit
from bench.trial import CHECKED, try_table

FAMILIES = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def test_no_messy_table_is_wrong_and_confident():
    verdicts = [verdict for number in range(25) for verdict in try_table(number)]
    assert [str(v) for v in verdicts if v.outcome in ("wrong", "undecided")] == []
    missed = [v for v in verdicts if v.route in CHECKED and v.missed_a_fit]
    assert len({v.number for v in missed}) <= 1, "\n".join(map(str, missed))


@pytest.mark.parametrize("model", FAMILIES)
def test_reference_agrees_with_statsmodels(model):
    random, rows = np.random.default_rng(0), 20_000
    x = random.normal([0, 50, 0], [1, 10, 0.01], (rows, 3))
    weights, offset = random.uniform(0.5, 2, rows), random.normal(0, 0.3, rows)
    eta = x @ [0.5, 0.02, -30] - 1 + offset
    y = {
        "linear": eta + random.normal(size=rows) * x[:, 0],
        "logistic": 1.0 * (random.logistic(size=rows) < eta),
        "poisson": 1.0 * random.poisson(np.exp(eta)),
        "gamma": np.exp(eta) * random.gamma(2, 0.5, rows),
    }[model]
    glm = sm.GLM(y, sm.add_constant(x), FAMILIES[model], offset=offset, var_weights=weights)
    theirs = glm.fit(method="newton", cov_type="HC0", tol=1e-12)
    ours = reference_fit(model, x, y, weights, offset)
    np.testing.assert_allclose(ours.coef, theirs.params, rtol=1e-6)
    np.testing.assert_allclose(ours.se, theirs.bse, rtol=2e-3)  # leverages are small


def test_reference_ridge_solves_its_normal_equations():
    random = np.random.default_rng(0)
    x = random.normal(5, [1, 100], (500, 2))
    y = x @ [1, 0.01] + random.normal(size=500)
    z = (x - x.mean(0)) / x.std(0)
    slopes = np.linalg.solve(z.T @ z / 500 + 0.3 * np.eye(2), z.T @ y / 500) / x.std(0)
    ours = reference_fit("ridge", x, y, np.ones(500), np.zeros(500), 0.3)
    np.testing.assert_allclose(ours.coef[1:], slopes)


def test_reference_gives_a_single_row_the_noise_of_one_row():
    y = np.random.default_rng(0).normal(0, 3, 5000)
    ours = reference_fit("linear", np.eye(5000, 1), y, np.ones(5000), np.zeros(5000))
    assert ours.se[1] == pytest.approx(3, rel=0.03)


def test_reference_tells_near_from_exact_collinearity():
    random = np.random.default_rng(0)
    start = 1.7e9 + random.uniform(0, 3e7, 5000)
    end = start + random.exponential(20, 5000)
    x = np.c_[start, np.full(5000, 0.1), end, end - start, start / 3600]
    assert independent_columns(x) == [0, 2]


def test_reference_tells_separation_from_far_rows_and_steep_slopes():
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 2))
    y = 1.0 * (random.logistic(size=20_000) < x @ [500, -300])
    assert has_finite_fit("logistic", x, y)
    assert not has_finite_fit("logistic", x, 1.0 * (x @ [5, -3] > 0))
    x[y.argmax(), 0] = 1e9
    assert has_finite_fit("logistic", x, y)
    for model, response, finite in [("logistic", 1, 0), ("poisson", 1, 1), ("poisson", 0, 0)]:
        single = np.arange(20_000) == np.argmax(y == response)
        assert has_finite_fit(model, np.c_[x, single], y) == finite
