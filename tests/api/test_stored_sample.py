import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim.interface.errors import StreamsimError

JOB = {"y": "visits", "x": "price,age,town", "exposure": "days", "model": "poisson"}


@pytest.fixture
def stored(shop, tmp_path):
    path = tmp_path / "sample.h5"
    streamsim.sample(shop, out=path, keep="bought", pilot=2000, size=5000, seed=0, **JOB)
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"x": "price"},
        {"x": "town,price", "reference": "town=oslo"},
        {"drop": "age"},
        {"lambda_": 0.1},
        {"where": "town != Bern"},
    ],
)
def test_a_refit_stands_for_the_table_and_predicts_from_its_columns(shop, stored, change):
    result, full = streamsim.fit(stored, **change), streamsim.fit(shop, **JOB | change)
    assert result.columns == full.columns and not result.exact and result.converged
    assert result.rows == pytest.approx(full.rows, rel=0.03 * ("where" in change))
    assert (np.abs(result.coef - full.coef) < 4 * result.se_subsampling).all()
    assert result.deviance == pytest.approx(full.deviance, rel=0.05)
    assert_allclose(
        result.predict(pd.DataFrame(shop).query("town != 'Bern'")[:99]),
        full.predict(pd.DataFrame(shop).query("town != 'Bern'")[:99]),
        rtol=0.1,
    )


def test_a_text_response_and_own_weights_survive_a_refit(shop, tmp_path):
    job = {"y": "bought", "x": "price,age", "weights": "days", "model": "logistic"}
    streamsim.sample(shop, out=tmp_path / "s.h5", pilot=2000, size=5000, seed=0, **job)
    result, full = (
        streamsim.fit(tmp_path / "s.h5", x="price"),
        streamsim.fit(shop, **job | {"x": "price"}),
    )
    assert result.event == "yes" and result.total_weight == pytest.approx(shop["days"].sum(), 1e-3)
    assert abs(result.coef - full.coef) < 4 * result.se_subsampling < 4 * full.se


@pytest.mark.parametrize("option", [{"exact": True}, {"size": 100}, {"rows": ":9"}])
def test_a_sample_cannot_be_drawn_anew(stored, option):
    with pytest.raises(StreamsimError, match="does not apply to a stored sample"):
        streamsim.fit(stored, **option)


def test_samples_are_not_taken_for_plain_tables(stored):
    with pytest.raises(StreamsimError, match="is a sample"):
        streamsim.fit([stored, stored], model="linear")


@pytest.mark.parametrize("column", ["row", "weight", "age", "visits", "offset", "bought"])
def test_a_changed_sample_is_refused(stored, column):
    with h5py.File(stored, "r+") as file:
        file[column][17] = file[column][17] + 1
    with pytest.raises(StreamsimError, match=r"sample\.h5: is damaged.*were changed"):
        streamsim.fit(stored)
