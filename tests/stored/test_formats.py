"""Files that each released format version wrote. They never change; a new version adds its own."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim


@pytest.fixture(params=["version1", "version2"])
def folder(request):
    return Path(__file__).parent / request.param


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("model", ["sim", "poisson"])
def test_models_predict_what_they_did(folder, expected, model):
    result = streamsim.load(folder / f"{model}.json")
    found = result.predict_columns(expected["rows"], level=0.95)
    assert_allclose(
        [found["prediction"], found["upper"]], expected[model]["predictions"], rtol=1e-10
    )
    assert result.columns[-1].startswith("town[") and result.columns[-1] in result.summary()


@pytest.mark.parametrize("model", ["sim", "poisson"])
def test_samples_give_the_fit_that_they_did(folder, expected, model):
    result = streamsim.fit(folder / f"{model}-sample.h5")
    coef, se = np.array(expected[model]["fit"])
    if model == "sim" and not result.checks:  # its rows are fitted again, on today's knots
        assert (np.abs(result.coef - coef) < 1.5 * se).all()
        assert_allclose(result.se, se, rtol=0.75)
    else:
        assert_allclose(result.coef, coef, rtol=1e-3)
        assert_allclose(result.se, se, rtol=0.05 if model == "sim" else 1e-3)  # unit length widens


@pytest.mark.parametrize("model", ["ridge", "poisson"])
def test_sampler_states_hold_their_fit_and_go_on(folder, expected, model):
    sampler = streamsim.StreamSampler.load(folder / f"{model}-state.h5", errors="hc0")
    result = sampler.result()
    assert_allclose([result.coef, result.se], expected[f"{model}-state"], rtol=1e-6)
    batch = {name: np.array(values) for name, values in expected["rows"].items()}
    assert sampler.update(batch, batch_id=0).result().rows == result.rows
    assert sampler.update(batch, batch_id=1).result().rows == result.rows + 3
