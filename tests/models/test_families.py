"""What every family in the list of models must satisfy."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import streamsim
from streamsim.interface.options import MODELS, Method
from streamsim.models.catalogue import family_named
from streamsim.models.families.gamma import Gamma
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge
from streamsim.models.moments import Scaling
from streamsim.models.newton import Solution
from streamsim.numerics.block import Block
from streamsim.passes.scoring import make_scorer


@pytest.fixture(params=sorted({parts.family for parts in MODELS.values() if parts.is_smooth}))
def case(request):
    """A family, and whichever of some responses it takes."""
    kind, y = family_named(request.param), np.array([0.0, 1.0, 0.25, 3.5, -2.0])
    family = kind.of(y[:2])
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
