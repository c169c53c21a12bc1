"""A stream cannot be checked, so its sample has to hold whatever the fit needs."""

import numpy as np
import pytest
import statsmodels.api as sm

from streamsim import StreamSampler, fit

FAMILIES = {
    "linear": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


def streamed(model, x, y, weights=None, **options):
    sampler = StreamSampler(model, **{"size": 4000, "pilot": 2000, "seed": 0} | options)
    return sampler.update(x, y, weights=weights)


def misses(result, model, x, y, weights=None):
    """In the full fit's standard errors."""
    assert result.converged, result.problem
    glm = sm.GLM(y, sm.add_constant(x), FAMILIES[model], var_weights=weights)
    full = glm.fit(cov_type="HC0")
    return np.abs(np.r_[result.intercept, result.coef] - full.params) / full.bse


def counts(seed, rows=50_000):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, 3))
    return random, x, random.poisson(np.exp(x @ [0.5, -0.2, 0] - 1)).astype(float)


def test_counts_that_begin_with_blocks_of_zeros():
    _, x, y = counts(0)
    order = np.argsort(y, kind="stable")
    sampler = streamed("poisson", x[order], y[order])
    assert misses(sampler.result(), "poisson", x, y).max() < 3
    drawn = sampler.sample()
    assert drawn.weight[drawn.y == 0].sum() == pytest.approx(np.sum(y == 0), rel=0.02)


def test_a_row_that_overflows_the_scores_is_kept_and_so_is_its_block():
    _, x, y = counts(1)
    yesterday = streamed("poisson", x, y).result()
    x[20_000, 1], y[20_000] = 1e25, 0
    drawn = streamed("poisson", x, y, pilot=yesterday, calibrate=False).sample()
    assert drawn.weight[drawn.row == 20_000] == 1
    assert drawn.weight.sum() == pytest.approx(len(y), rel=0.15)


@pytest.mark.parametrize("order", [0, 1, -1], ids=["shuffled", "rising", "falling"])
@pytest.mark.parametrize("model", ["linear", "poisson"])
def test_a_rare_level_with_tiny_weights_is_sampled(model, order):
    random, x, y = counts(2)
    weights = 1000 * np.exp(2 * random.standard_normal(len(y)))
    rare = random.choice(np.flatnonzero(y), 10, replace=False)
    x[:, 2] = np.isin(np.arange(len(y)), rare)
    weights[rare] *= 1e-6
    rows = np.argsort(order * weights, kind="stable")
    sampler = streamed(model, x[rows], y[rows], weights[rows])
    assert np.isin(rare, rows[sampler.sample().row]).all()
    assert misses(sampler.result(), model, x, y, weights).max() < 1


def test_nearly_collinear_counts_are_calibrated_at_their_fit():
    random, x, _ = counts(3)
    length = random.standard_normal(len(x))
    x[:, 2] = x[:, 1] + 1e-3 * length
    y = random.poisson(np.exp(1 + 0.5 * x[:, 0] + 0.5 * length)).astype(float)
    assert misses(streamed("poisson", x, y).result(), "poisson", x, y).max() < 2


def test_errors_are_honest_where_the_moments_cannot_be_used():
    z = []
    for seed in range(20):
        random, x, _ = counts(seed, 16_000)
        x[:, 2] = x[:, 1] + 1e-6 * x[:, 2]
        y = x[:, 0] + random.standard_normal(len(x))
        result = streamed("linear", x, y, size=1000).result()
        assert result.converged and not result.exact
        z.append(
            np.r_[result.intercept, result.coef - [1, 0, 0]] / np.r_[result.intercept_se, result.se]
        )
    assert np.std(z) == pytest.approx(1, abs=0.25)


def test_a_fit_that_leans_on_a_far_row_by_chance_is_not_converged():
    """The row forbids a positive slope. The table's is negative, but a sample's need not be."""
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 2))
    y = 1.0 * (random.logistic(size=len(x)) < x @ [-0.03, 1])
    x[0, 0], y[0] = 1e6, 0
    full, problems = fit(x, y, model="logistic", size=len(x)), []
    for seed in range(8):
        sampler = StreamSampler("logistic", size=500, calibrate=False, seed=seed)
        result = sampler.update(x, y).result()
        problems.append(result.problem or "")
        assert result.problem or abs(result.coef[0] - full.coef[0]) < 4 * result.se[0]
    assert any("a few rows hold the fit" in problem for problem in problems)
