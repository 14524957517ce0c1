"""Naive reference implementations of the tree engine."""

import itertools
from typing import NamedTuple

import numpy as np

from bagboost.engine.model.nodes import LEAF, MISSING_RIGHT, SUBSET


class _Leaf(NamedTuple):
    gain: float
    rows: np.ndarray
    goes_left: np.ndarray | None
    depth: int


def find_bin(value, edges):
    return 0 if np.isnan(value) else 1 + sum(edge < float(value) for edge in edges)


def _compute_leaf_gain(gradients, hessians, l2):
    return (gradients.sum(axis=0) ** 2).sum() / (hessians.sum() + l2)


def _enumerate_splits(column, is_categorical):
    """Yield the left mask of every category subset, or of every threshold and missing-value direction."""
    bins = np.unique(column)
    if is_categorical:
        for size in range(1, len(bins)):
            for subset in itertools.combinations(bins, size):
                yield np.isin(column, subset)
        return
    for threshold in bins:
        yield column <= threshold
        yield (column <= threshold) & (column > 0)


def _find_best_split(bins, is_categorical, gradients, hessians, params):
    """Return the largest split gain, and the mask of the rows that go left."""
    l2 = params.l2_regularization
    best_gain = 0.0
    best_mask = None
    for column, is_categorical_column in zip(bins.T, is_categorical, strict=True):
        for left in _enumerate_splits(column, is_categorical_column):
            if min(left.sum(), (~left).sum()) < params.min_samples_leaf:
                continue
            left_gain = _compute_leaf_gain(gradients[left], hessians[left], l2)
            right_gain = _compute_leaf_gain(gradients[~left], hessians[~left], l2)
            gain = left_gain + right_gain - _compute_leaf_gain(gradients, hessians, l2)
            if gain > best_gain + 1e-9:
                best_gain = gain
                best_mask = left
    return best_gain, best_mask


def grow_tree(bins, is_categorical, gradients, hessians, params):
    """Grow a tree leaf-wise by exhaustive search, and return the rows of each leaf."""

    def create_leaf(rows, depth):
        gain, goes_left = _find_best_split(
            bins[rows], is_categorical, gradients[rows], hessians[rows], params
        )
        return _Leaf(gain if depth < params.max_depth else 0.0, rows, goes_left, depth)

    max_leaves = params.max_leaf_nodes or 2**params.max_depth
    leaves = [create_leaf(np.arange(len(gradients)), 0)]
    while len(leaves) < max_leaves and max(leaf.gain for leaf in leaves) > 0:
        parent = leaves.pop(np.argmax([leaf.gain for leaf in leaves]))
        leaves.append(create_leaf(parent.rows[parent.goes_left], parent.depth + 1))
        leaves.append(create_leaf(parent.rows[~parent.goes_left], parent.depth + 1))
    return [leaf.rows for leaf in leaves]


def evaluate_feature(derived_feature, row):
    source, table, terms = derived_feature
    if not len(terms):
        return table[int(row[source])] if len(table) else float(row[source])
    total = np.float32(0)
    for center, scale, column, table_start, table_size, weight in terms.tolist():
        value = table[table_start + int(row[column])] if table_size else float(row[column])
        total += np.float32(np.nan_to_num(np.clip((value - center) * scale, -4, 4))) * np.float32(weight)
    return float(total)


def find_leaf(trees, tree_index, row):
    """Return the index, within its tree, of the leaf node that a row of feature values reaches."""
    nodes = trees.nodes[trees.roots[tree_index] :]
    node_index = 0
    while (node := nodes[node_index])["kind"] != LEAF:
        value = evaluate_feature(trees.derived_features[node["feature"]], row)
        if node["kind"] == SUBSET:
            goes_right = int(node["threshold"]) >> int(value) & 1
        else:
            goes_right = node["kind"] == MISSING_RIGHT if np.isnan(value) else value > node["threshold"]
        node_index = node["child"] + int(goes_right)
    return node_index


def predict_values(trees, rows):
    """Return the sum of the trees' leaf values, as [row, output]."""
    predictions = np.zeros((len(rows), trees.n_outputs))
    for prediction, row in zip(predictions, rows, strict=True):
        for tree_index in range(len(trees)):
            leaf = trees.nodes[trees.roots[tree_index] + find_leaf(trees, tree_index, row)]
            prediction += trees.values[leaf["child"]]
    return predictions
