"""A formula means the same in a file, a stream, a cluster, a stored sample and a stored model."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim import StreamSampler, StreamsimError

FORMULA = (
    "I(2 * claims) ~ poly(age, 3) + C(area, ref=B)*log(b) + fuel:poly(a, 2) + C(year(t)):k"
    " + cut(b, [-inf, 1, inf]) + I(fuel == diesel and k > 1) + offset(log(years))"
)


def assert_same(result, full, rtol=1e-7):
    assert (result.columns, result.rows, result.missing) == (full.columns, full.rows, full.missing)
    assert_allclose(result.coef, full.coef, rtol)
    assert (result.intercept or 0) == pytest.approx(full.intercept or 0, rtol)


@pytest.fixture(scope="module")
def table(cars):
    """Levels come late, and the polynomial's range grows from one value."""
    frame = cars.sort_values(["area", "age"], ignore_index=True)
    frame.loc[::97, "b"] = 0
    return frame


@pytest.mark.parametrize(
    ("model", "formula"),
    [("linear", FORMULA), ("poisson", FORMULA), ("linear", "y ~ poly(age, 2):area + a - 1")],
)
def test_streams_and_their_merges_and_states(table, tmp_path, model, formula):
    job = {"model": model, "formula": formula}
    first, second = StreamSampler(**job), StreamSampler(**job)
    for start, stop in [(0, 1), (1, 2), (2, 40), (40, 700)]:
        first.update(table[start:stop]).save(tmp_path / "state.h5")
        first = StreamSampler.load(tmp_path / "state.h5")
    result = second.update(table[700:]).merge(first).result()
    assert_same(result, streamsim.fit(table, **job))
    again = StreamSampler(pilot=result).update(table).result()
    assert_allclose(again.predict(table), result.predict(table), 1e-6)


@pytest.mark.parametrize("model", ["linear", "poisson"])
@pytest.mark.parametrize("end", ["", " - 1"])
def test_a_long_sorted_stream(model, end, distance):
    random, rows = np.random.default_rng(1), 60_000
    x = np.append(np.zeros(9000), np.sort(random.uniform(0, 1e4, rows - 9000)))
    g = np.where(x > 6e3, random.choice(list("uvw"), rows), random.choice(list("uv"), rows))
    a = random.normal(size=rows)
    y = random.poisson(np.exp(np.sin(x / 3e3) + 0.2 * a * (g == "w")))
    frame = pd.DataFrame({"x": x + 2e4, "g": g, "a": a, "y": y})
    job = {"model": model, "formula": "y ~ poly(x, 4) + g*a" + end, "seed": 1}
    sampler = StreamSampler(size=10_000, pilot=2000, **job)
    for start in range(0, rows, 3000):
        sampler.update(frame[start : start + 3000])
    result, full = sampler.result(), streamsim.fit(frame, exact=True, **job)
    assert result.converged and result.columns == full.columns
    assert distance(result, full) < (1e-12 if model == "linear" else 0.5)


def test_a_category_that_is_empty_at_first(cars):
    frame, job = cars.copy(), {"formula": "y ~ area*fuel + I(area == B):a"}
    frame.loc[:9, "area"] = None
    sampler = StreamSampler(**job).update(frame[:10].assign(area=np.nan)).update(frame[10:])
    assert_same(sampler.result(), streamsim.fit(frame, **job))


def test_samplers_of_other_formulas_do_not_merge(cars):
    def sampler(formula):
        return StreamSampler(formula=formula).update(cars)

    for other in ("y ~ log(b) + a - 1", "log(y) ~ log(b) + a", "y ~ log(b)*a", "y ~ b + a"):
        with pytest.raises(StreamsimError, match="cannot merge"):
            sampler("y ~ log(b) + a").merge(sampler(other))
    assert sampler("y ~ log(b) + a").merge(sampler("y~a+log(b)")).rows_seen == 3000


def test_dask(table):
    import dask.dataframe as dd
    from distributed import Client

    job = {"formula": FORMULA, "model": "poisson", "where": "k in [1, 2] or area != A"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as c:
        result = streamsim.fit(dd.from_pandas(table, npartitions=3), client=c, **job)
    assert_same(result, streamsim.fit(table, **job))


def test_a_stored_model_predicts_from_raw_columns(table, tmp_path):
    result = streamsim.fit(table, formula=FORMULA, model="poisson")
    result.save(tmp_path / "m.json")
    model, some = streamsim.load(tmp_path / "m.json"), table[5:9].drop(columns=["claims", "y"])
    assert model.fitted.schema == result.fitted.schema
    assert_allclose(model.predict(some), result.predict(table)[5:9])
    rate = model.predict(some.drop(columns="years"), offset=0)
    assert_allclose(rate * some.years, model.predict(some))
    with pytest.warns(UserWarning, match='unseen level of "area"'):
        assert np.isnan(model.predict(some.assign(area="Z"))).all()
    with pytest.raises(StreamsimError, match='no column "b"'):
        model.predict(some.drop(columns="b"))


def test_a_stored_model_has_only_the_known_operations(cars, tmp_path):
    from streamsim.results.model_file import _checksum

    streamsim.fit(cars, formula="y ~ log(b)").save(path := tmp_path / "m.json")
    state = json.loads(path.read_text())
    assert state["schema"]["terms"][0]["expression"] == ["log", ["column", "b"]]
    state["schema"]["terms"][0]["expression"][0] = "tan"
    del state["checksum"]
    path.write_text(json.dumps(state | {"checksum": _checksum(state)}))
    with pytest.raises(StreamsimError, match="unknown operation"):
        streamsim.load(path)


def test_a_matrix_without_names(xy):
    x, y = xy
    result = streamsim.fit(x, y, formula="~ abs(x0) + x1")
    design = np.c_[np.abs(x[:, 0]), x[:, 1], np.ones(len(y))]
    assert_allclose(result.predict(x), design @ np.linalg.lstsq(design, y)[0])


@pytest.mark.parametrize(
    ("drawn", "change", "stream_can"),
    [
        ({"formula": FORMULA}, {}, True),
        ({"formula": FORMULA}, {"lambda_": 0.1}, True),
        ({"formula": FORMULA}, {"model": "linear"}, True),
        ({"formula": FORMULA}, {"where": "a > 0 or fuel == diesel"}, False),
        ({"formula": FORMULA}, {"formula": "claims ~ b + fuel + hour(t) + C(area, ref=C)"}, False),
        ({"formula": "claims ~ . - age + C(k)", "drop": "y"}, {"where": "a > 0"}, True),
        ({"formula": "claims ~ log(y) + area", "keep": "y"}, {"reference": "area=C"}, True),
        ({"y": "claims", "x": "a,y,area"}, {"formula": "claims ~ area*log(y) + a - 1"}, True),
        ({"formula": "claims ~ a:area + y"}, {"formula": "claims ~ area + y"}, False),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_stored_sample_is_fitted_anew(cars, tmp_path, drawn, change, stream_can, streamed):
    job, path = {"model": "poisson"} | drawn, tmp_path / "s.h5"
    sample = (
        StreamSampler(**job).update(cars).sample() if streamed else streamsim.sample(cars, **job)
    )
    sample.save(path)
    if streamed and not stream_can:
        with pytest.raises(StreamsimError, match="Fit the table"):
            streamsim.fit(path, **change)
        return
    full = streamsim.fit(cars, **job | change | {"x": None})
    assert_same(streamsim.fit(path, **change), full, 1e-5)


def test_labels(cars):
    job = {"formula": "y ~ log(b) + area*a", "seed": 1}
    unlabelled, y = cars.drop(columns="y"), cars.y.to_numpy()
    pilot = streamsim.select(unlabelled, size=200, **job).labelled(y.take)
    more = streamsim.select(unlabelled, size=400, labels=pilot, **job).labelled(y.take)
    result = streamsim.fit(unlabelled, labels=[pilot, more], **job)
    assert np.abs((result.coef - streamsim.fit(cars, **job).coef) / result.se).max() < 3


def test_a_formula_chooses_among_a_files_tables(write):
    values = np.random.default_rng(0).uniform(1, 2, (2, 50))
    path = write({"p/u": values[0], "p/v": values[1], "q/u": values[0], "q/w": values[1]})
    result = streamsim.fit(path, formula="log(u) ~ sqrt(w)")
    assert_allclose(result.coef, np.polyfit(np.sqrt(values[1]), np.log(values[0]), 1)[0])
