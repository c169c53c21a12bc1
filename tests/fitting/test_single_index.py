"""The single index against the truth, against linear regression, and against other seeds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim
from bench.index_trial import try_table

SMALL = {"pilot": 2_000, "size": 6_000}
BETA = np.array([1, 0.5, -0.5])
UNIT = BETA / np.linalg.norm(BETA)


def plateaus(rows, seed=0, columns=3):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    return x, np.tanh(x[:, :3] @ BETA) + 0.3 * random.normal(size=rows), random


def rmse(result, x, y):
    return np.sqrt(np.mean((result.predict(x) - y) ** 2))


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"knots": 15, "spacing": "quantile"}])
def test_seeds_and_the_whole_table_agree_where_the_model_is_wrong(options):
    random = np.random.default_rng(0)
    x = np.column_stack(
        [random.poisson(rate, 60_000) for rate in (0.7, 3)] + [random.random(60_000)]
    )
    y = np.sqrt(x[:, 0] + x[:, 2]) + np.cos(x[:, 1]) * 0.3 + 0.2 * random.normal(size=len(x))
    whole = streamsim.fit(x, y, **options)
    for seed in range(3):
        result = streamsim.fit(x, y, seed=seed, **SMALL, **options)
        assert result.converged and result.checks
        assert np.abs((result.coef - whole.coef) / whole.se).max() < 0.25
        assert result.deviance == pytest.approx(len(y) * rmse(result, x, y) ** 2, rel=1e-4)


def test_a_wiggle_that_only_the_whole_table_shows_is_in_the_band():
    random, grid = np.random.default_rng(0), np.linspace(-2.8, 2.8, 57)
    x = random.uniform(-3, 3, 400_000)
    y = 0.3 * x + 0.04 * np.sin(4 * x) + random.normal(size=len(x))
    band, truth = streamsim.fit(x[:, None], y, seed=0, **SMALL).link(grid), 0.3 * grid
    truth += 0.04 * np.sin(4 * grid)
    assert np.mean((band.lower < truth) & (truth < band.upper)) > 0.85
    assert np.median(band.upper - band.lower) < 0.04


@pytest.mark.parametrize("route", ["whole", "sampled", "stream"])
def test_a_far_row_changes_nothing(route):
    x, y, _ = plateaus(30_000)
    x[777, 0], y[777] = 99_999, 1
    if route == "stream":
        result = streamsim.StreamSampler("sim", seed=1, **SMALL).update(x, y).result()
    else:
        result = streamsim.fit(x, y, seed=1, **SMALL if route == "sampled" else {})
    assert result.converged and np.abs((result.coef - UNIT) / result.se).max() < 3.5
    assert rmse(result, x, y) == pytest.approx(0.3, rel=0.02)
    assert np.abs(result.link().value).max() < 5


def test_skewed_counts_are_predicted_as_well_as_by_a_line():
    random = np.random.default_rng(1)
    x = np.column_stack([random.normal(size=(12_000, 3)), random.random((12_000, 50)) < 0.1])
    y = 1.0 * random.poisson(np.exp(0.8 * x[:, :3] @ BETA + 1.5 * random.normal(size=len(x))))
    index, line = (streamsim.fit(x[:3000], y[:3000], model=model) for model in ("sim", "linear"))
    assert rmse(index, x[3000:], y[3000:]) < 1.02 * rmse(line, x[3000:], y[3000:])
    assert np.mean(np.abs(index.effects / index.effects_se)[3:] > 1.96) < 0.25


def test_repeated_rows_do_not_make_the_link_soar_across_a_gap():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=2000), [6, 6.01, 6.02, 15])
    y = x + random.normal(size=len(x)) + np.append(np.zeros(2000), [-4, 4, -4, 0])
    result = streamsim.fit(np.tile(x, 30)[:, None], np.tile(y, 30))
    grid = np.linspace(3, 15, 100)
    assert np.abs(result.link(grid).value - grid).max() < 20


def test_effects_are_mean_slopes_and_mean_changes_of_level():
    x, _, random = plateaus(80_000)
    level, shifts = random.choice(3, len(x), p=[0.6, 0.3, 0.1]), np.array([0, 1, -1.5])
    u = x @ BETA
    y = np.tanh(u + shifts[level]) + 0.3 * random.normal(size=len(x))
    table = {
        "a": x[:, 0],
        "b": 1000 * x[:, 1],
        "c": x[:, 2],
        "g": np.array([*"ABC"])[level],
        "y": y,
    }
    result = streamsim.fit(table, "y", x=[*"abcg"], seed=0, **SMALL)
    slopes = BETA * [1, 1e-3, 1] * np.mean(1 - np.tanh(u + shifts[level]) ** 2)
    truth = [*slopes, *(np.mean(np.tanh(u + shift) - np.tanh(u)) for shift in shifts[1:])]
    assert np.abs((result.effects - truth) / result.effects_se).max() < 3.5
    assert (result.effects_se < 0.02 * np.abs(truth)).all() and "effect" in result.summary()


def test_a_level_on_a_plateau_leaves_the_effects_alone_and_widens_the_coefficients():
    x, y, random = plateaus(40_000)
    rare = np.arange(len(y)) < 3
    y[rare] = 1 + 0.3 * random.normal(size=3)
    without, *fits = (
        streamsim.fit(x, y),
        *(streamsim.fit(np.c_[x, rare], y, seed=s, **SMALL) for s in (0, 1)),
    )
    assert_allclose(fits[0].coef, fits[1].coef, atol=0.02)
    assert_allclose(fits[0].effects[:3], without.effects, atol=0.002)
    assert (
        fits[0].se[0] > 10 * without.se[0] and fits[0].effects_se[0] < 1.2 * without.effects_se[0]
    )


def test_a_second_direction_is_reported_with_its_share_and_columns(tmp_path):
    x, y, _ = plateaus(20_000, columns=6)
    enough, more = streamsim.fit(x, y), streamsim.fit(x, y + 0.5 * x[:, 3] * x[:, 4])
    assert enough.second_index["p_value"] > 0.01 and "NOT ENOUGH" not in enough.summary()
    assert more.second_index["share"] == pytest.approx(0.25 / 0.34, abs=0.05)
    assert sorted(more.second_index["columns"]) == ["x3", "x4"]
    more.save(tmp_path / "model.json")
    loaded = streamsim.load(tmp_path / "model.json")
    assert "NOT ENOUGH" in loaded.summary() and "logistic" not in loaded.summary()
    assert_allclose([loaded.effects, np.diagonal(loaded.covariance)], [more.effects, more.se**2])
    assert "--model logistic" in streamsim.fit(x, 1.0 * (y > 0)).summary().replace("\n ", "")


def test_two_equally_good_indices_are_not_converged():
    x, _, random = plateaus(20_000)
    y = np.cos(2 * x[:, 0]) + np.cos(2 * x[:, 1]) + 0.3 * random.normal(size=len(x))
    assert "two quite different" in streamsim.fit(x, y).problem


def test_a_nearly_collinear_column_that_matters_is_not_dropped_in_silence():
    x, y, _ = plateaus(20_000)
    x[:, 0], x[:, 1] = 1e7 * x[:, 1], 1e7 * x[:, 1] + x[:, 0]
    assert '"x1" matters' in streamsim.fit(x, y).problem


def test_heavy_tailed_predictors_on_a_straight_line_are_fitted_as_well_as_by_one():
    random = np.random.default_rng(0)
    x = np.exp(2 * random.normal(size=(1000, 15)))
    y = x @ random.normal(size=15) + random.normal(size=1000)
    result = streamsim.fit(x, y)
    assert result.converged and rmse(result, x, y) < 1.05


@pytest.mark.parametrize("number", [6, 14, 15, 20, 36, 140])
def test_messy_tables_come_close_to_their_truth(number):
    for outcome in try_table(number, ["sampled", "stream"]):
        assert outcome.problem is None and not outcome.is_wrong


@pytest.mark.parametrize("seed", range(4))
def test_a_useless_column_with_a_code_is_not_significant(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(30_000, 2))
    y = x[:, 0] + random.normal(size=len(x))
    x[:30, 1] = 9999
    result = streamsim.fit(x, y)
    assert abs(result.effects[1]) < 3.5 * result.effects_se[1] < 0.1


def test_a_level_gets_no_stretch_of_the_link_to_itself_for_a_small_gain():
    random = np.random.default_rng(0)
    x, level = random.uniform(0, 2, 20_000), random.integers(0, 4, 20_000)
    y = x**2 * (1 + 0.15 * level) + 0.1 * random.normal(size=len(x))
    result = streamsim.fit({"x": x, "g": level, "y": y}, "y", categorical=["g"], reference=["g=0"])
    assert result.converged and result.coef[0] > 0.8 and (np.diff(result.coef[1:]) > 0).all()


def test_a_column_that_the_sample_lacks_is_not_left_out_in_silence():
    x, y, _ = plateaus(40_000)
    x = np.column_stack([x, np.arange(len(y)) == 123])
    result = streamsim.fit(x, y, seed=0, criterion="uniform", **SMALL)
    assert "varies in the table but not in the sample" in result.problem
