"""Quantile regression against HiGHS, statsmodels and known truths."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.stats import norm

import streamsim
from bench.quantile import coverage
from bench.quantile_reference import exact_change, pinball
from bench.quantile_trial import try_table
from streamsim.fitting import quantile
from streamsim.interface.options import Resources, Selection
from streamsim.passes.job import Setting
from streamsim.passes.nearby import Nearby
from streamsim.results.prediction import predict_to_file

_SMALL = {"pilot": 1_000, "size": 2_000}


def fit(*data, **options):
    return streamsim.fit(*data, **{"model": "quantile", "seed": 1, "threads": 1} | options)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(30_000, 3))
    return x, x @ [1.0, -1.0, 0.0] + random.normal(size=len(x))


def miss_and_excess(result, x, y, weights=None):
    residual, tau = y - result.predict(x), result.options["tau"]
    weights = np.ones(len(y)) if weights is None else weights
    change, gain = exact_change(x, residual, weights, tau)
    loss = pinball(residual, weights, tau)
    assert_allclose(result.deviance, 2 * loss, rtol=1e-6)
    return np.abs(change / np.append(result.intercept_se, result.se)).max(), gain / loss


@pytest.mark.parametrize("intercept", [True, False])
def test_a_small_table_gets_the_linear_programmes_answer(rows, intercept):
    x, y = rows[0][:400], rows[1][:400] + 3
    weights, offset = np.exp(x[:, 2]), x[:, 0] ** 2
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "w": weights, "o": offset})
    result = fit(
        frame, formula="y ~ a + b + offset(o)" + " - 1" * (not intercept), weights="w", tau=0.3
    )
    design = np.column_stack([x[:, :2], *[np.ones(400)] * intercept])
    bounds = np.outer(weights, [-0.7, 0.3])
    best = linprog(offset - y, A_eq=design.T, b_eq=np.zeros(2 + intercept), bounds=bounds)
    assert result.exact and result.converged
    assert_allclose([*result.coef, *[result.intercept] * intercept], -best.eqlin.marginals, 1e-8)
    assert_allclose(result.quality["pinball_loss"], -best.fun / weights.sum(), 1e-8)


def test_the_reference_finds_the_way_back_from_a_wrong_fit(rows):
    x, y = rows[0][:3_000], rows[1][:3_000]
    result = fit(x, y, tau=0.3)
    residual = y - result.predict(x) - 0.1 * x[:, 0]
    change, gain = exact_change(x, residual, np.ones(3_000), 0.3)
    assert_allclose(change, [0, -0.1, 0, 0], atol=1e-7)
    assert_allclose(gain, pinball(residual, np.ones(3_000), 0.3) - result.deviance / 2)


def test_a_span_keeps_only_its_share_of_rows(rows, monkeypatch):
    """Or the spans that wait to be merged would each hold a whole sample."""
    kept, merge = [], Nearby.merge
    monkeypatch.setattr(
        Nearby, "merge", lambda a, b: (kept.append(sum(map(len, b.tops))), merge(a, b))
    )
    fit(np.tile(rows[0], (10, 1)), np.tile(rows[1], 10), **_SMALL)
    assert 200 < kept[0] < 1_000


def _spoiled(case, x, y):
    x, y, weights = x.copy(), y.copy(), None
    if case == "whole numbers":
        x, y = x.round(), y.round()
    elif case == "mostly zeros":
        y = np.maximum(y - 0.5, 0)
    elif case == "far values":
        y[:20], x[30, 0] = 1e9, 1e9
    elif case == "rare flag":
        x[:, 2] = np.arange(len(y)) % 3_000 == 7
        y += 50 * x[:, 2]
    elif case == "nearly collinear":
        x[:, 2] = x[:, 0] + x[:, 1] + 1e-7 * x[:, 2]
    elif case == "uneven weights":
        weights = np.exp(2 * np.random.default_rng(1).normal(size=len(y)))
    return x, y, weights


@pytest.mark.parametrize(
    ("case", "tau"),
    [
        ("plain", 0.5),
        ("plain", 0.998),
        ("whole numbers", 0.9),
        ("mostly zeros", 0.75),
        ("far values", 0.5),
        ("rare flag", 0.95),
        ("nearly collinear", 0.25),
        ("uneven weights", 0.05),
    ],
)
def test_passes_reach_the_exact_optimum(rows, case, tau):
    x, y, weights = _spoiled(case, *rows)
    usual, exact = (fit(x, y, weights=weights, tau=tau, exact=e, **_SMALL) for e in (False, True))
    assert usual.converged and not usual.exact and usual.checks <= 4 and exact.exact
    assert miss_and_excess(usual, x, y, weights)[0] < 0.45
    assert miss_and_excess(exact, x, y, weights)[1] < 1e-6


def test_a_large_category_gets_each_levels_quantile_and_its_own_error():
    """The levels lie far apart and differ in spread, and the pilot lacks many."""
    random, counts = np.random.default_rng(0), np.repeat([4001, 401, 21], [10, 40, 30])
    level, spread = np.repeat(np.arange(80), counts), np.exp(random.normal(size=80))
    y = 100 * random.normal(size=80)[level] + spread[level] * random.normal(size=len(level))
    frame = pd.DataFrame({"g": level + 10, "y": y})
    result = fit(frame, formula="y ~ C(g) - 1", tau=0.9, exact=True)
    wanted = frame.groupby("g").y.apply(np.quantile, 0.9, method="inverted_cdf")
    assert result.checks <= 4
    assert_allclose(result.coef, wanted, rtol=1e-9)
    ratio = result.se / (spread * np.sqrt(0.09 / counts) / norm.pdf(norm.ppf(0.9)))
    assert_allclose(ratio[:10], 1, atol=0.3)
    assert 0.9 < np.median(ratio[10:50]) < 1.3 and 0.7 < np.median(ratio[50:]) < 2


def test_short_rows_give_what_dense_ones_do(rows, monkeypatch):
    (a, b, _), y = rows[0][:6_000].T, rows[1][:6_000]
    frame = pd.DataFrame({"a": a, "b": b, "y": y, "g": np.arange(6_000) % 20, "h": b.round()})
    short = fit(frame, formula="y ~ C(g) * a + C(h) + b")
    monkeypatch.setattr("streamsim.passes.plan.has_short_rows", lambda *_: False)
    dense = fit(frame, formula="y ~ C(g) * a + C(h) + b")
    assert short.fitted.schema.layout.is_faster
    assert_allclose(short.deviance, dense.deviance, rtol=1e-9)
    assert_allclose(np.median(short.se / dense.se), 1, atol=0.02)


def test_short_rows_give_way_to_dense_ones_where_columns_are_nearly_collinear(rows):
    (a, b, _), y = rows[0][:4_000].T, rows[1][:4_000]
    frame = pd.DataFrame({"a": a, "b": b, "near": a + 1e-7 * b, "y": y, "g": np.arange(4_000) % 40})
    clear, near = (fit(frame, formula=f"y ~ C(g) + a + {other}") for other in ("b", "near"))
    assert_allclose([near.deviance, 1e-7 * near.coef[-1]], [clear.deviance, clear.coef[-1]], 1e-5)


def test_errors_are_statsmodels_under_equal_spread_and_the_sandwichs_under_unequal(rows):
    x, y = rows
    twin = sm.QuantReg(y, sm.add_constant(x)).fit(0.75, p_tol=1e-4)
    assert_allclose(fit(x, y, tau=0.75).se, twin.bse[1:], rtol=0.08)
    random = np.random.default_rng(1)
    a = random.exponential(size=100_000)
    result = fit(a[:, None], (0.05 + a) * random.normal(size=len(a)))
    assert_allclose([*result.se, result.intercept_se], _true_errors(a, 0.05 + a, 0.5), rtol=0.08)


def _true_errors(a, spread, tau):
    """Of a slope and an intercept, for normal noise."""
    design, density = np.column_stack([a, np.ones(len(a))]), norm.pdf(norm.ppf(tau)) / spread
    bread = np.linalg.inv(design.T @ (design * density[:, None]))
    return np.sqrt(np.diagonal(bread @ design.T @ design @ bread) * tau * (1 - tau))


@pytest.mark.parametrize(("tau", "far", "own"), [(0.5, 2_500, 0), (0.5, 1e6, 0), (0.95, 2_500, -1)])
def test_a_far_row_with_wide_noise_does_not_shrink_the_error(tau, far, own):
    """It lies on the fit, or on the thicker side."""
    random = np.random.default_rng(2)
    a, noise = random.lognormal(sigma=1.5, size=5_000), random.normal(size=5_000)
    a[0], noise[0] = far, own
    result = fit(a[:, None], (1 + a) * noise, tau=tau)
    assert 0.7 < result.se[0] / _true_errors(a, 1 + a, tau)[0] < 2


def test_a_far_row_near_the_fit_by_luck_does_not_shrink_the_error(rows):
    a = np.append(2_000, np.abs(rows[0][:10_000, 0]))
    y = (1 + a) * np.append(5, rows[0][:10_000, 1])
    y[0] = fit(a[:, None], y).predict(a[:1, None])[0] + 1
    assert 0.6 < fit(a[:, None], y).se[0] / _true_errors(a, 1 + a, 0.5)[0] < 2


def test_a_far_row_with_the_usual_noise_pins_the_slope(rows):
    a, y = rows[0][:2_000, 0].copy(), rows[0][:2_000, 1]
    for a[0] in (1e5, -1e5):
        assert 1 < 1e5 * fit(a[:, None], y).se[0] < 2


def test_a_small_wide_level_does_not_borrow_a_narrow_spread(rows):
    y, flag = rows[1][:2_000].copy(), np.arange(2_000) < 3
    y[:3] = -1_000, 0, 1_000
    assert 400 < fit(1.0 * flag[:, None], y).se[0] < 4_000


@pytest.mark.parametrize("wider", [1e6, 1e9])
def test_a_narrow_level_keeps_its_own_median_and_error(rows, wider):
    noise, is_narrow = rows[0][:10_000, 0], np.arange(10_000) < 2_001
    frame = pd.DataFrame({"g": 1 * is_narrow, "y": np.where(is_narrow, 1, wider) * noise})
    result = fit(frame, formula="y ~ C(g) - 1")
    assert result.converged
    assert_allclose(result.coef[1], np.median(noise[is_narrow]), atol=1e-4)
    assert_allclose(result.se, np.sqrt(np.pi / 2 / np.array([7_999, 2_001])) * [wider, 1], 0.2)


def test_the_seed_does_not_move_errors_in_a_far_tail():
    random = np.random.default_rng(2)
    level = np.repeat(np.arange(6), [12_000, 2_000, 800, 400, 200, 100])
    frame = pd.DataFrame({"g": level, "x": random.normal(size=len(level))})
    frame["y"] = (1 + level) * random.lognormal(size=len(level))
    options = {"formula": "y ~ C(g) + x", "tau": 0.9987, "exact": True, "pilot": 1_000}
    one, other = (fit(frame, seed=seed, size=4_000, **options).se for seed in (1, 2))
    assert_allclose(one, other, rtol=0.06)


def test_intervals_cover():
    assert 0.9 < coverage("levels", 0.9, 2_000, range(36)).mean() < 0.99


def test_ties_give_whole_numbers_and_are_named(rows):
    x, y = rows
    result = fit(x, np.maximum(y - 2, 0), **_SMALL)
    assert_allclose([*result.coef, result.intercept], 0, atol=1e-14)
    assert_allclose(result.quality["share_on"], np.mean(y <= 2), atol=1e-3)
    assert "lie on it" in result.summary() and "Pseudo-R^2 0.0000" in result.summary()
    perfect = fit(x, x @ [1, 2, 3] + 4, tau=0.9, **_SMALL)
    assert perfect.converged and perfect.quality["pseudo_r_squared"] > 1 - 1e-12
    assert_allclose([*perfect.coef, perfect.intercept], [1, 2, 3, 4], rtol=1e-13)


def test_quality_is_the_same_in_the_fit_and_in_predictions(rows, tmp_path):
    x, y = rows
    frame = pd.DataFrame({"a": x[:, 0], "o": -x[:, 1], "w": np.exp(x[:, 2] / 2), "y": y})
    frame.loc[::100, "a"] = np.nan
    result = fit(frame, "y", x="a", offset="o", weights="w", tau=0.8, **_SMALL)
    result.save(tmp_path / "model.json")
    loaded, used = streamsim.load(tmp_path / "model.json"), frame.dropna()
    assert loaded.summary() == result.summary() and "The 0.8 quantile" in loaded.summary()
    assert json.dumps(loaded.to_dict()) == json.dumps(result.to_dict())
    residual, plain, w = used.y - loaded.predict(used), used.y - used.o, used.w
    level = np.quantile(plain, 0.8, weights=w, method="inverted_cdf")
    loss, flat = (pinball(r, w, 0.8) for r in (residual, plain - level))
    wanted = [loss / w.sum(), np.average(residual < -1e-9, weights=w), 1 - loss / flat]
    options = Selection(), Resources(), False, None, Setting()
    predicted = predict_to_file(loaded, frame, tmp_path / "out.h5", *options).quality(loaded)
    for found in (result.quality, predicted):
        names = "pinball_loss", "share_below", "pseudo_r_squared"
        assert_allclose([found[name] for name in names], wanted, rtol=1e-3)
    panel = loaded.plot().axes[-1]
    assert panel.get_legend().get_texts()[0].get_text() == "binned 0.8 quantiles"
    assert abs(np.mean(panel.lines[-1].get_ydata())) < 0.2


def test_threads_and_dask_change_nothing(rows):
    distributed = pytest.importorskip("distributed")
    x, y = np.tile(rows[0], (5, 1)), np.tile(rows[1], 5)
    alone = fit(x, y, tau=0.9, **_SMALL)
    assert_array_equal(fit(x, y, tau=0.9, threads=3, **_SMALL).coef, alone.coef)
    settings = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with distributed.Client(**settings) as client:
        spread = fit(x, y, tau=0.9, client=client, **_SMALL)
    assert_allclose([spread.coef, spread.se], [alone.coef, alone.se], rtol=1e-6)


def test_a_fit_that_has_not_settled_says_so(rows, monkeypatch):
    monkeypatch.setattr(quantile, "_MOST_PASSES", 2)
    result = fit(*rows, exact=True, pilot=20, size=20)
    assert not (result.converged or result.exact) and "had not settled" in result.summary()


@pytest.mark.parametrize("number", [50, 90])
def test_messy_tables(number):
    assert not any(one.problem or one.is_wrong for one in try_table(number))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 1}, "tau must be a number from"),
        ({"tau": 0.9, "model": "linear"}, "tau belongs to quantile"),
        ({"lambda_": 1}, "not to quantile"),
        ({"quick": True}, "quick=True does not apply to a quantile model"),
        ({"errors": "classical"}, "does not apply to a quantile model"),
        ({"criterion": "response-free"}, "does not work with a fit to labels"),
        ({"formula": "y ~ s(a)"}, "a quantile model takes no smooths"),
        ({"formula": "y ~ index(a, b)"}, "takes no index"),
        ({"y": "one"}, "the response is constant"),
        ({"y": "huge"}, "too large to fit"),
        ({"rows": "0:2"}, "too few complete rows"),
    ],
)
def test_refusals(rows, options, message):
    (a, b, _), y = rows[0][:99].T, rows[1][:99]
    frame = pd.DataFrame({"a": a, "b": b, "y": y, "one": 1.0, "huge": y * 1e200})
    columns = {} if "formula" in options else {"y": "y", "x": "a,b"}
    with pytest.raises(streamsim.StreamsimError, match=message):
        fit(frame, **columns | options)


def test_routes_without_passes_are_refused(rows, tmp_path):
    streamsim.sample(*rows, model="linear", out=tmp_path / "sample.h5", **_SMALL)
    routes = {
        "a stream": lambda: streamsim.StreamSampler("quantile"),
        "sample": lambda: streamsim.sample(*rows, model="quantile"),
        "select": lambda: streamsim.select(rows[0], model="quantile", size=10),
        "a stored sample": lambda: streamsim.fit(tmp_path / "sample.h5", model="quantile"),
    }
    for name, route in routes.items():
        with pytest.raises(streamsim.StreamsimError, match=f"does not work with {name}"):
            route()
