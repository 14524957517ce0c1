"""Diagnostics never evaluate a model on rows that it was fitted on."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.diagnostics_data import LABELS, TEST, TRAIN, X, Y

import bagboost
from bagboost import diagnostics


def compute_accuracy(model, rows, **options):
    return diagnostics.scores(model, X[rows], LABELS[rows], **options)["accuracy"].value


@pytest.mark.parametrize("rows", [np.arange(500), np.arange(500)[::-1]], ids=["same_order", "reversed"])
def test_training_rows_are_held_out_in_any_order(rows):
    model = bagboost.DecisionTreeClassifier(random_state=0).fit(X[TRAIN], LABELS[TRAIN])
    assert compute_accuracy(model, rows) < 0.8


def test_unseen_rows_are_predicted_by_the_model_itself():
    model = bagboost.DecisionTreeClassifier(random_state=0).fit(X[TRAIN], LABELS[TRAIN])
    assert compute_accuracy(model, TEST) == model.score(X[TEST], LABELS[TEST])


def test_unseen_rows_false_holds_out_rows_from_external_model():
    model = DecisionTreeClassifier().fit(X, LABELS)
    assert compute_accuracy(model, slice(None), unseen_rows=False) < 0.8


def test_subset_of_training_rows_warns():
    forest = bagboost.RandomForestRegressor(20, oob_score=True, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="overlap the rows that the model was fitted on"):
        diagnostics.calibration(forest, X[TRAIN], Y[TRAIN])


@pytest.mark.slow
@pytest.mark.parametrize("library", [bagboost, ensemble])
def test_memorized_rows_are_held_out_with_or_without_fingerprint(library):
    forest = library.RandomForestClassifier(20, random_state=0).fit(X[500:], LABELS[500:])
    with pytest.warns(UserWarning, match="taken for training rows"):
        assert compute_accuracy(forest, slice(600, None)) < 0.85
    assert compute_accuracy(forest, slice(500)) == forest.score(X[:500], LABELS[:500])


def test_unfitted_classifier_is_scored_by_copies():
    result = diagnostics.scores(LogisticRegression(), X, LABELS)
    assert result.n_rows == len(X)
    assert result["AUC"].low > 0.5
    assert "are of 'yes'" in result.summary


@pytest.mark.parametrize(
    ("model", "X", "y", "error_type", "message"),
    [
        (Ridge(), [[1]], [1], ValueError, "No rows can be held out"),
        (Ridge(), [[1], [2]], [1], ValueError, "inconsistent"),
        (Ridge(), [[1], [2]], [[1, 2], [3, 4]], ValueError, "one target"),
        (StandardScaler(), [[1], [2]], [1, 2], TypeError, "classifier or regressor"),
    ],
)
def test_invalid_input_raises(model, X, y, error_type, message):
    with pytest.raises(error_type, match=message):
        diagnostics.diagnose(model, X, y)
