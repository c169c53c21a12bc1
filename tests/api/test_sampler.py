from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamsim
from streamsim import StreamSampler, StreamsimError


def feed(sampler, x, y, batch=10_000):
    for at in range(0, len(y), batch):
        sampler.update(x[at : at + batch], y[at : at + batch])
    return sampler


def sampler(model="logistic", **options):
    return StreamSampler(model, **{"size": 5000, "pilot": 3000, "seed": 1} | options)


@pytest.mark.parametrize("model", ["linear", "ridge"])
def test_least_squares_is_exact(simulate, model):
    x, y, _ = simulate("ridge", 90_000)
    x[::50, 2] = np.nan
    result, full = feed(sampler(model), x, y).result(), streamsim.fit(x, y, model=model, exact=True)
    assert_allclose(result.coef, full.coef, atol=1e-10)
    assert_allclose(result.se, full.se, rtol=0.1)
    assert (result.rows, result.rows_dropped) == (full.rows, 1800)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("in_order", [False, True], ids=["shuffled", "sorted"])
@pytest.mark.parametrize(
    ("design", "model"), [("logistic", "logistic"), ("poisson", "poisson"), ("d4", "sim")]
)
def test_streams_come_close_to_the_full_fit(simulate, distance, design, model, in_order, workers):
    x, y, _ = simulate(design, 200_000, columns=6)
    order = np.argsort(y, kind="stable") if in_order else np.arange(len(y))
    samplers = [
        feed(sampler(model, size=10_000), x[rows], y[rows])
        for rows in np.array_split(order, workers)
    ]
    merged = reduce(StreamSampler.merge, samplers)
    # A uniform sample of this size is at 19.
    assert distance(merged.result(), streamsim.fit(x, y, model=model, exact=True, seed=0)) < (
        3 if in_order else 0.3
    )
    drawn = merged.sample()
    assert_array_equal(drawn.y, y[order][drawn.row])
    assert drawn.weight.sum() == pytest.approx(len(y), rel=0.01)


def test_batch_sizes_peeking_and_restarts_change_nothing(simulate, tmp_path):
    x, y, _ = simulate("logistic", 70_000, columns=4)
    expected = feed(sampler(), x, y, 70_000).result()
    other = sampler()
    for row in range(20):
        other.update(x[row], y[row])
    scratch = x[20:40_000].copy()
    feed(other, scratch, y[20:40_000], 777).result()
    scratch[:] = 0
    other.save(tmp_path / "state.h5")
    result = feed(StreamSampler.load(tmp_path / "state.h5"), x[40_000:], y[40_000:]).result()
    assert_allclose([result.coef, result.se], [expected.coef, expected.se], rtol=1e-9)


def test_bad_and_replayed_batches_leave_no_trace(simulate):
    x, y, _ = simulate("logistic", 40_000, columns=4)
    expected, careless = feed(sampler(), x, y, 20_000).result(), sampler()
    careless.update(x[:20_000], y[:20_000], batch_id=1).update(x[:20_000], y[:20_000], batch_id=1)
    for bad in (
        (x[:, :3], y),
        (x, y[1:]),
        (x, y + 1),
        (x.astype(str), y),
        (x, None),
        (object(), y),
    ):
        with pytest.raises(StreamsimError):
            careless.update(*bad, batch_id=2)
    assert_array_equal(
        careless.update(x[20_000:], y[20_000:], batch_id=2).result().coef, expected.coef
    )


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_dict, pa.record_batch])
def test_frames_with_late_levels_give_the_columns_of_fit(shop, distance, make, tmp_path):
    options = {
        "y": "visits",
        "x": "price,town",
        "exposure": "days",
        "keep": "id",
        "model": "poisson",
    }
    halves = [sampler(**options), sampler(**options)]
    for at in range(0, 40_000, 5000):
        names = list(shop)[:: -1 if at % 10_000 else 1]
        halves[at >= 20_000].update(
            make({name: shop[name][at : at + 5000].tolist() for name in names})
        )
    halves[1].save(tmp_path / "half.h5")
    merged, full = (
        halves[0].merge(StreamSampler.load(tmp_path / "half.h5")),
        streamsim.fit(shop, **options),
    )
    assert (
        merged.result().columns
        == full.columns
        == ["price", "town[Aach]", "town[Lyon]", "town[Oslo]"]
    )
    assert distance(merged.result(), full) < 0.5
    assert_array_equal(merged.sample()["id"], shop["id"][merged.sample().row])


def test_a_text_response_has_the_same_event_whichever_class_comes_first(shop, distance):
    frame, options = pd.DataFrame(shop), {"y": "bought", "x": "price,age"}
    halves = [sampler(**options).update(frame[frame.bought == label]) for label in ("yes", "no")]
    result = halves[0].merge(halves[1]).result()
    assert (
        result.event == "yes"
        and distance(result, streamsim.fit(frame, model="logistic", **options)) < 2
    )


def test_yesterdays_model_can_be_the_pilot(simulate, distance):
    yesterday = streamsim.fit(*simulate("logistic", 30_000, seed=1)[:2], model="logistic")
    x, y, _ = simulate("logistic", 150_000)
    order = np.argsort(y, kind="stable")
    result = feed(StreamSampler(pilot=yesterday, size=5000, seed=0), x[order], y[order]).result()
    assert distance(result, streamsim.fit(x, y, model="logistic", exact=True, seed=0)) < 0.05


def test_samplers_with_one_seed_draw_independently(simulate):
    rows = [
        feed(sampler("linear"), *simulate("ridge", 50_000, seed)[:2]).sample().row
        for seed in (1, 2)
    ]
    assert len(np.intersect1d(*rows)) == pytest.approx(500, rel=0.2)


def test_merges_that_would_count_rows_twice_or_mix_models_are_refused(simulate):
    x, y, _ = simulate("logistic", 20_000, columns=3)
    first = feed(sampler(), x, y)
    cases = [
        (first, "count twice"),
        (feed(sampler(), x, y), "count twice"),
        (sampler("poisson"), "model="),
        (feed(sampler(), x[:, :2], y), "x2"),
    ]
    for other, reason in cases:
        with pytest.raises(StreamsimError, match=reason):
            first.merge(other)
    assert first.result().rows == 20_000


def test_a_sampler_too_small_for_a_block_cannot_be_merged_twice(simulate):
    x, y, _ = simulate("logistic", 600, columns=3)
    first, second = sampler().update(x[:300], y[:300]), sampler().update(x[300:], y[300:])
    assert first.merge(second).result().rows == 600
    with pytest.raises(StreamsimError, match="count twice"):
        first.merge(second)
