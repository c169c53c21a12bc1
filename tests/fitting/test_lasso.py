import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, lasso_path
from streamsim_cli.main import main

import streamsim
from bench.lasso_reference import Problem, Yardstick, elastic_net
from bench.lasso_trial import try_table
from streamsim import StreamsimError
from streamsim.interface.options import MODELS

SAMPLED = {"pilot": 1500, "size": 3000, "seed": 1, "threads": 1}
RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(20_000, 8)) + RANDOM.normal(size=(20_000, 1))) * np.arange(1, 9) + 5
U = (X[:, :4] - 5) @ [0.5, -0.15, 0.03, 0.005]
WEIGHTS, OFFSET = RANDOM.uniform(0.5, 2, len(U)), RANDOM.normal(0, 0.3, len(U))
Y = {
    "linear": U + RANDOM.normal(size=len(U)),
    "logistic": 1.0 * (RANDOM.logistic(size=len(U)) < U),
    "poisson": 1.0 * RANDOM.poisson(np.exp(U)),
    "gamma": np.exp(U) * RANDOM.gamma(2, 0.5, len(U)),
}


def lasso(x, y, model="linear", **options):
    model = "lasso" if model == "linear" else model
    result = streamsim.fit(x, y, model=model, **{"l1_ratio": 1, "threads": 1} | options)
    assert result.converged
    return result


def scikit(x, y, strength, ratio=1.0, weights=None, intercept=True):
    spread = np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights))
    fit = ElasticNet(strength, l1_ratio=ratio, tol=1e-13, max_iter=10**5, fit_intercept=intercept)
    fit.fit(x / spread, y, sample_weight=weights)
    return fit.coef_ / spread, fit.intercept_


def reference(model, x, y, strength, ratio=1.0, weights=None, offset=None):
    ones = np.ones(len(y))
    roles = ones if weights is None else weights, 0 * ones if offset is None else offset
    z, _, spread = (problem := Problem(model, x, y, *roles)).standardised()
    return elastic_net(problem, z, strength, ratio, np.zeros(z.shape[1]))[1:] / spread


@pytest.mark.parametrize("ratio", [1, 0.3])
def test_exact_is_scikit_learn_at_the_same_lambda(ratio):
    roles = {"weights": WEIGHTS, "offset": OFFSET}
    result = lasso(X, Y["linear"], l1_ratio=ratio, lambda_=0.03, exact=True, **roles, **SAMPLED)
    coef, intercept = scikit(X, Y["linear"] - OFFSET, 0.03, ratio, WEIGHTS)
    assert_allclose([*result.coef, result.intercept], [*coef, intercept], atol=1e-8)
    assert_array_equal(result.coef == 0, coef == 0)
    assert (coef == 0).any() and result.path is None


@pytest.mark.parametrize("model", ["logistic", "poisson", "gamma"])
def test_exact_glms_meet_the_conditions_of_an_optimum(model):
    roles = {"weights": WEIGHTS, "offset": OFFSET}
    result = lasso(X, Y[model], model, l1_ratio=0.6, lambda_=0.02, exact=True, **roles, **SAMPLED)
    families = (
        sm.families.Binomial(),
        sm.families.Poisson(),
        sm.families.Gamma(sm.families.links.Log()),
    )
    family = families[list(Y).index(model) - 1]
    glm = sm.GLM(Y[model], sm.add_constant(X), family, OFFSET, var_weights=WEIGHTS)
    score = glm.score(np.r_[result.intercept, result.coef], scale=1) / WEIGHTS.sum()
    spread = np.sqrt(np.cov(X.T, aweights=WEIGHTS, ddof=0).diagonal())
    pull, kept = score[1:] / spread - 0.02 * 0.4 * result.coef * spread, result.coef != 0
    assert_allclose([score[0], *pull[kept]], [0, *0.012 * np.sign(result.coef[kept])], atol=1e-8)
    assert np.abs(pull[~kept]).max() < 0.012


@pytest.mark.parametrize("model", Y)
def test_a_sample_finds_the_tables_lambda_and_columns(model):
    whole, result = lasso(X, Y[model], model), lasso(X, Y[model], model, **SAMPLED)
    assert whole.exact and result.rounds and result.lambda_ == whole.lambda_
    assert_array_equal(result.coef != 0, whole.coef != 0)
    assert_allclose(result.coef, reference(model, X, Y[model], result.lambda_), atol=2e-5)
    assert result.coef[:3].all() and not result.coef[4:].all()
    assert not result.path["coef"][0].any() and result.path["coef"][1].any()
    for k in (5, 20):
        expected = reference(model, X, Y[model], result.path["lambda"][k])
        assert_allclose(result.path["coef"][k], expected, atol=0.03)


def test_the_path_is_scikit_learns_and_its_least_bic_is_chosen():
    result, y, rows = lasso(X, Y["linear"], **SAMPLED), Y["linear"], len(X)
    path, z = result.path, (X - X.mean(axis=0)) / X.std(axis=0)
    slopes = lasso_path(z, y - y.mean(), alphas=path["lambda"], tol=1e-12)[1].T
    assert_allclose(path["coef"], slopes / X.std(axis=0), atol=1e-7)
    squares = np.square(y - path["intercept"][:, None] - path["coef"] @ X.T).sum(axis=1)
    assert_allclose(path["deviance"], squares)
    bic = rows * np.log(squares) + np.log(rows) * np.count_nonzero(slopes, axis=1)
    assert path["lambda"][bic.argmin()] == result.lambda_
    assert_allclose(path["bic"], bic - bic.min(), atol=0.1)


def test_a_close_call_is_not_left_to_the_sample(simulate):
    """Two λ lie 0.3 apart in BIC, and each looks the better from its own fit."""
    x, y, _ = simulate("logistic", 300_000, 1, 30)
    assert lasso(x, y, "logistic", seed=1).lambda_ == pytest.approx(10**-3.2)


def test_noise_keeps_no_column():
    result = lasso(X[:3000], OFFSET[:3000])
    assert not result.coef.any() and result.lambda_ == result.path["lambda"][0]


def test_a_large_lambda_is_held_to_the_unpenalised_fits_errors():
    y, ones = Y["linear"] + 1e5 * U, np.ones(len(U))
    result = lasso(X, y, lambda_=5000, pilot=5000, size=10_000, seed=1)
    gap = Yardstick(Problem("linear", X, y, ones, 0 * ones)).gap(
        result.intercept, result.coef, 5000, 1
    )
    assert gap.distance < 1e-3


def test_the_check_lets_in_a_column_that_the_sample_never_saw():
    flag = 1.0 * (np.arange(len(U)) == 7)
    x, y = np.c_[X, flag], Y["linear"] + 30 * flag
    result = lasso(x, y, lambda_=0.02, criterion="uniform", **SAMPLED)
    assert_allclose(result.coef, scikit(x, y, 0.02)[0], atol=1e-4)
    assert result.coef[-1] > 20


def test_ratio_zero_is_the_ridge_and_lambda_zero_no_penalty():
    x, y = X[:2000], Y["logistic"][:2000]
    ridge = streamsim.fit(x, y, model="logistic", lambda_=0.1)
    assert_array_equal(lasso(x, y, "logistic", l1_ratio=0, lambda_=0.1).se, ridge.se)
    assert_allclose(lasso(x, y, "logistic", l1_ratio=1e-6, lambda_=0.1).coef, ridge.coef, atol=1e-5)
    assert_allclose(lasso(x, y, lambda_=0).se, streamsim.fit(x, y, model="linear").se)


def test_dependent_columns_are_the_penaltys_to_decide():
    x, y = np.c_[X[:, 0], X, X[:, 0] - X[:, 1] / 2, np.ones(len(X))], Y["linear"]
    result = lasso(x, y, lambda_=0.01, exact=True, **SAMPLED)
    assert result.coef[1] == 0 and result.left_out == {"x10": "constant"}
    assert_allclose(np.delete(result.coef, [1, 10]), scikit(x[:, 1:-1], y, 0.01)[0], atol=1e-7)
    assert result.coef[9] > 0.1
    shared = lasso(x, y, lambda_=0.01, l1_ratio=0.5, exact=True, **SAMPLED).coef
    assert shared[0] == pytest.approx(shared[1], abs=1e-7) and shared[0] > 0.05


def test_more_columns_than_rows():
    random = np.random.default_rng(2)
    x = random.normal(size=(60, 150))
    y = x[:, :3] @ [2, -2, 1.5] + 0.5 * random.normal(size=60)
    result = lasso(x, y)
    assert result.coef[:3].all() and np.count_nonzero(result.coef) < 10
    assert result.path["df"].max() <= 30
    assert_allclose(result.coef, scikit(x, y, result.lambda_)[0], atol=1e-7)
    assert_allclose(lasso(x, y, lambda_=0.01).coef, scikit(x, y, 0.01)[0], atol=1e-6)


def test_separated_responses_have_a_fit():
    y = 1.0 * (X[:, 0] > 5)
    result = lasso(X, y, "logistic", lambda_=0.003, exact=True, **SAMPLED)
    assert_allclose(result.coef, reference("logistic", X, y, 0.003), atol=1e-6)
    assert ((lasso(X[:400], y[:400], "logistic").predict(X) > 0.5) == y).mean() > 0.98


@pytest.mark.parametrize("model", ["linear", "poisson"])
def test_a_large_category_is_summed(model):
    random = np.random.default_rng(3)
    level = np.minimum(random.geometric(0.12, 6000), 45)
    mean = 0.5 * U[:6000] + 0.8 * (level % 9 == 2)
    y = mean + random.normal(size=6000) if model == "linear" else random.poisson(np.exp(mean))
    frame = pd.DataFrame({"a": X[:6000, 0], "g": level, "y": y * (level != 30) * 1.0})
    result = lasso(frame, None, model, formula="y ~ a + C(g) + I(2 * a)", exact=True)
    assert result.checks and not result.rounds and result.coef[-1] == 0
    x = np.c_[frame.a, *(level == int(name[2:-1]) for name in result.columns[1:-1])]
    for strength, coef, error in [
        (result.lambda_, result.coef, 1e-7),
        (result.path["lambda"][8], result.path["coef"][8], 0.02),
    ]:
        assert_allclose(coef[:-1], reference(model, x, frame.y.to_numpy(), strength), atol=error)
    assert result.path["bic"].min() == pytest.approx(0, abs=1e-6)


def test_without_an_intercept():
    frame = {"a": X[:, 0], "b": X[:, 5], "y": Y["linear"] + 3}
    result = lasso(frame, None, formula="y ~ a + b - 1", lambda_=0.05, exact=True, **SAMPLED)
    assert_allclose(result.coef, scikit(X[:, [0, 5]], frame["y"], 0.05, intercept=False)[0], 1e-7)


@pytest.mark.parametrize(
    ("number", "routes"), [(16, "sampled"), (78, "default sampled"), (115, "default")]
)
def test_messy_tables(number, routes):
    """A column that the sample lacks; two λ that favour each other; a level thrown far out."""
    outcomes = try_table(number, routes.split())
    assert [one for one in outcomes if one.problem or one.is_wrong] == []
    assert len({one.strength for one in outcomes}) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_is_stored_plotted_and_predicted_from_without_errors(write_xy, tmp_path, capsys):
    path, model = write_xy(X[:3000], Y["logistic"][:3000]), tmp_path / "model.json"
    options = ["--model", "logistic", "--l1-ratio", "1", "--out", str(model), "--json"]
    main(["fit", str(path), *options])
    printed, result = json.loads(capsys.readouterr().out), streamsim.load(model)
    assert set(printed["se"]) == {None} and printed["intercept_se"] is None
    assert printed == result.to_dict() and printed["lambda"] in printed["path"]["lambda"]
    assert_allclose(result.predict(X), 1 / (1 + np.exp(-result.intercept - X @ result.coef)))
    assert "(chosen)" in result.summary() and "95%" not in result.summary()
    assert "Path" in [axes.get_title() for axes in result.plot().axes]
    for ask in (result.conf_int, lambda: result.covariance):
        with pytest.raises(StreamsimError, match="a lasso has no standard errors"):
            ask()
    with pytest.raises(StreamsimError, match="a lasso has no standard errors"):
        result.predict_columns(X, level=0.9)


def test_a_stored_sample_gives_the_same_fit_and_unchecked_others(tmp_path):
    path = tmp_path / "sample.h5"
    streamsim.sample(X, Y["linear"], out=path, model="lasso", l1_ratio=0.8, **SAMPLED)
    again, first = streamsim.fit(path), lasso(X, Y["linear"], l1_ratio=0.8, **SAMPLED)
    assert_array_equal(again.coef, first.coef)
    assert_allclose(again.path["coef"], first.path["coef"])
    other = streamsim.fit(path, lambda_=0.03)
    assert_allclose(other.coef, scikit(X, Y["linear"], 0.03, 0.8)[0], atol=0.003)
    assert "Not checked" in other.summary()
    assert streamsim.fit(path, x="x0,x1,x5").path["bic"].min() == pytest.approx(0, abs=1e-6)


def test_on_dask(write_xy):
    from distributed import Client, LocalCluster

    path = write_xy(X, Y["poisson"])
    local = {"host": "127.0.0.1", "protocol": "tcp://", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(processes=False, n_workers=1, dashboard_address=None, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        result = lasso(path, None, "poisson", client=client, **SAMPLED)
    assert_allclose(result.coef, lasso(X, Y["poisson"], "poisson", **SAMPLED).coef, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ s(a)"}, "a lasso takes no smooths"),
        ({"formula": "y ~ index(a)"}, "a lasso takes no index"),
        ({"model": "sim", "l1_ratio": 1}, "l1_ratio belongs to lasso, logistic"),
        ({"model": "multinomial", "l1_ratio": 1}, "l1_ratio belongs to .* not to multinomial"),
        ({"l1_ratio": 1.5}, "l1_ratio must be a number from 0 to 1"),
        ({"l1_ratio": 1e-300}, "an l1_ratio is 0, or"),
        ({"criterion": "response-free"}, "a lasso checks its zeros"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(StreamsimError, match=message):
        streamsim.fit({"a": U, "y": U}, "y", **{"model": "lasso"} | options)


def test_streams_and_select_are_refused():
    with pytest.raises(StreamsimError, match=r"a lasso .* stream"):
        streamsim.StreamSampler("logistic", l1_ratio=1)
    with pytest.raises(StreamsimError, match="a lasso checks its zeros"):
        streamsim.select(X, size=100, model="lasso")


def test_every_glm_takes_a_ratio():
    glms = [parts for parts in MODELS.values() if parts.solver == "glm"]
    assert all("l1_ratio" in parts.takes for parts in glms)


def test_a_long_descent_on_short_rows_leaves_time_to_choose_lambda():
    random, rows, shares = np.random.default_rng(102), 40_000, 1 / np.arange(1, 41)
    table = {"x": random.normal(size=rows), "v": random.lognormal(0, 2, rows)}
    table["g"] = random.choice(40, rows, p=shares / shares.sum())
    eta = 1.2 * table["x"] + 0.3 * np.log(table["v"]) + random.normal(size=40)[table["g"]]
    table["y"] = random.poisson(np.exp(eta) * random.exponential(size=rows))
    for seed in range(3):
        fit = streamsim.fit(
            table, formula="y ~ x + v + C(g)", model="poisson", l1_ratio=1, seed=seed
        )
        assert fit.path["bic"].min() > -10
