"""The split search against exhaustive and general implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import reference
from support.tree_growing import GrowerHarness, make_derivatives, make_mixed_matrix

from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams
from bagboost.training.forest.tree_learner import TreeLearner, TreeTargets


@pytest.mark.slow
@given(
    seed=st.integers(0, 1000),
    n_outputs=st.integers(1, 4),
    l2=st.sampled_from([0.0, 3.0]),
    min_samples_leaf=st.integers(1, 6),
    max_leaves=st.sampled_from([None, 5]),
    allows_row_search=st.booleans(),
)
def test_splits_match_exhaustive_search(seed, n_outputs, l2, min_samples_leaf, max_leaves, allows_row_search):
    rng = np.random.default_rng(seed)
    # Sorting categories is guaranteed to find the best subset only for one unconstrained output.
    has_categorical = n_outputs == 1 and l2 == 0 and min_samples_leaf == 1
    gradients, hessians = make_derivatives(rng, 90, n_outputs)
    params = TreeParams(3, max_leaves, min_samples_leaf, l2_regularization=l2)
    harness = GrowerHarness(make_mixed_matrix(rng, 90, has_categorical), gradients, hessians, params)
    if not allows_row_search:
        harness.grower.state.split_params.max_row_search_size = 0
    row_leaves = harness.find_row_leaves(harness.grow_tree())
    is_categorical = harness.dataset.layout.features["is_categorical"]
    expected = reference.grow_tree(
        harness.bins, is_categorical, gradients.astype(float), hessians.astype(float), params
    )
    actual = {tuple(np.flatnonzero(row_leaves == leaf)) for leaf in np.unique(row_leaves)}
    assert actual == set(map(tuple, expected))


@pytest.mark.parametrize("weight_sigma", [0, 8])
@pytest.mark.parametrize(
    "params",
    [
        TreeParams(max_features=4),
        TreeParams(min_samples_leaf=5),
        TreeParams(max_features=4, random_thresholds=True),
    ],
)
def test_multiclass_search_matches_general_search(params, weight_sigma):
    rng = np.random.default_rng(0)
    dataset = BinnedDataset.fit(make_mixed_matrix(rng, 1500), 255, 1, ThreadPool())
    targets = TreeTargets.from_targets(rng.integers(12, size=1500), 12)
    weights = rng.lognormal(0, weight_sigma, 1500)
    trees = []
    for is_multiclass in (True, False):
        learner = TreeLearner(dataset, targets, params, ThreadPool())
        learner._grower.state.split_params.is_multiclass = is_multiclass
        trees.append(learner.fit(weights, seed=0))
    np.testing.assert_array_equal(trees[0].nodes, trees[1].nodes)
    np.testing.assert_array_equal(trees[0].values, trees[1].values)


def test_gradient_outlier_does_not_prevent_splitting_other_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 2))
    X[:, 0] = np.arange(50_000) == 0
    gradients = np.where(X[:, 1:] > 0.5, 1, -1).astype(np.float32)
    gradients[0] = 1e9
    hessians = np.ones(50_000, np.float32)
    harness = GrowerHarness(FeatureMatrix.from_array(X), gradients, hessians, TreeParams(max_depth=2))
    row_leaves = harness.find_row_leaves(harness.grow_tree())[1:]
    is_positive = gradients[1:, 0] > 0
    assert np.mean((row_leaves == row_leaves[is_positive][0]) == is_positive) > 0.995
