"""Bagging against its definition."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_hastie_10_2
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from support.tables import make_smooth_table

import bagboost as bb


@pytest.mark.parametrize("group_size", [1, 3])
def test_oob_score_is_at_chance_for_random_labels(group_size):
    rng = np.random.default_rng(0)
    n_groups = 600 // group_size
    X = rng.random((n_groups, 5)).repeat(group_size, axis=0)
    y = rng.integers(2, size=n_groups).repeat(group_size)
    groups = None if group_size == 1 else np.arange(600) // group_size
    model = bb.BaggingClassifier(n_estimators=5, oob_score=True, random_state=0).fit(X, y, groups=groups)
    assert model.score(X, y) > 0.9
    assert 0.38 < model.oob_score_ < 0.62
    assert np.isnan(model.held_out_predictions_[:, 0]).mean() == pytest.approx(0.632**5, abs=0.06)


def test_mean_has_lower_error_than_average_estimator():
    X, y = make_smooth_table(200)
    model = bb.BaggingRegressor(n_estimators=10, random_state=0).fit(X[:100], y[:100])
    assert np.mean((model.predict(X) - y) ** 2) < np.mean((model.member_predictions(X)[..., 0] - y) ** 2)


def test_bagging_without_sampling_equals_base_estimator():
    X, y = make_smooth_table(200)
    model = bb.BaggingRegressor(Ridge(), 3, bootstrap=False).fit(X, y)
    np.testing.assert_allclose(model.predict(X), Ridge().fit(X, y).predict(X))


@pytest.mark.parametrize("estimator", [None, Ridge()])
def test_estimator_ignores_columns_outside_its_subset(estimator):
    X, y = make_smooth_table(200)
    model = bb.BaggingRegressor(estimator, 12, max_features=0.5, random_state=0).fit(X, y)
    X_shifted = X.copy()
    X_shifted[:, 0] += 1
    is_unchanged = (model.member_predictions(X) == model.member_predictions(X_shifted)).all(axis=(1, 2))
    assert is_unchanged.tolist() == [0 not in columns for columns in model.member_columns_]


def test_balanced_bagging_detects_rare_class():
    X, y = make_classification(10000, weights=[0.98], flip_y=0, random_state=0)

    def compute_balanced_accuracy(balanced):
        model = bb.BaggingClassifier(n_estimators=20, balanced=balanced, random_state=0).fit(X[::2], y[::2])
        return balanced_accuracy_score(y[1::2], model.predict(X[1::2]))

    assert compute_balanced_accuracy(balanced=False) < 0.75
    assert compute_balanced_accuracy(balanced=True) > 0.82


@pytest.fixture(scope="module")
def smoothed_and_unsmoothed():
    X, y = make_hastie_10_2(800, random_state=0)
    models = [
        bb.BaggingClassifier(tree, 10, oob_score=True, random_state=0).fit(X[:400], y[:400])
        for tree in (None, bb.DecisionTreeClassifier())
    ]
    return X, *models


def test_default_trees_have_smoothed_probabilities(smoothed_and_unsmoothed):
    X, smoothed, unsmoothed = smoothed_and_unsmoothed
    expected = 0.95 * unsmoothed.predict_proba(X) + 0.025
    np.testing.assert_allclose(smoothed.predict_proba(X), expected, atol=1e-6)
    expected_oob = 0.95 * unsmoothed.held_out_predictions_ + 0.025
    np.testing.assert_allclose(smoothed.held_out_predictions_, expected_oob, atol=1e-6)


def test_smoothing_changes_no_label_even_in_ties(smoothed_and_unsmoothed):
    X, smoothed, unsmoothed = smoothed_and_unsmoothed
    assert (unsmoothed.predict_proba(X) == 0.5).any()
    np.testing.assert_array_equal(smoothed.predict(X), unsmoothed.predict(X))
