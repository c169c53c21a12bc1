"""A sweep against plain NumPy and SciPy, and the descent's derivatives against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import BSpline

from streamsim.models.index.descent import Rules
from streamsim.models.index.landscape import Landscape
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.sweep import ONE, SQUARE, Hints, Reader
from streamsim.models.moments import Scaling
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.block import Block


def landscape(columns, linear=0, basis="bspline", layout=None, penalty=1e-4):
    random, count = np.random.default_rng(columns), 1501
    x, slopes = random.normal(size=(count, columns)), random.normal(size=columns) / columns**0.5
    offset, weight = random.normal(size=count), random.uniform(0.5, 2, count)
    y = np.sin(2 * x @ slopes) + offset + 0.3 * random.normal(size=count)
    rules = Rules(basis, penalty, layout, count, np.zeros(columns))
    scaling = Scaling(np.full(columns, 0.1), np.full(columns, 1.2), np.ones(columns, bool))
    flat = Spline(Knots(np.array([0.0, 1.0])), np.zeros(4))
    start = SingleIndex(scaling, slopes, scaling.varies, np.zeros(columns - linear), flat)
    return Landscape(Block(np.arange(count), x, y, offset, weight), rules, 0.2), start


@pytest.mark.parametrize(("columns", "linear"), [(1, 0), (5, 0), (7, 2), (45, 3)])
def test_sums_match_dense_matrices_and_skip_incomplete_rows(columns, linear):
    place, start = landscape(columns, linear)
    index, rows = place.entered(start).index, place.rows
    rows.x[5, 0] = rows.y[200] = rows.weight[1500] = np.nan
    reading, rows = Reader(index, Hints(pressure=0.0)).read(rows), rows.complete()
    sweep, knots, w = reading.sweep, index.spline.knots, rows.weight
    z = (rows.x - index.scaling.centre) / index.scaling.scale
    u, padded = z[:, index.inside] @ index.slopes[index.inside], np.pad(knots.at, 3, "edge")
    link, basis = (
        BSpline(padded, index.spline.coefficients, 3),
        BSpline(padded, np.eye(knots.size), 3),
    )
    e = rows.y - rows.offset - link(u) - z[:, index.outside] @ index.slopes[index.outside]
    inside = z * (np.arange(columns) < columns - linear)
    jacobian = inside * link(u, 1)[:, None] + z - inside
    for ours, plain in [
        ([reading.rows, reading.low, reading.high], [1498, u.min(), u.max()]),
        (reading.spread.sums[:2], [w.sum(), w @ np.arcsinh(u / 2)]),
        (sweep.noise, [w @ e**2, w**2 @ e**4]),
        (sweep.gram(knots, ONE), basis(u).T * w @ basis(u)),
        (sweep.gram(knots, SQUARE), basis(u).T * (w * e) ** 2 @ basis(u)),
        (sweep.cross(index), basis(u).T * w @ jacobian),
        (sweep.bend(index), basis(u, 1).T * (w * e) @ inside),
        (sweep.hessian, jacobian.T * w @ jacobian),
        (sweep.curving, -inside.T * (w * e * link(u, 2)) @ inside),
    ]:
        assert_allclose(ours, plain, rtol=1e-8, atol=1e-8)


def test_the_profiled_gradient_and_hessian_match_differences():
    place, start = landscape(5, 1, penalty=1e-3)
    point = place.minimum(start, 1e-8, 50)
    for direction in np.random.default_rng(0).normal(size=(3, 4)) @ point.free.T * 1e-3:
        down, here, up = (
            place.measure(point.moved(way * direction), Hints()).objective(point) / 2
            for way in (-1, 0, 1)
        )
        assert abs(up - down) < 0.02 * (up - here)
        assert down + up - 2 * here == pytest.approx(
            direction @ point.hessian @ direction, rel=0.02
        )


def test_a_far_row_hardly_moves_the_standard_index():
    place, start = landscape(3)
    usual = place.placed(start).index(place.rows.x)
    assert abs(usual.mean()) < 0.05 and usual.std() == pytest.approx(1, abs=0.05)
    place.rows.x[0, 0] = 99_999
    assert place.placed(start).index(place.rows.x)[1:].std() == pytest.approx(1, abs=0.35)


def test_the_truncated_basis_is_a_ridge_on_truncated_powers():
    place, start = landscape(1, basis="truncated", layout=(7, "equal"), penalty=0.01)
    index, rows = place.entered(start).index, place.rows
    u, at = index.index(rows.x)[:, None], index.spline.knots.at
    design = np.hstack([u ** np.arange(4), np.maximum(u - at[1:-1], 0) ** 3])
    weighted = design.T * rows.weight / rows.weight.sum()
    ridge = 0.01 * np.diag([0] * 4 + [1] * 7)
    twin = design @ np.linalg.solve(weighted @ design + ridge, weighted @ (rows.y - rows.offset))
    assert_allclose(index(rows.x), twin, atol=1e-7)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-9), (5, 0.3), (-300, 1), (1e4, 1e9)])
def test_an_index_is_standardised_from_anywhere(shift, scale):
    place, start = landscape(3)
    place.rows.x[:] = shift + scale * np.exp(place.rows.x)
    t = np.arcsinh(place.placed(start).index(place.rows.x) / 2)
    moments = np.average([t, t * t], axis=1, weights=place.rows.weight)
    assert_allclose(moments, [0, stats.norm.expect(lambda u: np.arcsinh(u / 2) ** 2)], atol=1e-4)
