"""A wide sample's single-precision products against the same fit in double precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim.numerics import rowmatrix


def nearly_collinear(x):
    x[:, 1] = x[:, 0] + 1e-5 * x[:, 1]


def collinear_with_an_outlier(x):
    x[::5000, 0] = 1e3
    x[:, 7] = x[:, 0] - x[:, 3]


def odd_units(x):
    x[:, 0] *= 1e-30
    x[:, 1] *= 1e30
    x[:, 2] += 1e9


@pytest.mark.parametrize("change", [None, nearly_collinear, collinear_with_an_outlier, odd_units])
@pytest.mark.parametrize(
    ("model", "unit"), [("logistic", 1), ("linear", 1), ("linear", 1e-25), ("linear", 1e18)]
)
def test_singles_change_no_answer(simulate, monkeypatch, change, model, unit):
    x, y, _ = simulate("logistic", 40_000, columns=48)
    if change:
        change(x)
    seen, products = set(), rowmatrix.cross_products
    monkeypatch.setattr(
        rowmatrix, "cross_products", lambda z, *w: seen.add(z.dtype) or products(z, *w)
    )
    options = {"model": model, "pilot": 4000, "size": 6000, "seed": 1}
    fit = streamsim.fit(x, y * unit, **options)
    assert np.dtype(np.float32) in seen
    monkeypatch.setattr("streamsim.numerics.precision.NARROW", 1000)
    twin = streamsim.fit(x, y * unit, **options)
    assert fit.left_out == twin.left_out
    assert np.nanmax(np.abs(fit.coef - twin.coef) / twin.se) < 0.1
    assert_allclose(fit.se, twin.se, rtol=2e-3)
    assert_allclose(fit.se_subsampling, twin.se_subsampling, rtol=1e-2)
