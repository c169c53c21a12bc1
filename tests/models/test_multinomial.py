"""Multinomial fits against statsmodels, scikit-learn and a plain reference, on every route."""

import json

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from streamsim_cli.main import main

import streamsim
from bench.multinomial import simulated, true_lines
from bench.multinomial_accuracy import distance
from bench.multinomial_reference import reference_classes
from bench.multinomial_trial import try_table
from streamsim.fitting.adequacy import is_steady
from streamsim.interface.options import Method
from streamsim.models.newton import Solution
from streamsim.numerics.block import Block
from streamsim.passes.check import Check
from streamsim.passes.scoring import Scorer, make_scorer, scoring_metric
from streamsim.sampling.sample import Sample

MODEL = {"model": "multinomial", "threads": 1, "seed": 1}
SAMPLED = MODEL | {"pilot": 1500, "size": 3000}
NAMES = np.array(["walk", "bus", "car", "a/b $"], object)


def table(rows=20_000, classes=4, columns=3, seed=0):
    return simulated(true_lines(classes, columns), rows, seed)


@pytest.fixture(scope="module")
def trips():
    x, y = table()
    town = np.random.default_rng(0).choice(["Bern", "Oslo", "Lyon"], len(y), p=[0.5, 0.3, 0.2])
    return pd.DataFrame(x, columns=[*"abc"]).assign(town=town, mode=NAMES[y.astype(int)])


@pytest.fixture(scope="module")
def whole(trips):
    return streamsim.fit(trips, formula="mode ~ a + b + town", **MODEL)


@pytest.mark.parametrize(("classes", "columns"), [(5, 10), (8, 2)])
def test_exact_is_statsmodels_fit(classes, columns):
    x, y = table(8_000, classes, columns)
    theirs = sm.MNLogit(y, sm.add_constant(x, prepend=False)).fit(disp=0, tol=1e-13)
    pulls = theirs.model.score_obs(theirs.params.ravel("F")) @ theirs.cov_params()
    hc0 = np.linalg.norm(pulls, axis=0).reshape(classes - 1, -1)
    for errors, se in (("hc0", hc0), ("classical", theirs.bse.T)):
        fit = streamsim.fit(x, y, exact=True, errors=errors, reference="y=0", **SAMPLED)
        assert fit.classes == list(range(classes)) and fit.checks and fit.converged
        assert_allclose(np.c_[fit.coef, fit.intercept], theirs.params.T, atol=1e-8)
        assert_allclose(np.c_[fit.se, fit.intercept_se], se, rtol=1e-6)
    assert_allclose(np.diagonal(fit.covariance), fit.se.ravel() ** 2)
    assert_allclose(fit.conf_int(), theirs.conf_int()[:, :-1], atol=1e-6)
    assert_allclose(fit.predict(x), theirs.predict(), atol=1e-8)
    assert_allclose(fit.deviance, -2 * theirs.llf)


def test_no_intercept_is_statsmodels_fit():
    x, y = table(3_000)
    fit = streamsim.fit(x, y, formula="y ~ x0 + x1 + x2 - 1", reference="y=0", **MODEL)
    assert fit.intercept is None and "(intercept)" not in fit.summary()
    assert_allclose(fit.coef, sm.MNLogit(y, x).fit(disp=0, tol=1e-12).params.T, atol=1e-8)


def test_ridge_and_weights_are_scikit_learns_whatever_the_reference():
    x, y = table(3_000)
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    z = x / np.sqrt(np.cov(x.T, aweights=w, ddof=0).diagonal())
    theirs = LogisticRegression(C=1 / (0.05 * w.sum()), solver="newton-cg", tol=1e-12).fit(z, y, w)
    for reference in (0, 2):
        fit = streamsim.fit(x, y, weights=w, lambda_=0.05, reference={"y": reference}, **MODEL)
        assert fit.classes[0] == reference
        assert_allclose(fit.predict(x), theirs.predict_proba(z)[:, fit.classes], atol=1e-7)


def test_two_classes_are_logistic_regression():
    x, y = table(3_000, 2)
    fit = streamsim.fit(x, y, errors="hc0", reference="y=0", **MODEL)
    logistic = streamsim.fit(x, y, errors="hc0", model="logistic")
    assert_allclose([fit.coef[0], fit.se[0]], [logistic.coef, logistic.se])
    ours, theirs = (one.predict_columns(x, level=0.9) for one in (fit, logistic))
    assert_allclose([ours["lower[1]"], 1 - ours["lower[0]"]], [theirs["lower"], theirs["upper"]])


def test_kernels_agree_with_numpy():
    x, y = table(999)
    fit = streamsim.fit(x, y, reference="y=0", **MODEL).fitted.fit
    x[5, 1], y[700], x[9] = np.nan, np.nan, 1e4
    rows = Block(np.arange(999), x, y, weight=np.linspace(0.5, 2, 999))
    used, check = rows.complete(), Check(fit)
    totals, at = fit.totals(used), fit.linearise(used)
    assert check.absorb(rows) == 997
    for ours, theirs in zip(check.measures.totals(fit, totals.hessian), totals, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)
    assert_allclose(check.measures.curvatures, totals.hessian.diagonal())
    assert_allclose(
        check.measures.squares, at.jacobian.gram((used.weight * at.score) ** 2).diagonal()
    )

    point = Solution(fit, totals)
    scorer = make_scorer(point, used, Method())
    assert_allclose(scorer.totals(scorer.scan(rows)[1]), np.append(totals.gradient, totals.weight))
    metric = scoring_metric(point, "d-optimal", 1e-12)
    whitener = point.step.whitener * np.sqrt(totals.weight)
    lines = [fit.predictor.jacobian(used.x, k) for k in range(4)]
    chances = np.array([fit.family.mean(odds) for _, odds in lines])
    norms = [np.square(whitener @ j.dense).sum(axis=0) for j, _ in lines] * (1 - chances) ** 2
    own, expected = norms[used.y.astype(int), np.arange(997)], (chances * norms).sum(axis=0)
    for kind, squares in (({"a": 1.0}, own), ({"b": 1.0}, expected)):
        score = Scorer(fit, metric._replace(**kind)).scan(used)[0][0] / used.weight
        assert_allclose(np.delete(score, 8), np.delete(np.sqrt(squares), 8), rtol=1e-3)


def test_a_class_that_the_pilot_lacks_is_found():
    x, y = table(100_000)
    y[np.random.default_rng(1).choice(len(y), 12)] = 7
    options = MODEL | {"pilot": 1000, "size": 6000}
    assert 7 not in y[streamsim.select(x, size=1000, **MODEL).row]
    fit, full = streamsim.fit(x, y, **options), streamsim.fit(x, y, size=len(y), **MODEL)
    assert fit.converged and fit.classes == [0, 1, 2, 3, 7] and distance(fit, full) < 0.02
    assert_allclose(fit.se, full.se, rtol=0.1)


@pytest.mark.parametrize("mess", ["far value", "near sum", "copy"])
def test_awkward_columns_get_the_references_fit(mess):
    x, y = table(8_000)
    noise = np.random.default_rng(3).standard_normal(len(y))
    if mess == "far value":
        x[[7, 8], 0], y[[7, 8]] = 1e9, (1, 2)  # which ties the slopes of two classes
    else:
        x = np.c_[x, x[:, 0] + x[:, 1] + 1e-7 * noise * (mess == "near sum")]
    fit = streamsim.fit(x, y, reference="y=0", **SAMPLED)
    kept = np.isfinite(fit.se[0])
    assert fit.converged and kept.all() == (mess != "copy")
    coef, se, _ = reference_classes(x[:, kept], y.astype(int), 4, np.ones(len(y)))
    assert (np.abs(fit.coef[:, kept] - coef[:, 1:]) < 0.2 * se[:, 1:]).all()


@pytest.mark.parametrize("own", range(3))
def test_a_fill_value_that_drowns_its_column_is_named(own):
    x, y = table(2_000, 3)
    x[-1, 0], y[-1] = 1e30, own
    fit = streamsim.fit(x, y, **MODEL)
    assert not fit.converged and '"x0" has values so far out' in fit.problem


def test_a_step_that_frees_a_far_rows_hold_on_two_classes_is_not_steady():
    x, y = table(4_000)
    slopes = true_lines(4, 3)[:, 0]
    x[0, 0], y[0] = 1e6 * np.sign(slopes[1:].mean()), 1
    fit = streamsim.fit(x, y, reference="y=0", **MODEL).fitted.fit
    rows = Block(np.arange(len(y)), x, y)
    totals = fit.totals(rows)
    assert is_steady(Solution(fit, totals), Sample.certain(rows))
    # Without the other rows' push, that row's own pull is all the gradient.
    alone = totals._replace(gradient=fit.totals(rows[:1]).gradient)
    assert not is_steady(Solution(fit, alone), Sample.certain(rows))


def test_a_thin_levels_errors_allow_for_its_leverage():
    x, y = table(2_000, 5)
    x, y[:5] = np.c_[x, np.arange(len(y)) < 5], range(5)
    fit = streamsim.fit(x, y, reference="y=0", **MODEL)
    assert_allclose(fit.se, reference_classes(x, y.astype(int), 5, np.ones(2000)).se[:, 1:], 0.04)


@pytest.mark.parametrize("options", [MODEL, SAMPLED], ids=["whole", "sampled"])
def test_separation_is_named_and_its_advice_works(trips, options):
    rows = trips[(trips.town != "Lyon") | (trips["mode"] != "car")]
    options = options | {"formula": "mode ~ a + town"}
    fit = streamsim.fit(rows, **options)
    assert not fit.converged and '"town[Lyon]" has no row of "car"' in fit.problem
    assert "--where 'town != Lyon'" in fit.problem
    assert streamsim.fit(rows, where="town != Lyon", **options).converged
    assert streamsim.fit(rows, lambda_=1e-4, **options).converged
    parted = streamsim.fit(trips.assign(mode=trips["mode"].mask(trips.a > 2, "fly")), **options)
    assert not parted.converged and 'class "fly" has perfect separation by "a"' in parted.problem


def test_a_class_without_complete_rows_is_named(trips):
    rows = trips[:2000].assign(a=lambda t: t.a.mask(t["mode"] == "car"))
    fit = streamsim.fit(rows, "mode", **MODEL)
    assert not fit.converged and "--where 'mode != car'" in fit.problem


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "a"}, "more than 50 classes"),
        ({"formula": "mode ~ s(a)"}, "takes no smooths"),
        ({"y": "mode", "offset": "a"}, "takes no offset"),
        ({"y": "mode", "reference": "mode=cart"}, 'Did you mean "car"'),
        ({"y": "mode", "where": "mode == car"}, r'one class only \("car"'),
        ({"formula": "mode ~ C(a)", "rows": ":2000"}, "coefficients, more than the limit"),
        ({"y": "mode", "model": "logistic"}, "give --model multinomial"),
    ],
)
def test_refusals(trips, options, message):
    with pytest.raises(streamsim.StreamsimError, match=message):
        streamsim.fit(trips, **MODEL | options)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([10, -1.5, 2], [10, -1.5, 2]), (["10", "9", "01"], ["10", "01", "9"])],
)
def test_numbers_stay_numbers_and_text_stays_text(labels, classes):
    x, y = table(500, 3)
    fit = streamsim.fit(x, np.array(labels)[y.astype(int)], **MODEL)
    likeliest = np.array(classes)[fit.predict(x).argmax(axis=1)]
    assert fit.classes == classes
    assert_array_equal(fit.predict_columns(x)["prediction"], likeliest)


def test_a_stored_model_predicts_reports_and_plots(trips, whole, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    whole.save("model.json")
    loaded = streamsim.load("model.json")
    assert loaded.to_dict() == whole.to_dict() and loaded.summary() == whole.summary()
    assert loaded.predict(trips[:0]).shape == (0, 4)
    new = trips[:500].assign(a=lambda t: t.a.mask(t.index == 0))
    new.to_csv("new.csv", index=False)
    assert main(["import", "new.csv", "new.h5"]) == 0
    capsys.readouterr()
    assert (
        main(
            ["predict", "model.json", "new.h5", "--out", "p.csv", "--index", "--interval", "--json"]
        )
        == 0
    )
    quality, out = json.loads(capsys.readouterr().out), pd.read_csv("p.csv")
    assert out.iloc[0].isna().all() and quality["rows_unpredicted"] == 1
    out, y, labels = out[1:], new["mode"][1:], sorted(whole.classes)
    chances = out[[f"probability[{label}]" for label in labels]]
    assert_allclose(quality["log_loss"], log_loss(y, chances))
    assert_allclose(quality["accuracy"], accuracy_score(y, out["prediction"]))
    assert_allclose(out["index[bus]"], np.log(out["probability[bus]"] / out["probability[walk]"]))
    accuracy = accuracy_score(trips["mode"], whole.predict_columns(trips)["prediction"])
    assert f"Accuracy about {accuracy:.1%}" in whole.summary()
    assert "bus against walk" in whole.summary()
    assert f"{accuracy:.1%}" in loaded.plot("fit.png").axes[0].get_title()


def test_a_stored_sample_has_the_labels_and_fits_again(trips, whole, tmp_path):
    path, options = tmp_path / "sample.h5", SAMPLED | {"formula": "mode ~ a + b + town"}
    drawn = streamsim.sample(trips, out=path, **options)
    assert_array_equal(drawn["mode"], trips["mode"].iloc[drawn.row])
    again = streamsim.fit(path)
    assert_allclose(again.coef, streamsim.fit(trips, **options).coef)
    assert distance(again, whole) < 0.02
    other = streamsim.fit(path, reference="mode=car")
    assert other.classes == ["car", "a/b $", "bus", "walk"]
    assert_allclose(other.predict(trips)[:, [3, 1, 2, 0]], whole.predict(trips), atol=0.01)


def test_streams_meet_their_classes_in_any_order(trips, whole, tmp_path):
    rows, options = trips.sort_values("mode"), SAMPLED | {"formula": "mode ~ a + b + town"}
    first, second = (streamsim.StreamSampler(**options) for _ in range(2))
    for at in range(0, 10_000, 2_500):
        first.update(rows[::2][at : at + 2_500])
        second.update(rows[::-2][at : at + 2_500])
    first.save(tmp_path / "state.h5")
    fit = streamsim.StreamSampler.load(tmp_path / "state.h5").merge(second).result()
    assert fit.converged and fit.classes == whole.classes
    assert distance(fit, whole) < 3 * fit.distance < 1.5


def test_a_streams_pilot_may_have_other_classes(trips):
    options = {"formula": "mode ~ a + b", **MODEL}
    pilot, rows = (trips[trips["mode"] != gone] for gone in ("bus", "walk"))
    sampler = streamsim.StreamSampler(pilot=streamsim.fit(pilot, **options), size=3000, **options)
    fit, full = sampler.update(rows).result(), streamsim.fit(rows, **options)
    assert fit.converged and fit.classes == full.classes and distance(fit, full) < 0.5


def test_labels_bring_the_classes(trips, whole):
    options = {"formula": "y ~ a + b + town", "pilot": 400, "size": 1500, **MODEL}
    fit = streamsim.fit(trips, labels=trips["mode"].to_numpy().take, **options)
    assert fit.converged and fit.classes == whole.classes
    assert (np.abs(fit.coef - whole.coef) < 4 * fit.se).all()
    numbers = np.unique(trips["mode"], return_inverse=True)[1] * 5
    fit = streamsim.fit(trips, labels=numbers.take, reference="y=10", **options)
    assert fit.classes == [10, 0, 5, 15]


def test_dask_gives_the_fit_of_one_machine(trips):
    rows = trips.assign(mode=np.unique(trips["mode"], return_inverse=True)[1]).sort_values("mode")
    rows, options = rows.reset_index(drop=True), SAMPLED | {"y": "mode", "x": "a,b"}
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        fit = streamsim.fit(dask.dataframe.from_pandas(rows, 3), client=client, **options)
    assert_allclose(fit.coef, streamsim.fit(rows, **options).coef)


@pytest.mark.parametrize("model", ["logistic", "multinomial"])
def test_a_class_of_one_row_has_about_its_classical_errors(model):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(5_000, 1)), random.integers(0, 2, 5_000) * (model != "logistic")
    y[0] = 2
    default, classical = (
        streamsim.fit(x, y, model=model, errors=e) for e in ("robust", "classical")
    )
    np.testing.assert_allclose(default.se, classical.se, rtol=0.1)


def test_a_class_with_a_few_labels_is_not_converged():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(50_000, 1)), random.integers(0, 2, 50_000)
    y[::1000] = 2
    result = streamsim.fit(x, labels=y.take, model="multinomial", size=1_500, seed=1)
    assert "of the labels" in result.problem


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_prediction_replaces_an_earlier_one(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    streamsim.simulate("data.h5", "d4", 500)
    streamsim.fit("data.h5", formula="I(x0 + x1) ~ x4", model="multinomial").save("model.json")
    for more in (["--interval", "--index"], [], []):
        assert main(["predict", "model.json", "data.h5", "--out", name, *more]) == 0


@pytest.mark.parametrize("number", [8, 23])
def test_a_rare_class_does_not_make_a_right_unchecked_fit_doubtful(number):
    assert [v.outcome for v in try_table(number, ["quick", "stream"])] == ["right", "right"]
