"""The single index under a family, and beside smooths: against the truth and a plain fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import streamsim
from bench.index_families import BETA, FORMULA, plain_fit, simulated
from bench.index_trial import index_table, try_table
from streamsim.models.families.poisson import Poisson
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.smoothing import Smoother
from streamsim.models.index.standard import Gap, Spread, standardised
from streamsim.models.index.starts import Starts
from streamsim.models.index.sweep import NO_HINTS, Reader
from streamsim.models.moments import Scaling
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import NotDefinite

SMALL = {"pilot": 2_000, "size": 5_000, "seed": 1, "threads": 1}


def misses(result, truth=BETA):
    own = result.coef[: len(truth)]
    return np.abs(own - np.sign(own @ truth) * truth) / result.se[: len(truth)]


@pytest.mark.parametrize(
    "design", ["logistic, valley", "logistic, no events below", "poisson, bump"]
)
def test_a_sample_finds_the_direction_of_a_plain_full_fit(design):
    table, options, mean = simulated(design, 20_000, 0)
    result = streamsim.fit(table, **options, **SMALL)
    assert result.converged and result.checks and misses(result).max() < 3.5
    assert misses(result, plain_fit(table, options["model"])).max() < 0.5
    prediction = result.predict(table)
    assert prediction.min() >= 0 and np.sqrt(np.mean((prediction - mean) ** 2)) < 0.05 * mean.std()
    assert prediction.mean() == pytest.approx(table["y"].mean(), rel=1e-3)


def test_effects_are_on_the_scale_of_the_response_and_are_stored(tmp_path):
    random, count = np.random.default_rng(0), 15_000
    x = np.column_stack([random.normal(size=(count, 2)), random.random((count, 2)) < 0.4])
    table = dict(zip("azgh", x.T, strict=True))

    def mean(a, z, g, h):
        return expit(2 * np.tanh(a + 0.7 * g) + 0.5 * z - h)

    table["y"] = 1.0 * (random.random(count) < mean(**table))
    result = streamsim.fit(table, formula="y ~ index(a, g) + z + h", model="logistic", **SMALL)
    at, truth = dict(zip("azgh", x.T, strict=True)), []
    for name in "agzh":
        low, high = (0, 1) if name in "gh" else (at[name], at[name] + 1e-5)
        truth += [np.mean((mean(**at | {name: high}) - mean(**at | {name: low})) / (high - low))]
    assert np.abs((result.effects - truth) / result.effects_se).max() < 3
    assert_allclose((result.effects / result.effects_se)[2:], (result.coef / result.se)[2:], 0.1)
    result.save(tmp_path / "model.json")
    loaded = streamsim.load(tmp_path / "model.json")
    assert_allclose(loaded.predict(table), result.predict(table))
    assert "on a single index" in loaded.summary() and "odds ratio" not in loaded.summary()


@pytest.mark.parametrize("cause", ["the index", '"g"'])
def test_separation_is_not_converged(cause):
    random = np.random.default_rng(0)
    a, b, g = *random.normal(size=(2, 2000)), 1.0 * (np.arange(2000) < 30)
    y = a > b if cause == "the index" else (a - b > random.logistic(size=2000)) & (g == 0)
    table = {"a": a, "b": b, "g": g, "y": 1.0 * y}
    result = streamsim.fit(table, formula="y ~ index(a, b) + g", model="logistic")
    assert f"perfect separation by {cause}" in result.problem


def test_a_stored_sample_and_a_sorted_stream_keep_the_family_and_the_index(tmp_path):
    table, options, _ = simulated("logistic, valley", 20_000, 1)
    drawn = streamsim.sample(table, out=tmp_path / "sample.h5", **options, **SMALL)
    assert len(drawn.y) < 6000
    order = np.argsort(table["y"])
    sampler = streamsim.StreamSampler(**options, **SMALL)
    for part in np.split(order, 4):
        sampler.update({name: column[part] for name, column in table.items()})
    for result in (streamsim.fit(tmp_path / "sample.h5"), sampler.result()):
        assert result.converged and result.model == "logistic" and misses(result).max() < 3.5


@pytest.mark.parametrize("model", ["linear", "poisson"])
def test_each_smooth_beside_an_index_has_its_own_freedom(model, tmp_path):
    table, _, _ = simulated("poisson, bump", 12_000, 0)
    random, u = np.random.default_rng(1), BETA @ [table[name] for name in "abcd"]
    t, w = table["t"], table["w"] = random.uniform(-2, 2, (2, len(u)))
    eta = 1 - u * u / 2 + np.sin(2 * t) + 0.2 * w
    table["y"] = (
        eta + random.normal(size=len(u)) if model == "linear" else 1.0 * random.poisson(np.exp(eta))
    )
    smooths = "+ s(t, k=12) + s(w, k=8)"
    formula = FORMULA.replace("+ z", smooths)
    streamsim.fit(table, formula=formula, model=model, **SMALL).save(tmp_path / "model.json")
    result, at = streamsim.load(tmp_path / "model.json"), np.linspace(-2, 2, 41)
    assert result.converged and misses(result).max() < 3.5
    wavy, straight = (one["edf"] for one in result.smooths)
    assert wavy > 6 and straight < 3.5
    table["link"] = 1 - u * u / 2  # an additive model that is told the link
    told = streamsim.fit(table, formula=f"y ~ offset(link) {smooths}", model=model)
    ours, theirs = (fit.smooth("s(t)", at) for fit in (result, told))
    assert_allclose(ours.upper - ours.lower, theirs.upper - theirs.lower, rtol=0.05)
    assert np.abs((ours.value - theirs.value) / (theirs.upper - theirs.lower)).max() < 0.1
    assert "The link" in result.summary() and "s(w):" in result.summary()


@pytest.mark.parametrize(
    ("number", "model", "route"),
    [
        pytest.param(42, "gamma", "sampled", id="a bump, which least squares copies for a level"),
        pytest.param(27, "poisson", "sampled", id="a loose flag in tiny units"),
        pytest.param(3, "poisson", "sampled", id="a code in one of two near-collinear columns"),
        pytest.param(17, "logistic", "stream", id="a rare level before the first event"),
        pytest.param(38, "poisson", "stream", id="a plateau whose end is hardly drawn"),
    ],
)
def test_messy_tables_come_close_to_their_truth(number, model, route):
    (outcome,) = try_table(number, [route], model)
    assert outcome.problem is None and not outcome.is_wrong


def test_a_near_sum_is_as_uncertain_as_without_an_index():
    _, frame, options, _ = index_table(8, "poisson")
    straight = options["formula"].replace("index(", "").replace(")", "").replace(",", " +")
    own, plain = (streamsim.fit(frame, **options | more) for more in ({}, {"formula": straight}))
    near = own.columns.index("near")
    assert (own.effects / own.effects_se)[near] == pytest.approx(
        (plain.coef / plain.se)[near], abs=0.3
    )


def test_a_start_finds_a_bump_of_rare_events_under_uneven_exposures():
    random, count = np.random.default_rng(0), 20_000
    x, years = random.normal(size=(count, 6)), random.uniform(0.1, 2, count)
    y = 1.0 * random.poisson(0.02 * years * np.exp(-np.square(x[:, 0] - x[:, 1])))
    rows = Block(np.arange(count), x, y, offset=np.log(years * y.mean()))
    starts = Starts(flat_index(6), rows, Poisson()).first()
    assert max(abs(start.slopes[0] - start.slopes[1]) for start, _ in starts) > 0.9 * np.sqrt(2)


def test_far_rows_cost_few_sweeps(monkeypatch):
    sweeps, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *given: sweeps.append(1) or read(*given))
    (outcome,) = try_table(14, ["sampled"], "logistic")
    assert outcome.problem is None and not outcome.is_wrong and len(sweeps) < 1000


def flat_index(columns):
    link, ones = Spline(Knots(np.linspace(-3, 3, 13)), np.zeros(15)), np.ones(columns)
    return SingleIndex(Scaling.of(0 * ones, ones), ones, ones > 0, ones, link)


def one_column(x):
    return flat_index(1), Block(np.arange(len(x)), x[:, None], np.sin(x))


def test_a_row_far_beyond_the_knots_leaves_the_penalty_positive():
    index, rows = one_column(np.append(np.linspace(-3, 3, 200), 1e4))
    sweep = Reader(index, NO_HINTS).read(rows).sweep
    assert Smoother.of(index, sweep, "bspline", NO_HINTS).for_index() > 0


def test_a_step_beyond_what_a_sample_can_foresee_is_refused():
    index, rows = one_column(np.linspace(-2, 2, 200))
    far_row = Gap(Spread(np.zeros(3), np.full(2, 0.5), np.full((2, 1), 1e9)), index)
    with pytest.raises(NotDefinite):
        standardised(index.moved(np.eye(16)[0]), rows, far_row)


def test_the_dispersion_under_a_link_that_is_not_canonical_is_pearsons():
    random = np.random.default_rng(0)
    table = dict(zip("ab", random.normal(size=(2, 10_000)), strict=True))
    table["y"] = random.gamma(0.5, 2 * np.exp(0.5 * table["a"] - 0.5 * table["b"]))
    index = streamsim.fit(table, formula="y ~ index(a, b)", model="gamma")
    pearson = np.mean(np.square(table["y"] / index.predict(table) - 1))
    assert index.dispersion == pytest.approx(pearson, rel=0.02)
