import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim import StreamSampler, StreamsimError

K = np.arange(300)
TABLE = pd.DataFrame(
    {
        "a": np.sin(K),
        "g": np.array(["u", "u", "v", "w"])[K % 4],
        "y": np.where(K % 7 < 3, "no", "yes"),
    }
)


@pytest.mark.parametrize("blank_first", [True, False])
@pytest.mark.parametrize("blank", [np.nan, None, pd.array([None] * 50, "string")])
@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("g", {"x": "a,g"}),
        ("g", {"x": "g", "categorical": "g"}),
        ("g", {"x": "a,g", "where": "g != w"}),
        ("y", {"x": "a,g"}),
    ],
)
def test_a_column_without_values_has_no_kind(name, job, blank, blank_first):
    job = job | {"y": "y", "model": "logistic"}
    sampler, batches = StreamSampler(**job), [TABLE, TABLE[:50].assign(**{name: blank})]
    for batch in batches[:: -1 if blank_first else 1]:
        sampler.update(batch)
    result, full = sampler.result(), streamsim.fit(TABLE, **job)
    assert (result.rows, result.columns) == (full.rows, full.columns)
    assert_allclose(result.coef, full.coef, atol=1e-6)


def test_blank_text_among_numbers_and_a_default_that_cannot_be_undone():
    sampler = StreamSampler("logistic", y="y", x="a").update(TABLE)
    sampler.update(pa.table({"a": pa.nulls(2, pa.string()), "y": ["no", "yes"]}))
    assert sampler.result().missing == {"a": 2}
    sampler = StreamSampler("logistic", y="y").update(TABLE.assign(g=np.nan))
    with pytest.raises(StreamsimError, match="name it in categorical"):
        sampler.update(TABLE)


def test_gaps_go_by_the_models_names():
    sampler = StreamSampler("linear").update(TABLE[["a"]], K)
    assert sampler.update(np.array([[np.nan], [1.0]]), K[:2]).result().missing == {"a": 1}


def test_merged_samplers_report_each_ones_conditions(tmp_path):
    def sampler(*where):
        return StreamSampler("logistic", y="y", x="a", where=where)

    merged = sampler().merge(sampler("a < 0.9", "g == u").update(TABLE))
    assert merged.result().options["where"] == ["a < 0.9", "g == u"]
    merged.merge(sampler("a < 0.9").update(TABLE)).save(tmp_path / "s.h5")
    options = StreamSampler.load(tmp_path / "s.h5").result().options
    assert options["where"] == ["a < 0.9", "by sampler: g == u; no condition"]
