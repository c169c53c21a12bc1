"""Other ways from file to answer: python peers.py NAME MODEL FILE prints the coefficients.

Each imports only what it needs, as a script of its own would.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

Answer = tuple[Any, float | None]
BLOCK = 32_768


def blocks(file: h5py.File) -> Iterator[tuple[Any, Any]]:
    x, y = file["X"], file["y"]
    for start in range(0, len(y), BLOCK):
        yield x[start : start + BLOCK], y[start : start + BLOCK]


def _fitted(estimator: Any, file: h5py.File) -> Answer:
    estimator.fit(file["X"][()], file["y"][()])
    return np.ravel(estimator.coef_), float(np.ravel(estimator.intercept_)[0])


def scipy_projection(model: str, file: h5py.File) -> Answer:
    """Variable projection: 20 equal knots, sparse B-splines, Gauss-Newton from least squares."""
    from scipy.interpolate import BSpline

    x, y = file["X"][()], file["y"][()]
    beta = np.linalg.solve(x.T @ x, x.T @ (y - y.mean()))
    for _ in range(30):
        beta /= np.linalg.norm(beta)
        u = x @ beta
        knots = np.pad(np.linspace(u.min(), u.max(), 22), 3, mode="edge")
        basis = BSpline.design_matrix(u, knots, 3, extrapolate=True)
        gram = (basis.T @ basis).toarray() + 1e-9 * np.eye(basis.shape[1])
        coefficients = np.linalg.solve(gram, basis.T @ y)
        residual = y - basis @ coefficients
        jacobian = x * BSpline(knots, coefficients, 3).derivative()(u)[:, None]
        cross = basis.T @ jacobian
        tangent = np.linalg.qr(beta[:, None], mode="complete").Q[:, 1:]
        hessian = (
            tangent.T @ (jacobian.T @ jacobian - cross.T @ np.linalg.solve(gram, cross)) @ tangent
        )
        gradient = tangent.T @ (residual @ jacobian)
        step = np.linalg.solve(hessian, gradient)
        beta += tangent @ step
        if gradient @ step < residual.var():  # the next step would be well under a standard error
            break
    return beta, None


def projection_pursuit(model: str, file: h5py.File) -> Answer:
    from skpp import ProjectionPursuitRegressor

    fitted = ProjectionPursuitRegressor(
        r=1, fit_type="polyfit", degree=8, opt_level="low", random_state=0
    )
    return fitted.fit(file["X"][()], file["y"][()])._alpha_[:, 0], None


def sklearn_lbfgs(model: str, file: h5py.File) -> Answer:
    from sklearn.linear_model import LogisticRegression, PoissonRegressor, TweedieRegressor

    if model == "tweedie":
        return _fitted(TweedieRegressor(power=1.5, alpha=0), file)
    return _fitted(
        LogisticRegression(C=np.inf) if model == "logistic" else PoissonRegressor(alpha=0), file
    )


def sklearn_sgd(model: str, file: h5py.File) -> Answer:
    """Averaged, streamed once. It has no Poisson loss."""
    from sklearn.linear_model import SGDClassifier

    fitted = SGDClassifier(
        "log_loss", penalty=None, learning_rate="constant", eta0=0.002, average=True, shuffle=False
    )
    for x, y in blocks(file):
        fitted.partial_fit(x, y, classes=[0, 1])
    return fitted.coef_[0], float(fitted.intercept_[0])


def sklearn_ridge_cv(model: str, file: h5py.File) -> Answer:
    from sklearn.linear_model import RidgeCV

    return _fitted(RidgeCV(), file)


def sklearn_ridge(model: str, file: h5py.File) -> Answer:
    """With a given penalty, so it does less than the others."""
    from sklearn.linear_model import Ridge

    return _fitted(Ridge(copy_X=False), file)


def glum(model: str, file: h5py.File) -> Answer:
    from glum import GeneralizedLinearRegressor

    family = {"logistic": "binomial", "ridge": "normal", "tweedie": "tweedie(1.5)"}.get(
        model, model
    )
    return _fitted(GeneralizedLinearRegressor(family=family, alpha=1e-8 * (model == "ridge")), file)


def glum_levels(model: str, file: h5py.File) -> Answer:
    """With the two categories of terms.py, which it keeps as codes."""
    import pandas as pd
    from glum import GeneralizedLinearRegressor

    frame = pd.DataFrame({name: file[name][()] for name in ("x0", "x1", "x2", "x3", "g", "h")})
    frame = frame.astype({"g": "category", "h": "category"})
    fitted = GeneralizedLinearRegressor(family=model, alpha=0, drop_first=True)
    fitted.fit(frame, file["count"][()])
    return fitted.coef_, float(fitted.intercept_)


def dask_ml(model: str, file: h5py.File) -> Answer:
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression, PoissonRegression

    x, y = (
        da.from_array(file["X"], (10**6, -1)).persist(),
        da.from_array(file["y"], 10**6).persist(),
    )
    fitted = (LogisticRegression if model == "logistic" else PoissonRegression)(
        solver="lbfgs", C=1e9
    ).fit(x, y)
    return fitted.coef_, float(fitted.intercept_)


def numpy_newton(model: str, file: h5py.File) -> Answer:
    """A pilot from the first rows, then one Newton step over all of them."""

    def newton_step(parts: Any, beta: Any) -> Any:
        gradient, hessian = np.zeros(len(beta)), np.zeros((len(beta),) * 2)
        for x, y in parts:
            x = np.column_stack([x, np.ones(len(y))])
            mean = 1 / (1 + np.exp(-(x @ beta))) if model == "logistic" else np.exp(x @ beta)
            gradient += (y - mean) @ x
            x *= np.sqrt(mean * (1 - mean) if model == "logistic" else mean)[:, None]
            hessian += x.T @ x
        return beta + np.linalg.solve(hessian, gradient)

    beta, pilot = np.zeros(file["X"].shape[1] + 1), [(file["X"][:50_000], file["y"][:50_000])]
    for _ in range(8):
        beta = newton_step(pilot, beta)
    beta = newton_step(blocks(file), beta)
    return beta[:-1], float(beta[-1])


def numpy_cross_products(model: str, file: h5py.File) -> Answer:
    """Not centred and with no standard errors, so as fast as NumPy gets."""
    rows, xx, xy, x_sum, y_sum = len(file["y"]), 0, 0, 0, 0
    for x, y in blocks(file):
        xx, xy, x_sum, y_sum = (
            xx + x.T @ x,
            xy + y @ x,
            x_sum + np.ones(len(y)) @ x,
            y_sum + y.sum(),
        )
    coef = np.linalg.solve(xx - np.outer(x_sum, x_sum) / rows, xy - x_sum * y_sum / rows)
    return coef, float((y_sum - coef @ x_sum) / rows)


def plain_read(model: str, file: h5py.File) -> Answer:
    """With the model "write", also writes one column, as a prediction would."""
    if model != "write":
        return [sum(len(y) for _, y in blocks(file))], None
    with h5py.File(file.filename + ".column", "w") as out:
        column = out.create_dataset("y", file["y"].shape, "f8")
        for number, (_, y) in enumerate(blocks(file)):
            column[number * BLOCK : number * BLOCK + len(y)] = y
    return [0], None


if __name__ == "__main__":
    name, model, path = sys.argv[1:]
    with h5py.File(path) as opened:
        start = time.perf_counter()
        coef, intercept = globals()[name](model, opened)
    seconds = {"all": time.perf_counter() - start}
    print(
        json.dumps(
            {"coef": np.asarray(coef, float).tolist(), "intercept": intercept, "seconds": seconds}
        )
    )
