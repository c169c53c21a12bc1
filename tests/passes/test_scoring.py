"""The scan kernel against NumPy, and every model's derivatives against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamsim.design.schema import Schema
from streamsim.design.terms import Number
from streamsim.interface.options import Method
from streamsim.models.catalogue import make_model
from streamsim.models.moments import Moments, Scaling
from streamsim.numerics.block import Block
from streamsim.passes.scoring import Scorer, auxiliaries, make_scorer, scoring_metric

CASES = [
    ("ridge", "linear", 0),
    ("logistic", "logistic", 0),
    ("poisson", "poisson", 0),
    ("sine", "sim", 0),
    ("sine", "sim", 2),
]


@pytest.fixture(params=CASES, ids=str)
def case(request, simulate):
    design, name, linear = request.param
    x, y, _ = simulate(design, 1500, columns=7)
    random = np.random.default_rng(1)
    rows = Block(
        np.arange(1500),
        x * np.arange(1, 8) + 100,
        y,
        0.1 * random.normal(size=1500),
        random.uniform(1, 2, 1500),
    )
    schema = Schema(tuple(Number(f"x{j}", linear=j >= 7 - linear) for j in range(7)))
    return make_model(Method(model=name), schema).guide(rows[:700]), rows


@pytest.mark.parametrize("criterion", ["pi-tilde", "a-optimal", "l-optimal", "response-free"])
def test_scores_match_their_formulas(case, criterion):
    guide, rows = case
    scorer = make_scorer(guide, rows[:700], Method(criterion=criterion))
    at, directions = guide.fit.linearise(rows), guide.fit.predictor.directions(np.ones(7, bool))
    jacobian, hessian = at.jacobian.full(), guide.totals.hessian / guide.totals.weight
    if criterion == "a-optimal" and guide.fit.predictor.nuisance().size:
        root = guide.fit.penalty.root(guide.fit.predictor)
        absorbed = np.linalg.solve((hessian + root.T @ root)[7:, 7:], hessian[7:] @ directions)
        directions[7:] = -absorbed
    features, block = directions.T @ jacobian, directions.T @ hessian @ directions
    inverse = np.linalg.inv(block + np.trace(block) / len(block) / 700 * np.eye(len(block)))
    norm = np.linalg.norm(features if criterion == "l-optimal" else inverse @ features, axis=0)
    leverage = at.information * (features * (inverse @ features)).sum(axis=0) / 700
    size = (
        at.information
        if criterion == "response-free"
        else at.score**2 + guide.totals.dispersion * at.information * leverage
    )
    bare = Scorer(guide.fit, scorer.metric._replace(floor=0.0, reach=0.0))
    ratio = bare.scan(rows)[0][0] / (rows.weight * np.sqrt(size) * norm)
    assert_allclose(ratio, np.median(ratio), rtol=2e-3)


def test_totals_are_those_of_the_complete_rows_in_any_memory_order(case):
    guide, rows = case
    x, y = np.asfortranarray(rows.x), rows.y.copy()
    x[[0, 255, 256], [0, 3, 6]], y[1499] = [np.nan, np.inf, -np.inf], np.nan
    scorer, spoiled = make_scorer(guide, rows[:700], Method()), replace(rows, x=x, y=y)
    (score,), sums = scorer.scan(spoiled)
    assert list(np.flatnonzero(score == 0)) == [0, 255, 256, 1499] and sums.rows == 1496
    complete = spoiled.complete()
    assert_allclose(
        scorer.totals(sums), auxiliaries(guide.fit, complete).total(np.ones(1496)), atol=1e-7
    )
    variance = np.cov(complete.x.T, aweights=complete.weight, ddof=0).diagonal()
    assert_allclose(scorer.scaling(sums).scale ** 2, variance)


def test_gradient_and_hessian_match_finite_differences(case):
    guide, rows = case
    fit, free = guide.fit, guide.fit.predictor.free()
    terms = fit.totals(rows, bent=True)
    for direction in np.random.default_rng(2).normal(size=(4, free.shape[1])) @ free.T:
        down, here, up = (
            replace(fit, predictor=fit.predictor.moved(step * direction)).deviance(rows) / 2
            for step in (-1e-5, 0, 1e-5)
        )
        assert (down - up) / 2e-5 == pytest.approx(terms.gradient @ direction, rel=1e-4)
        if fit.predictor.is_flexible:  # a sweep has its Hessian
            continue
        bend = direction @ (terms.hessian + terms.bend) @ direction
        assert (down + up - 2 * here) / 1e-10 == pytest.approx(bend, rel=5e-3)


def test_a_wide_tables_sketched_norms_are_close_to_the_true_ones(simulate):
    x, y, _ = simulate("ridge", 3000, columns=70)
    rows = Block(np.arange(3000), x, y)
    guide = make_model(
        Method(model="linear"), Schema(tuple(Number(str(j)) for j in range(70)))
    ).guide(rows)
    leverage = Scorer(guide.fit, scoring_metric(guide, "pi-tilde")).scan(rows, leverage=True)[0][1]
    z = guide.fit.predictor.jacobian(x)[0].full()
    ratio = leverage / (z * np.linalg.solve(z @ z.T / 3000, z)).sum(axis=0)
    assert ratio.mean() == pytest.approx(1, abs=0.15) and ratio.std() < 0.45


def test_moments_merge_and_keep_the_digits_of_large_values():
    random = np.random.default_rng(3)
    x = np.column_stack(
        [1.7e9 + random.normal(size=900), np.full(900, 0.1), random.normal(size=900)]
    )
    rows = Block(np.arange(900), x, random.normal(size=900), weight=random.uniform(1, 9, 900))
    moments = Moments.of(rows[:100]).merge(Moments.of(rows[100:]))
    twin = np.cov(np.column_stack([x - x[0], rows.y]).T, aweights=rows.weight, ddof=0)
    assert_allclose(moments.cross / moments.weight, twin, atol=1e-7)
    assert list(moments.independent) == [True, False, True]


@pytest.mark.parametrize("columns", [1, 2, 5, 12])
@pytest.mark.parametrize("rows", [1, 7, 8, 129, 1000])
def test_rows_are_transposed_from_any_strides(rows, columns):
    random = np.random.default_rng(rows)
    big = random.normal(size=(2 * rows, 2 * columns))
    scaling = Scaling.of(random.normal(size=columns), random.uniform(1, 2, columns))
    for whole in (big, np.asfortranarray(big)):
        for x in (whole[:rows, :columns], whole[::2, ::2], whole[::-2, columns:]):
            assert_allclose(scaling.apply(x).T, (x - scaling.centre) / scaling.scale)
            moments = Moments.of(Block(np.arange(rows), x, np.ones(rows)))
            assert_allclose(moments.cross[:-1, :-1], rows * np.cov(x.T, ddof=0), atol=1e-9)
