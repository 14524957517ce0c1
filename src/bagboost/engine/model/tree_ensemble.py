"""Fitted trees as flat arrays, which is all that prediction, saving and explanation need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bagboost.engine.binning.bin_mapper import BinMapper
from bagboost.engine.jit.decorators import F64, I64, U8, as_contiguous, int64, kernel
from bagboost.engine.matrix.derived_features import (
    DerivedFeature,
    DerivedFeatures,
    check_array_type,
    check_offsets,
)
from bagboost.engine.model.nodes import LEAF, NODE, SUBSET, SUBSET_BITS, Nodes

_NO_EDGE_STARTS = np.empty(0, np.int64)
_NO_EDGES = np.empty(0)


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Trees whose leaf values are summed. `nodes.py` describes the layout of a tree.

    The constructor validates every index: the arrays may come from a file, and kernels check no bounds.
    To predict, use `inference.predictor.get_predictor`.
    """

    nodes: np.ndarray  # NODE; the trees, concatenated
    roots: np.ndarray  # int64 offsets into `nodes`, shape (n_trees + 1,)
    values: np.ndarray  # float64 leaf values, shape (n_value_rows, n_outputs)
    derived_features: DerivedFeatures  # indexed by a split's `feature`

    def __post_init__(self) -> None:
        check_array_type("nodes", self.nodes, NODE)
        check_array_type("roots", self.roots, np.int64)
        check_array_type("values", self.values, np.float64, ndim=2)
        if self.n_outputs == 0:
            raise ValueError(f"values must have at least one output; got shape {self.values.shape}.")
        if not isinstance(self.derived_features, DerivedFeatures):
            raise ValueError(
                f"The trees' features must be DerivedFeatures; got {type(self.derived_features).__name__}."
            )
        check_offsets("roots", self.roots, len(self.nodes), min_step=1)
        nodes = as_contiguous(self.nodes)
        has_parent = np.zeros(len(nodes), np.uint8)
        if not _are_trees_valid(
            nodes, self.roots.copy(), len(self.derived_features), len(self.values), has_parent
        ):
            raise ValueError("The trees have a node whose child, feature, kind or threshold is out of range.")

    @classmethod
    def from_binned_trees(
        cls,
        trees: Sequence[np.ndarray],
        leaf_values: Sequence[np.ndarray],
        mappers: Sequence[BinMapper],
        n_outputs: int,
    ) -> "TreeEnsemble":
        """Combine trees whose thresholds are bins of `mappers`. Each has its own array in `leaf_values`."""
        nodes, roots = _concatenate_nodes(trees, [len(values) for values in leaf_values])
        used_indices, new_indices = _find_used_features(nodes, len(mappers))
        used_mappers = [mappers[index] for index in used_indices]
        # The last bin's upper edge is infinity: at that threshold only missing values go right.
        edges = [
            _NO_EDGES if mapper.edges is None else np.append(mapper.edges, np.inf) for mapper in used_mappers
        ]
        _remap_splits(
            nodes, new_indices, np.cumsum([0, *map(len, edges)]), np.concatenate([*edges, _NO_EDGES])
        )
        values = np.concatenate([*leaf_values, np.empty((0, n_outputs))])
        return cls(
            nodes,
            roots,
            values,
            DerivedFeatures.from_features([mapper.derived_feature for mapper in used_mappers]),
        )

    @classmethod
    def concatenate(
        cls, ensembles: Sequence["TreeEnsemble"], weights: Sequence[float] | None = None
    ) -> "TreeEnsemble":
        """Combine ensembles in order, scaling each one's values by its weight. Equal features are merged."""
        nodes, offsets = _concatenate_nodes(
            [ensemble.nodes for ensemble in ensembles], [len(ensemble.values) for ensemble in ensembles]
        )
        features: list[DerivedFeature] = []
        feature_indices: dict[tuple[int, bytes, bytes], int] = {}
        for ensemble, (start, stop) in zip(ensembles, pairwise(offsets), strict=True):
            new_indices = []
            for feature in ensemble.derived_features:
                new_index = feature_indices.setdefault(feature.identity, len(features))
                if new_index == len(features):
                    features.append(feature)
                new_indices.append(new_index)
            _remap_splits(nodes[start:stop], np.array(new_indices, np.int64), _NO_EDGE_STARTS, _NO_EDGES)
        roots = np.cumsum(np.concatenate([[0], *(np.diff(ensemble.roots) for ensemble in ensembles)]))
        if weights is None:
            weights = [1.0] * len(ensembles)
        values = [ensemble.values * weight for ensemble, weight in zip(ensembles, weights, strict=True)]
        return cls(nodes, roots, np.concatenate(values), DerivedFeatures.from_features(features))

    def select_trees(self, indices: Sequence[int] | np.ndarray) -> "TreeEnsemble":
        """Return a copy with only the trees at `indices`, and only the features and values that they use."""
        trees = [self.nodes[self.roots[index] : self.roots[index + 1]] for index in indices]
        nodes, roots = _concatenate_nodes(trees, [0] * len(trees))
        leaves = np.flatnonzero(nodes["kind"] == LEAF)
        value_rows = nodes["child"][leaves]
        is_row_used = np.bincount(value_rows, minlength=len(self.values)) > 0
        nodes["child"][leaves] = (np.cumsum(is_row_used) - 1)[value_rows]
        used_indices, new_indices = _find_used_features(nodes, len(self.derived_features))
        _remap_splits(nodes, new_indices, _NO_EDGE_STARTS, _NO_EDGES)
        features = DerivedFeatures.from_features([self.derived_features[index] for index in used_indices])
        return TreeEnsemble(nodes, roots, self.values[is_row_used], features)

    def __len__(self) -> int:
        return len(self.roots) - 1

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    def __copy__(self) -> "TreeEnsemble":
        """Share the arrays, without validating them again."""
        duplicate = object.__new__(TreeEnsemble)
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def __reduce__(self) -> tuple:
        # Unpickling goes through the constructor, so that the arrays are validated.
        return TreeEnsemble, (self.nodes, self.roots, self.values, self.derived_features)


def _concatenate_nodes(
    node_arrays: Sequence[np.ndarray], value_row_counts: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return all nodes and each array's offset. Leaves are renumbered for the concatenated value tables."""
    # NumPy copies records field by field, but bytes at full speed.
    byte_arrays = [np.ascontiguousarray(array).view(np.uint8) for array in node_arrays]
    nodes = np.concatenate([*byte_arrays, np.empty(0, np.uint8)]).view(NODE)
    offsets = np.cumsum([0, *map(len, node_arrays)])
    _offset_value_rows(nodes, offsets, np.cumsum([0, *value_row_counts]))
    return nodes, offsets


@kernel
def _offset_value_rows(nodes: Nodes, roots: I64, value_offsets: I64) -> None:
    """Add `value_offsets[tree]` to the `child` of each leaf, without a branch."""
    for tree in range(len(roots) - 1):
        for index in range(roots[tree], roots[tree + 1]):
            is_leaf = nodes[index].kind == LEAF
            nodes[index].child += value_offsets[tree] * is_leaf


def _find_used_features(nodes: np.ndarray, n_features: int) -> tuple[list[int], np.ndarray]:
    """Return the indices of the features that splits use, and each feature's new index among those."""
    is_used = np.zeros(n_features + 1, np.uint8)  # a leaf has feature 0, even if there are no features
    _mark_used_features(nodes, is_used)
    return np.flatnonzero(is_used).tolist(), np.cumsum(is_used, dtype=np.int64) - 1


@kernel
def _mark_used_features(nodes: Nodes, is_used: U8) -> None:
    for index in range(len(nodes)):
        feature = min(max(nodes[index].feature, 0), len(is_used) - 1)
        is_used[feature] |= nodes[index].kind != LEAF


@kernel
def _remap_splits(nodes: Nodes, new_indices: I64, edge_starts: I64, edges: F64) -> None:
    """Renumber split features in place. Unless `edge_starts` is empty, replace bins by their edges."""
    for index in range(len(nodes)):
        node = nodes[index]
        if node.kind != LEAF:
            node.feature = new_indices[node.feature]
            if len(edge_starts) and node.kind != SUBSET:
                node.threshold = edges[edge_starts[node.feature] + int64(node.threshold) - 1]


@kernel
def _are_trees_valid(nodes: Nodes, roots: I64, n_features: int, n_value_rows: int, has_parent: U8) -> bool:
    """Return whether all fields are in range and each pair of siblings has one parent, which precedes it.

    `has_parent` is zeroed scratch, indexed by pair of siblings.
    """
    for tree in range(len(roots) - 1):
        n_nodes = roots[tree + 1] - roots[tree]
        n_splits = 0
        for index in range(n_nodes):
            node = nodes[roots[tree] + index]
            if node.kind == LEAF:
                if node.feature != 0 or not 0 <= node.child < n_value_rows:
                    return False
                continue
            n_splits += 1
            is_child_valid = index < node.child < n_nodes - 1 and node.child & 1 == 1
            if not is_child_valid or has_parent[node.child >> 1]:
                return False
            if not (LEAF < node.kind <= SUBSET and 0 <= node.feature < n_features):
                return False
            has_parent[node.child >> 1] = 1
            if node.threshold != node.threshold:
                return False
            if node.kind == SUBSET and not 0 <= node.threshold < 2.0**SUBSET_BITS:
                return False
        if n_nodes != 2 * n_splits + 1:
            return False
        for pair in range(n_splits):
            has_parent[pair] = 0
    return True
