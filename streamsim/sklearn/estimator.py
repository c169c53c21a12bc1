"""What the estimators share: scikit-learn's checks of their input, and the call of `fit`."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

import streamsim
from streamsim.interface.errors import StreamsimError
from streamsim.interface.options import Method

# Its fields become the parameters. scikit-learn has its own repr, and compares by identity.
parameters = dataclass(kw_only=True, repr=False, eq=False)
_SPARE_ROWS = 5  # beyond its columns: what the most demanding model needs
_TOO_FEW = "there are too few rows for these columns, so other fits may be as good"


class EstimatorError(StreamsimError, ValueError):
    """scikit-learn's searches and checks expect a ValueError."""


@parameters
class Estimator(BaseEstimator):
    pilot: int | None = None
    size: int | None = None
    exact: bool = Method.exact
    threads: int | None = None
    random_state: Any = None

    _model: ClassVar[str]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self.get_params()
        if _has_labels(X):
            X, y = validate_data(self, X, y, skip_check_array=True)
            y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None)
            options["x"] = [str(name) for name in X.columns]
        else:
            X, y = validate_data(self, X, y, y_numeric=is_regressor(self), ensure_min_samples=2)
        weight = None if sample_weight is None else _checked_weights(sample_weight)
        check_consistent_length(X, y, weight)
        y, options = self._response(y, weight), options | self._options()
        is_wide = isinstance(X, np.ndarray) and len(X) < X.shape[1] + _SPARE_ROWS
        selects = bool(options.get("l1_ratio")) and options["penalty"] != 0
        if is_wide:
            X, y, weight = _with_rows(X, y, weight, 1 if selects else X.shape[1] + _SPARE_ROWS)
        seed, options["lambda_"] = options.pop("random_state"), options.pop("penalty", None)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        try:
            result = streamsim.fit(X, y, weights=weight, seed=int(seed), **options)
        except StreamsimError as error:
            raise EstimatorError(str(error)) from None
        for name in result.missing.keys() & {*options.get("x", ())}:
            raise EstimatorError(f'column "{name}" has missing or infinite values')
        if is_wide and not selects:
            result = replace(result, converged=False, problem=_TOO_FEW)
        if not result.converged:
            warnings.warn(str(result.problem), ConvergenceWarning, stacklevel=2)
        self.result_, self._has_labels = result, "x" in options
        self.coef_ = result.coef
        self.intercept_: Any = 0.0 if result.intercept is None else result.intercept
        return self

    def _response(self, y: Any, weight: Any) -> Any:
        return y

    def _options(self) -> dict[str, Any]:
        return {"model": self._model}

    def _columns(self, X: Any, index: bool = False) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, skip_check_array=self._has_labels)
        columns = self.result_.predict_columns(X, index=index)
        if any(column.dtype.kind == "f" and np.isnan(column).any() for column in columns.values()):
            raise EstimatorError("some rows have a missing value, or a level that fit did not see")
        return columns


def _has_labels(X: Any) -> bool:
    """Whether it is a data frame with a column of text or categories."""
    kinds = [str(kind).lower() for kind in X.dtypes] if hasattr(X, "columns") else []
    return any(kind.startswith(("object", "str", "categor", "enum")) for kind in kinds)


def _checked_weights(weight: Any) -> np.ndarray:
    weight = column_or_1d(check_array(weight, ensure_2d=False, dtype=float))
    if not weight.any():
        raise EstimatorError("every sample weight is zero")
    return weight


def _with_rows(x: np.ndarray, y: np.ndarray, weight: Any, least: int) -> tuple[Any, Any, Any]:
    """The same objective, in as many rows as `fit` asks for: scikit-learn expects a fit to any."""
    rows, place = np.unique(np.column_stack([x, y]), axis=0, return_inverse=True)
    weight = np.bincount(place, weight).astype(float)
    used = np.flatnonzero(weight)
    used = np.tile(used, -(-least // len(used)))
    return rows[used, :-1], rows[used, -1], weight[used]
