import numpy as np
import pytest
import statsmodels.api as sm
from distributed import Client
from numpy.testing import assert_allclose

import streamsim
from streamsim.interface.errors import StreamsimError

SIZES = {"pilot": 2000, "size": 6000, "seed": 0}


def claims(rows, seed=0, unit=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    return x, unit * random.gamma(0.7, np.exp(x @ [0.5, -0.3, 0.1, 0] + 1) / 0.7)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_exact_equals_statsmodels(unit):
    x, y = claims(30_000)
    twin = sm.GLM(y, sm.add_constant(x), sm.families.Gamma(sm.families.links.Log()))
    twin = twin.fit(cov_type="HC0", tol=1e-14)
    result = streamsim.fit(x, y * unit, model="gamma", errors="hc0", exact=True, **SIZES)
    assert_allclose([result.coef, result.se], [twin.params[1:], twin.bse[1:]], rtol=1e-6)
    assert result.intercept == pytest.approx(twin.params[0] + np.log(unit))
    assert (result.deviance, result.dispersion) == pytest.approx((twin.deviance, twin.scale))


@pytest.mark.parametrize("route", ["sampled", "streamed", "sorted stream"])
def test_samples_come_close_with_honest_errors(distance, route):
    x, y = claims(150_000, unit=1e6)
    full, found = streamsim.fit(x, y, model="gamma", exact=True), []
    order = np.argsort(y) if route == "sorted stream" else slice(None)
    for seed in range(4):
        options = SIZES | {"model": "gamma", "seed": seed}
        if route == "sampled":
            found.append(streamsim.fit(x, y, **options))
        else:
            found.append(streamsim.StreamSampler(**options).update(x[order], y[order]).result())
    assert all(fit.converged for fit in found)
    assert np.mean([distance(fit, full) for fit in found]) < (
        3 if route == "sorted stream" else 0.3
    )
    assert np.abs([(fit.coef - full.coef) / fit.se_subsampling for fit in found]).max() < 4
    assert_allclose(np.sqrt(found[0].se ** 2 - found[0].se_subsampling ** 2), full.se, rtol=0.15)


def test_a_cluster_draws_the_same_rows():
    x, y = claims(30_000)
    with Client(
        processes=False, protocol="tcp://", n_workers=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        found = streamsim.fit(x, y, model="gamma", client=client, **SIZES)
    assert_allclose(found.coef, streamsim.fit(x, y, model="gamma", **SIZES).coef)


@pytest.mark.parametrize("rows", [500, 80_000])
def test_a_response_of_zero_is_refused(rows):
    x, y = claims(rows)
    y[-3] = 0
    with pytest.raises(StreamsimError, match="must be above 0, but this has 0"):
        streamsim.fit(x, y, model="gamma", seed=0)
