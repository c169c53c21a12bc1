from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix
from streamsim.sampling.calibration import calibrate
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Calibration, Influence, variance

ROWS = 40_000
TABLE = np.random.default_rng(0).normal(size=(ROWS, 3)) + 0.2
TARGET = TABLE @ [1.0, -2.0, 0.5] + 0.3 * np.random.default_rng(1).normal(size=ROWS)


def calibrated(seed, table=TABLE, totals=None):
    chance = np.where(np.arange(ROWS) < 100, 1.0, 0.02 + 0.02 * np.abs(TABLE[:, 0]))
    rows = np.flatnonzero(np.random.default_rng([seed, 9]).random(ROWS) < chance)
    drawn = Sample.included_with(Block(rows, table[rows], TARGET[rows]), chance[rows])
    totals = table.sum(axis=0) if totals is None else totals

    def auxiliaries(part):
        return RowMatrix(drawn.rows.x[part].T.copy())

    tilted, whitener = calibrate(drawn, auxiliaries, totals)
    return drawn, tilted, Calibration(auxiliaries, whitener)


def test_weights_reproduce_the_totals_and_leave_certain_rows_alone():
    drawn, tilted, _ = calibrated(0)
    before, after = (np.abs(s.weight @ s.rows.x - TABLE.sum(axis=0)) for s in (drawn, tilted))
    assert after.max() < 0.03 * before.max()
    assert_allclose(tilted.weight[:100], 1)


def test_weights_stay_bounded_when_the_totals_cannot_be_met():
    drawn, tilted, _ = calibrated(0, totals=np.full(3, 1e7))
    assert (
        0.0999
        < (tilted.weight / drawn.weight).min()
        < (tilted.weight / drawn.weight).max()
        < 1.9001
    )


def test_an_auxiliary_that_rests_on_few_rows_is_dropped():
    rare = (np.arange(ROWS) % 400 == 399)[:, None] * 1.0
    drawn, tilted, _ = calibrated(0, rare)
    assert drawn.rows.x.any()
    assert_allclose(tilted.weight, drawn.weight)


def test_subsampling_variance_is_that_of_repeated_draws():
    totals, estimated = [], []
    for seed in range(400):
        _, tilted, calibration = calibrated(seed)
        y = tilted.rows.y
        totals.append(tilted.weight @ y)
        influences = SimpleNamespace(
            whitener=np.eye(1),
            gradients=lambda part, _, y=y: y[None, part],
            of=lambda part, _, y=y: Influence(
                np.ones_like(y[None, part]), y[part], y[part] ** 2, 1.0
            ),
        )
        found = variance(tilted, influences, calibration, np.float64)
        estimated.append(found.subsampling[0, 0])
    assert np.mean(estimated) == pytest.approx(
        np.mean((np.array(totals) - TARGET.sum()) ** 2), rel=0.2
    )
    assert found.full[0, 0] == pytest.approx(TARGET @ TARGET, rel=0.15)
