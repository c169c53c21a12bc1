import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from streamsim.sklearn import (
    LogisticClassifier,
    PoissonRegressor,
    RidgeRegressor,
    SingleIndexRegressor,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "kind", [SingleIndexRegressor, RidgeRegressor, LogisticClassifier, PoissonRegressor]
)
def test_estimators_pass_scikit_learns_checks(kind):
    outcomes = check_estimator(kind(), on_fail=None)
    assert len(outcomes) > 40
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []


def test_grid_search_over_a_pipeline(simulate):
    x, y, truth = simulate("sine", 3000, columns=4)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SingleIndexRegressor()),
        {"singleindexregressor__penalty": [1e-5, 1e3]},
        cv=3,
    ).fit(x, y)
    assert search.best_params_ == {"singleindexregressor__penalty": 1e-5}
    assert np.abs(search.best_estimator_[-1].coef_ @ truth) > 0.999
