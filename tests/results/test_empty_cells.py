"""A cell of an interaction that had no rows has no prediction; every other cell has its mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim


def table(levels, rows=30_000):
    random = np.random.default_rng(0)
    g, h = random.integers(levels, size=(2, rows))
    y = random.poisson(3 + g % 3 + h * g % 4)
    frame = pd.DataFrame({"g": g, "h": h, "x": random.normal(size=rows), "y": y})
    return frame, (g + 2 * h) % 7 == 3


@pytest.mark.parametrize("model", ["linear", "poisson"])
@pytest.mark.parametrize(("levels", "reference"), [(3, 0), (3, 1), (12, 3)])
def test_only_empty_cells_have_no_prediction(model, levels, reference, tmp_path):
    frame, is_empty = table(levels)
    formula = f'y ~ C(g, ref="{reference}")*C(h, ref="{reference}")'
    streamsim.fit(frame[~is_empty], formula=formula, model=model, seed=1).save(tmp_path / "m.json")
    with pytest.warns(UserWarning, match=f"{is_empty.sum():,} rows have no prediction"):
        found = streamsim.load(tmp_path / "m.json").predict_columns(frame, level=0.9)
    means = frame.groupby(["g", "h"]).y.transform("mean").mask(is_empty)
    assert_allclose(found["prediction"], means, 0.01)
    assert (np.isnan(found["upper"]) == is_empty).all()


@pytest.mark.parametrize("terms", ["s(x) + C(g)*C(h)", "index(x) + C(g)*C(h)", "C(g):C(h):x - 1"])
def test_beside_other_terms(terms):
    frame, is_empty = table(3, 3000)
    result = streamsim.fit(frame[~is_empty], formula=f"y ~ {terms}", seed=1)
    with pytest.warns(UserWarning, match="unseen combination"):
        assert (
            np.isnan(result.predict(frame[frame.x.abs() > 0.1])) == is_empty[frame.x.abs() > 0.1]
        ).all()


def test_a_plain_column_that_is_left_out_counts_as_0():
    frame = table(3, 500)[0].assign(same=1.0, twice=lambda rows: 2 * rows.x)
    result = streamsim.fit(frame, y="y", x=["x", "same", "twice"], model="linear")
    assert_allclose(result.predict(frame.assign(same=5, twice=0)), result.predict(frame))


def test_a_condition_as_a_category_has_two_slopes():
    assert len(streamsim.fit(table(3, 500)[0], formula="y ~ C(I(x > 0)):h").columns) == 2
