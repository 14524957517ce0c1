"""Applying a tree to the rows of a shard."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.tree_growing import GrowerHarness, make_derivatives, make_mixed_matrix

from bagboost.engine.boosting.score_updater import (
    LeafAssigner,
    add_leaf_values,
    assign_leaves,
    sum_leaf_gradients,
)
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.splitting.tree_params import TreeParams

N_ROWS = 4000
SCALE = 2.0**30


@pytest.fixture(params=[4, 14], ids=["simd_traversal", "scalar_traversal"])
def tree(request):
    """A tree with two outputs, whose leaves have been assigned to the rows."""
    max_depth = request.param
    rng = np.random.default_rng(2)
    gradients, hessians = make_derivatives(rng, N_ROWS, 2)
    params = TreeParams(max_depth=max_depth, random_thresholds=True)
    harness = GrowerHarness(make_mixed_matrix(rng, N_ROWS), gradients, hessians, params)
    nodes = harness.grow_tree()
    leaves = np.sort(nodes[nodes["kind"] == LEAF], order="child")
    assert (len(leaves) > 256) == (max_depth == 14), "only the deep tree should exceed the SIMD program"
    assigner = LeafAssigner(harness.dataset.bins[0])
    assign_leaves(assigner, nodes)
    return SimpleNamespace(leaves=leaves, assigner=assigner, gradients=harness.shard_gradients[0])


def test_leaf_sums_match_row_sums_and_leaf_covers(tree):
    sums = sum_leaf_gradients(tree.assigner, tree.gradients, len(tree.leaves), SCALE, SCALE) / SCALE
    expected_gradients = np.bincount(tree.assigner.row_leaves[:N_ROWS], tree.gradients.values[1, :N_ROWS])
    np.testing.assert_allclose(sums[1, :, 0], expected_gradients, atol=1e-6)
    root_hessian = tree.gradients.hessians[0, :N_ROWS].sum()
    np.testing.assert_allclose(sums[0, :, 1] / root_hessian, tree.leaves["cover"], rtol=1e-5)


def test_leaf_values_are_added_to_scores(tree):
    row_leaves = tree.assigner.row_leaves
    leaf_values = np.random.default_rng(0).normal(size=(2, len(tree.leaves)))
    scores = np.ones((2, len(row_leaves)))
    add_leaf_values(tree.assigner, leaf_values.reshape(-1), 2, len(tree.leaves), scores.reshape(-1))
    np.testing.assert_array_equal(scores[:, :N_ROWS], 1 + leaf_values[:, row_leaves[:N_ROWS]])
