"""Smooths: against SciPy's B-splines, against the truth, and on every route."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.stats import chi2

import streamsim
from bench.smooth_reference import compare
from bench.smooths import DESIGNS, MODELS, coverage, simulated
from streamsim import StreamSampler
from streamsim.design.knots import knots_for, summary_of
from streamsim.numerics.basis import Basis
from streamsim.results.curves import chi_squared_tail

SKEWED = DESIGNS["normal and lognormal"]
EVERY_KIND = (
    'y ~ s(a, by=g, k=8) + te(b, c, k=5) + s(hour, bs="cc", range=[0, 24]) + s(d, by=normal)'
)


@pytest.fixture(scope="module")
def counts():
    return simulated(DESIGNS["cyclic, and by a category"], "poisson", 40_000, 0)[0]


@pytest.fixture(scope="module")
def full(counts):
    return streamsim.fit(counts, formula=EVERY_KIND, model="poisson", exact=True, seed=1)


def gap(result, full, rows):
    """Between the predictions, in the full fit's standard errors, squared."""
    expected = full.predict_columns(rows[:2000], level=0.6827)
    se = (expected["upper"] - expected["lower"]) / 2
    return np.mean(np.square((result.predict(rows[:2000]) - expected["prediction"]) / se))


def test_the_basis_is_scipys():
    knots, x = np.array([-1, 0, 0.1, 2, 5.0]), np.linspace(-3, 7, 41)
    expected = BSpline.design_matrix(x.clip(-1, 5), np.pad(knots, 3, "edge"), 3).toarray()
    assert_allclose(Basis(tuple(knots)).full(x), expected, atol=1e-13)
    wide = BSpline.design_matrix(x % 5, np.arange(-3.0, 9), 3).toarray()
    wide[:, :3] += wide[:, 5:]
    assert_allclose(Basis((0, 1, 2, 3, 4, 5), True).full(x), wide[:, :5], atol=1e-13)
    assert np.isnan(Basis(tuple(knots))(np.array([np.nan, np.inf]))[1]).all()


def test_knots_follow_from_the_values_alone_and_ignore_far_ones():
    x = np.random.default_rng(0).normal(1e9, 1, 20_000)
    parts = summary_of(np.concatenate([summary_of(part) for part in np.split(np.sort(x), 4)]))
    knots = knots_for(summary_of(x), 10, False)
    assert knots_for(parts, 10, False) == knots and (knots[0], knots[-1]) == (x.min(), x.max())
    assert_allclose(knots_for(summary_of(np.r_[x, -999, 1e12, 1e15]), 10, False), knots, 0, 0.01)
    assert knots_for(summary_of(np.r_[0:30, 9999.0]), 5, False)[-1] == 29


@pytest.mark.parametrize("model", MODELS)
def test_the_fit_is_the_penalised_optimum(model):
    frame = simulated(SKEWED, model, 25_000, 1)[0]
    frame["weights"] = 0.5 + frame.b
    job = {"formula": SKEWED.formula + " + a", "model": model, "weights": "weights"}
    result = streamsim.fit(frame, seed=1, **job)
    found = compare(result, frame, frame[["a"]].to_numpy())
    assert result.converged and found.distance < 0.002
    assert sum(one["edf"] for one in result.smooths) + 2 == pytest.approx(found.freedom, abs=0.2)
    assert gap(streamsim.fit(frame, seed=2, **job), result, frame) < 0.002


def test_bands_cover_and_tests_keep_their_level():
    design, covered, p = DESIGNS["Gu and Wahba's four"], [], []
    for seed in range(24):
        frame = simulated(design, model := MODELS[seed % 4], 2_000, seed)[0]
        result = streamsim.fit(frame, formula=design.formula, model=model, seed=1)
        covered.append(coverage(result, design, frame))
        p.append([one["p_value"] for one in result.smooths[2:]])
    assert 0.9 < np.mean(covered) < 0.98
    assert np.max(p, axis=0)[0] < 1e-9 and np.mean(p, axis=0)[1] > 0.3


@pytest.mark.parametrize("freedom", [1, 2, 7, 60])
def test_the_tail_is_scipys(freedom):
    for x in (0, 0.3, 9, 200):
        assert chi_squared_tail(x, freedom) == pytest.approx(chi2.sf(x, freedom), rel=1e-10)


def test_curves_add_up_to_the_prediction_and_are_centred(counts, full, tmp_path):
    full.save(tmp_path / "model.json")
    loaded, rows = streamsim.load(tmp_path / "model.json"), counts[counts.g == "q"]
    parts = [
        loaded.smooth("s(a):g[q]", rows.a).value,
        loaded.smooth("te(b,c,k=5)", rows[["b", "c"]]).value,
        loaded.smooth("s(hour)", rows.hour - 48).value,
        loaded.smooth("s(d):normal", rows.d).value * rows.normal,
    ]
    level = dict(zip(full.columns, full.coef, strict=True)).get("g[q]", 0) + full.intercept
    assert_allclose(np.exp(level + sum(parts)), full.predict(rows), 1e-9)
    assert abs(parts[0].mean()) < 1e-6 and loaded.summary() == full.summary()
    assert "s(hour):" in full.summary() and len(full.plot().axes) == 3 + 5 + 1
    with pytest.raises(streamsim.StreamsimError, match=r'Did you mean "s\(hour\)"'):
        full.smooth("s(hours)")


def test_terms_that_overlap_and_a_far_row_do_no_harm():
    frame, truth = simulated(DESIGNS["gentle curves"], "linear", 20_000, 0)
    frame.loc[0, "normal"] = 1e12
    for formula in ("s(a) + s(normal)", "a + s(a) + s(normal) + te(a, normal) + s(a, by=g)"):
        result = streamsim.fit(frame, formula=f"y ~ {formula}", seed=1)
        assert result.converged and np.std(result.predict(frame) - truth) < 0.03


def test_samples_and_their_refits(counts, full, tmp_path):
    job = {"formula": EVERY_KIND, "model": "poisson", "seed": 1, "size": 10_000}
    streamsim.sample(counts, out=tmp_path / "sample.h5", **job)
    assert gap(streamsim.fit(tmp_path / "sample.h5"), full, counts) < 0.02
    other = streamsim.fit(tmp_path / "sample.h5", formula="y ~ s(a, by=g, k=8) + s(hour)")
    assert other.converged and other.smooth("s(a):g[p]").index[-1] == counts.a.max()


def test_dask(counts, full):
    import dask.dataframe as dd
    from distributed import Client

    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as c:
        parts = dd.from_pandas(counts, npartitions=3)
        result = streamsim.fit(parts, client=c, formula=EVERY_KIND, model="poisson", seed=3)
    assert result.fitted.schema == full.fitted.schema and gap(result, full, counts) < 0.002


def test_labels(counts):
    job = {"formula": "y ~ s(a, k=8) + g", "model": "poisson", "seed": 1}
    result = streamsim.fit(counts, labels=lambda rows: counts.y.to_numpy()[rows], **job)
    assert result.converged and gap(streamsim.fit(counts, **job), result, counts) < 4


def test_a_stream_fixes_its_knots_and_says_so(counts, full, tmp_path):
    job = {"formula": EVERY_KIND, "model": "poisson", "seed": 1, "size": 15_000}
    StreamSampler(**job).update(counts[:5000]).save(tmp_path / "state.h5")
    result = (sampler := StreamSampler.load(tmp_path / "state.h5")).update(counts[5000:]).result()
    assert result.converged and gap(result, full, counts) < 1
    assert "fixed the knots for a at its start" in " ".join(result.summary().split())
    assert gap(StreamSampler(pilot=full).update(counts).result(), full, counts) < 1
    with pytest.raises(streamsim.StreamsimError, match="own knots"):
        sampler.merge(StreamSampler(**job).update(counts[9:999]))


def test_a_sorted_stream_needs_a_range(counts):
    rows, job = counts.sort_values("a")[::4], {"model": "poisson", "seed": 1}
    sampler = StreamSampler(formula="y ~ s(a)", **job).update(rows[:5000]).update(rows[5000:])
    assert "give its smooth a range" in sampler.result().problem
    job["formula"] = "y ~ s(a, by=g, range=[0, 1])"
    first, second = StreamSampler(**job).update(rows[:1]), StreamSampler(**job).update(rows[1:])
    assert gap(first.merge(second).result(), streamsim.fit(rows, **job), rows) < 1e-4


def test_separation_by_a_level_is_named(counts):
    frame = pd.concat([counts[:3000], counts[:9].assign(g="r", y=0)])
    for options in ({}, {"size": 5000}):
        result = streamsim.fit(frame, formula="y ~ s(a) + g", model="poisson", **options)
        assert 'separation by "g[r]"' in result.problem


def test_separation_by_a_curve_is_no_fit():
    x = np.linspace(0, 1, 60)
    table, job = {"x": x, "y": x > 0.5}, {"formula": "y ~ s(x)", "model": "logistic"}
    assert "perfect separation" in streamsim.fit(table, **job).problem
    assert streamsim.fit(table, lambda_=1e-3, **job).converged
