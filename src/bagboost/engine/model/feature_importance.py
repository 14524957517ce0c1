"""Gain-based feature importance, computed from the leaf values and covers of fitted trees."""

import numpy as np

from bagboost.engine.jit.decorators import F64, I64, as_contiguous, kernel
from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, DerivedFeature
from bagboost.engine.model.nodes import LEAF, Nodes
from bagboost.engine.model.tree_ensemble import TreeEnsemble


def compute_feature_importances(trees: TreeEnsemble, sources: np.ndarray, n_columns: int) -> np.ndarray:
    """Return each table column's fraction of the gain. `sources` gives the table column of each feature."""
    gains = np.bincount(sources, compute_feature_gains(trees, len(sources)), n_columns)
    return gains / (gains.sum() or 1)


def compute_feature_gains(trees: TreeEnsemble, n_features: int) -> np.ndarray:
    """Return the variance of the leaf values that each feature's splits explain, up to a common factor.

    For a forest this is the impurity decrease. A projection's gain is divided among its terms.
    """
    nodes = as_contiguous(trees.nodes)
    roots = as_contiguous(trees.roots)
    derived_gains = np.zeros(len(trees.derived_features))
    node_means = np.empty(np.diff(roots).max(initial=0))
    max_magnitude = np.abs(trees.values).max(initial=0) or 1  # dividing by it keeps the squares finite
    for output_values in trees.values.T / max_magnitude:
        _add_split_gains(nodes, roots, as_contiguous(output_values), node_means, derived_gains)
    gains = np.zeros(n_features)
    for gain, feature in zip(derived_gains, trees.derived_features, strict=True):
        if feature.source == OBLIQUE_SOURCE:
            variances = _estimate_term_variances(feature)
            np.add.at(gains, feature.terms["source"], gain * variances / (variances.sum() or 1))
        else:
            gains[feature.source] += gain
    return gains


def _estimate_term_variances(projection: DerivedFeature) -> np.ndarray:
    """Return each term's squared weight times the variance of its table, or of a standardized column."""
    variances = [
        projection.table[start : start + size].var() if size else 1.0
        for start, size in projection.terms[["start", "size"]]
    ]
    return np.square(projection.terms["weight"]) * variances


@kernel
def _add_split_gains(nodes: Nodes, roots: I64, leaf_values: F64, node_means: F64, gains: F64) -> None:
    """Add one output's gains to `gains`, by derived feature. `node_means` is scratch for the largest tree."""
    for tree in range(len(roots) - 1):
        root = roots[tree]
        for index in range(roots[tree + 1] - root - 1, -1, -1):
            node = nodes[root + index]
            if node.kind == LEAF:
                node_means[index] = leaf_values[node.child]
                continue
            left_cover = nodes[root + node.child].cover
            right_cover = nodes[root + node.child + 1].cover
            right_fraction = right_cover / (left_cover + right_cover) if right_cover > 0 else 0.0
            difference = node_means[node.child + 1] - node_means[node.child]
            node_means[index] = node_means[node.child] + right_fraction * difference
            gains[node.feature] += difference * difference * right_fraction * left_cover
