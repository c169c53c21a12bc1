"""Streams, samples and selections with many levels, against fits to the whole table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import streamsim
from streamsim.numerics.short_rows import Layout

ROWS, FORMULA = 120_000, "y ~ a + b + C(g) + offset(o)"


def table(model: str, rows: int = ROWS, levels: int = 60) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal([0, 1e6], size=(rows, 2)), columns=["a", "b"])
    shares = 1 / np.arange(1, levels + 1)
    frame["g"] = random.choice(levels, rows, p=shares / shares.sum())
    frame["w"], frame["o"] = random.uniform(0.5, 2, rows), random.normal(0, 0.1, rows)
    eta = 0.3 * frame.a + random.normal(0, 0.4, levels)[frame.g] + frame.o
    frame["y"] = {
        "linear": eta + random.normal(size=rows) * (1 + frame.g % 3),
        "logistic": 1.0 * (random.logistic(size=rows) < eta),
        "poisson": random.poisson(np.exp(eta)),
        "gamma": random.gamma(2, np.exp(eta) / 2),
    }[model]
    return frame


def streamed(frame, batch=20_000, **options):
    sampler = streamsim.StreamSampler(**{"formula": FORMULA, "size": 4_000, "seed": 1} | options)
    for start in range(0, len(frame), batch):
        sampler.update(frame[start : start + batch])
    return sampler


def distance(result, full) -> float:
    return float(np.mean(np.square((result.coef - full.coef) / full.se)))


@pytest.fixture
def no_dense_passes(monkeypatch):
    """Dense rows may be made of a sample, but not of a table's blocks."""
    from streamsim.design.encoding import Encoder

    dense = Encoder._x
    monkeypatch.setattr(Encoder, "_x", lambda own, r: dense(own, r) if r.count < 5_000 else 1 / 0)


@pytest.mark.usefixtures("no_dense_passes")
@pytest.mark.parametrize(
    ("model", "order", "options"),
    [
        ("poisson", "w", {"weights": "w"}),
        ("logistic", "w", {"errors": "classical"}),
        ("gamma", "a", {}),
        ("poisson", "w", {"lambda_": 1e-3}),
    ],
)
def test_a_small_sample_gives_the_full_fit_and_its_errors(model, order, options):
    frame = table(model).sort_values(order)
    full = streamsim.fit(frame, formula=FORMULA, model=model, exact=True, **options)
    result = streamed(frame, model=model, **options).result()
    assert result.converged
    assert (result.rows, result.distinct_rows) == (ROWS, 4_000)
    assert distance(result, full) < 0.1  # the sample alone is at about 20
    np.testing.assert_allclose(result.se, full.se, rtol=0.1)
    assert result.deviance == pytest.approx(full.deviance, rel=1e-3)


@pytest.mark.parametrize("options", [{"model": "linear"}, {"model": "ridge", "folds": 3}])
def test_least_squares_is_exact_however_the_samplers_began(options):
    frame = table("linear")
    few, many = frame[frame.g < 5], frame[frame.g >= 5]
    full = streamsim.fit(pd.concat([few, many]), formula=FORMULA, size=ROWS, **options)
    summed = streamsim.fit(pd.concat([few, many]), formula=FORMULA, **options)
    merged = streamed(few, **options).merge(streamed(many, **options)).result()
    assert merged.exact
    for result in (summed, merged):
        assert result.lambda_ == pytest.approx(full.lambda_, rel=0.03)
        np.testing.assert_allclose(result.coef, full.coef, atol=1e-4)
    assert np.median(merged.se / full.se) == pytest.approx(1, abs=0.05)


def test_a_loaded_state_goes_on_as_if_it_had_not_stopped(tmp_path):
    frame = table("poisson")
    frame.loc[100_000::500, "g"] = 99
    streamed(frame[:60_000], model="poisson").save(tmp_path / "state.h5")
    loaded = streamsim.StreamSampler.load(tmp_path / "state.h5")
    for start in range(60_000, ROWS, 20_000):
        loaded.update(frame[start : start + 20_000])
    np.testing.assert_allclose(loaded.result().coef, streamed(frame, model="poisson").result().coef)


def test_an_earlier_result_serves_as_the_pilot():
    frame = table("poisson")
    full = streamsim.fit(frame, formula=FORMULA, model="poisson")
    assert distance(streamed(frame, pilot=full).result(), full) < 0.01


def test_a_batch_is_known_again_whatever_levels_came_before():
    frame = table("poisson", 9_000)
    first, second = (
        streamed(frame[frame.g < 40], model="poisson"),
        streamed(frame[:0:-1], model="poisson"),
    )
    for sampler in (first, second):
        sampler.update(frame[frame.g.between(20, 30)], batch_id="day")
    with pytest.raises(streamsim.StreamsimError, match="both saw batch"):
        first.merge(second)


@pytest.mark.parametrize(("cause", "named"), [("g == 7", '"g[7]"'), ("flag == 1", '"flag"')])
def test_separation_is_named(cause, named):
    frame = table("logistic", 50_000).assign(flag=lambda rows: 1.0 * (rows.w > 1.7))
    frame.loc[frame.eval(cause), "y"] = 0
    assert named in streamed(frame, model="logistic", formula=f"{FORMULA} + flag").result().problem


@pytest.mark.parametrize("mess", ["far row", "near collinear"])
def test_numbers_that_spoil_cross_products(mess):
    frame = table("logistic", 60_000, 40)
    if mess == "far row":
        frame.loc[100, ["a", "y"]] = 1e9, 1
    else:
        frame["b"] = frame.a + (frame.b - 1e6) / 1e6
    full = streamsim.fit(frame, formula=FORMULA, model="logistic", size=len(frame))
    result = streamed(frame, model="logistic", size=10_000).result()
    assert distance(result, full) < 1.5


@pytest.mark.usefixtures("no_dense_passes")
@pytest.mark.parametrize("route", ["table", "stream"])
def test_a_sample_leads_another_library_to_the_full_fit(route, tmp_path):
    frame, options = table("poisson", levels=40), {"model": "poisson", "size": 12_000}
    full = streamsim.fit(frame, formula=FORMULA, model="poisson", exact=True)
    if route == "table":
        drawn = streamsim.sample(frame, formula=FORMULA, seed=1, **options)
    else:
        drawn = streamed(frame, **options).sample()
    x = sm.add_constant(drawn.X - drawn.X.mean(axis=0))
    theirs = sm.GLM(drawn.y, x, sm.families.Poisson(), drawn.offset, var_weights=drawn.weight).fit()
    assert np.mean(np.square((theirs.params[1:] - full.coef) / full.se)) < 0.3
    drawn.save(tmp_path / "sample.h5")
    assert distance(streamsim.fit(tmp_path / "sample.h5"), full) < 0.02


@pytest.mark.parametrize("options", [{"calibrate": False}, {"criterion": "response-free"}])
def test_short_passes_draw_the_rows_that_dense_ones_do(options, monkeypatch):
    frame = table("poisson", 40_000, 40)
    frame.loc[::50, "a"] = np.nan
    job = {"formula": FORMULA, "model": "poisson", "weights": "w", "size": 3_000, "seed": 1}
    job |= {"draw": "priority"} | options
    short = streamsim.fit(frame, **job)
    monkeypatch.setattr(Layout, "is_faster", False)
    dense = streamsim.fit(frame, **job)
    assert short.missing == dense.missing == {"a": 800}
    np.testing.assert_allclose(short.coef, dense.coef, atol=1e-4)


@pytest.mark.usefixtures("no_dense_passes")
def test_rare_levels_are_picked_for_labels():
    frame, options = table("linear", 40_000, 40), {"formula": "~ a + C(g)", "seed": 1}
    labels = frame.y.to_numpy().take
    pilot = streamsim.select(frame[["a", "g"]], size=2_000, **options).labelled(labels)
    picks = streamsim.select(frame[["a", "g"]], size=2_000, labels=pilot, **options)
    ideal = np.sqrt(np.bincount(frame.g))  # a level's share of the picks, before any floor
    assert np.mean(frame.g[picks.row] >= 20) == pytest.approx(ideal[20:].sum() / ideal.sum(), 0.15)
    result = streamsim.fit(frame[["a", "g"]], labels=[pilot, picks.labelled(labels)], **options)
    assert abs(result.coef[0] - 0.3) < 3 * result.se[0]


@pytest.mark.parametrize("model", ["poisson", "linear"])
def test_a_stream_sorted_by_its_category_turns_to_short_rows_and_keeps_its_sums(model):
    frame = table(model).sort_values("g", kind="stable")
    full = streamsim.fit(frame, formula=FORMULA, model=model)
    sampler = streamed(frame, model=model)
    assert sampler._stream.state.is_short
    assert distance(sampler.result(), full) < 0.3  # without the first levels' sums, about 10
