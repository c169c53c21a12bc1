"""Files that each released format version wrote. They never change; a new version adds its own."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim

FOLDER = Path(__file__).parent / "version1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("model", ["sim", "poisson"])
def test_models_predict_what_they_did(model):
    result = streamsim.load(FOLDER / f"{model}.json")
    found = result.predict_columns(EXPECTED["rows"], level=0.95)
    assert_allclose(
        [found["prediction"], found["upper"]], EXPECTED[model]["predictions"], rtol=1e-10
    )
    assert "town[Oslo]" in result.summary()


@pytest.mark.parametrize("model", ["sim", "poisson"])
def test_samples_give_the_fit_that_they_did(model):
    result = streamsim.fit(FOLDER / f"{model}-sample.h5")
    assert_allclose([result.coef, result.se], EXPECTED[model]["fit"], rtol=1e-3)


@pytest.mark.parametrize("model", ["ridge", "poisson"])
def test_sampler_states_hold_their_fit_and_go_on(model):
    sampler = streamsim.StreamSampler.load(FOLDER / f"{model}-state.h5", errors="hc0")
    result = sampler.result()
    assert_allclose([result.coef, result.se], EXPECTED[f"{model}-state"], rtol=1e-6)
    batch = {name: np.array(values) for name, values in EXPECTED["rows"].items()}
    assert sampler.update(batch, batch_id=0).result().rows == result.rows
    assert sampler.update(batch, batch_id=1).result().rows == result.rows + 3
