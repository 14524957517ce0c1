"""The diagnostics that read an ensemble's base estimators agree with the ensemble's predictions."""

import pytest
from sklearn import ensemble
from sklearn.metrics import brier_score_loss, mean_squared_error
from sklearn.tree import DecisionTreeClassifier
from support.diagnostics_data import LABELS, TEST, TRAIN, X, Y

import bagboost
from bagboost import diagnostics

CLASSIFIERS = {
    "builtin_forest": bagboost.RandomForestClassifier(9, random_state=0),
    "sklearn_forest": ensemble.RandomForestClassifier(9, random_state=0),
    "sklearn_bagging": ensemble.BaggingClassifier(n_estimators=9, max_features=3, random_state=0),
}


@pytest.fixture(scope="module", params=CLASSIFIERS)
def classifier(request):
    return CLASSIFIERS[request.param].fit(X[TRAIN], LABELS[TRAIN])


def test_combining_gain_of_classifier_matches_error_rate(classifier):
    gain = diagnostics.combining_gain(classifier, X[TEST], LABELS[TEST])
    assert gain.equal_vote == gain.ensemble == pytest.approx(1 - classifier.score(X[TEST], LABELS[TEST]))
    assert gain.if_independent < gain.ensemble - 0.05
    assert gain.ensemble < gain.members.mean()
    assert gain.if_correlated == pytest.approx(gain.ensemble, abs=0.03)


def test_combining_gain_of_regressor_matches_squared_error():
    forest = ensemble.RandomForestRegressor(10, random_state=0).fit(X[TRAIN], Y[TRAIN])
    gain = diagnostics.combining_gain(forest, X[TEST], Y[TEST])
    assert gain.equal_vote == pytest.approx(mean_squared_error(Y[TEST], forest.predict(X[TEST])))
    assert gain.if_correlated == pytest.approx(gain.ensemble, rel=0.01)


def test_size_curve_ends_at_brier_score_of_ensemble(classifier):
    expected = brier_score_loss(LABELS[TEST] == "yes", classifier.predict_proba(X[TEST])[:, 1])
    assert diagnostics.size_curve(classifier, X[TEST], LABELS[TEST]).held_out[-1] == pytest.approx(expected)


def test_diversity_holds_out_training_rows(classifier):
    assert diagnostics.diversity(classifier, X[TRAIN], LABELS[TRAIN], unseen_rows=False).errors.min() > 0.15


def test_diversity_of_single_tree_raises():
    with pytest.raises(ValueError, match="no members"):
        diagnostics.diversity(DecisionTreeClassifier(), X, LABELS)
