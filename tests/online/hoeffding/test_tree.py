"""The Hoeffding tree against its formulas."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from support.streams import (
    make_gaussian_rows,
)

from bagboost.online import (
    HoeffdingTreeClassifier,
)


def test_single_leaf_equals_naive_bayes():
    y = np.random.default_rng(1).integers(3, size=5000)
    X = make_gaussian_rows(5000, 5) * (1 + y[:, None] / 2) + y[:, None] + 1e9
    tree = HoeffdingTreeClassifier(grace_period=10**6).fit(X, y)
    assert np.abs(tree.predict_proba(X) - GaussianNB().fit(X, y).predict_proba(X)).mean() < 0.01
    np.testing.assert_allclose(tree.tree_.moments[0, 2, 2, :5], X[y == 2].var(0) * np.sum(y == 2), rtol=1e-5)


def test_leaf_splits_when_hoeffding_bound_is_met():
    X = np.repeat(np.arange(1000)[:, None] % 2, 2, axis=1)  # two perfect features tie
    tree = HoeffdingTreeClassifier(grace_period=1, delta=1e-4, tie_threshold=0.1)
    required_rows = int(np.log(1e4) / (2 * 0.1**2))
    assert [
        tree.fit(X[:size], X[:size, 0]).get_n_leaves() for size in (required_rows, required_rows + 2)
    ] == [1, 2]


def test_threshold_is_at_intersection_of_class_gaussians():
    y = np.arange(4000) % 2
    X = make_gaussian_rows(4000) + np.eye(4)[0] * 1e9 + np.outer(y, [3, 0, 0, 1])
    tree = HoeffdingTreeClassifier(grace_period=4000).fit(X, y).tree_
    assert (tree.n_leaves, tree.nodes[0, 0]) == (2, 0)
    assert tree.thresholds[0] - 1e9 == pytest.approx(1.5, abs=0.3)


def test_tree_learns_category_subsets_with_missing_values():
    rng = np.random.default_rng(0)
    X = {"kind": rng.choice(list("abcdefgh"), 6000), "x": np.where(rng.random(6000) < 0.3, np.nan, 1.0)}
    y = np.isin(X["kind"], list("adg")) ^ np.isnan(X["x"])
    tree = HoeffdingTreeClassifier(naive_bayes=False).fit(X, y)
    assert (tree.score(X, y), tree.get_n_leaves()) == (1, 4)
