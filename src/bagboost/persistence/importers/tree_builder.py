"""Conversion of other libraries' node arrays to a `TreeEnsemble`."""

from collections.abc import Mapping

import numpy as np

from bagboost.engine.matrix.derived_features import DerivedFeature, DerivedFeatures
from bagboost.engine.model.nodes import LEAF, MISSING_LEFT, MISSING_RIGHT, NODE, SUBSET, SUBSET_BITS
from bagboost.engine.model.tree_ensemble import TreeEnsemble


class TreeEnsembleBuilder:
    """Collects trees whose splits read `n_columns` columns and whose leaves have `n_outputs` values."""

    def __init__(self, n_columns: int, n_outputs: int) -> None:
        self._n_outputs = n_outputs
        self._nodes_by_tree: list[np.ndarray] = []
        self._leaf_values_by_tree: list[np.ndarray] = []
        self._features = [DerivedFeature(column) for column in range(n_columns)]
        self._lookup_feature_indices: dict[tuple[int, bytes, bytes], int] = {}  # by the feature's identity

    def add_tree(
        self,
        *,
        children: np.ndarray,
        columns: np.ndarray,
        thresholds: np.ndarray,
        missing_goes_left: np.ndarray,
        covers: np.ndarray,
        values: np.ndarray,
        output: int | None = None,
        categorical_splits: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        """Add a tree. Every array has one entry per node, with the root first.

        Parameters
        ----------
        children : ndarray of shape (n_nodes, 2)
            Indices of the left and the right child; negative for a leaf.
        columns : ndarray of shape (n_nodes,)
            Index of the column that each split reads.
        thresholds : ndarray of shape (n_nodes,)
            A value above the threshold goes right.
        missing_goes_left : ndarray of shape (n_nodes,)
            The direction of missing values.
        covers : ndarray of shape (n_nodes,)
            Total weight of the training rows that reached the node.
        values : ndarray of shape (n_nodes, n_outputs) or (n_nodes,)
            Leaf values; one-dimensional if `output` is given.
        output : int, default=None
            The only output to which the tree adds.
        categorical_splits : mapping, default=None
            By node index, the mask of the codes that go right: first the missing value, then each category.
        """
        nodes = np.zeros(len(children), NODE)
        nodes["threshold"] = thresholds
        nodes["feature"] = columns
        nodes["cover"] = covers / (covers[0] or 1)
        nodes["kind"] = np.where(missing_goes_left, MISSING_LEFT, MISSING_RIGHT)
        is_leaf = children[:, 0] < 0
        for node_index, goes_right in (categorical_splits or {}).items():
            if not is_leaf[node_index]:
                self._set_categorical_split(nodes[node_index], goes_right)

        order = _order_breadth_first(children)
        nodes = nodes[order]
        is_leaf = is_leaf[order]
        nodes["kind"][is_leaf] = LEAF
        nodes["feature"][is_leaf] = 0
        nodes["threshold"][is_leaf] = 0
        leaf_indices = np.cumsum(is_leaf) - 1
        left_child_indices = 2 * np.cumsum(~is_leaf) - 1
        nodes["child"] = np.where(is_leaf, leaf_indices, left_child_indices)

        leaf_values = values[order[is_leaf]].astype(np.float64)
        if output is not None:
            leaf_values = leaf_values[:, None] * (np.arange(self._n_outputs) == output)
        self._nodes_by_tree.append(nodes)
        self._leaf_values_by_tree.append(leaf_values)

    def build(self) -> TreeEnsemble:
        """Return the trees that were added."""
        nodes = np.concatenate([*self._nodes_by_tree, np.empty(0, NODE)])
        leaf_values = np.concatenate([*self._leaf_values_by_tree, np.empty((0, self._n_outputs))])
        node_counts = np.array([len(tree_nodes) for tree_nodes in self._nodes_by_tree], np.int64)
        leaf_offsets = np.cumsum([0, *map(len, self._leaf_values_by_tree)], dtype=np.int32)[:-1]
        is_leaf = nodes["kind"] == LEAF
        nodes["child"][is_leaf] += np.repeat(leaf_offsets, node_counts)[is_leaf]
        tree_offsets = np.cumsum([0, *node_counts])
        trees = TreeEnsemble(nodes, tree_offsets, leaf_values, DerivedFeatures.from_features(self._features))
        return trees.select_trees(range(len(trees)))  # drops the features that no split reads

    def _set_categorical_split(self, node: np.void, goes_right: np.ndarray) -> None:
        if len(goes_right) <= SUBSET_BITS:
            node["kind"] = SUBSET
            node["threshold"] = (1 << np.flatnonzero(goes_right)).sum()
            return
        # The mask does not fit in a node, so the split reads a feature that maps each code to 0 or 1.
        feature = DerivedFeature(int(node["feature"]), goes_right.astype(np.float64))
        if feature.identity not in self._lookup_feature_indices:
            self._lookup_feature_indices[feature.identity] = len(self._features)
            self._features.append(feature)
        node["feature"] = self._lookup_feature_indices[feature.identity]
        node["threshold"] = 0.5


def _order_breadth_first(children: np.ndarray) -> np.ndarray:
    """Return the indices of the reachable nodes. Siblings are adjacent, and pruned nodes are omitted."""
    levels = [np.zeros(1, np.int64)]
    while len(levels[-1]):
        child_pairs = children[levels[-1]]
        levels.append(child_pairs[child_pairs[:, 0] >= 0].reshape(-1))
    return np.concatenate(levels)


def widen_float32_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Return, for each float32 threshold, the largest float64 that rounds to at most that threshold.

    Comparing a float64 value with the result is equivalent to rounding the value to float32 first.
    """
    with np.errstate(over="ignore"):
        successors = np.nextafter(thresholds, np.float32(np.inf))
        midpoints = thresholds.astype(np.float64) / 2 + successors.astype(np.float64) / 2
        rounds_down = midpoints.astype(np.float32) <= thresholds
        return np.where(rounds_down, midpoints, np.nextafter(midpoints, -np.inf))


def unpack_bitset(words: np.ndarray, n_bits: int | None = None) -> np.ndarray:
    """Return the first `n_bits` bits of the 32-bit `words`, or all of them, as a mask."""
    return np.unpackbits(words.astype("<u4").view(np.uint8), count=n_bits, bitorder="little") == 1
