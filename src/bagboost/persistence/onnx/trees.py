"""A `TreeEnsemble` as ONNX nodes. Thresholds stay float64, and projections round as they do in the engine."""

from typing import NamedTuple

import numpy as np

from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, TERM_CLIP_LIMIT, DerivedFeatures
from bagboost.engine.matrix.matrix_reader import ObliqueEvaluator
from bagboost.engine.model.nodes import LEAF, MISSING_LEFT, SUBSET, SUBSET_BITS
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.persistence.onnx.columns import FeatureBuilder
from bagboost.persistence.onnx.graph import GraphBuilder, Tensor

# Values of the `nodes_modes` attribute of ONNX's TreeEnsemble operator.
_BRANCH_LEQ = 0
_BRANCH_MEMBER = 6
_TREE_BATCH_SIZE = 16  # limits the [row, tree, output] tensor of leaf values that the runtime allocates


class _TreeFeatures(NamedTuple):
    matrix: Tensor  # [row, feature]
    column_indices: np.ndarray  # the column of `matrix` that holds each of the trees' features


class _Leaves(NamedTuple):
    """An ONNX leaf adds one weight to one target. The arrays are in the order of the nodes."""

    target_indices: np.ndarray
    weights: np.ndarray
    n_targets: int


def add_tree_sum(graph: GraphBuilder, trees: TreeEnsemble, features: FeatureBuilder) -> Tensor:
    """Return the sum of the trees, as [row, output]."""
    # ONNX has no trees of a single leaf, so those are summed here.
    has_splits = np.diff(trees.roots) > 1
    constant = trees.values[trees.nodes["child"][trees.roots[:-1][~has_splits]]].sum(axis=0)
    if not has_splits.any():
        shape = graph.add_node("Concat", features.get_row_count(), [1], axis=0)
        return graph.add_node("Expand", constant, shape)
    trees = trees.select_trees(np.flatnonzero(has_splits))
    tree_features = _add_tree_features(graph, trees.derived_features, features)
    if np.count_nonzero(trees.values, axis=1).max() <= 1:
        return graph.add_node("Add", _sum_scalar_leaves(graph, trees, tree_features), constant)
    total = graph.add_node("Add", constant, _sum_vector_leaves(graph, trees, tree_features, 0))
    for start in range(_TREE_BATCH_SIZE, len(trees), _TREE_BATCH_SIZE):
        total = graph.add_node("Add", total, _sum_vector_leaves(graph, trees, tree_features, start))
    return total


def _sum_scalar_leaves(graph: GraphBuilder, trees: TreeEnsemble, features: _TreeFeatures) -> Tensor:
    """Sum trees whose leaves each have at most one nonzero output."""
    leaf_values = trees.values[trees.nodes["child"][trees.nodes["kind"] == LEAF]]
    leaves = _Leaves(abs(leaf_values).argmax(axis=1), leaf_values.sum(axis=1), trees.n_outputs)
    return _add_tree_ensemble_node(graph, features, trees.nodes, trees.roots, leaves)


def _sum_vector_leaves(
    graph: GraphBuilder, trees: TreeEnsemble, features: _TreeFeatures, start: int
) -> Tensor:
    """Sum the batch of trees that begins at index `start`.

    An ONNX leaf holds one number. Each tree therefore outputs the index of its leaf's vector in a table.
    """
    roots = trees.roots[start : start + _TREE_BATCH_SIZE + 1]
    nodes = trees.nodes[roots[0] : roots[-1]]
    n_trees = len(roots) - 1
    is_leaf = nodes["kind"] == LEAF
    tree_indices = np.repeat(np.arange(n_trees), np.diff(roots))[is_leaf]
    value_indices, table_indices = np.unique(nodes["child"][is_leaf], return_inverse=True)
    leaves = _Leaves(tree_indices, table_indices, n_trees)
    reached_indices = _add_tree_ensemble_node(graph, features, nodes, roots - roots[0], leaves)
    vectors = graph.add_node("Gather", trees.values[value_indices], graph.cast(reached_indices, np.int64))
    return graph.add_node("ReduceSum", vectors, [1], keepdims=0)


def _add_tree_ensemble_node(
    graph: GraphBuilder, features: _TreeFeatures, nodes: np.ndarray, roots: np.ndarray, leaves: _Leaves
) -> Tensor:
    """Return the output of one TreeEnsemble operator, as [row, target]."""
    is_leaf = nodes["kind"] == LEAF
    # ONNX numbers leaves and splits separately.
    node_ids = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    splits = nodes[~is_leaf]
    left_children = splits["child"] + np.repeat(roots[:-1], np.diff(roots))[~is_leaf]
    right_children = left_children + 1
    # The members of a category subset go right, and the values up to a threshold go left.
    is_subset = splits["kind"] == SUBSET
    true_children = np.where(is_subset, right_children, left_children)
    false_children = np.where(is_subset, left_children, right_children)
    return graph.add_node(
        "TreeEnsemble",
        features.matrix,
        n_targets=leaves.n_targets,
        tree_roots=node_ids[roots[:-1]].tolist(),
        nodes_featureids=features.column_indices[splits["feature"]].tolist(),
        nodes_modes=np.where(is_subset, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        nodes_splits=np.where(is_subset, 0, splits["threshold"]),
        nodes_missing_value_tracks_true=(splits["kind"] == MISSING_LEFT).astype(int).tolist(),
        nodes_truenodeids=node_ids[true_children].tolist(),
        nodes_trueleafs=is_leaf[true_children].astype(int).tolist(),
        nodes_falsenodeids=node_ids[false_children].tolist(),
        nodes_falseleafs=is_leaf[false_children].astype(int).tolist(),
        membership_values=_list_membership_values(splits["threshold"][is_subset].astype(np.int64)),
        leaf_targetids=leaves.target_indices.tolist(),
        leaf_weights=leaves.weights.astype(np.float64),
    )


def _list_membership_values(category_masks: np.ndarray) -> np.ndarray | None:
    """Return the codes in each bit mask, each list terminated by NaN; None if there are no masks."""
    if not len(category_masks):
        return None
    unused_code = SUBSET_BITS  # stands in for an empty set, which ONNX does not allow
    terminator = SUBSET_BITS + 1
    masks = np.where(category_masks, category_masks, 1 << unused_code) | 1 << terminator
    codes = np.nonzero(masks[:, None] >> np.arange(terminator + 1) & 1)[1]
    return np.where(codes == terminator, np.nan, codes)


def _add_tree_features(
    graph: GraphBuilder, derived: DerivedFeatures, features: FeatureBuilder
) -> _TreeFeatures:
    """Compute the trees' features in three groups: copied, looked up in a table, and projected."""
    is_projection = derived.sources == OBLIQUE_SOURCE
    has_table = np.diff(derived.table_starts) > 0
    copied_indices = np.flatnonzero(~is_projection & ~has_table)
    lookup_indices = np.flatnonzero(~is_projection & has_table)
    projection_indices = np.flatnonzero(is_projection)
    blocks = []
    if len(copied_indices):
        blocks.append(features.get_features(derived.sources[copied_indices]))
    for index in lookup_indices.tolist():
        codes = features.get_feature(derived[index].source)
        blocks.append(_add_table_lookup(graph, derived[index].table, codes))
    if len(projection_indices):
        blocks.append(_add_projections(graph, ObliqueEvaluator(derived), features))
    order = np.concatenate([copied_indices, lookup_indices, projection_indices])
    return _TreeFeatures(graph.add_node("Concat", *blocks, axis=1), np.argsort(order))


def _add_table_lookup(graph: GraphBuilder, table: np.ndarray, codes: Tensor) -> Tensor:
    """Return `table[codes]` as [row, 1]."""
    return graph.add_node("Gather", table[:, None], graph.cast(codes, np.int64))


def _add_projections(graph: GraphBuilder, evaluator: ObliqueEvaluator, features: FeatureBuilder) -> Tensor:
    """Return all projections as [row, projection].

    `MatMul` has an unspecified summation order. To round as the engine does, this adds the first term of
    every projection, then the second, and so on. A projection with fewer terms gets weights of zero.
    """
    standardized = _add_standardized_features(graph, evaluator, features)
    term_counts = np.diff(evaluator.term_starts)

    def add_term(rank: int) -> Tensor:
        term_indices = evaluator.term_starts[:-1] + np.minimum(rank, term_counts - 1)
        values = graph.add_node("Gather", standardized, evaluator.term_bases[term_indices], axis=1)
        return graph.add_node("Mul", values, evaluator.weights[term_indices] * (rank < term_counts))

    total = add_term(0)
    for rank in range(1, term_counts.max()):
        total = graph.add_node("Add", total, add_term(rank))
    return graph.cast(total, np.float64)


def _add_standardized_features(
    graph: GraphBuilder, evaluator: ObliqueEvaluator, features: FeatureBuilder
) -> Tensor:
    """Return the clipped float32 features that projections weight, with 0 for missing values."""
    bases = evaluator.bases
    columns = []
    for source, table_start, table_size in bases[["source", "start", "size"]].tolist():
        feature = features.get_feature(source)
        if table_size:
            table = evaluator.tables[table_start : table_start + table_size]
            columns.append(_add_table_lookup(graph, table, feature))
        else:
            columns.append(graph.to_column(feature))
    centered = graph.add_node("Sub", graph.add_node("Concat", *columns, axis=1), bases["center"])
    scaled = graph.add_node("Mul", centered, bases["scale"])
    filled = graph.add_node("Where", graph.add_node("IsNaN", scaled), 0.0, scaled)
    return graph.cast(graph.add_node("Clip", filled, -TERM_CLIP_LIMIT, TERM_CLIP_LIMIT), np.float32)
