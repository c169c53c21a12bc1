"""`dated-state.h5` is 0.1.0's sampler of `JOB` and `WHERE`, after 60 rows of `table()`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim

STATE = Path(__file__).parent / "version1" / "dated-state.h5"
JOB = {"model": "linear", "y": "y", "x": "a,day", "categorical": "day"}
WHERE = ["t >= 2020-01-02", "g != oslo"]


def table():
    k = np.arange(120)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(k % 5, "D")
    a = np.where(k % 7 == 0, np.nan, np.sin(k))
    g = np.array(["Oslo", "Bern"])[k % 2]
    t = day.tz_localize("Asia/Tokyo")
    return pd.DataFrame({"a": a, "day": day, "t": t, "g": g, "y": np.cos(k) + k % 5})


def test_a_state_goes_on_with_the_meanings_that_it_began_with():
    rows = table()
    result = streamsim.StreamSampler.load(STATE).update(rows[60:]).result()
    used = rows[rows.t >= pd.Timestamp("2020-01-02", tz="UTC")]
    full = streamsim.fit(used, **JOB)
    assert (result.rows, result.missing) == (full.rows, full.missing)
    assert len(result.columns) == len(full.columns)
    assert_allclose(result.predict(used), full.predict(used))


def test_one_date_does_not_become_two_levels_in_a_merge():
    new = streamsim.StreamSampler(**JOB).update(table()[60:])
    with pytest.raises(streamsim.StreamsimError, match='spell the times in "day" differently'):
        new.merge(streamsim.StreamSampler.load(STATE))
