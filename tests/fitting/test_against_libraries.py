import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale

import streamsim

SIZES = {"pilot": 1000, "size": 3000, "seed": 0}


def everything(result):
    return np.append(result.intercept, result.coef), np.append(result.intercept_se, result.se)


def test_exact_linear_equals_statsmodels_with_a_timestamp_and_missing_rows(simulate):
    x, y, _ = simulate("ridge", 80_000)
    y += x[:, 0] * np.random.default_rng(9).normal(size=len(y))
    x[:, 3] = 1.7e9 + 600 * x[:, 3]
    x[::97, 5] = np.nan
    result = streamsim.fit(x, y, model="linear", exact=True, errors="hc0")
    x[:, 3] -= 1.7e9
    twin = sm.OLS(y, sm.add_constant(x), missing="drop").fit(cov_type="HC0")
    assert_allclose(result.coef, twin.params[1:], rtol=1e-8)
    assert_allclose(result.se, twin.bse[1:], rtol=1e-8)
    assert result.intercept == pytest.approx(twin.params[0] - 1.7e9 * twin.params[4], rel=1e-10)
    assert (result.rows, result.rows_dropped) == (twin.nobs, 825)
    assert not result.se_subsampling.any()


@pytest.mark.parametrize("options", [{"lambda_": 0.3}, {}, {"folds": 5}])
def test_exact_ridge_equals_scikit_learn(simulate, options):
    x, y, _ = simulate("ridge", 70_000)
    result = streamsim.fit(x * 3 + 1e6, y, model="ridge", exact=True, **options)
    twin = Ridge(alpha=len(y) * result.lambda_).fit(scale(x), y)
    assert_allclose(result.coef * 3 * x.std(axis=0), twin.coef_, atol=1e-8)


def test_ridge_penalty_minimises_gcv_or_the_folds_error(simulate):
    x, y, _ = simulate("ridge", 90)
    x, y = scale(x), y + 3 * np.random.default_rng(9).normal(size=90)

    def gcv(penalty):
        hat = 1 / 90 + x @ np.linalg.solve(x.T @ x + 90 * penalty * np.eye(12), x.T)
        return np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / 90) ** 2

    def held_out(penalty):
        folds = [np.arange(90) % 5 == k for k in range(5)]
        return sum(
            ((Ridge(72 * penalty).fit(x[~f], y[~f]).predict(x[f]) - y[f]) ** 2).sum() for f in folds
        )

    for error, options in ((gcv, {}), (held_out, {"folds": 5})):
        chosen = streamsim.fit(x, y, model="ridge", **options).lambda_
        assert error(chosen) <= min(map(error, np.logspace(-3, 2, 30))) * (1 + 1e-4)


@pytest.mark.parametrize("options", [{}, SIZES | {"exact": True}], ids=["whole", "streamed"])
@pytest.mark.parametrize("model", ["logistic", "poisson"])
def test_exact_glms_equal_statsmodels(simulate, model, options):
    x, y, _ = simulate(model, 30_000, columns=5)
    offset = 0.2 * np.random.default_rng(9).normal(size=len(y))
    result = streamsim.fit(x, y, model=model, offset=offset, errors="hc0", **options)
    family = sm.families.Binomial() if model == "logistic" else sm.families.Poisson()
    twin = sm.GLM(y, sm.add_constant(x), family, offset=offset).fit(cov_type="HC0", tol=1e-13)
    assert_allclose(everything(result), (twin.params, twin.bse), rtol=1e-7, atol=1e-10)
    assert result.deviance == pytest.approx(twin.deviance)
    assert result.dispersion == pytest.approx(twin.pearson_chi2 / twin.df_resid)


def test_penalised_logistic_equals_scikit_learn(simulate):
    x, y, _ = simulate("logistic", 5000, columns=5)
    result = streamsim.fit(x, y, model="logistic", lambda_=0.05)
    twin = LogisticRegression(C=1 / (5000 * 0.05), tol=1e-12, solver="newton-cholesky").fit(
        scale(x), y
    )
    assert_allclose(result.coef * x.std(axis=0), twin.coef_[0], atol=1e-8)


@pytest.mark.parametrize("exact", [False, True])
def test_sampling_weights_equal_statsmodels(simulate, distance, exact):
    x, y, _ = simulate("ridge", 30_000, columns=4)
    y, weight = y + x[:, 0] ** 2, np.exp(x[:, 0] / 2)
    result = streamsim.fit(x, y, model="linear", weights=weight, exact=exact, errors="hc0", **SIZES)
    twin = sm.WLS(y, sm.add_constant(x), weight).fit(cov_type="HC0")
    assert (np.abs(result.coef - twin.params[1:]) <= 4 * result.se_subsampling + 1e-9).all()
    assert_allclose(
        np.sqrt(result.se**2 - result.se_subsampling**2), twin.bse[1:], rtol=1e-8 if exact else 0.15
    )


def test_exact_single_index_is_where_scipy_stops_too(simulate):
    x, y, truth = simulate("d4", 20_000, columns=5)
    result = streamsim.fit(x, y, knots=0, lambda_=0, exact=True, **SIZES)
    ends = result.link().index[[0, -1]]

    def residuals(beta):  # no interior knot leaves a cubic, linear beyond the end knots
        u = x @ beta / np.linalg.norm(beta)
        inside = np.clip(u, *ends)[:, None]
        design = inside ** np.arange(4) + (u[:, None] - inside) * np.arange(4) * inside ** np.array(
            [0, 0, 1, 2]
        )
        return y - design @ np.linalg.lstsq(design, y)[0]

    twin = least_squares(residuals, truth, xtol=1e-14, ftol=1e-14).x
    assert (np.abs(result.coef - twin / np.linalg.norm(twin)) < 0.05 * result.se).all()
