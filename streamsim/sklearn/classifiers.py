"""`coef_` has a row for each class, of which the first is 0; with two classes, only the second."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from streamsim.numerics.arrays import Floats
from streamsim.sklearn.estimator import Estimator, EstimatorError, parameters


@parameters
class _Classifier(ClassifierMixin, Estimator):
    penalty: float | None = None
    l1_ratio: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        if len(self.classes_) > 2:
            self.coef_ = np.pad(self.coef_, ((1, 0), (0, 0)))
            self.intercept_ = np.pad(self.intercept_, (1, 0))
        return self

    def _response(self, y: Any, weight: Any) -> Any:
        check_classification_targets(y)
        self.classes_ = np.unique(y if weight is None else y[weight != 0])
        if len(self.classes_) > 2 and not self.__sklearn_tags__().classifier_tags.multi_class:
            raise EstimatorError("Only binary classification is supported.")
        return np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)

    def _options(self) -> dict[str, Any]:
        if len(self.classes_) > 2:
            return {"model": "multinomial", "reference": "y=0"}
        return {"model": self._model}

    def decision_function(self, X: Any) -> Floats:
        columns = self._columns(X, index=True)
        if len(self.classes_) > 2:
            others = [columns[f"index[{at}]"] for at in range(1, len(self.classes_))]
            return np.column_stack([np.zeros_like(others[0]), *others])
        return columns["index"]

    def predict_proba(self, X: Any) -> Floats:
        columns = self._columns(X)
        if len(self.classes_) > 2:
            return np.column_stack(
                [columns[f"probability[{at}]"] for at in range(len(self.classes_))]
            )
        return np.column_stack([1 - columns["prediction"], columns["prediction"]])

    def predict(self, X: Any) -> Any:
        decision = self.decision_function(X)
        return self.classes_[decision.argmax(axis=1) if decision.ndim > 1 else 1 * (decision > 0)]


class LogisticClassifier(_Classifier):
    """Logistic regression, or multinomial for more than two classes."""

    _model = "logistic"


class ProbitClassifier(_Classifier):
    """Probit regression, for two classes."""

    _model = "probit"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
