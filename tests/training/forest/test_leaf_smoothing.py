"""Forests shrink their leaves toward the class frequencies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from bagboost import ExtraTreesClassifier, RandomForestClassifier


@pytest.mark.parametrize("class_1_weight", [1.0, 6.0])
@pytest.mark.parametrize(("n_repeats", "prior_weight"), [(1, 0.4 / 2**4), (10, 0.01 / 40)])
def test_leaves_are_m_estimates(n_repeats, prior_weight, class_1_weight):
    y = np.tile([0, 0, 0, 1], n_repeats)
    sample_weight = np.where(y, class_1_weight, 1.0)
    forest = ExtraTreesClassifier(n_estimators=3).fit(y[:, None], y, sample_weight)
    prior = np.bincount(y, sample_weight) / np.bincount(y, sample_weight).sum()
    expected = (np.eye(2) + prior_weight * prior) / (1 + prior_weight)
    assert_allclose(forest.predict_proba([[0], [1]]), expected, rtol=1e-6)


@pytest.mark.parametrize("forest_class", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("bootstrap", [True, "balanced"])
def test_no_probability_is_zero_even_for_a_class_of_one_row(forest_class, bootstrap):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = np.where(np.arange(300) == 0, 2, X[:, 0] > 0)
    forest = forest_class(n_estimators=40, bootstrap=bootstrap, oob_score=True, random_state=0).fit(X, y)
    for probabilities in (forest.predict_proba(X), forest.oob_decision_function_):
        assert probabilities.min() > 0
        assert_allclose(probabilities.sum(axis=1), 1)


def test_each_label_column_has_positive_probabilities_that_sum_to_one():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.column_stack([X[:, 0] > 0, np.digitize(X[:, 1], [-1, 1])])
    for probabilities in RandomForestClassifier(n_estimators=5, random_state=0).fit(X, y).predict_proba(X):
        assert probabilities.min() > 0
        assert_allclose(probabilities.sum(axis=1), 1)


def test_log_loss_on_noisy_classes_beats_the_class_frequencies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = np.digitize(X[:, 0] + 0.7 * rng.normal(size=3000), np.linspace(-1.5, 1.5, 7))
    forest = RandomForestClassifier(random_state=0).fit(X[:1500], y[:1500])
    frequencies = np.bincount(y) / len(y)
    assert log_loss(y[1500:], forest.predict_proba(X[1500:])) < -np.sum(frequencies * np.log(frequencies))
