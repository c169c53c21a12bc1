"""scikit-learn estimators over `streamsim.fit`. The fitted `result_` has the standard errors."""

from streamsim.interface.errors import import_extra

import_extra("sklearn", "sklearn")

from streamsim.sklearn.classifiers import LogisticClassifier, ProbitClassifier  # noqa: E402
from streamsim.sklearn.regressors import (  # noqa: E402
    GammaRegressor,
    LassoRegressor,
    NegativeBinomialRegressor,
    PoissonRegressor,
    QuantileRegressor,
    RidgeRegressor,
    SingleIndexRegressor,
    TweedieRegressor,
)

__all__ = [
    "GammaRegressor",
    "LassoRegressor",
    "LogisticClassifier",
    "NegativeBinomialRegressor",
    "PoissonRegressor",
    "ProbitClassifier",
    "QuantileRegressor",
    "RidgeRegressor",
    "SingleIndexRegressor",
    "TweedieRegressor",
]
