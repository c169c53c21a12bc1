"""The check's kernels against the plain NumPy sums."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim.fitting.influence import Sandwich
from streamsim.models.newton import Solution
from streamsim.numerics.block import Block
from streamsim.passes.check import Check, narrow_sums


def fitted(simulate, design, model):
    x, y, _ = simulate(design, 3001, columns=5)
    y = y + (model == "gamma")
    fit, random = streamsim.fit(x, y, model=model).fitted.fit, np.random.default_rng(0)
    rows = Block(np.arange(3001), x, y, random.normal(0, 0.1, 3001), random.uniform(0.5, 2, 3001))
    spoiled = replace(rows, x=np.where(np.arange(3001)[:, None] % 70 == 0, np.nan, x))
    return fit, spoiled, spoiled.complete()


LINES = [
    ("ridge", "linear"),
    ("logistic", "logistic"),
    ("poisson", "poisson"),
    ("poisson", "gamma"),
]


@pytest.mark.parametrize(("design", "model"), LINES)
def test_measures(simulate, design, model):
    fit, spoiled, rows = fitted(simulate, design, model)
    check, expected, at = Check(fit), fit.totals(rows), fit.linearise(rows)
    assert check.absorb(spoiled) == len(rows)
    found = check.measures.totals(fit, expected.hessian)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8)
    assert_allclose(check.measures.curvatures[:5], expected.hessian.diagonal()[:5])
    squares = np.square(at.jacobian.dense * at.score * rows.weight).sum(axis=1)
    assert_allclose(check.measures.squares[:5], squares[:5])


@pytest.mark.parametrize("errors", ["robust", "hc0", "classical"])
@pytest.mark.parametrize(("design", "model"), LINES)
def test_narrow_sums(simulate, design, model, errors):
    fit, spoiled, rows = fitted(simulate, design, model)
    sandwich = Sandwich(Solution(fit, fit.totals(rows)), errors, len(rows))
    totals, middle = narrow_sums(fit, spoiled, sandwich.whitener, sandwich.noise)
    assert_allclose(totals.hessian, sandwich.point.totals.hessian, atol=1e-7)
    assert_allclose(middle, sandwich.influence(rows).sandwich(), atol=1e-10)
