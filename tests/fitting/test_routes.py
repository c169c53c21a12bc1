"""One table gives one account of its rows and columns, and one verdict, by every route."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim.interface.errors import StreamsimError

ROWS = 30_000
SIZES = {"pilot": 1000, "size": 3000, "seed": 1}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, 3)), columns=["a", "b", "cut"])
    frame["g"] = random.choice(["u", "V", "w"], ROWS, p=[0.3, 0.36, 0.34])
    frame["note"], frame["same"] = "text", 1.0
    frame["y"] = random.poisson(np.exp(0.4 * frame.a + 0.3 * (frame.g == "u"))).astype(float)
    frame.loc[frame.g == "V", "a"] = frame.a.mask(random.random(ROWS) < 0.3)
    frame.loc[::41, "g"], frame.loc[::53, "y"] = None, np.nan
    return frame


def streamed(frame, batch=7000, **options):
    sampler = streamsim.StreamSampler(**options)
    for at in range(0, len(frame), batch):
        sampler.update(frame[at : at + batch])
    return sampler


def every_route(frame, folder, **options):
    streamsim.sample(frame, out=folder / "table.h5", **options, **SIZES)
    streamed(frame, **options, **SIZES).sample().save(folder / "stream.h5")
    streamed(frame[:9000], **options, **SIZES).save(folder / "state.h5")
    later = streamed(frame[9000:], **options, **SIZES)
    return {
        "whole": streamsim.fit(frame, **options),
        "sampled": streamsim.fit(frame, **options, **SIZES),
        "exact": streamsim.fit(frame, exact=True, **options, **SIZES),
        "response-free": streamsim.fit(frame, criterion="response-free", **options, **SIZES),
        "stream": streamed(frame, **options, **SIZES).result(),
        "merged": streamsim.StreamSampler.load(folder / "state.h5").merge(later).result(),
        "stored": streamsim.fit(folder / "table.h5"),
        "stored stream": streamsim.fit(folder / "stream.h5"),
    }


@pytest.mark.parametrize("model", ["linear", "poisson", "sim"])
def test_rows_and_columns_are_accounted_for_alike(frame, tmp_path, model):
    options = {"y": "y", "categorical": "g", "where": "cut < 1", "model": model}
    met = frame[frame.cut < 1]
    missing = {name: int(count) for name, count in met.isna().sum().items() if count}
    for route, result in every_route(frame, tmp_path, **options).items():
        assert result.missing == missing, route
        assert (result.rows, result.rows_filtered) == (len(met.dropna()), ROWS - len(met)), route
        assert result.rows_dropped == len(met) - result.rows, route
        assert result.columns == ["a", "b", "cut", "same", "g[u]", "g[w]"], route
        assert list(result.left_out) == ["note", "same"] and result.converged, route


def test_a_verdict_is_stored_with_its_sample(frame, tmp_path):
    rare = frame.assign(rare=1.0 * (np.arange(ROWS) == frame.dropna().index[5]))
    options = {"y": "y", "model": "linear", "criterion": "uniform", "quick": True} | SIZES
    direct = streamsim.fit(rare, **options)
    streamsim.sample(rare, out=tmp_path / "sample.h5", **options)
    assert '"rare" varies in the table but not in the sample' in direct.problem
    assert streamsim.fit(tmp_path / "sample.h5").problem == direct.problem


def test_labels_that_miss_a_column_are_judged_as_a_sample_is(frame):
    x = frame[["b", "cut"]].assign(rare=1.0 * (np.arange(ROWS) == 7))
    pilot = streamsim.select(x, size=200, seed=0)
    result = streamsim.fit(x, model="linear", labels=pilot.labelled(frame.cut[pilot.row] ** 3))
    assert not result.converged and result.left_out == {"rare": "constant in the sample"}


@pytest.mark.parametrize(
    "call",
    [
        lambda x: streamsim.StreamSampler(draw="multinomial"),
        lambda x: streamsim.StreamSampler(exact=True),
        lambda x: streamsim.fit(x, "y", criterion="response-free", draw="multinomial"),
        lambda x: streamsim.fit(x, labels=lambda rows: rows, criterion="uniform"),
        lambda x: streamsim.fit(x, labels=streamsim.select(x, size=9), size=100),
        lambda x: streamsim.select(x, size=9, pilot=100),
        lambda x: streamsim.sample(x, "y", exact=True),
        lambda x: streamsim.fit(x, "y", model="linear").predict_columns(x, size=100),
    ],
)
def test_an_option_that_a_route_cannot_honour_is_refused(frame, call):
    with pytest.raises(StreamsimError, match="does not apply to"):
        call(frame[:500])


def test_a_label_in_where_is_matched_as_a_name_is(frame, tmp_path):
    options = {"y": "y", "x": "b", "model": "linear", "where": "g != v"}
    expected = len(frame[frame.g.isin(["u", "w"])].dropna(subset="y"))
    assert {r.rows for r in every_route(frame, tmp_path, **options).values()} == {expected}
    both = frame.assign(g=frame.g.mask(frame.index > 29_000, "v"))
    assert streamsim.fit(both, **options).rows == len(both[both.g != "v"].dropna(subset=["g", "y"]))
    with pytest.raises(StreamsimError, match='could mean "V" or "v"'):
        streamed(both, **options)
    with pytest.raises(StreamsimError, match="could be any of"):
        streamsim.fit(both, **options | {"where": "g != ' v'"})


def test_a_label_that_occurs_nowhere_is_reported(frame):
    options = {"y": "y", "x": "b", "model": "linear", "where": "g != uu"}
    for fit in (lambda: streamsim.fit(frame, **options), streamed(frame, **options).result):
        with pytest.warns(UserWarning, match='No row has "uu" in column g. Did you mean "u"'):
            assert 'No row has "uu"' in fit().summary()
    with pytest.raises(StreamsimError, match='No row has "uu"'):
        streamsim.fit(frame, **options | {"where": "g == uu"})


def test_text_is_not_ordered_against_a_date_or_a_number(frame):
    for text, where in (("01/02/2024", "note > 2024-02-01"), ("10 kg", "note < 5")):
        with pytest.raises(StreamsimError, match="neither above nor below"):
            streamsim.fit(frame.assign(note=text), "y", model="linear", where=where)


def test_a_gap_in_a_category_of_one_level_is_missing(frame):
    table = frame.assign(note=frame.note.mask(frame.index < 100))[["b", "note", "cut"]]
    options = {"y": "cut", "categorical": "note", "model": "linear"}
    for result in (streamsim.fit(table, **options), streamed(table, 50, **options).result()):
        assert (result.rows, result.missing) == (ROWS - 100, {"note": 100})


@pytest.mark.parametrize("sheet", [False, True])
def test_masked_labels_are_blank_and_kept_columns_are_no_predictors(frame, tmp_path, sheet):
    x = frame[["b", "cut"]].assign(ID=np.arange(ROWS))
    picks = streamsim.select(x, size=300, keep="ID", seed=0, out=tmp_path / "sheet.csv")
    y = np.ma.masked_equal(np.where(np.arange(300) < 30, -9999, 2 * x.b[picks.row]), -9999)
    pd.read_csv(tmp_path / "sheet.csv").assign(y=y).to_csv(tmp_path / "sheet.csv", index=False)
    labels = tmp_path / "sheet.csv" if sheet else picks.labelled(y)
    result = streamsim.fit(x, model="linear", labels=labels)
    assert (result.rows_unlabelled, list(result.left_out)) == (30, ["ID"])
    assert_allclose(result.coef, [2, 0], atol=1e-9)
    assert streamsim.fit(x, x="b,ID", model="linear", labels=labels).columns == ["b", "ID"]
