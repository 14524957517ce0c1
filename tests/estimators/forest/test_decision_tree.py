import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import tree
from support.tables import make_smooth_table

from bagboost import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreesRegressor

SEEDS = st.integers(0, 99)
SIZE_LIMITS = st.sampled_from([{"max_depth": 3}, {"max_leaf_nodes": 7}])


def make_weighted_table(seed):
    """With 200 rows, every distinct value has its own bin, so the histogram tree is exact."""
    X, y = make_smooth_table(200, seed=seed, noise=1)
    return X, y, np.random.default_rng(seed).uniform(1, 3, 200)


@pytest.mark.slow
@given(SEEDS, st.sampled_from([2, 3, 6]), SIZE_LIMITS)
def test_classifier_matches_scikit_learn(seed, n_classes, size_limit):
    X, values, weights = make_weighted_table(seed)
    y = np.argsort(np.argsort(values)) * n_classes // 200
    actual = DecisionTreeClassifier(min_samples_leaf=12, **size_limit).fit(X, y, weights)
    expected = tree.DecisionTreeClassifier(min_samples_leaf=12, **size_limit).fit(X, y, weights)
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@given(SEEDS, SIZE_LIMITS)
def test_regressor_matches_scikit_learn(seed, size_limit):
    X, y, weights = make_weighted_table(seed)
    actual = DecisionTreeRegressor(min_samples_leaf=12, **size_limit).fit(X, y, weights)
    expected = tree.DecisionTreeRegressor(min_samples_leaf=12, **size_limit).fit(X, y, weights)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X), atol=1e-9)


def test_feature_importances_match_scikit_learn():
    X, y = make_smooth_table(200, noise=1)
    actual = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(X, y)
    expected = tree.DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(X, y)
    np.testing.assert_allclose(actual.feature_importances_, expected.feature_importances_, atol=1e-6)


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), ExtraTreesRegressor(1), ExtraTreesRegressor(1, max_features=1)]
)
def test_fully_grown_tree_reproduces_training_targets(model):
    X, y = make_smooth_table(600)
    targets = np.column_stack([y, np.where(np.arange(600) == 3, 1e9, -y)])
    np.testing.assert_array_equal(model.fit(X, targets).predict(X), targets)


def test_zero_gain_splits_allow_learning_parity():
    X = np.array(np.unravel_index(np.arange(16), [2] * 4)).T
    parity = X.sum(axis=1) % 2
    assert DecisionTreeClassifier().fit(X, parity).score(X, parity) == 1


def test_threshold_is_midway_between_values_in_node():
    X = np.array([[0, 0], [0, 10], *([1, value] for value in range(1, 10))])
    model = DecisionTreeRegressor().fit(X, [0, 1] + [9] * 9)
    assert model.predict([[0, 4], [0, 6]]).tolist() == [0, 1]
