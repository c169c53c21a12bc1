"""Budgets hold, and the amount that a refusal names is enough."""

import re
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamsim
from streamsim import StreamSampler, StreamsimError
from streamsim.sampling.top import Top

MB = 2**20


def table(rows, columns=12):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    return x, x[:, 0] + random.normal(size=rows)


def least_budget(job):
    with pytest.raises(StreamsimError, match="Raise --memory") as refusal:
        job("1kb")
    return int(re.search(r"needs (\d+) MB", str(refusal.value))[1])


def within(megabytes, job):
    job(f"{megabytes}MB")  # imports and kernels are not the job's own
    tracemalloc.start()
    try:
        outcome = job(f"{megabytes}MB")
        assert tracemalloc.get_traced_memory()[1] < megabytes * MB
    finally:
        tracemalloc.stop()
    return outcome


def growing(rows, levels):
    x, y = table(rows, 1)
    level = np.arange(rows) * levels // rows
    return pd.DataFrame({"a": x[:, 0], "g": pd.Categorical(level.astype(str)), "y": y})


def fed(sampler, frame, rows=500):
    for start in range(0, len(frame), rows):
        sampler.update(frame[start : start + rows])
    return sampler


def test_a_stream_shrinks_to_the_budget_it_names_and_stays_exact():
    x, y = table(60_000)

    def job(memory):
        return StreamSampler("linear", seed=1, memory=memory).update(x, y).result()

    result = within(least_budget(job), job)
    full = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y)[0]
    assert_allclose(result.coef, full[:-1], atol=1e-10)
    assert result.wanted_sample_rows == 50_000


def test_a_stream_shrinks_again_as_levels_arrive_and_still_stands_for_its_rows():
    frame = growing(20_000, 40).assign(y=lambda rows: rows.y > 0)

    def job(memory):
        return fed(StreamSampler("logistic", y="y", x="a,g", seed=1, memory=memory), frame).sample()

    drawn = within(32, job)
    assert len(drawn) < 10_000 and len(drawn.columns) == 40
    assert drawn.weight.sum() == pytest.approx(len(frame), rel=0.02)
    assert drawn.weight @ drawn.y == pytest.approx(frame.y.sum(), rel=0.03)


def test_levels_that_cannot_fit_are_refused_and_change_nothing():
    frame = growing(6_000, 600)
    sampler = fed(StreamSampler("linear", y="y", x="a,g", seed=1, memory="20MB"), frame[:100])
    before = sampler.result().coef
    with pytest.raises(StreamsimError, match="from row 100: this job needs"):
        sampler.update(frame[100:])
    assert_array_equal(sampler.result().coef, before)


def test_a_budget_survives_saving_and_may_be_replaced(tmp_path):
    frame, path = growing(12_000, 30), tmp_path / "state.h5"
    sampler = fed(StreamSampler("linear", y="y", x="a,g", seed=1, memory="20MB"), frame[:6_000])
    sampler.save(path)
    resumed = fed(StreamSampler.load(path), frame[6_000:]).sample()
    assert_array_equal(resumed.row, fed(sampler, frame[6_000:]).sample().row)
    assert len(resumed) < len(frame)
    with pytest.raises(StreamsimError, match=r"state\.h5: this job needs"):
        StreamSampler.load(path, memory="1MB")


def test_a_merge_keeps_the_smaller_sample():
    x, y = table(40_000)
    ample = StreamSampler("linear", seed=1).update(x[:20_000], y[:20_000])
    tight = StreamSampler("linear", seed=1, memory="12MB").update(x[20_000:], y[20_000:])
    drawn = ample.merge(tight).sample()
    assert len(drawn) == len(tight.sample()) < 20_000
    assert drawn.weight[drawn.row < 20_000].sum() == pytest.approx(20_000, rel=0.1)


def test_a_top_that_shrinks_is_one_that_was_always_small():
    key, rows = np.random.default_rng(0).random(9_000), {"row": np.arange(9_000)}
    large, small = Top(5_000), Top(1_500)
    for top in (large, small):
        top.add(key, rows)
    shrunk = large.remade(1_500, dict)
    assert_array_equal(shrunk.rows()["row"], small.rows()["row"])
    assert (
        shrunk.cutoff == small.cutoff == np.sort(key)[-1_501] and len(large.rows()["row"]) == 5_000
    )


@pytest.mark.parametrize("options", [{}, {"model": "ridge", "drop": "x2"}])
def test_a_stored_sample_is_refused_before_it_is_loaded(tmp_path, options):
    path = tmp_path / "sample.h5"
    streamsim.sample(*table(60_000, 40), model="linear", size=30_000, seed=1, out=path)

    def job(memory):
        return streamsim.fit(path, memory=memory, **options)

    least = within(1, lambda _: least_budget(job))
    assert within(least, job).rows == 60_000


@pytest.mark.parametrize("options", [{}, {"model": "linear", "criterion": "response-free"}])
def test_wide_fits_hold(options):
    x, y = table(20_000, 120)

    def job(memory):
        return streamsim.fit(x, y, seed=1, memory=memory, **options)

    assert np.argmax(within(least_budget(job), job).coef) == 0


def test_predictions_are_the_same_in_any_budget():
    x, y = table(30_000, 60)
    result = streamsim.fit(x[:2_000], y[:2_000], model="linear")

    def job(memory):
        return result.predict_columns(x, level=0.9, memory=memory)

    assert_allclose(within(least_budget(job), job)["upper"], job(None)["upper"], atol=1e-12)


@pytest.mark.parametrize(
    "command",
    [
        "sample data.h5 --model linear --out out.parquet",
        "predict model.json data.h5 --interval --out out.h5",
        "fit - -y y --model linear < data.csv",
    ],
)
def test_whole_processes_hold(tmp_path, monkeypatch, command):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from bench.memory import attempt

    monkeypatch.chdir(tmp_path)
    x, y = table(100_000)
    with h5py.File("data.h5", "w") as file:
        file.update(X=x, y=y)
    pd.DataFrame(x[:5_000]).add_prefix("x").assign(y=y[:5_000]).to_csv("data.csv", index=False)
    streamsim.fit("data.h5", model="linear").save("model.json")
    least = attempt(command, 1)[1]
    attempt(command, least)  # it may have kernels to compile
    peak, asked, failure = attempt(command, least)
    assert peak < least and not asked and not failure
