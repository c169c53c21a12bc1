"""`penalty` is streamsim's λ, on standardised predictors."""

from typing import Any

from sklearn.base import RegressorMixin

from streamsim.interface.options import Method
from streamsim.numerics.arrays import Floats
from streamsim.sklearn.estimator import Estimator, parameters


class _Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> Floats:
        return self._columns(X)["prediction"]


@parameters
class SingleIndexRegressor(_Regressor):
    """y = m(coefᵀx) + ε, with a penalised spline for m."""

    penalty: float | None = None
    knots: int | None = None
    basis: str = Method.basis

    _model = "sim"


@parameters
class RidgeRegressor(_Regressor):
    """Ridge regression; without `penalty`, GCV chooses it."""

    penalty: float | None = None

    _model = "ridge"


@parameters
class LassoRegressor(_Regressor):
    """The lasso, or the elastic net; without `penalty`, BIC chooses it."""

    penalty: float | None = None
    l1_ratio: float = 1.0

    _model = "lasso"


@parameters
class QuantileRegressor(_Regressor):
    """Linear regression for the quantile `tau`."""

    tau: float = Method.tau

    _model = "quantile"


@parameters
class _LogLinkRegressor(_Regressor):
    penalty: float | None = None
    l1_ratio: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class PoissonRegressor(_LogLinkRegressor):
    """For counts."""

    _model = "poisson"


class NegativeBinomialRegressor(_LogLinkRegressor):
    """For overdispersed counts. `result_.alpha` is the dispersion."""

    _model = "negative-binomial"


class GammaRegressor(_LogLinkRegressor):
    """For amounts above 0."""

    _model = "gamma"


@parameters
class TweedieRegressor(_LogLinkRegressor):
    """For amounts that may be 0."""

    power: float = Method.power

    _model = "tweedie"
