"""No batch is lost, counted twice or misread, whatever interrupts or shares a sampler."""

import copy
import datetime
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamsim
from streamsim import StreamSampler
from streamsim.interface.errors import StreamsimError

OPTIONS = {"size": 2000, "pilot": 1000, "seed": 1}


class Interrupter:
    """Raises before the n-th line of the library that runs on this thread."""

    def __init__(self, lines):
        self.lines, self.root = lines, os.path.dirname(streamsim.__file__)

    def __call__(self, frame, event, _):
        path = frame.f_code.co_filename
        if not path.startswith(self.root) or "system" in path:
            return None
        self.lines -= event == "line"
        if self.lines == 0:
            raise KeyboardInterrupt
        return self


@pytest.mark.parametrize("model", ["linear", "poisson"])
def test_an_update_that_is_interrupted_anywhere_changes_nothing(shop, model):
    frame, options = pd.DataFrame(shop), {"y": "visits", "x": "price,town", "keep": "id"} | OPTIONS
    first, second = frame[:17_000], frame[17_000:]  # the second brings a level and fills a block
    sampler, counter = StreamSampler(model, **options).update(first), Interrupter(10**9)

    def update(sampler, tracer):
        sys.settrace(tracer)
        try:
            return sampler.update(second, batch_id=1)
        finally:
            sys.settrace(None)

    expected = update(copy.deepcopy(sampler), counter).sample()
    for lines in np.linspace(1, 0.98 * (10**9 - counter.lines), 40).astype(int):
        with pytest.raises(KeyboardInterrupt):
            update(sampler, Interrupter(lines))
        assert sampler.rows_seen == len(first)
    found = update(sampler, None).sample()
    for name, column in expected.to_dict().items():
        assert_array_equal(found[name], column)


def test_threads_may_share_a_sampler(simulate):
    x, y, _ = simulate("ridge", 120_000, columns=3)
    sampler = StreamSampler("linear", **OPTIONS)

    def update(at):
        sampler.update(x[at : at + 3000], y[at : at + 3000], batch_id=at)
        return at % 30_000 or sampler.result()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, [*range(0, len(y), 3000)] * 2))
    result = pickle.loads(pickle.dumps(sampler)).result()
    assert result.rows == len(y)
    assert_allclose(result.coef, np.linalg.lstsq(np.c_[x, np.ones(len(y))], y)[0][:3])


def test_batch_ids_are_equal_as_python_has_them(tmp_path):
    noon = datetime.datetime(2024, 1, 1, 12)
    groups = [
        [1, 1.0, True, np.int64(1), np.float32(1)],
        ["1", np.str_("1")],
        [b"1"],
        [("f", 1), ("f", np.int64(1))],
        ["('f', 1)"],
        [("f", "1")],
        [2**53 + 1],
        [2.0**53],
        [frozenset("ab"), frozenset("ba")],
        [noon, pd.Timestamp(noon), np.datetime64(noon), np.datetime64(noon, "ns")],
        [noon.replace(tzinfo=datetime.UTC), pd.Timestamp("2024-01-01 21:00", tz="Asia/Tokyo")],
        [Path("a/b"), Path("a//b")],
        ["a/b"],
    ]
    sampler = StreamSampler("linear")
    for count, group in enumerate(groups, 1):
        for batch_id in group:
            sampler.update(np.ones((1, 2)), [1.0], batch_id=batch_id).save(tmp_path / "state.h5")
            sampler = StreamSampler.load(tmp_path / "state.h5")
            assert sampler.rows_seen == count, batch_id
    with pytest.raises(StreamsimError, match="cannot be stored"):
        sampler.update(np.ones((1, 2)), [1.0], batch_id=object())


@pytest.mark.parametrize("batch", [1, 500])
def test_masks_hold_in_every_batch(simulate, batch):
    x, y, _ = simulate("ridge", 1500, columns=2)
    x, y = np.ma.array(x), np.ma.masked_equal(np.where(np.arange(1500) % 20 == 7, -9999, y), -9999)
    x[1400, 1] = np.ma.masked
    sampler = StreamSampler("linear")
    for at in range(0, 1500, batch):
        rows = at if batch == 1 else slice(at, at + batch)
        sampler.update(x[rows] if at >= 1000 else x.data[rows], y[rows])
    result = sampler.result()
    assert result.missing == {"y": 75, "x1": 1}
    assert_allclose(result.coef, streamsim.fit(x, y, model="linear").coef)


def test_columns_that_a_stream_does_not_use_are_reported(shop):
    frame = pd.DataFrame(shop)[["price", "age", "town", "spend"]]
    sampler = StreamSampler("linear", y="spend").update(frame[:100].astype({"price": str}))
    assert list(sampler.result().left_out) == ["price", "town"]
    left_out = sampler.update(frame[100:].assign(late=1.0)).result().left_out
    assert left_out["price"] == left_out["late"] == "not a numeric predictor when the stream began"
