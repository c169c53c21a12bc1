"""scikit-learn estimators over `streamsim.fit`. The fitted `result_` has the standard errors."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np

import streamsim
from streamsim.interface.errors import import_extra
from streamsim.interface.options import Method
from streamsim.numerics.arrays import Floats

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.exceptions import ConvergenceWarning  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets, type_of_target  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["LogisticClassifier", "PoissonRegressor", "RidgeRegressor", "SingleIndexRegressor"]


class _Estimator(BaseEstimator):
    """`penalty` is streamsim's λ, on standardised predictors: scikit-learn's alpha over n."""

    _model: ClassVar[str]

    def __init__(
        self,
        *,
        penalty: float | None = None,
        pilot: int | None = None,
        size: int | None = None,
        exact: bool = Method.exact,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.penalty = penalty
        self.pilot = pilot
        self.size = size
        self.exact = exact
        self.threads = threads
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        numeric = not isinstance(self, ClassifierMixin)
        X, y = validate_data(self, X, y, y_numeric=numeric, ensure_min_samples=2)
        options = self.get_params()
        seed = options.pop("random_state")
        options["seed"] = (
            seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**31 - 1))
        )
        options["lambda_"] = options.pop("penalty")
        self.result_ = streamsim.fit(X, self._response(y), model=self._model, **options)
        if not self.result_.converged:
            warnings.warn(str(self.result_.problem), ConvergenceWarning, stacklevel=2)
        self.coef_, self.intercept_ = self.result_.coef, self.result_.intercept or 0.0
        return self

    def _response(self, y: Any) -> Any:
        return y

    def _predict(self, X: Any, column: str = "prediction") -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        return self.result_.predict_columns(X, index=column == "index")[column]


class _Regressor(RegressorMixin, _Estimator):
    def predict(self, X: Any) -> Floats:
        return self._predict(X)


class SingleIndexRegressor(_Regressor):
    """y = m(coefᵀx) + ε, with a penalised spline for m."""

    _model = "sim"

    def __init__(
        self,
        *,
        penalty: float | None = None,
        knots: int | None = None,
        basis: str = Method.basis,
        pilot: int | None = None,
        size: int | None = None,
        exact: bool = Method.exact,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            penalty=penalty,
            pilot=pilot,
            size=size,
            exact=exact,
            threads=threads,
            random_state=random_state,
        )
        self.knots = knots
        self.basis = basis


class RidgeRegressor(_Regressor):
    """Ridge regression; without `penalty`, GCV chooses it."""

    _model = "ridge"


class PoissonRegressor(_Regressor):
    """Poisson regression with a log link."""

    _model = "poisson"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class LogisticClassifier(ClassifierMixin, _Estimator):
    """Logistic regression for two classes; the second of `classes_` is the event."""

    _model = "logistic"

    def fit(self, X: Any, y: Any) -> Self:
        super().fit(X, y)
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def _response(self, y: Any) -> Any:
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        return codes

    def decision_function(self, X: Any) -> Floats:
        return self._predict(X, "index")

    def predict_proba(self, X: Any) -> Floats:
        event = self._predict(X)
        return np.column_stack([1 - event, event])

    def predict(self, X: Any) -> Any:
        is_event = self.decision_function(X) > 0
        return self.classes_[is_event.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
