"""What every family in the list of models must satisfy."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import streamsim
from streamsim.interface.options import MODELS, Method
from streamsim.models.catalogue import family_named
from streamsim.models.families.gamma import Gamma
from streamsim.models.families.negative_binomial import NegativeBinomial
from streamsim.models.families.probit import Probit
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge
from streamsim.models.moments import Scaling
from streamsim.models.newton import Solution
from streamsim.numerics.block import Block
from streamsim.passes.check import Check
from streamsim.passes.scoring import make_scorer

SMOOTH = [parts for parts in MODELS.values() if parts.is_smooth]
FORMS = {form for parts in SMOOTH for form in family_named(parts.family).forms()}


@pytest.fixture(params=sorted(FORMS, key=str), ids=lambda form: form.__name__)
def case(request):
    """A family, and whichever of some responses it takes."""
    y = np.array([0.0, 1.0, 0.25, 3.5, -2.0])
    family = request.param.of(y[:2])
    return family, y[np.broadcast_to(family.is_valid(y), len(y))]


@pytest.mark.parametrize("mean", [0.2, 0.7])
def test_score_and_curvature_are_the_deviances_derivatives(case, mean):
    family, y = case
    y, at = family.counted(y), np.full(len(y), family.link(mean))
    assert_allclose(family.mean(at), mean)
    down, here, up = (family.deviance(y, at + h, family.mean(at + h)) / 2 for h in (-1e-4, 0, 1e-4))
    score, curvature, information = family.derivatives(y, at, family.mean(at))
    assert_allclose(score, (down - up) / 2e-4, rtol=1e-6)
    assert_allclose(curvature, (down + up - 2 * here) / 1e-8, rtol=1e-4)
    # The curvature is linear in y, so its expectation is its value at the mean.
    assert_allclose(information, family.derivatives(family.mean(at), at, family.mean(at))[1])


def test_the_kernel_sums_what_numpy_does(case):
    family, values = case
    random = np.random.default_rng(0)
    rows = Block(np.arange(999), random.normal(size=(999, 2)), random.choice(values, 999))
    line = Linear(Scaling.of(np.zeros(2), np.ones(2)), np.array([0.1, -0.2]), np.ones(2, bool), 0.3)
    fit = Fit(family, line, Ridge(0.0))
    scorer = make_scorer(Solution(fit, fit.totals(rows)), rows, Method())
    assert_allclose(scorer.totals(scorer.scan(rows)[1])[:3], fit.totals(rows).gradient)
    (check := Check(fit)).absorb(rows)
    assert_allclose(check.measures.scalars, fit.totals(rows)[1:7], rtol=1e-10)


def test_far_predictors_give_finite_terms_and_a_loss_that_does_not_turn_back(case):
    family, values = case
    for y in family.counted(values):
        for at in np.outer([-1, 1], [30, 99, 150, 1e3, 1e9]):
            loss = family.deviance(y, at, family.mean(at))
            assert np.isfinite(
                [loss, *np.broadcast_arrays(*family.derivatives(y, at, family.mean(at)), at)]
            ).all()
            assert loss[0] < 1e-5 or (np.diff(loss) >= 0).all()


def test_the_probits_tails_keep_their_digits():
    family, at = Probit(0.0, 1.0), np.linspace(-37, 37, 7401)
    assert_allclose(family.mean(at), special.ndtr(at), rtol=2e-12)
    at = np.append(at, [-1e3, -1e9])
    assert_allclose(family.deviance(1.0, at, None), -2 * special.log_ndtr(at), 2e-12, 1e-15)
    mills = np.sqrt(2 / np.pi) / special.erfcx(-at / np.sqrt(2))
    assert_allclose(family.derivatives(1.0, at, None)[0], mills, rtol=2e-12)


@pytest.mark.parametrize("alpha", [1e-3, 0.1, 0.2, 3.0, 500.0])
def test_the_negative_binomial_has_scipys_likelihood(alpha):
    y, mean = np.array([[0, 1, 2, 7, 9, 40, 3000, 0.0], [0.3, 2, 2, 5, 0.01, 41, 2900, 90]])

    def loglik(alpha, mean=mean):
        return stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * mean)).sum()

    family, h = NegativeBinomial(alpha), 2e-3 * alpha
    deviance = family.deviance(y, np.log(mean), mean).sum()
    assert_allclose(deviance, 2 * (loglik(alpha, y) - loglik(alpha)), rtol=1e-9)
    sums = family.shape_sums(y, np.log(mean), np.ones(8))
    down, here, up = (loglik(alpha + step) for step in (-h, 0, h))
    assert_allclose(sums.score, (up - down) / (2 * h), rtol=1e-4)
    assert_allclose(sums.curvature, (2 * here - up - down) / h**2, rtol=2e-3)


def test_the_negative_binomial_tends_to_the_poisson():
    y, mean = np.array([[0, 1, 4, 30.0], [0.3, 2, 1, 41]])
    at = y, np.log(mean)
    near, limit = (NegativeBinomial(alpha).shape_sums(*at, np.ones(4)) for alpha in (1e-7, 0.0))
    assert_allclose(near, limit, rtol=1e-4)
    poisson = sm.families.Poisson().deviance(y, mean)
    assert_allclose(NegativeBinomial(0.0).deviance(*at, mean).sum(), poisson, rtol=1e-12)


@pytest.mark.parametrize("start", [0.0, 1e-3, 1.0, 1e4])
def test_a_large_count_that_is_fitted_closely_does_not_hide_the_dispersion(start):
    y = np.append(np.random.default_rng(0).negative_binomial(2, 0.5, 20_000), 1e7)
    rows, at = Block(np.arange(len(y)), y[:, None], y), np.log(np.where(y < 1e7, 2, y))
    found, has_moved = NegativeBinomial(start).reshaped_for(rows, at, 1e-12)
    assert has_moved and abs(found.alpha - 0.5) < 3 * found.alpha_se < 0.05


class InverseGaussian(Gamma):
    """Its curvature is negative where the response is below half its mean."""

    def deviance(self, y, predictor, mean):
        return (y - mean) ** 2 / (y * mean**2)

    def derivatives(self, y, predictor, mean):
        return (y - mean) / mean**2, (2 * y - mean) / mean**2, 1 / mean


def test_a_loss_that_is_not_convex_gets_its_whole_hessian(monkeypatch):
    monkeypatch.setattr("streamsim.models.catalogue.family_named", lambda name: InverseGaussian)
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, 2))
    y = random.wald(np.exp(x @ [0.3, -0.2]), 2)
    family = sm.families.InverseGaussian(sm.families.links.Log())
    twin = sm.GLM(y, sm.add_constant(x), family).fit(cov_type="HC0", tol=1e-14)
    result = streamsim.fit(x, y, model="gamma", errors="hc0")
    assert_allclose([result.coef, result.se], [twin.params[1:], twin.bse[1:]], rtol=1e-6)
