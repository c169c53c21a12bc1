import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamsim.numerics.rowmatrix import Band, RowMatrix, parts


@pytest.mark.parametrize("dense_width", [0, 1, 5])
def test_banded_sums_equal_their_dense_twins(dense_width):
    random, rows = np.random.default_rng(dense_width), 301
    band = Band(random.integers(0, 6, rows), random.normal(size=(4, rows)), 9)
    matrix = RowMatrix(random.normal(size=(dense_width, rows)), band)
    twin = np.zeros((rows, dense_width + 9))
    for i in range(rows):
        twin[i, :dense_width] = matrix.dense[:, i]
        twin[i, dense_width + band.first[i] :][:4] = band.values[:, i]
    weight, vector = random.random(rows), random.normal(size=matrix.width)
    assert_allclose(matrix.full(), twin.T)
    assert_allclose(matrix.times(vector), twin @ vector)
    assert_allclose(matrix.total(weight), weight @ twin)
    assert_allclose(matrix.gram(weight), twin.T * weight @ twin, atol=1e-12)


@pytest.mark.parametrize("rows", [0, 1, 1024, 99_999])
def test_parts_cover_each_row_once(rows):
    assert [i for part in parts(rows, 300) for i in range(rows)[part]] == list(range(rows))
