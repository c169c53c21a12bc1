"""Tweedie, negative binomial, probit, trials and proportions on each route, against statsmodels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import streamsim
from bench.trial import try_table
from streamsim import StreamsimError
from streamsim.compiled.warmup import every_kernel
from streamsim.passes.warmup import kernels_of

ROWS = 21_000
SAMPLED = {"pilot": 1500, "size": 4000}
PROBIT = sm.families.Binomial(sm.families.links.Probit())
CASES = {
    "tweedie": {"model": "tweedie", "y": "cost", "power": 1.7, "exposure": "years"},
    "negative-binomial": {"model": "negative-binomial", "y": "claims", "exposure": "years"},
    "probit": {"model": "probit", "y": "event", "offset": "years"},
    "trials": {"model": "logistic", "y": "hits", "trials": "tries"},
    "proportions": {"model": "probit", "y": "share"},
}
each_case = pytest.mark.parametrize("case", CASES)


@cache
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, 2)), columns=["a", "b"])
    frame["g"], frame["years"] = random.integers(0, 36, ROWS), random.uniform(0.2, 1, ROWS)
    frame["w"], frame["tries"] = random.uniform(0.5, 2, ROWS), random.integers(1, 30, ROWS)
    # No model here has the square, so that α and the slopes depend on each other.
    eta = 0.5 * frame.a - 0.3 * frame.b + 0.1 * frame.a**2 + 0.2 * np.sin(frame.g) - 0.3
    frame["claims"] = random.poisson(frame.years * np.exp(eta) * random.gamma(2, 0.5, ROWS))
    frame["cost"] = random.gamma(2 * frame.claims, 300)
    frame["event"] = 1 * (random.normal(size=ROWS) < eta + frame.years)
    frame["hits"] = random.binomial(frame.tries, 1 / (1 + np.exp(-eta)))
    return frame.assign(share=frame.hits / frame.tries)


def fit(case, frame=None, **options):
    frame, x = table() if frame is None else frame, {} if "formula" in options else {"x": "a,b"}
    return streamsim.fit(frame, **x | CASES[case] | {"seed": 1, "threads": 1} | options)


@cache
def twin(case, levels=False, alpha=None, weighted=False, errors="HC0"):
    frame, weights = table(), table().w if weighted else np.ones(ROWS)
    x = frame[["a", "b"]].assign(one=1.0)
    if levels:
        x = x.join(pd.get_dummies(frame.g, drop_first=True, dtype=float))
    if case == "negative-binomial" and alpha is None:
        model = sm.NegativeBinomial(frame.claims, x, exposure=frame.years)
        start = np.r_[0.5, -0.3, np.zeros(x.shape[1] - 2), 0.5]
        return model.fit(start, "newton", disp=0, tol=1e-12, cov_type=errors)
    y, family, more = {
        "tweedie": ("cost", sm.families.Tweedie(var_power=1.7), {"exposure": frame.years}),
        "negative-binomial": (
            "claims",
            sm.families.NegativeBinomial(alpha=alpha or 1),
            {"exposure": frame.years},
        ),
        "probit": ("event", PROBIT, {"offset": frame.years}),
        "trials": ("share", sm.families.Binomial(), {}),
        "proportions": ("share", PROBIT, {}),
    }[case]
    weights = weights * (frame.tries if case == "trials" else 1)
    model = sm.GLM(frame[y], x, family, var_weights=weights, **more)
    scale = "X2" if case == "proportions" and errors == "nonrobust" else None
    return model.fit(tol=1e-13, cov_type=errors, scale=scale)


def misses(result, reference):
    return np.abs(result.coef[:2] - reference.params.values[:2]) / reference.bse.values[:2]


@each_case
@pytest.mark.parametrize("route", ["sampled", "whole", "levels"])
def test_exact_is_the_maximum_likelihood_fit(case, route):
    sizes = {"sampled": SAMPLED, "whole": {"size": ROWS}, "levels": {"categorical": "g"}}[route]
    result = fit(case, exact=True, errors="hc0", **sizes)
    reference = twin(case, route == "levels")
    assert result.converged and (result.rounds > 0) == (route == "sampled")
    assert_allclose(result.coef[:2], reference.params.values[:2], rtol=1e-6)
    if result.alpha:
        assert_allclose(result.alpha, reference.params["alpha"], rtol=1e-6)
        assert_allclose(result.alpha_se, reference.bse["alpha"], rtol=0.02)
        reference = twin(case, route == "levels", result.alpha)
    assert_allclose(result.se[:2], reference.bse.values[:2], rtol=1e-5)
    assert_allclose(result.deviance, reference.deviance, rtol=1e-8)


@each_case
@pytest.mark.parametrize("levels", [False, True])
def test_the_default_is_close_to_it(case, levels):
    result, reference = fit(case, **{"categorical": "g"} if levels else SAMPLED), twin(case, levels)
    assert result.converged and result.checks and misses(result, reference).max() < 0.15
    if result.alpha:
        assert abs(result.alpha - reference.params["alpha"]) < 0.06 * result.alpha_se


@each_case
def test_weights_and_classical_errors(case):
    result = fit(case, weights="w", errors="classical", exact=True, **SAMPLED)
    reference = twin(case, False, result.alpha, True, "nonrobust")
    assert_allclose(result.coef, reference.params.values[:2], rtol=1e-6)
    assert_allclose(result.se, reference.bse.values[:2], rtol=1e-5)
    assert_allclose(result.deviance, reference.deviance, rtol=1e-8)


@each_case
def test_a_stream_and_its_stored_sample(case, tmp_path):
    sampler = streamsim.StreamSampler(x="a,b", seed=1, threads=1, **CASES[case], **SAMPLED)
    for start in range(0, ROWS, 8000):
        sampler.update(table()[start : start + 8000])
        sampler.save(tmp_path / "state.h5")
        sampler = streamsim.StreamSampler.load(tmp_path / "state.h5")
    result, reference = sampler.result(), twin(case)
    assert result.converged and misses(result, reference).max() < 2
    if result.alpha:
        assert abs(result.alpha - reference.params["alpha"]) < 3 * result.alpha_se
    sampler.sample().save(tmp_path / "sample.h5")
    assert_allclose(streamsim.fit(tmp_path / "sample.h5").coef, result.coef, rtol=1e-6)
    narrower = streamsim.fit(tmp_path / "sample.h5", drop="b")
    assert abs(narrower.coef[0] - fit(case, x="a").coef[0]) < 4 * narrower.se[0]


@each_case
def test_streams_and_samples_of_short_rows(case):
    options, reference = {"categorical": "g", **SAMPLED}, twin(case, True)
    sampler = streamsim.StreamSampler(x="a,b", seed=1, threads=1, **CASES[case], **options)
    for result in (sampler.update(table()).result(), fit(case, **options)):
        assert result.converged and misses(result, reference).max() < 2
        if result.alpha:
            assert abs(result.alpha - reference.params["alpha"]) < 3 * result.alpha_se < 0.2


@each_case
def test_stored_samples_and_models(case, tmp_path):
    options = CASES[case] | SAMPLED | {"x": "a,b", "weights": "w", "seed": 1}
    streamsim.sample(table(), out=tmp_path / "sample.h5", **options)
    result, direct = streamsim.fit(tmp_path / "sample.h5"), fit(case, **options)
    assert_allclose([result.coef, result.se], [direct.coef, direct.se])
    narrower = streamsim.fit(tmp_path / "sample.h5", drop="b")
    assert abs(narrower.coef[0] - fit(case, x="a", weights="w").coef[0]) < 4 * narrower.se[0]
    result.save(tmp_path / "model.json")
    loaded = streamsim.load(tmp_path / "model.json")
    assert loaded.summary() == result.summary() and loaded.alpha == direct.alpha
    expected = twin(case, False, result.alpha, True).fittedvalues
    assert_allclose(loaded.predict(table()[["a", "b", "years"]]), expected, rtol=0.01)


@each_case
def test_a_smooth_finds_the_square(case):
    result = fit(case, formula=f"{CASES[case]['y']} ~ s(a) + b")
    low, middle, high = result.smooth("s(a)", [-2, 0, 2]).value
    bend = 0.8 * (0.6 if case == "proportions" else 1)
    assert result.converged and abs(low - 2 * middle + high - bend) < 0.2
    assert result.alpha is None or abs(result.alpha - 0.5) < 0.08


@pytest.mark.parametrize("case", [case for case in CASES if case != "trials"])
def test_labels(case):
    y = table()[CASES[case]["y"]].to_numpy()
    result = fit(case, y=None, labels=lambda rows: y[rows], pilot=500, size=2000)
    assert (np.abs(result.coef - twin(case).params.values[:2]) < 3.5 * result.se).all()


@each_case
@pytest.mark.parametrize("sizes", [{}, SAMPLED], ids=["short rows", "sampled"])
def test_a_level_of_zeros_is_named(case, sizes):
    frame, y = table().copy(), CASES[case]["y"]
    frame["g"] %= 8 if sizes else 36
    frame.loc[frame.g == 3, y] = 0
    result = fit(case, frame, categorical="g", reference="g=0", **sizes)
    assert not result.converged and 'separation by "g[3]"' in result.problem


@pytest.mark.parametrize("options", [{"model": "probit"}, {"trials": "tries"}])
def test_complete_separation_is_named(options):
    frame = table().assign(y=lambda t: (t.a > 0.3) * (t.tries if "trials" in options else 1))
    result = streamsim.fit(frame[:3000], "y", x="a,b", **{"model": "logistic"} | options)
    assert not result.converged and 'separation by "a"' in result.problem


def test_rows_without_trials_are_dropped():
    frame = table().astype({"tries": float})
    frame.loc[:3, ["hits", "tries"]] = [[0, 0], [5, np.nan], [5, np.inf], [0, 0]]
    result = fit("trials", frame, **SAMPLED)
    assert (result.rows, result.missing) == (ROWS - 4, {"tries": 4})


def test_a_smooth_that_parts_rows_of_many_trials_is_named():
    frame = table().assign(tries=1e6, hits=1e6 * (table().a > 0.3))
    assert "perfect separation" in fit("trials", frame[:3000], formula="hits ~ s(a)").problem


@pytest.mark.parametrize("usual", [(0, 1), (0, 0.5)])
@pytest.mark.parametrize("route", [SAMPLED, SAMPLED | {"quick": True}, {"categorical": "g"}])
def test_one_further_value_makes_proportions_whichever_rows_the_pilot_sees(usual, route):
    frame = table().assign(y=np.take(usual, table().event).astype(float))
    options = {"x": "a,b", "model": "logistic", "seed": 1} | route
    classes = streamsim.fit(frame, "y", **options)
    assert classes.event == usual[1]
    assert_allclose(classes.coef, streamsim.fit(frame, "event", **options).coef)
    frame.loc[12_345, "y"] = 0.75
    result = streamsim.fit(frame, "y", **options)
    reference = sm.GLM(frame.y, frame[["a", "b"]].assign(one=1), sm.families.Binomial()).fit()
    assert result.event is None and result.rows == ROWS
    assert_allclose(result.coef[:2], reference.params[:2], atol=0.03)


def test_a_stream_turns_to_proportions_when_they_come(tmp_path):
    frame = table().assign(y=0.5 * table().event)
    frame.loc[ROWS - 1, "y"] = 1.0
    sampler = streamsim.StreamSampler("logistic", y="y", x="a,b", seed=1, **SAMPLED)
    assert sampler.update(frame[:-1]).result().event == 0.5
    result, whole = (
        sampler.update(frame[-1:]).result(),
        fit("proportions", frame, y="y", model="logistic"),
    )
    assert result.event is None and (np.abs(result.coef - whole.coef) < 2 * result.se).all()
    sampler.sample().save(tmp_path / "sample.h5")
    assert_allclose(streamsim.fit(tmp_path / "sample.h5").coef, result.coef, rtol=1e-6)


@pytest.mark.parametrize("levels", [2, 36])
def test_a_single_row_has_the_noise_of_its_own_trials(levels):
    frame = table().assign(g=table().g % levels, tries=100 * table().tries)
    frame["hits"] = np.random.default_rng(0).binomial(frame.tries, 0.5)
    frame.loc[0, ["g", "hits", "tries"]] = 99, 2, 4
    result = fit("trials", frame, categorical="g")
    assert result.se[result.columns.index("g[99]")] == pytest.approx(1, rel=0.05)  # 1/√(4·¼)
    assert result.dispersion == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("route", [SAMPLED, {"size": ROWS}, {"categorical": "g"}])
def test_counts_without_overdispersion_get_the_poisson_fit(route):
    frame = table().assign(claims=table().event + (table().b > 0))
    result = fit("negative-binomial", frame, exact=True, **route)
    assert result.converged and result.alpha == 0 and "not overdispersed" in result.summary()
    poisson = fit("negative-binomial", frame, exact=True, model="poisson", **route)
    assert_allclose([result.coef, result.se], [poisson.coef, poisson.se], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("case", "column", "value", "message"),
    [
        ("tweedie", "cost", -2.5, "Tweedie response cannot be negative, but this has -2.5"),
        ("negative-binomial", "claims", -1, "cannot be negative, but this has -1"),
        ("probit", "event", 2, "probit response has two values, but this has 0, 1, 2"),
        ("proportions", "share", 1.25, "between 0 and 1, but this has 1.25"),
        ("trials", "hits", 77, "row 12345 has 77 successes in"),
        ("trials", "tries", -3, "negative number of trials, -3, in row 12345"),
    ],
)
@pytest.mark.parametrize("route", [SAMPLED, {"categorical": "g"}])
def test_a_value_outside_the_range_is_named(case, column, value, message, route):
    frame = table().copy()
    frame.loc[12_345, column] = value
    with pytest.raises(StreamsimError, match=message):
        fit(case, frame, **route)


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("tweedie", {"power": 2}, "power lies between 1"),
        ("tweedie", {"model": "gamma"}, "power belongs to tweedie"),
        ("trials", {"model": "poisson"}, "--trials belongs to logistic and probit"),
        ("trials", {"y": None, "labels": np.ones_like}, "labels take no --trials"),
        ("probit", {"exposure": "years"}, "--exposure needs a log link"),
    ],
)
def test_what_cannot_work_is_refused(case, options, message):
    with pytest.raises(StreamsimError, match=message):
        fit(case, **options)


def test_a_far_row_that_holds_a_probit_on_one_side_is_seen():
    """In this table it does so only in the stream's sample."""
    sampled, streamed = try_table(1069, ("sampled", "stream"))
    assert sampled.outcome == "right" and streamed.outcome in ("right", "unconverged")


def test_warmup_leaves_these_families_until_it_is_asked():
    assert kernels_of("poisson") <= every_kernel()
    assert kernels_of("tweedie") and not kernels_of("tweedie") & every_kernel()


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ index(a, b)"},
        {"formula": "y ~ a + b", "l1_ratio": 1},
        {"formula": "y ~ a + b", "l1_ratio": 0.5, "lambda_": 1e-4},
    ],
)
def test_every_solver_estimates_the_negative_binomials_dispersion(options):
    random = np.random.default_rng(0)
    table = dict(zip("ab", random.normal(size=(2, 20_000)), strict=True))
    table["y"] = random.poisson(np.exp(1 + 0.4 * table["a"]) * random.gamma(4, 1 / 4, 20_000))
    plain = streamsim.fit(table, formula="y ~ a + b", model="negative-binomial")
    result = streamsim.fit(table, model="negative-binomial", size=4_000, seed=1, **options)
    assert result.converged
    assert abs(result.alpha - plain.alpha) < 0.2 * plain.alpha_se


@pytest.mark.parametrize("formula", ["y ~ a", "y ~ a + C(g)"])
def test_a_fill_value_that_drowns_its_column_is_named(formula):
    """The row is predicted perfectly at the true slope, but no step in such a unit gets there."""
    random = np.random.default_rng(0)
    table = {"a": random.normal(size=30_000), "g": random.integers(0, 40, 30_000)}
    table["y"] = random.poisson(np.exp(-0.3 * table["a"]))
    table["a"][5], table["y"][5] = 1e30, 0
    assert "--missing" in streamsim.fit(table, formula=formula, model="poisson", seed=1).problem
