"""Fits to short rows, against statsmodels and against the same fits to dense rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import streamsim
from streamsim.fitting import summed
from streamsim.passes import plan

ROWS = 24_000
FAMILIES = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def table(model: str, rows: int = ROWS, levels: int = 40) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    frame["g"], frame["h"] = random.integers(0, levels, rows), random.choice([*"pqr"], rows)
    frame["w"], frame["o"] = random.uniform(0.5, 2, rows), random.normal(0, 0.1, rows)
    eta = 0.3 * frame.a + random.normal(0, 0.4, levels)[frame.g] + frame.o
    frame["y"] = {
        "linear": eta + random.normal(size=rows),
        "logistic": 1.0 * (random.logistic(size=rows) < eta),
        "poisson": random.poisson(np.exp(eta)),
        "gamma": random.gamma(2, np.exp(eta) / 2),
    }[model]
    return frame


def dense(frame, **options):
    return streamsim.fit(frame, size=len(frame), seed=1, **options)


@pytest.mark.parametrize("model", FAMILIES)
def test_the_fit_is_statsmodels(model):
    frame = table(model)
    frame.loc[::97, "a"] = np.nan
    options = {"formula": "y ~ a + b + C(g) + h + offset(o)", "model": model, "errors": "hc0"}
    exact = streamsim.fit(frame, exact=True, seed=1, **options)
    checked = streamsim.fit(frame, seed=2, **options)
    assert (exact.missing, exact.rounds, checked.rounds) == ({"a": 248}, 0, 0)
    frame = frame.dropna()
    x = frame.join(pd.get_dummies(frame.g).rename(columns="g[{}]".format))
    x = x.join(pd.get_dummies(frame.h).rename(columns="h[{}]".format))[exact.columns]
    reference = sm.GLM(frame.y, sm.add_constant(x * 1.0), FAMILIES[model], offset=frame.o)
    reference = reference.fit(tol=1e-13, cov_type="HC0")
    np.testing.assert_allclose(exact.coef, reference.params[1:], atol=1e-8)
    np.testing.assert_allclose(exact.se, reference.bse[1:], rtol=1e-6)
    assert np.abs((checked.coef - exact.coef) / exact.se).max() < 0.05
    np.testing.assert_allclose(checked.se, exact.se, rtol=0.02)
    assert checked.deviance == pytest.approx(reference.deviance, abs=0.2)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ C(g)*h + a", {"model": "poisson", "weights": "w"}),
        ("y ~ C(g)*poly(a, 2) + b:h", {"model": "gamma", "errors": "classical"}),
        ("y ~ C(g) + a - 1", {"model": "poisson"}),
        ("y ~ C(g) + a + I(2*a) + I(g > 9) + I(0*b)", {"model": "logistic"}),
        ("y ~ C(g) + a", {"model": "logistic", "lambda_": 0.01}),
        ("y ~ C(g) + a", {"model": "ridge"}),
        ("y ~ C(g) + a + I(a + b/1e7)", {"model": "linear"}),
        ("y ~ C(g)*I(a + 1e6)", {"model": "linear", "where": "b > -1"}),
    ],
)
def test_the_fit_is_that_of_dense_rows(formula, options):
    frame = table(options["model"].replace("ridge", "linear"), 6_000)
    short = streamsim.fit(frame, formula=formula, seed=1, **options)
    expected = dense(frame, formula=formula, **options)
    assert short.converged
    assert (short.left_out, short.rows) == (expected.left_out, expected.rows)
    assert short.lambda_ == pytest.approx(expected.lambda_)
    np.testing.assert_allclose(short.coef, expected.coef, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(short.se, expected.se, rtol=1e-4)
    np.testing.assert_allclose(short.predict(frame[:50]), expected.predict(frame[:50]), atol=1e-6)


def test_a_lone_row_far_from_the_pilot_has_its_own_level():
    frame = table("poisson")
    frame.loc[7, ["g", "y"]] = 99, 5000
    options = {"formula": "y ~ a + C(g)", "model": "poisson"}
    short, expected = streamsim.fit(frame, seed=1, **options), dense(frame, **options)
    assert short.rounds == 0
    assert np.abs((short.coef - expected.coef) / expected.se).max() < 0.05
    np.testing.assert_allclose(short.se, expected.se, rtol=0.02)


@pytest.mark.parametrize(("model", "y"), [("poisson", 0), ("logistic", 0), ("logistic", 1)])
def test_a_separated_level_is_named_and_spares_the_others(model, y):
    frame = table(model)
    frame.loc[frame.g == 5, "y"] = y
    options = {"formula": "y ~ a + C(g, ref=0)", "model": model, "seed": 1}
    result, without = (
        streamsim.fit(frame, **options),
        streamsim.fit(frame, where="g != 5", **options),
    )
    assert "--where 'g != 5'" in result.problem
    others = [result.columns.index(name) for name in without.columns]
    assert np.abs((result.coef[others] - without.coef) / without.se).max() < 0.1


@pytest.mark.parametrize("options", [{}, {"size": 6_000}])
def test_predictions_and_their_intervals_are_statsmodels(options):
    frame = table("poisson", 6_000)
    job = {"formula": "y ~ C(g) + a*h", "model": "poisson", "errors": "classical"}
    reference = sm.GLM.from_formula(job["formula"], frame, family=FAMILIES["poisson"]).fit(
        tol=1e-12
    )
    ours = streamsim.fit(frame, **job, **options).predict_columns(frame[:99], level=0.95)
    expected = reference.get_prediction(frame[:99])
    np.testing.assert_allclose(ours["prediction"], expected.predicted_mean, 1e-6)
    np.testing.assert_allclose(np.c_[ours["lower"], ours["upper"]], expected.conf_int(), 1e-5)


def test_more_than_a_thousand_levels_give_their_means():
    frame = table("linear", levels=1_200)
    result = streamsim.fit(frame, formula="y ~ C(g)", seed=1, memory="400M")
    means = frame.groupby("g").y.transform("mean")
    np.testing.assert_allclose(result.predict(frame[:500]), means[:500], atol=1e-9)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_step_on_part_of_the_table_is_taken_only_if_that_part_is_typical(is_sorted, monkeypatch):
    frame, starts, first_point = table("poisson", 400_000), [], summed.first_point
    frame = frame.sort_values("y") if is_sorted else frame
    monkeypatch.setattr(plan, "_SHORT_PILOT", 5_000)
    monkeypatch.setattr(plan, "BLOCK_BYTES", 2**18)
    monkeypatch.setattr(
        summed, "first_point", lambda *a: starts.append(first_point(*a)) or starts[0]
    )
    streamsim.fit(frame, formula="y ~ a + C(g)", model="poisson", seed=1)
    distance, of_pilot = starts[0].step.gain / 41, len(frame) / 5_000
    assert of_pilot / 2 < distance < 2 * of_pilot if is_sorted else distance < of_pilot / 5
