"""A sampled fit, once checked, against statsmodels' fit to every row."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import streamsim

SIZES = {"pilot": 1000, "size": 3000, "seed": 0}
FAMILIES = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def respond(model, eta, random):
    return {
        "linear": lambda: eta + random.normal(size=len(eta)),
        "logistic": lambda: 1.0 * (random.logistic(size=len(eta)) < eta),
        "poisson": lambda: 1.0 * random.poisson(np.exp(eta)),
        "gamma": lambda: np.exp(eta) * random.gamma(2, 0.5, len(eta)),
    }[model]()


def table(model, rows=100_000, columns=4):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, columns))
    return x, respond(model, 0.5 * x[:, 0] - 0.3 * x[:, 1], random)


def twin(model, x, y, **how):
    return sm.GLM(y, sm.add_constant(x), FAMILIES[model]).fit(tol=1e-12, **how)


@pytest.mark.parametrize("model", FAMILIES)
def test_a_checked_fit_is_the_full_fit(model):
    x, y = table(model)
    result, full = streamsim.fit(x, y, model=model, **SIZES), twin(model, x, y, cov_type="HC0")
    assert result.converged and result.checks and result.distance <= 0.01
    assert np.abs((result.coef - full.params[1:]) / full.bse[1:]).max() < 0.1
    assert_allclose(result.se, full.bse[1:], rtol=0.06)
    assert result.deviance == pytest.approx(full.deviance, abs=0.3)
    assert "Checked against the table" in result.summary()


def test_what_is_left_is_what_is_reported():
    x, y = table("logistic")
    full = twin("logistic", x, y).params[1:]
    fits = [streamsim.fit(x, y, model="logistic", **SIZES | {"seed": s}) for s in range(25)]
    z = [(fit.coef - full) / fit.se_subsampling for fit in fits]
    assert 0.6 < np.std(z) < 1.4


@pytest.mark.parametrize(
    "options", [{"quick": True}, {"calibrate": False}, {"criterion": "response-free"}]
)
def test_other_routes_say_that_they_were_not_checked(options):
    result = streamsim.fit(*table("logistic"), model="logistic", **SIZES, **options)
    assert not result.checks and "Not checked" in result.summary()


def test_a_wide_ridge_chooses_the_tables_penalty():
    random = np.random.default_rng(0)
    x = random.normal(size=(60_000, 110))
    y = x @ random.normal(0, 0.004, 110) + random.normal(size=len(x))
    result = streamsim.fit(x, y, model="ridge", pilot=5000, size=10_000, seed=0)
    full = streamsim.fit(x, y, model="ridge", size=len(x))
    assert result.lambda_ == pytest.approx(full.lambda_, rel=0.1)
    assert np.abs((result.coef - full.coef) / full.se).max() < 0.2


def test_a_column_that_is_a_copy_in_all_but_a_few_rows_is_kept():
    x, y = table("poisson")
    x[:, 3] = x[:, 2]
    x[np.flatnonzero(y == 1)[:3], 3] += 1e-2
    result, full = streamsim.fit(x, y, model="poisson", **SIZES), twin("poisson", x, y)
    assert result.converged and not result.left_out
    assert np.abs((result.coef - full.params[1:]) / full.bse[1:]).max() < 0.1


def test_a_fit_that_the_table_contradicts_is_not_converged():
    x, y = table("poisson")
    x[:, 3] = x[:, 2]
    x[np.argmax(y), 3] += 1
    result = streamsim.fit(x, y, model="poisson", criterion="uniform", **SIZES)
    assert not result.converged and "but not in the table" in result.problem


@pytest.mark.parametrize("model", ["logistic", "poisson"])
def test_a_far_row_that_bounds_a_slope_is_drawn(model):
    x, y = table(model)
    slope = twin(model, x, y).params[3]
    x[np.argmin(y), 2] = 1e9 * np.sign(slope)  # so the slope can only be 0, or of the other sign
    rest = twin(model, x[:, [0, 1, 3]], y)
    for seed in range(6):
        result = streamsim.fit(x, y, model=model, **SIZES | {"seed": seed})
        assert result.converged and abs(result.coef[2]) < 1e-7 and result.checks < 5
        assert_allclose(result.coef[[0, 1, 3]], rest.params[1:], atol=0.1 * rest.bse[1])


@pytest.mark.parametrize("errors", ["robust", "classical"])
def test_a_stored_sample_keeps_its_check(tmp_path, errors):
    x, y = table("logistic")
    options = {"model": "logistic", "seed": 0}
    drawn = streamsim.sample(x, y, out=tmp_path / "sample.h5", **options)
    direct = streamsim.fit(x, y, errors=errors, **options)
    stored = streamsim.fit(tmp_path / "sample.h5", errors=errors)
    assert_allclose(stored.coef, direct.coef, rtol=1e-12)
    assert_allclose(stored.se, direct.se, rtol=1e-12 if errors == "robust" else 0.01)
    assert (stored.checks, stored.deviance) == (direct.checks, direct.deviance)
    assert not streamsim.fit(tmp_path / "sample.h5", drop="x3").checks
    elsewhere = sm.GLM(
        drawn.y, sm.add_constant(drawn.X), FAMILIES["logistic"], var_weights=drawn.weight
    )
    assert_allclose(elsewhere.fit().params[1:], direct.coef, atol=0.05 * direct.se.min())


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("model", FAMILIES)
def test_classical_errors_equal_statsmodels(model, exact):
    x, y = table(model, 20_000)
    weights = np.random.default_rng(2).uniform(0.5, 3, len(y))
    options = SIZES | {"exact": True} if exact else {}
    result = streamsim.fit(x, y, model=model, weights=weights, errors="classical", **options)
    full = sm.GLM(y, sm.add_constant(x), FAMILIES[model], var_weights=weights).fit(tol=1e-13)
    assert_allclose(result.se, full.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("route", [{}, SIZES, SIZES | {"exact": True}, SIZES | {"quick": True}])
@pytest.mark.parametrize("model", ["linear", "poisson", "gamma"])
def test_intervals_of_levels_with_one_row_cover(model, route):
    random, rows, singles = np.random.default_rng(3), 20_000, 100
    level = np.zeros(rows, int)
    level[random.choice(rows, singles, replace=False)] = 1 + np.arange(singles)
    frame = pd.DataFrame({"x": random.normal(size=rows), "g": pd.Categorical(level)})
    eta = 3 + 0.2 * frame.x.to_numpy()
    y = (
        np.exp(eta) * random.gamma(8, 1 / 8, rows)
        if model == "gamma"
        else respond(model, eta, random)
    )
    result = streamsim.fit(frame, y, x="x,g", model=model, **route)
    assert result.converged
    assert 0.9 <= np.mean(np.abs(result.coef[1:]) < 1.96 * result.se[1:]) < 1


def test_a_row_that_swamps_the_totals_does_not_mislead_a_quick_fit():
    x, y = table("gamma")
    x[[5, 6], 3] = -1e9, 1e9
    full = streamsim.fit(x, y, model="gamma", size=len(y))
    for seed in range(8):
        result = streamsim.fit(x, y, model="gamma", quick=True, **SIZES | {"seed": seed})
        assert result.converged and (np.abs(result.coef - full.coef) < 4 * result.se).all()


def test_errors_of_a_rare_contrast_are_the_tables():
    x, y = table("linear")
    x[:, 3] = x[:, 2] + 1e-3 * x[:, 3] + (np.arange(len(y)) % 2000 == 0)
    full = twin("linear", x, y, cov_type="HC0")
    for seed in range(5):
        options = {"criterion": "uniform", "errors": "hc0", "size": 20_000, "seed": seed}
        assert_allclose(streamsim.fit(x, y, model="linear", **options).se, full.bse[1:], rtol=0.05)


def test_the_deviance_of_a_nearly_perfect_fit_keeps_its_digits():
    x, noise = table("linear")
    y = x @ [1, 2, 3, 4] + 1e-7 * noise
    expected = 1e-14 * twin("linear", x, noise).deviance
    for sizes in (SIZES, {"size": len(y)}):
        assert streamsim.fit(x, y, model="linear", **sizes).deviance / expected == pytest.approx(1)


@pytest.mark.parametrize("errors", ["robust", "classical"])
def test_the_error_of_a_slope_that_a_far_row_bounds_is_the_tables(errors):
    x, y = table("poisson")
    x[np.argmin(y), 2] = 1e8 * np.sign(twin("poisson", x, y).params[3])
    full = streamsim.fit(x, y, model="poisson", errors=errors, size=len(y))
    for seed in range(3):
        result = streamsim.fit(x, y, model="poisson", errors=errors, seed=seed)
        assert_allclose(result.se, full.se, rtol=0.06)
