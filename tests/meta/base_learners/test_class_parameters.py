"""A member's class weights refer to the labels of y, although the estimator is fitted on class codes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import bagboost as bb

X = np.random.default_rng(0).normal(size=(200, 2))
Y = np.where(X[:, 0] + np.random.default_rng(1).normal(size=200) > 0, "fraud", "ok")


def fit_voting_classifier(estimator, y=Y):
    return bb.VotingClassifier([("member", estimator)], cv=None, random_state=0, n_jobs=1).fit(X, y)


@pytest.mark.parametrize("class_weight", [{"ok": 1, "Fraud": 20}, {"Fraud": 20}, {0: 20, 1: 1}])
def test_unknown_label_is_rejected(class_weight):
    with pytest.raises(ValueError, match=r"Member 'member'.*class_weight names"):
        fit_voting_classifier(make_pipeline(LogisticRegression(class_weight=class_weight)))


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(class_weight={1: 20}),
        LogisticRegression(class_weight=pd.Series({2: 1, 1: 20})),
        GridSearchCV(LogisticRegression(), {"class_weight": [{1: 20}]}, cv=2),
        bb.VotingClassifier([("inner", LogisticRegression(class_weight={1: 20}))], cv=None),
    ],
)
def test_weight_refers_to_label_not_to_class_code(estimator):
    y = np.where(Y == "fraud", 1, 2)
    expected = LogisticRegression(class_weight={1: 20}).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fit_voting_classifier(estimator, y).predict_proba(X), expected)


def test_class_weight_series_equals_dict():
    model = bb.GradientBoostingClassifier(n_estimators=5, class_weight={"fraud": 20}, random_state=0)
    expected = clone(model).fit(X, Y).predict_proba(X)
    model.set_params(class_weight=pd.Series({"ok": 1, "fraud": 20}))
    np.testing.assert_array_equal(model.fit(X, Y).predict_proba(X), expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weights": {"ok": 1, "fraud": 20}},
        {"class_weights": [20, 1]},
        {"class_weights": [1, 20], "class_names": ["ok", "fraud"]},
    ],
)
def test_catboost_class_weights_follow_labels(parameters):
    catboost = pytest.importorskip("catboost")
    options = {"iterations": 5, "verbose": 0, "thread_count": 1, "random_state": 0}
    expected = catboost.CatBoostClassifier(class_weights=[20, 1], allow_writing_files=False, **options)
    model = fit_voting_classifier(catboost.CatBoostClassifier(**parameters, **options))
    np.testing.assert_allclose(model.predict_proba(X), expected.fit(X, Y).predict_proba(X))
