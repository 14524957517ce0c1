"""Binning a fitted model at its own thresholds, so that the block path compares bytes instead of floats.

The distinct thresholds of a derived feature become the edges of a bin column, or of several if there are more
than 254. The subset splits of a feature share one more column, whose bins are the category codes.
"""

from itertools import pairwise

import numpy as np

from bagboost.engine.binning.bin_edges import MAX_BINS
from bagboost.engine.binning.bin_encoder import BinEncoder, bin_values
from bagboost.engine.jit.decorators import F64, I32, Record, as_contiguous, inline, int64, kernel
from bagboost.engine.jit.simd import reinterpret
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.derived_features import DerivedFeature
from bagboost.engine.model.nodes import LEAF, SUBSET, SUBSET_BITS, Nodes
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.engine.numeric.random import mix_seed

_EDGES_PER_COLUMN = MAX_BINS - 1
_INITIAL_CAPACITY = 1 << 12
_GROWTH_FACTOR = 8
_EMPTY_SLOT = -1


class ThresholdTable(Struct):
    """A hash table with linear probing, from a split's (group, threshold) to its (bin column, bin)."""

    capacity: int  # a power of two
    groups: I32  # 2 * feature, plus 1 for subset splits; or _EMPTY_SLOT
    thresholds: F64  # 0 for subset splits
    columns: I32
    bins: F64


def bin_thresholds(trees: TreeEnsemble) -> tuple[ThresholdTable, BinEncoder]:
    """Return the bin column and bin of each split, and the encoder that computes those columns."""
    table = _collect_thresholds(as_contiguous(trees.nodes))
    groups = table.groups
    thresholds = table.thresholds
    slots = np.flatnonzero(groups != _EMPTY_SLOT)
    slots = slots[np.lexsort((thresholds[slots], groups[slots]))]
    group_offsets = np.flatnonzero(np.diff(groups[slots], prepend=-1, append=-2))
    table.columns = np.zeros(table.capacity, np.int32)
    table.bins = np.zeros(table.capacity)
    feature_indices: list[int] = []
    mappings: list[np.ndarray] = []
    for start, stop in pairwise(group_offsets):
        group_slots = slots[start:stop]
        feature_index, is_subset = divmod(int(groups[group_slots[0]]), 2)
        feature = trees.derived_features[feature_index]
        ranks = np.arange(len(group_slots))
        table.columns[group_slots] = len(mappings) + ranks // _EDGES_PER_COLUMN
        table.bins[group_slots] = 1 + ranks % _EDGES_PER_COLUMN
        if is_subset:
            group_mappings = [_make_subset_mapping(feature)]
        else:
            group_mappings = _make_threshold_mappings(feature, thresholds[group_slots])
        mappings += group_mappings
        feature_indices += [feature_index] * len(group_mappings)
    return table, BinEncoder(trees.derived_features, feature_indices, mappings)


def _collect_thresholds(nodes: np.ndarray) -> ThresholdTable:
    """Return a table with the keys of all splits."""
    capacity = _INITIAL_CAPACITY
    while True:
        groups = np.full(capacity, _EMPTY_SLOT, np.int32)
        table = ThresholdTable(capacity=capacity, groups=groups, thresholds=np.empty(capacity))
        if _insert_splits(table, nodes):
            return table
        capacity *= _GROWTH_FACTOR


def _make_subset_mapping(feature: DerivedFeature) -> np.ndarray:
    """Return a table with each category's bit in the subset masks; the missing bit if it has none."""
    codes = feature.table if len(feature.table) else np.arange(SUBSET_BITS)
    return np.where((codes >= 0) & (codes < SUBSET_BITS), codes, 0).astype(np.uint8)


def _make_threshold_mappings(feature: DerivedFeature, thresholds: np.ndarray) -> list[np.ndarray]:
    """Return a `BinEncoder` mapping for each bin column of a feature with these sorted thresholds."""
    column_edges = [
        thresholds[start : start + _EDGES_PER_COLUMN]
        for start in range(0, len(thresholds), _EDGES_PER_COLUMN)
    ]
    if len(feature.table) and not len(feature.terms):
        return [bin_values(feature.table, edges) for edges in column_edges]
    return column_edges


@inline
def _find_or_insert(table: ThresholdTable, node: Record) -> tuple[int, int]:
    """Return the slot of a split, and 1 if it was inserted or 0 if it was present."""
    groups = table.groups
    thresholds = table.thresholds
    slot_mask = table.capacity - 1
    group = 2 * node.feature + (node.kind == SUBSET)
    threshold = 0.0 if node.kind == SUBSET else node.threshold + 0.0  # -0.0 becomes 0.0
    slot = mix_seed(reinterpret(threshold, np.int64), group) & slot_mask
    while groups[slot] >= 0 and (groups[slot] != group or thresholds[slot] != threshold):
        slot = (slot + 1) & slot_mask
    n_inserted = int64(groups[slot] < 0)
    groups[slot] = group
    thresholds[slot] = threshold
    return slot, n_inserted


@kernel
def _insert_splits(table: ThresholdTable, nodes: Nodes) -> bool:
    """Insert the key of every split. Return False as soon as the table is half full."""
    n_used = 0
    for index in range(len(nodes)):
        if nodes[index].kind != LEAF:
            _, n_inserted = _find_or_insert(table, nodes[index])
            n_used += n_inserted
            if 2 * n_used >= table.capacity:
                return False
    return True


@inline
def bin_tree(table: ThresholdTable, nodes: Nodes, root: int, n_nodes: int, out: Nodes) -> None:
    """Overwrite `out` with one tree, with bin columns as features and bins as thresholds."""
    for index in range(n_nodes):
        node = nodes[root + index]
        binned_node = out[index]
        binned_node.kind = node.kind
        binned_node.child = node.child
        binned_node.cover = node.cover
        if node.kind != LEAF:
            slot, _ = _find_or_insert(table, node)
            binned_node.feature = table.columns[slot]
            binned_node.threshold = node.threshold if node.kind == SUBSET else table.bins[slot]
