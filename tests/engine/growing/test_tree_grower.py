"""A tree does not depend on shards, threads or the search method."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tree_growing import GrowerHarness, make_derivatives, make_mixed_matrix

from bagboost.engine.growing.shards import ShardGroup
from bagboost.engine.growing.tree_grower import TreeGrower
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.engine.splitting.tree_params import TreeParams


@pytest.mark.parametrize(
    "params",
    [
        TreeParams(max_depth=7),
        TreeParams(max_leaf_nodes=40, l2_regularization=1),
        TreeParams(min_samples_leaf=3, max_features=3),
        TreeParams(max_depth=6, random_thresholds=True, max_features=5),
        TreeParams(max_depth=5, l1_regularization=2, monotonic_constraints=np.array([1, -1] + [0] * 9)),
        TreeParams(max_depth=5, interaction_sets=np.array([[1] * 5 + [0] * 6, [0] * 4 + [1] * 7])),
    ],
)
def test_tree_is_independent_of_shard_count_and_search_method(params):
    rng = np.random.default_rng(1)
    matrix = make_mixed_matrix(rng, 3000)
    derivatives = make_derivatives(rng, 3000, 1)
    trees = []
    for n_shards, max_row_search_size in ((1, None), (1, 50), (1, 10**6), (2, None), (5, None)):
        harness = GrowerHarness(
            matrix, *derivatives, params, n_shards, min_probability=0.3, probability_slope=0.4
        )
        if max_row_search_size is not None:
            harness.grower.state.split_params.max_row_search_size = max_row_search_size
        trees.append(harness.grow_tree())
    assert len(trees[0]) > 20
    for tree in trees[1:]:
        np.testing.assert_array_equal(tree, trees[0])


@pytest.mark.slow
@given(st.integers(0, 99), st.integers(2, 150), st.sampled_from([None, 5, 8]), st.integers(1, 20))
def test_speculative_splits_do_not_change_leaf_wise_tree(seed, max_leaves, max_depth, min_samples_leaf):
    rng = np.random.default_rng(seed)
    matrix = make_mixed_matrix(rng, 1500)
    derivatives = make_derivatives(rng, 1500, 1)
    params = TreeParams(max_depth, max_leaves, min_samples_leaf, l2_regularization=1)
    sequential = GrowerHarness(matrix, *derivatives, params, n_shards=1)
    speculative = GrowerHarness(matrix, *derivatives, params, n_shards=2)
    assert sequential.grower.state.max_tasks == 1
    np.testing.assert_array_equal(speculative.grow_tree(), sequential.grow_tree())


@pytest.mark.parametrize("params", [TreeParams(max_depth=7), TreeParams(max_depth=9, max_features=20)])
def test_node_parallelism_does_not_change_tree(params):
    rng = np.random.default_rng(0)
    matrix = FeatureMatrix.from_array(rng.normal(size=(3000, 60)))
    harness = GrowerHarness(matrix, *make_derivatives(rng, 3000, 1), params)
    expected = harness.grow_tree()
    harness.shards[0].partition.rows[:3000] = np.arange(3000)  # undo the partitioning
    thread_pool = ThreadPool(3)
    shards = ShardGroup(harness.dataset.collective, harness.shards, thread_pool)
    harness.grower = TreeGrower(
        harness.dataset.layout, 1, 3000, params, shards, thread_pool, parallelize_nodes=True
    )
    assert harness.grower.n_threads == 3
    assert len(expected) > 20
    np.testing.assert_array_equal(harness.grow_tree(), expected)
