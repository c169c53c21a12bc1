"""Tables on which cross-products, or plain Newton steps, go wrong."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import streamsim

SIZES = {"pilot": 1000, "size": 4000, "seed": 0}
ROUTES = [{}, SIZES, SIZES | {"exact": True}]


@pytest.mark.parametrize("route", ROUTES)
def test_start_and_end_times_are_both_kept(route, tmp_path):
    random = np.random.default_rng(0)
    start, length = 1.7e9 + random.uniform(0, 3e7, 30_000), random.exponential(20, 30_000)
    x, y = np.c_[start, start + length], 0.1 * length + random.normal(size=30_000)
    result = streamsim.fit(x, y, model="linear", **route)
    plain = np.c_[np.ones(len(y)), (start - 1.7e9) / 1e7, x[:, 1] - start]
    twin = sm.OLS(y, plain).fit(cov_type="HC0")
    assert abs(result.coef[1] - twin.params[2]) < 0.1 * twin.bse[2]
    assert result.se[1] == pytest.approx(twin.bse[2], rel=0.1)

    result.save(tmp_path / "model.json")
    found = streamsim.load(tmp_path / "model.json").predict_columns(x[:9], level=0.95)
    margin = 1.96 * twin.get_prediction(plain[:9]).se_mean
    assert_allclose(found["upper"] - found["prediction"], margin, rtol=0.1)
    stored = json.loads((tmp_path / "model.json").read_text())["parameters"]
    assert_allclose(np.sqrt(np.diag(stored["covariance"]))[:2] / stored["scale"], result.se)


@pytest.mark.parametrize("route", ROUTES)
def test_a_polynomial_of_degree_ten_keeps_its_digits(route):
    random = np.random.default_rng(0)
    t = random.uniform(0, 1, 30_000)
    x, y = t[:, None] ** np.arange(1, 11), np.sin(14 * t) + 1e-3 * random.normal(size=len(t))
    result = streamsim.fit(x, y, model="linear", **route)
    best = np.polynomial.Chebyshev.fit(t, y, 10)(t)
    assert not result.left_out
    assert np.abs(result.predict(x) - best).max() < 0.01 * np.std(y - best)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_poisson_does_not_depend_on_the_responses_unit(simulate, unit):
    x, y, _ = simulate("poisson", 30_000, columns=4)
    full, result = (
        streamsim.fit(x, y * u, model="poisson", **o) for u, o in [(1, {}), (unit, SIZES)]
    )
    assert result.converged and np.abs((result.coef - full.coef) / full.se).max() < 0.1


@pytest.mark.parametrize("route", ROUTES)
def test_a_far_row_or_a_steep_slope_is_no_separation(route):
    random = np.random.default_rng(0)
    x = random.normal(size=(30_000, 2))
    y = 1.0 * (random.logistic(size=len(x)) < x @ [300, -200])
    twin = sm.GLM(y, sm.add_constant(x), sm.families.Binomial()).fit(tol=1e-12)
    far = np.vstack([x, [1e7, 0]]), np.append(y, 1)
    result = streamsim.fit(*far, model="logistic", **route)
    assert result.converged
    assert_allclose(result.coef, twin.params[1:], atol=0.1 * twin.bse[2])


def test_a_rare_level_with_many_events_is_not_overshot():
    random = np.random.default_rng(0)
    flag = np.arange(60_000) < 6
    y = np.where(flag, np.arange(60_000) < 3, random.random(60_000) < 0.002)
    x = np.c_[flag, random.normal(size=len(y))]
    result, rest = streamsim.fit(x, 1.0 * y, model="logistic"), y[~flag].mean()
    assert result.converged
    assert result.coef[0] == pytest.approx(-np.log(rest / (1 - rest)), abs=0.1)


@pytest.mark.parametrize("level", ["LEX", "St. John's", 'a "b"', "5'10\""])
@pytest.mark.parametrize("model", ["logistic", "poisson"])
def test_separation_names_its_level_and_its_advice_works(model, level):
    random = np.random.default_rng(0)
    dest = np.where(np.arange(30_000) % 5000 == 7, level, random.choice(["A", "B"], 30_000))
    frame = pd.DataFrame({"dest": dest, "x": random.normal(size=30_000)})
    frame["y"] = 1.0 * (random.random(30_000) < 0.3) * (dest != level)
    result = streamsim.fit(frame, "y", x="dest,x", model=model, **SIZES)
    assert not result.converged and f'"dest[{level}]"' in result.problem
    option, condition = shlex.split(result.problem.split("Give ")[1].split(", or a")[0])
    assert option == "--where"
    assert streamsim.fit(frame, "y", x="dest,x", model=model, where=condition, **SIZES).converged
    assert streamsim.fit(frame, "y", x="dest,x", model=model, lambda_=1e-4, **SIZES).converged
