import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from streamsim import sklearn as ours
from streamsim.sklearn import SingleIndexRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", ours.__all__)
def test_estimators_pass_scikit_learns_checks(kind):
    outcomes = check_estimator(getattr(ours, kind)(), on_fail=None)
    assert len(outcomes) > 40
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=3000), "town": random.choice([*"pqr"], 3000)})
    eta = 0.5 * frame.a + (frame.town == "q")
    amount, kind = random.gamma(2, np.exp(eta)), (eta + random.logistic(size=3000)).clip(-1, 1.4)
    return (
        frame,
        amount,
        kind.round().map(dict(zip([-1, 0, 1], "zxy", strict=True))),
        random.random(3000),
    )


def test_a_weighted_frame_with_text_gives_scikit_learns_fit(frame):
    x, amount, kind, weight = frame
    coded, tight = pd.get_dummies(x, drop_first=True), {"tol": 1e-10, "max_iter": 1000}
    theirs = linear_model.TweedieRegressor(power=1.3, alpha=0, **tight).fit(coded, amount, weight)
    own = ours.TweedieRegressor(power=1.3).fit(x, amount, weight)
    np.testing.assert_allclose(own.predict(x), theirs.predict(coded), rtol=1e-5)
    theirs = linear_model.LogisticRegression(C=np.inf, **tight).fit(coded, kind, weight)
    own = ours.LogisticClassifier().fit(x, kind, weight)
    np.testing.assert_allclose(own.predict_proba(x), theirs.predict_proba(coded), atol=1e-5)
    np.testing.assert_allclose(own.coef_[:, 0], theirs.coef_[:, 0] - theirs.coef_[0, 0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*level")
def test_gaps_and_unseen_levels_are_errors(frame):
    x, _, kind, _ = frame
    with pytest.raises(ValueError, match="did not see"):
        ours.LogisticClassifier().fit(x, kind).predict(x.assign(town="s"))
    with pytest.raises(ValueError, match='"town" has missing'):
        ours.LogisticClassifier().fit(x.assign(town=x.town.where(x.a > -2)), kind)


def test_more_columns_than_rows_are_fitted_with_a_warning():
    x = np.random.default_rng(0).normal(size=(10, 20))
    with pytest.warns(ConvergenceWarning, match="too few rows"):
        own = ours.PoissonRegressor().fit(x, np.arange(1, 11))
    np.testing.assert_allclose(own.predict(x), np.arange(1, 11), rtol=1e-6)


def test_grid_search_over_a_pipeline(simulate):
    x, y, truth = simulate("sine", 3000, columns=4)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), SingleIndexRegressor()),
        {"singleindexregressor__penalty": [1e-5, 1e3]},
        cv=3,
    ).fit(x, y)
    assert search.best_params_ == {"singleindexregressor__penalty": 1e-5}
    assert np.abs(search.best_estimator_[-1].coef_ @ truth) > 0.999


def test_the_decision_is_the_coefficients_line_with_many_classes():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(3000, 2)), random.integers(0, 12, 3000)
    own = ours.LogisticClassifier().fit(x, y)
    np.testing.assert_allclose(
        own.decision_function(x), x @ own.coef_.T + own.intercept_, atol=1e-9
    )
