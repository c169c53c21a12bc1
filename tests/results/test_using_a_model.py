import json

import h5py
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.api import families
from streamsim_cli.main import main

import streamsim
from streamsim import StreamsimError

JOBS = {
    "sim": {"y": "spend", "x": "price,age", "linear": "town"},
    "ridge": {"y": "spend", "x": "price,town", "offset": "age"},
    "linear": {"y": "spend", "x": "price,town", "weights": "days"},
    "logistic": {"y": "bought", "x": "price,town"},
    "poisson": {"y": "visits", "x": "price,town", "exposure": "days"},
}
SIZES = {"pilot": 2000, "size": 5000, "seed": 0}


@pytest.fixture(params=JOBS)
def options(request):
    return JOBS[request.param] | SIZES | {"model": request.param}


def test_a_loaded_model_is_the_original(shop, options, tmp_path):
    result = streamsim.fit(shop, **options)
    result.save(tmp_path / "model.json")
    loaded, reordered = streamsim.load(tmp_path / "model.json"), pd.DataFrame(shop).iloc[:, ::-1]
    assert loaded.to_dict() == result.to_dict() and loaded.summary() == result.summary()
    for name, column in result.predict_columns(shop, index=True, level=0.9).items():
        assert_array_equal(loaded.predict_columns(reordered, index=True, level=0.9)[name], column)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_stored_sample_gives_the_same_fit_again(shop, options, streamed, tmp_path):
    if streamed:
        sampler = streamsim.StreamSampler(**options).update(shop)
        drawn, result = sampler.sample(), sampler.result()
    else:
        drawn, result = streamsim.sample(shop, keep="id", **options), streamsim.fit(shop, **options)
    drawn.save(tmp_path / "sample.h5")
    again = streamsim.fit(tmp_path / "sample.h5")
    assert again.columns == result.columns
    assert_allclose([again.coef, again.se], [result.coef, result.se], rtol=1e-7)


def test_a_samples_weights_work_in_another_library_and_for_another_model(shop, tmp_path):
    options = JOBS["ridge"] | SIZES | {"model": "linear", "offset": None}
    for name in ("sample.csv", "sample.h5"):
        streamsim.sample(shop, out=tmp_path / name, keep="id", **options)
    frame = pd.read_csv(tmp_path / "sample.csv")
    assert_array_equal(frame["id"], shop["id"][frame["row"]])
    formula = "spend ~ price + Q('town[Aach]') + Q('town[Lyon]') + Q('town[Oslo]')"
    twin = smf.wls(formula, frame, weights=frame["weight"]).fit().params.to_numpy()[1:]
    exact = streamsim.fit(shop, **options, exact=True)
    assert (np.abs(twin - exact.coef) < 0.1 * exact.se).all()
    assert_allclose(streamsim.fit(tmp_path / "sample.h5", model="ridge", lambda_=0).coef, twin)


def test_predictions_and_intervals_equal_statsmodels(shop):
    frame = pd.DataFrame(shop)
    twin = smf.glm(
        "visits ~ price + town", frame, family=families.Poisson(), exposure=frame.days
    ).fit(cov_type="HC0")
    expected = twin.get_prediction(frame[-99:], exposure=frame.days[-99:]).summary_frame()
    found = streamsim.fit(frame, model="poisson", errors="hc0", **JOBS["poisson"]).predict_columns(
        frame[-99:], level=0.95
    )
    assert_allclose(
        np.column_stack(list(found.values())),
        expected[["mean", "mean_ci_lower", "mean_ci_upper"]],
        rtol=1e-6,
    )


def test_a_single_index_prediction_is_its_link_plus_its_linear_terms(shop):
    result = streamsim.fit(shop, **JOBS["sim"], **SIZES)
    index = shop["price"] * result.coef[0] + shop["age"] * result.coef[1]
    towns = sum(
        coef * (shop["town"] == town)
        for coef, town in zip(result.coef[2:], ["Aach", "Lyon", "Oslo"], strict=True)
    )
    assert_allclose(result.predict(shop), result.link(index).value + towns, atol=1e-10)


def test_missing_values_and_unseen_levels_are_not_guessed(shop):
    result = streamsim.fit(shop, model="logistic", **JOBS["logistic"])
    with pytest.warns(UserWarning, match='"town": "Rome"'):
        found = result.predict(
            pd.DataFrame({"price": [9, np.inf, 9.0], "town": ["Oslo", "Oslo", "Rome"]})
        )
    assert list(np.isnan(found)) == [False, True, True]


def test_damaged_and_newer_files_are_refused(shop, tmp_path):
    path = tmp_path / "model.json"
    streamsim.fit(shop, model="ridge", **JOBS["ridge"]).save(path)
    text, state = path.read_text(), json.loads(path.read_text())
    cases = {
        text[:900]: "damaged",
        "[]": "damaged",
        json.dumps(state | {"rows": 5}): "checksum",
        json.dumps(state | {"format_version": 99}): "Upgrade",
    }
    for content, cause in cases.items():
        path.write_text(content)
        with pytest.raises(StreamsimError, match=f"model.json: .*{cause}"):
            streamsim.load(path)
    streamsim.StreamSampler().save(tmp_path / "state.h5")
    with h5py.File(tmp_path / "state.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(StreamsimError, match="Upgrade"):
        streamsim.StreamSampler.load(tmp_path / "state.h5")


def test_column_names_stay_text(shop, tmp_path):
    name = "<b>$\\frac{$\x1b[2J"
    result = streamsim.fit({name: shop["price"], "y": shop["spend"]}, "y")
    assert "\x1b" not in result.summary() and "\\x1b[2J" in result.summary()
    assert (
        "<b>" not in result.summary()._repr_html_()
        and "&lt;b&gt;" in result.summary()._repr_html_()
    )
    result.plot(tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_shows_the_fit(shop, options):
    result = streamsim.fit(shop, **options)
    link, coefficients, residuals = result.plot().axes
    assert [label.get_text() for label in coefficients.get_yticklabels()] == result.columns
    assert abs(residuals.collections[0].get_offsets()[:, 1].mean()) < 0.1
    assert np.ptp(link.lines[0].get_ydata()) > 0.3


@pytest.mark.parametrize("seed", range(6))
def test_the_noise_of_the_last_rows_does_not_steer_predictions_beyond_it(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(20_000, 1))
    y = np.sin(3 * x[:, 0]) * (x[:, 0] < 0) + x[:, 0] + 0.3 * random.normal(size=len(x))
    fit = streamsim.fit(x, y, seed=1, lambda_=1e-10, knots=40, spacing="equal")
    far = x.max() + 2
    assert fit.predict([[far]])[0] == pytest.approx(far, abs=2.5)
    assert np.square(fit.predict(x) - y).sum() == pytest.approx(fit.deviance, rel=1e-9)


def test_a_number_as_exposure_or_offset_is_a_constant(shop):
    result = streamsim.fit(shop, model="poisson", **JOBS["poisson"])
    rate, new = (
        result.predict(shop) / shop["days"],
        {name: shop[name] for name in ("price", "town")},
    )
    assert_allclose(result.predict(shop, exposure=1), rate)
    assert_allclose(result.predict(new, exposure=np.float32(2.5), offset=1), 2.5 * np.e * rate)
    with pytest.raises(StreamsimError, match="exposure cannot be 0"):
        result.predict(shop, exposure=0)


@pytest.mark.parametrize("model", ["linear", "poisson"])
def test_weighted_deviance_equals_statsmodels(shop, tmp_path, capsys, model):
    frame, family = (
        pd.DataFrame(shop),
        families.Poisson if model == "poisson" else families.Gaussian,
    )
    twin = smf.glm("visits ~ price", frame, family=family(), var_weights=frame.days).fit()
    job = {"y": "visits", "x": "price", "weights": "days", "model": model}
    result = streamsim.fit(frame, **job)
    assert (result.deviance, result.dispersion) == pytest.approx(
        (twin.deviance, twin.pearson_chi2 / twin.df_resid)
    )
    for other in (
        streamsim.fit(frame, **job, **SIZES),
        streamsim.StreamSampler(**job, **SIZES).update(frame).result(),
    ):
        assert other.deviance == pytest.approx(twin.deviance, rel=0.05)
    result.save(tmp_path / "m.json")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update({name: shop[name] for name in ("visits", "price", "days")})
    main(f"predict {tmp_path}/m.json {tmp_path}/t.h5 --out {tmp_path}/p.h5 --json".split())
    found = json.loads(capsys.readouterr().out)
    deviance = found.get("deviance") or found["rmse"] ** 2 * frame.days.sum()
    assert deviance == pytest.approx(twin.deviance)
