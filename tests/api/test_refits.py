"""A small table is sampled whole, so a refit must equal the table's own fit, or be refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim import StreamsimError


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    k, a = random.choice([1, 2, 10], 900, p=[0.5, 0.3, 0.2]), random.normal(size=900)
    columns = {
        "a": a,
        "a_": a**2,
        "k": k,
        "km": np.where(a > 1, -1, k),
        "e": np.where(k == 1, 3.0, 5.0 * k),
        "o": random.uniform(size=900),
        "f": (k / 10).astype("f4"),
        "fm": np.where(k == 2, -999.9, a**3).astype("f4"),
        "id": 2**62 + k,
        "q": pd.array(np.where(a > 2, None, k == 2), "boolean"),
        "t": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(k, "D"),
        "weight": random.uniform(size=900),
        "row": np.where(k == 1, "u", "v"),
    }
    return pd.DataFrame(columns | {"y": random.poisson(np.exp(a / 3) * 3)})


# How it was drawn, what is changed, and whether a stream's sample can say.
REFITS = [
    ({"exposure": "e", "offset": "o"}, {"x": "a,e"}, False),
    ({"exposure": "e", "offset": "o"}, {"lambda_": 0.1}, True),
    ({"exposure": "e", "offset": "o", "keep": "e,o"}, {"where": "o > 0.5"}, True),
    ({"exposure": "e"}, {"where": "e <= 3"}, False),
    ({"keep": "fm", "missing": [-999.9]}, {"x": "a,fm"}, False),
    ({"keep": "km", "missing": [-1]}, {"x": "a,km"}, True),
    ({"keep": "t"}, {"where": "t >= 2020-01-03"}, False),
    ({"x": "a,t", "categorical": "t"}, {"where": "t >= 2020-01-03"}, False),
    ({"x": "a,f", "categorical": "f", "keep": "f"}, {"lambda_": 0.1}, True),
    ({"x": "a,k", "categorical": "k"}, {"missing": [2.0]}, False),
    ({"x": "a,f"}, {"where": "f <= 0.2"}, False),
    ({"x": "a,f"}, {"missing": [0.2]}, False),
    ({"x": "a,f"}, {"categorical": "f"}, False),
    ({"keep": "q"}, {"categorical": "q"}, False),
    ({"keep": "id"}, {"categorical": "id"}, True),
    ({"x": "a,k"}, {"where": "k < 5"}, True),
    ({"keep": "a_,weight,row"}, {"x": "a,a_,weight,row"}, True),
]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("drawn", "change", "is_known"), REFITS)
def test_a_refit_is_the_tables_fit(table, tmp_path, drawn, change, is_known, streamed):
    job, path = {"y": "y", "x": "a", "model": "poisson"} | drawn, tmp_path / "s.h5"
    stream = streamsim.StreamSampler(**job)
    (stream.update(table).sample() if streamed else streamsim.sample(table, **job)).save(path)
    if streamed and not is_known:
        with pytest.raises(StreamsimError, match="Fit the table"):
            streamsim.fit(path, **change)
        return
    result, full = streamsim.fit(path, **change), streamsim.fit(table, **job | change)
    for field in ("columns", "rows", "rows_dropped", "rows_filtered", "missing"):
        assert getattr(result, field) == getattr(full, field)
    assert_allclose([*result.coef, result.intercept], [*full.coef, full.intercept], atol=1e-6)


def test_numbers_an_exposure_and_the_recorded_condition(table, tmp_path):
    job, path = {"y": "y", "x": "a,o", "where": "k < 5"}, tmp_path / "s.h5"
    streamsim.sample(table, model="poisson", exposure="e", out=path, **job)
    with pytest.raises(StreamsimError, match="by name, not by number"):
        streamsim.fit(path, x=[0, 1])
    result = streamsim.fit(path, model="linear")
    assert_allclose(result.coef, streamsim.fit(table, model="linear", **job).coef)
    assert result.options["where"] == ["k < 5"] and "exposure" not in result.options
