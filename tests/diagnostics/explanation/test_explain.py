"""`explain` on each kind of estimator: additivity, the reported method, and unsupported models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from support.mixed_frames import make_mixed_frame

import bagboost as bb
from bagboost.estimators.dense.mlp import MLPClassifier
from bagboost.exceptions import UnsupportedModelError
from bagboost.online import HoeffdingTreeClassifier

X, TARGETS = make_mixed_frame(400)
CONSTANT_COLUMN = X.columns.get_loc("constant")
SMALL = {"n_estimators": 6, "random_state": 0}
BAGBOOST_PARAMS = {**SMALL, "n_bags": 2, "max_depth": 4, "learning_rate": 0.3, "projections": True}

TREES = [bb.DecisionTreeClassifier(max_depth=max_depth) for max_depth in (2, 3, 5)]
BOOSTERS = [bb.GradientBoostingClassifier(**SMALL), bb.GradientBoostingClassifier(**SMALL, max_depth=2)]
FOREST = bb.RandomForestClassifier(**SMALL)
CLASSIFIERS = [FOREST, *BOOSTERS]
REGRESSORS = [
    bb.RandomForestRegressor(**SMALL),
    bb.GradientBoostingRegressor(**SMALL),
    bb.RotationForestRegressor(**SMALL),
]


def predict_log_odds(estimator):
    probabilities = estimator.predict_proba(X)
    return np.log(probabilities[:, 1] / probabilities[:, 0])


def predict_probabilities(estimator):
    probabilities = estimator.predict_proba(X)
    return probabilities[:, 1] if len(estimator.classes_) == 2 else probabilities


def predict_raw_scores(estimator):
    return estimator.decision_function(X)


def predict_values(estimator):
    return estimator.predict(X)


def predict_log_values(estimator):
    return np.log(estimator.predict(X))


def name_estimators(estimators):
    return [(str(index), estimator) for index, estimator in enumerate(estimators)]


def make_vote(estimators, **params):
    voting_class = bb.VotingClassifier if is_classifier(estimators[0]) else bb.VotingRegressor
    return voting_class(name_estimators(estimators), cv=None, **params)


def make_stack(estimators, **params):
    stacking_class = bb.StackingClassifier if is_classifier(estimators[0]) else bb.StackingRegressor
    return stacking_class(name_estimators(estimators), cv=2, random_state=0, **params)


@pytest.mark.parametrize(
    ("estimator", "target", "predict_output"),
    [
        (bb.BagBoostClassifier(**BAGBOOST_PARAMS), "two", predict_log_odds),
        (bb.BagBoostClassifier(**BAGBOOST_PARAMS), "three", predict_raw_scores),
        (bb.BagBoostRegressor(**BAGBOOST_PARAMS), "number", predict_values),
        (bb.GradientBoostingRegressor(**SMALL, loss="poisson"), "count", predict_log_values),
        (
            bb.GradientBoostingRegressor(**SMALL, loss="quantile", quantile=[0.45, 0.5, 0.55]),
            "number",
            predict_values,
        ),
        (bb.RandomForestClassifier(**SMALL), "two", predict_probabilities),
        (bb.ExtraTreesRegressor(**SMALL), "pair", predict_values),
        (bb.BaggingClassifier(**SMALL), "three", predict_probabilities),
        (bb.AdaBoostClassifier(**SMALL), "two", predict_log_odds),
        (make_vote([bb.AdaBoostClassifier(**SMALL), FOREST]), "three", predict_probabilities),
        (bb.BrownBoostClassifier(**SMALL), "two", predict_log_odds),
        (bb.MultiBoostClassifier(**SMALL), "two", predict_log_odds),
        (bb.CBBClassifier(**SMALL), "two", predict_probabilities),
        (bb.StagewiseBoostingClassifier(**SMALL), "two", predict_log_odds),
        (bb.StagewiseBoostingRegressor(**SMALL), "number", predict_values),
        (make_vote([FOREST, BOOSTERS[0]]), "two", predict_probabilities),
        (make_vote([BOOSTERS[0], bb.BrownBoostClassifier(**SMALL)]), "three", predict_probabilities),
        (
            make_vote([REGRESSORS[0], bb.GradientBoostingRegressor(**SMALL, loss="poisson")]),
            "count",
            predict_values,
        ),
    ],
)
def test_values_sum_to_output(estimator, target, predict_output):
    explanation = bb.explain(estimator.fit(X, TARGETS[target]), X[X.columns[::-1]])
    assert explanation.columns == list(X.columns)
    assert not explanation.values[:, CONSTANT_COLUMN].any()
    total = explanation.base + explanation.values.sum(axis=1)
    np.testing.assert_allclose(total, predict_output(estimator), atol=1e-9)


# None stands for softmax scores, which the probabilities determine only up to a constant.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "target", "predict_output", "method"),
    [
        (bb.RotationForestClassifier(**SMALL), "two", predict_probabilities, "exact"),
        (make_vote(TREES, voting="hard"), "three", predict_probabilities, "exact"),
        (make_vote(BOOSTERS, voting="product", weights=[1, 2]), "two", predict_log_odds, "exact"),
        (bb.BucketOfModelsClassifier(name_estimators(BOOSTERS), cv=2), "two", predict_log_odds, "exact"),
        (make_stack(REGRESSORS), "number", predict_values, "exact"),
        (make_stack(REGRESSORS, final_estimator=Ridge()), "number", predict_values, "exact"),
        (make_stack(TREES, final_estimator=LogisticRegression()), "two", predict_log_odds, "exact"),
        (make_stack(TREES, final_estimator=LogisticRegression()), "three", None, "exact"),
        (make_vote(CLASSIFIERS), "two", predict_probabilities, "rescaled"),
        (make_vote(CLASSIFIERS, voting="product"), "three", None, "rescaled"),
        (make_stack(CLASSIFIERS), "two", predict_log_odds, "rescaled"),
        (make_stack(CLASSIFIERS), "three", None, "rescaled"),
        (make_vote([BOOSTERS[0], MLPClassifier(max_steps=20)]), "three", predict_probabilities, "sampled"),
        (make_vote(CLASSIFIERS, voting="hard"), "three", predict_probabilities, "approximated"),
        (make_vote(REGRESSORS, voting="median"), "number", predict_values, "approximated"),
        (make_stack(CLASSIFIERS, passthrough=True), "two", predict_probabilities, "approximated"),
        (
            bb.CascadeClassifier(name_estimators(CLASSIFIERS), thresholds=0.7, cv=2),
            "two",
            predict_probabilities,
            "approximated",
        ),
        (
            bb.MixtureOfExpertsRegressor(name_estimators(REGRESSORS[:2]), cv=2),
            "number",
            predict_values,
            "approximated",
        ),
        (bb.AdaBoostRegressor(**SMALL), "number", predict_values, "approximated"),
        (bb.CBBClassifier(**SMALL, rule="hard"), "two", predict_probabilities, "approximated"),
    ],
)
def test_aggregated_values_are_additive_under_reported_method(estimator, target, predict_output, method):
    explanation = bb.explain(estimator.fit(X, TARGETS[target]), X)
    total = explanation.base + explanation.values.sum(axis=1)
    if predict_output is None:
        np.testing.assert_allclose(softmax(total, axis=1), estimator.predict_proba(X), atol=1e-8)
    else:
        np.testing.assert_allclose(total, predict_output(estimator), atol=1e-8)
    assert explanation.method == method
    assert method in explanation.summary
    assert not explanation.values[:, CONSTANT_COLUMN].any()
    assert np.ptp(explanation.base, axis=0).max() < 1e-9
    np.testing.assert_allclose(bb.explain(estimator, X[70:71]).values, explanation.values[70:71], atol=1e-5)


@pytest.fixture
def loan_table():
    return pd.DataFrame({"debt": [1.5, 20.25, np.nan] * 30, "job": ["a", "b"] * 45})


@pytest.fixture
def loan_tree(loan_table):
    return bb.DecisionTreeClassifier().fit(loan_table, np.where(loan_table["debt"] < 10, "good", "bad"))


def test_changing_positive_class_negates_values(loan_tree, loan_table):
    good = bb.explain(loan_tree, loan_table)
    bad = bb.explain(loan_tree.decide("bad"), loan_table)
    np.testing.assert_allclose(bad.values, -good.values)
    assert good.unit == "probability of good"
    assert bad.unit == "probability of bad"


def test_result_shows_column_names(loan_tree, loan_table):
    explanation = bb.explain(loan_tree, loan_table)
    assert explanation.to_frame().columns == ["debt", "job"]
    assert "debt" in repr(explanation)


def test_external_base_estimator_is_rejected_by_name():
    rows = X[["debt"]]
    vote = make_vote([FOREST, GaussianNB()]).fit(rows, TARGETS["two"])
    with pytest.raises(UnsupportedModelError, match="base estimator '1', GaussianNB"):
        bb.explain(vote, rows)


def test_online_estimator_is_rejected_by_name():
    rows = X[["debt"]]
    with pytest.raises(UnsupportedModelError, match="HoeffdingTreeClassifier is not a sum of trees"):
        bb.explain(HoeffdingTreeClassifier().fit(rows, TARGETS["two"]), rows)


def test_multi_label_model_is_rejected():
    forest = bb.RandomForestClassifier(**SMALL).fit(X, TARGETS["pair"] > 0)
    with pytest.raises(UnsupportedModelError, match="several columns of classes"):
        bb.explain(forest, X)
