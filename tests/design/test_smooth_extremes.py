"""Smooths of far values, of rows within a few knots, and of unexpected noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim

ROWS = 20_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("terms", ["s(x)", "s(x, k=60)", "s(x, by=g)", "te(z, x)", "x + s(x)"])
def test_far_codes_have_their_own_levels(terms, random, tmp_path):
    def truth(x):
        return np.select([x > 2, x < -1], [3, -2], np.sin(4 * x))

    x, z = random.uniform(size=(2, ROWS))
    x[:400], x[400:800] = 9999, -99
    rows = {"x": x, "z": z, "g": random.choice(["a", "b"], ROWS)}
    rows["y"] = truth(x) + random.normal(0, 0.1, ROWS)
    streamsim.fit(rows, formula=f"y ~ {terms}", seed=1).save(tmp_path / "model.json")
    result, at = streamsim.load(tmp_path / "model.json"), np.array([-99, 0, 0.5, 1, 9999])
    found = result.predict({"x": at, "z": [0.5] * 5, "g": ["b"] * 5})
    assert result.converged
    assert_allclose(found, truth(at), atol=0.04)
    assert np.isnan(result.predict({"x": [np.inf], "z": [0.5], "g": ["b"]}))


@pytest.mark.parametrize("model", ["logistic", "poisson"])
@pytest.mark.parametrize("terms", ["s(x)", "s(x, k=60)", "s(x, by=g)"])
@pytest.mark.parametrize("count", [1, 300])
def test_far_rows_without_events_do_no_harm(model, terms, count, random):
    x = random.uniform(size=3 * ROWS)
    rows = {"x": x, "g": random.choice(["a", "b"], len(x))}
    rows["y"] = random.binomial(1, 0.2 + 0.4 * x)
    x[:count], rows["y"][:count] = 9999, 0
    result = streamsim.fit(rows, formula=f"y ~ {terms}", model=model, seed=1)
    assert result.converged
    assert_allclose(result.predict({"x": [0.5, 1], "g": ["a"] * 2}), [0.4, 0.6], atol=0.04)


@pytest.mark.parametrize("model", ["linear", "poisson"])
@pytest.mark.parametrize(("terms", "ratio"), [("by=g", 300), ("by=g", 1000), ("range=[0, 100]", 1)])
def test_rows_within_a_small_part_of_the_knots(model, terms, ratio, random):
    u, g = random.uniform(size=ROWS), random.choice(["wide", "narrow"], ROWS)
    mean = np.exp(np.sin(5 * u)) if model == "poisson" else 2 + np.sin(5 * u)
    rows = {"x": u * np.where(g == "wide", ratio, 1), "g": g, "y": random.poisson(mean)}
    result = streamsim.fit(rows, formula=f"y ~ s(x, {terms})", model=model, seed=1)
    assert result.converged and np.std(result.predict(rows) - mean) < 0.08


@pytest.mark.parametrize("size", [20, 60])
def test_a_stream_has_no_band_beyond_its_knots(size, random):
    x = random.lognormal(size=ROWS)
    y, sampler = (
        x + random.normal(size=ROWS),
        streamsim.StreamSampler(formula=f"y ~ s(x, k={size})", seed=1),
    )
    for part in (slice(500), slice(500, None)):
        sampler.update({"x": x[part], "y": y[part]})
    result, at = sampler.result(), np.array([1, x[:500].max(), x.max()])
    found = result.predict_columns({"x": at}, level=0.95)
    assert_allclose(found["prediction"][:2], at[:2], atol=0.2)
    assert np.isinf(found["upper"]).tolist() == [False, False, True]
    assert np.isinf(result.smooth("s(x)", at).lower).tolist() == [False, False, True]


def test_overdispersion_is_not_taken_for_a_curve(random):
    found = []
    for _ in range(9):
        rows = {"x": random.uniform(size=5000), "y": random.poisson(random.gamma(0.2, 25, 5000))}
        found.append(streamsim.fit(rows, formula="y ~ s(x)", model="poisson").smooths[0]["edf"])
    assert np.median(found) < 2


def test_a_poisson_smooth_does_not_depend_on_the_responses_unit():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 5_000)
    y = random.poisson(np.exp(0.3 * np.sin(3 * x)))
    counts, rates = (
        streamsim.fit({"x": x, "y": y * unit}, formula="y ~ s(x)", model="poisson")
        for unit in (1, 1e-5)
    )
    assert rates.smooths[0]["edf"] == pytest.approx(counts.smooths[0]["edf"], rel=1e-3)
