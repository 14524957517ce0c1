import numpy as np
import pytest
import scipy.sparse
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from support.combiners import restrict_columns
from support.tables import make_mixed_table, make_smooth_table

from bagboost import StackingClassifier, StackingRegressor


@pytest.mark.parametrize(("n_classes", "passthrough"), [(2, False), (3, True)])
def test_stacking_matches_sklearn_on_equal_folds(n_classes, passthrough):
    X, y = make_classification(300, 6, n_informative=4, n_classes=n_classes, random_state=0)
    estimators = [("bayes", GaussianNB()), ("knn", KNeighborsClassifier())]
    params = {"final_estimator": LogisticRegression(), "cv": StratifiedKFold(4), "passthrough": passthrough}
    model = StackingClassifier(estimators, **params).fit(X, y)
    reference = ensemble.StackingClassifier(estimators, **params).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-9)


def test_overfitted_estimator_gets_little_weight():
    X, y = make_classification(3000, n_features=30, n_informative=2, flip_y=0.2, random_state=0)
    estimators = [("overfitted", KNeighborsClassifier(1)), ("linear", LogisticRegression())]
    model = StackingClassifier(estimators, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.8
    assert model.leaderboard_["linear"].weight > 0.9


def test_default_final_regressor_is_non_negative_least_squares():
    X, y = make_smooth_table(300)
    estimators = [
        ("ridge", Ridge()),
        ("knn", KNeighborsRegressor()),
        ("noise", restrict_columns([4, 5], Ridge())),
    ]
    model = StackingRegressor(estimators, cv=KFold(3)).fit(X, y)
    reference = ensemble.StackingRegressor(estimators, LinearRegression(positive=True), cv=KFold(3)).fit(X, y)
    np.testing.assert_allclose(model.predict(X), reference.predict(X), atol=1e-9)


def test_passthrough_accepts_raw_table():
    X, y, _ = make_mixed_table(300)
    assert StackingRegressor([("mean", DummyRegressor())], passthrough=True).fit(X, y).score(X, y) > 0.6


def test_passthrough_accepts_sparse_matrix():
    dense, y = make_smooth_table(200)
    X = scipy.sparse.csr_array(dense)
    assert StackingRegressor([("mean", DummyRegressor())], passthrough=True).fit(X, y).score(X, y) > 0.6
