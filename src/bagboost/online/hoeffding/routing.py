"""Assign rows to the leaves of a Hoeffding tree."""

import numpy as np

from bagboost.engine.jit.decorators import I32, helper, inline
from bagboost.engine.jit.struct import Struct
from bagboost.online.hoeffding import layout
from bagboost.online.hoeffding.layout import TreeView, get_node_field
from bagboost.online.stream.batch import BatchView

BLOCK_SIZE = 512  # rows that are routed together


class LeafGroups(Struct):
    """The rows of a block, partitioned by leaf node."""

    rows: I32
    right_rows: I32  # scratch
    nodes: I32  # [group]
    starts: I32  # [group]: indices into `rows`
    stops: I32

    def __init__(self) -> None:
        super().__init__(**{name: np.empty(BLOCK_SIZE, np.int32) for name in self._fields})


@inline
def _category_goes_right(tree: TreeView, batch: BatchView, row: int, node: int, column: int) -> bool:
    slot = batch.slots[row * batch.n_category_columns + column] if column < batch.n_category_columns else -1
    return slot < 0 or tree.slot_goes_left[node * tree.n_slots + slot] == 0


@inline
def _numeric_value_goes_right(value: float, threshold: float, kind: int) -> bool:
    return not value <= threshold if kind == layout.MISSING_RIGHT else value > threshold


@inline
def find_leaf_node(tree: TreeView, batch: BatchView, row: int, node: int) -> int:
    """Return the leaf node that `row` reaches from `node`."""
    while get_node_field(tree, node, layout.KIND) != layout.LEAF:
        kind = get_node_field(tree, node, layout.KIND)
        feature = get_node_field(tree, node, layout.FEATURE)
        if kind == layout.CATEGORICAL:
            is_right = _category_goes_right(tree, batch, row, node, feature)
        else:
            value = batch.values[row * batch.n_features + feature]
            is_right = _numeric_value_goes_right(value, tree.thresholds[node], kind)
        node = get_node_field(tree, node, layout.CHILD) + is_right  # branch-free
    return node


@inline
def _partition_rows(
    tree: TreeView, batch: BatchView, groups: LeafGroups, node: int, start: int, stop: int
) -> int:
    """Stably partition `groups.rows[start:stop]` by the split of `node`; return the first right index."""
    kind = get_node_field(tree, node, layout.KIND)
    feature = get_node_field(tree, node, layout.FEATURE)
    threshold = tree.thresholds[node]
    rows = groups.rows
    right_rows = groups.right_rows
    values = batch.values
    n_features = batch.n_features
    n_right = 0
    for index in range(start, stop):
        # Branch-free: write the row to both sides, and advance only one of them.
        row = rows[index]
        rows[index - n_right] = row
        right_rows[n_right] = row
        if kind == layout.CATEGORICAL:
            n_right += _category_goes_right(tree, batch, row, node, feature)
        else:
            n_right += _numeric_value_goes_right(values[row * n_features + feature], threshold, kind)
    for index in range(n_right):
        rows[stop - n_right + index] = right_rows[index]
    return stop - n_right


@helper
def group_rows_by_leaf(tree: TreeView, batch: BatchView, groups: LeafGroups, n_rows: int) -> int:
    """Partition `groups.rows[:n_rows]` by leaf node, and return the number of groups."""
    nodes = groups.nodes
    starts = groups.starts
    stops = groups.stops
    nodes[0] = 0
    starts[0] = 0
    stops[0] = n_rows
    group = 0
    n_groups = min(n_rows, 1)
    while group < n_groups:
        node = nodes[group]
        start = starts[group]
        stop = stops[group]
        if get_node_field(tree, node, layout.KIND) == layout.LEAF:
            group += 1
            continue
        middle = _partition_rows(tree, batch, groups, node, start, stop)
        left_child = get_node_field(tree, node, layout.CHILD)
        nodes[group] = left_child + 1 if middle == start else left_child
        if start < middle < stop:
            stops[group] = middle
            nodes[n_groups] = left_child + 1
            starts[n_groups] = middle
            stops[n_groups] = stop
            n_groups += 1
    return n_groups
