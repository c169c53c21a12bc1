import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import streamsim
from streamsim import StreamsimError
from streamsim.fitting.pilot import uniform_sample
from streamsim.interface.options import Method, Resources, Selection
from streamsim.passes import plan
from streamsim.passes.job import Setting, start_job
from streamsim.sources.source import open_source

MODELS = [
    ("ridge", "linear"),
    ("ridge", "ridge"),
    ("logistic", "logistic"),
    ("poisson", "poisson"),
    ("d4", "sim"),
]
SMALL = {"pilot": 1000, "size": 4000, "seed": 1}


def test_the_pilot_is_uniform_over_the_complete_rows(monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_BYTES", 1)
    x = np.arange(1200.0)[:, None]
    x[::3] = np.nan
    source, counts = open_source(x, Selection(), arrays={"y": np.ones(1200)}), np.zeros(1200)
    for seed in range(300):
        with start_job(source, Method(seed=seed), Resources(threads=1), Setting()) as job:
            counts[uniform_sample(job, 40).rows.row] += 1
    assert counts.sum() == 300 * 40 and not counts[::3].any()
    assert stats.chisquare(np.delete(counts, np.s_[::3])).pvalue > 1e-4


@pytest.mark.parametrize("draw", ["multinomial", "priority"])
@pytest.mark.parametrize(("design", "model"), MODELS[2::2])
def test_one_seed_gives_the_same_rows_however_they_are_read(
    simulate, write_xy, monkeypatch, design, model, draw
):
    x, y, _ = simulate(design, 70_001)
    x[::1000, 4] = np.nan
    options = SMALL | {"model": model, "draw": draw}
    expected = streamsim.sample(x, y, threads=1, **options)
    packed = write_xy(x, y, chunks=(777, 5), compression="gzip")
    shards = [
        write_xy(x[part], y[part], f"{part.start}.h5")
        for part in (slice(0, 12_345), slice(12_345, None))
    ]
    found = [streamsim.sample(source, threads=3, **options) for source in (packed, shards)]
    monkeypatch.setattr(plan, "BLOCK_BYTES", 100_000)
    for drawn in (*found, streamsim.sample(np.asfortranarray(x), y, **options)):
        assert_array_equal(drawn.row, expected.row)
        assert_allclose(drawn.weight, expected.weight, rtol=1e-6)
    assert not np.array_equal(
        streamsim.sample(x, y, **options | {"seed": 2}).row[:50], expected.row[:50]
    )


@pytest.mark.parametrize(("design", "model"), MODELS)
def test_changing_units_changes_only_that_coefficient(simulate, design, model):
    x, y, _ = simulate(design, 30_000)
    factor = np.where(np.arange(12) == 3, 1024.0, 1.0)
    before, after = (
        streamsim.fit(v, y, model=model, **SMALL) for v in (x, x * factor + 64 * (factor > 1))
    )
    restored = after.coef * factor
    assert_allclose(
        restored / (np.linalg.norm(restored) if model == "sim" else 1), before.coef, atol=1e-6
    )


@pytest.mark.parametrize("draw", ["multinomial", "priority"])
@pytest.mark.parametrize(("design", "model"), MODELS)
def test_defaults_come_close_to_the_full_fit(simulate, distance, design, model, draw):
    x, y, _ = simulate(design, 300_000)
    full = streamsim.fit(x, y, model=model, exact=True, seed=0)
    fits = [streamsim.fit(x, y, model=model, draw=draw, seed=seed) for seed in range(3)]
    assert all(fit.converged and fit.sample_rows == 20_000 for fit in fits)
    assert np.mean([distance(fit, full) for fit in fits]) < 0.4


@pytest.mark.parametrize("criterion", ["pi-tilde", "a-optimal", "l-optimal", "uniform"])
@pytest.mark.parametrize("calibrate", [True, False])
def test_subsampling_errors_are_the_spread_around_the_full_fit(simulate, criterion, calibrate):
    x, y, _ = simulate("logistic", 40_000, columns=6)
    full = streamsim.fit(x, y, model="logistic")
    options = {
        "model": "logistic",
        "pilot": 500,
        "size": 2000,
        "criterion": criterion,
        "calibrate": calibrate,
        "quick": True,
    }
    fits = [streamsim.fit(x, y, seed=seed, **options) for seed in range(40)]
    assert np.std([(fit.coef - full.coef) / fit.se_subsampling for fit in fits]) == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize("design", ["d1", "d2", "d3"])
def test_a_small_pilot_is_recovered_from(simulate, design):
    x, y, truth = simulate(design, 100_000, seed=1)
    result = streamsim.fit(x, y, pilot=500, size=1000, seed=1)
    assert (
        np.square(result.coef - truth).sum() < 1e-5
        and (np.abs(result.coef - truth) < 6 * result.se).all()
    )


@pytest.mark.parametrize("basis", ["bspline", "truncated"])
def test_a_symmetric_link_is_found_with_its_largest_coefficient_positive(basis):
    random, truth = np.random.default_rng(0), np.array([0.0, 0.8, -0.6, 0.0])
    x = random.normal(size=(80_000, 4))
    result = streamsim.fit(x, (x @ truth) ** 2 + random.normal(size=80_000), basis=basis, seed=0)
    assert_allclose(result.coef, truth, atol=0.01)
    curve = result.link([-1.5, 0.0, 1.0])
    assert (np.abs(curve.value - curve.index**2) < 2 * (curve.upper - curve.value)).all()


def test_partially_linear_model():
    random, truth = np.random.default_rng(0), np.array([*[3**-0.5] * 3, 0.3])
    z, x = random.integers(0, 2, 100_000), random.random((100_000, 3))
    y = (
        np.sin(np.pi * (x @ truth[:3] - 0.3912) / (1.3409 - 0.3912))
        + 0.3 * z
        + random.normal(0, 0.1, 100_000)
    )
    result = streamsim.fit(
        {"z": z, "a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y}, "y", linear="z", seed=0
    )
    assert result.columns == ["a", "b", "c", "z"]
    assert (np.abs(result.coef - truth) < 4 * result.se).all() and result.se.max() < 2e-3
    assert result.link([0.866]).value == pytest.approx(1, abs=0.01)


def test_rare_dummy_and_outlier_are_caught(simulate, distance):
    x, y, _ = simulate("ridge", 200_000)
    x[:, 5] = np.arange(200_000) % 20_000 == 7
    x[123, 0], y = 500, y + 2 * x[:, 5]
    full = streamsim.fit(x, y, model="linear", exact=True)
    for seed in range(4):
        assert distance(streamsim.fit(x, y, model="linear", seed=seed), full) < 0.5


@pytest.mark.parametrize("model", ["logistic", "poisson"])
def test_rare_events_need_no_options(distance, model):
    random = np.random.default_rng(0)
    x = random.normal(size=(500_000, 3))
    y = random.logistic(size=len(x)) < x[:, 0] - 9.7
    assert 20 < y.sum() < 100
    assert (
        distance(
            streamsim.fit(x, y, model=model, seed=0), streamsim.fit(x, y, model=model, size=10**6)
        )
        < 0.1
    )


@pytest.mark.parametrize(("design", "model"), MODELS)
def test_constant_and_duplicated_predictors_are_named_and_left_out(simulate, design, model):
    x, y, _ = simulate(design, 30_000, columns=5)
    result = streamsim.fit(
        np.column_stack([x, np.full(len(y), 0.1), 2 * x[:, 3] - 1]), y, model=model, **SMALL
    )
    assert result.left_out == {"x5": "constant", "x6": "a combination of earlier columns"}
    assert result.converged and list(result.coef[5:]) == [0, 0]
    assert (
        np.abs(result.coef[:5] - streamsim.fit(x, y, model=model).coef) < 3 * result.se[:5]
    ).all()


@pytest.mark.parametrize("coding", [(-1, 1), (1, 2), (False, True)])
def test_the_larger_of_two_values_is_the_event(simulate, coding):
    x, y, _ = simulate("logistic", 20_000, columns=3)
    result = streamsim.fit(x, np.array(coding)[y.astype(int)], model="logistic", **SMALL)
    assert result.event == coding[1]
    assert_allclose(result.coef, streamsim.fit(x, y, model="logistic", **SMALL).coef)


@pytest.mark.parametrize("options", [{}, SMALL, SMALL | {"exact": True}])
@pytest.mark.parametrize("kind", ["complete", "rare level", "no counts"])
def test_separation_is_flagged_with_its_column(simulate, kind, options):
    x, y, _ = simulate("logistic", 30_000, columns=3)
    if kind == "complete":
        y = x[:, 1] > 0.2
    else:
        x[:, 1] = np.arange(len(y)) % 2000 == 0
        y[::2000] = 0
    model = "poisson" if kind == "no counts" else "logistic"
    result = streamsim.fit(x, y, model=model, **options)
    assert not result.converged and 'separation by "x1"' in result.problem
    assert streamsim.fit(x, y, model=model, lambda_=1e-3, **options).converged


def test_an_exact_line_converges():
    x = np.random.default_rng(0).normal(size=(100_000, 3))
    for model in ("linear", "ridge", "sim"):
        result = streamsim.fit(x, x @ [0.6, 0.0, 0.8], model=model, seed=0)
        assert result.converged
        assert_allclose(result.coef, [0.6, 0.0, 0.8], atol=1e-7)


@pytest.mark.parametrize("rows", [300, 80_000])
@pytest.mark.parametrize(
    ("model", "usual", "odd", "message"),
    [
        ("sim", [3], 3, "response is constant"),
        ("logistic", [1], 1, "one class only"),
        ("logistic", [0, 1], 1.5, "two values, but this has 0, 1, 1.5"),
        ("poisson", [0, 1], -2, "cannot be negative, but this has -2"),
        ("ridge", [np.nan], 1, "too few complete rows"),
    ],
)
def test_a_response_that_cannot_be_fitted_names_the_file_and_cause(
    write_xy, rows, model, usual, odd, message
):
    y = np.resize(np.array(usual, float), rows)
    y[-7] = odd
    with pytest.raises(StreamsimError, match=f"table.h5: .*{message}"):
        streamsim.fit(
            write_xy(np.random.default_rng(0).normal(size=(rows, 2)), y), model=model, seed=0
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size must be a whole number"),
        ({"pilot": 5}, "too small"),
        ({"lambda_": float("nan")}, "lambda must be a number"),
        ({"modle": "sim"}, 'Did you mean "model"'),
        ({"model": "ridge", "knots": 3}, "knots belongs to sim"),
        ({"memory": "1kb"}, "this job needs"),
    ],
)
def test_options_that_make_no_sense_are_refused(simulate, options, message):
    with pytest.raises(StreamsimError, match=message):
        streamsim.fit(*simulate("d1", 500)[:2], **options)


def test_a_memory_budget_holds_and_the_summary_says_what_it_cost(simulate):
    import tracemalloc

    x, y, _ = simulate("logistic", 400_000, columns=40)
    streamsim.fit(x, y, model="logistic", seed=0)
    tracemalloc.start()
    result = streamsim.fit(x, y, model="logistic", seed=0, memory="20MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20
    assert result.sample_rows < result.wanted_sample_rows and "memory budget cut" in " ".join(
        result.summary().split()
    )


@pytest.mark.parametrize("model", ["sim", "ridge"])
@pytest.mark.parametrize("column", [0, -1])
def test_a_huge_code_for_missing_is_refused_not_fitted(simulate, model, column):
    table = np.column_stack(simulate("d4", 80_000)[:2])
    table[77, column] = 1.7e308
    with pytest.raises(StreamsimError, match="too large"):
        streamsim.fit(table, 12, model=model, seed=0)
    with pytest.raises(StreamsimError, match="too large"):
        streamsim.StreamSampler(model).update(table[:100, :-1], table[:100, -1])


def test_an_index_that_does_not_vary_is_refused_with_the_reason():
    x, y = np.zeros((100_000, 2)), np.random.default_rng(0).normal(size=100_000)
    with pytest.raises(StreamsimError, match="no predictor of the index varies"):
        streamsim.fit(x, y, seed=0)
    x[[7, 50_000], 1], y[[7, 50_000]] = 1, 40
    with pytest.raises(StreamsimError, match="varies in the sample; raise --size"):
        streamsim.fit(x, y, seed=0, criterion="uniform", size=1000)
    assert_allclose(streamsim.fit(x, y, seed=0).predict(x[6:8]), [0, 40], atol=0.05)


def test_a_huge_penalty_gives_the_straight_line(simulate):
    x, y, _ = simulate("d4", 5000)
    result, line = streamsim.fit(x, y, lambda_=1e15), streamsim.fit(x, y, model="linear")
    assert result.converged and result.lambda_ == 1e15
    assert_allclose(result.coef, line.coef / np.linalg.norm(line.coef), atol=1e-4)
