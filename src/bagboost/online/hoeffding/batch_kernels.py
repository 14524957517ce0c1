"""The kernels that train a Hoeffding tree on a batch and predict a batch, one block of rows at a time."""

import threading

import numpy as np

from bagboost.engine.boosting.softmax_kernels import compute_negative_exp
from bagboost.engine.jit.decorators import F32, F64, I32, helper, inline, kernel
from bagboost.engine.jit.simd import load, store, where
from bagboost.engine.jit.struct import Struct
from bagboost.online.hoeffding import layout
from bagboost.online.hoeffding.layout import TreeView, get_class_weight, get_node_field
from bagboost.online.hoeffding.leaf_models import (
    is_naive_bayes_better,
    predict_naive_bayes,
    refit_gaussians,
    update_leaf,
)
from bagboost.online.hoeffding.routing import BLOCK_SIZE, LeafGroups, find_leaf_node, group_rows_by_leaf
from bagboost.online.hoeffding.split_finder import SplitSearch
from bagboost.online.hoeffding.splitting import attempt_split
from bagboost.online.stream.batch import LANES, BatchView, EncodedBatch

_EXP_LANES = 8
_MAX_SCORE_GAP = 36  # a class whose log posterior is further below the maximum gets probability 0

_thread_state = threading.local()


class Scratch(Struct):
    """Work arrays for one block of rows."""

    search: SplitSearch
    groups: LeafGroups
    active_rows: I32  # the rows to learn or predict, in stream order
    row_nodes: I32  # [row of the block]
    scores: F64  # [class], and `LANES` elements of padding
    likelihoods: F32  # [row of the block, class], and `_EXP_LANES` elements of padding


def get_thread_scratch(batch: EncodedBatch) -> Scratch:
    """Return the calling thread's scratch space, which all trees share."""
    n_classes = batch.n_classes
    n_slots = len(batch.slot_columns)
    if getattr(_thread_state, "sizes", None) != (n_classes, n_slots):
        _thread_state.scratch = Scratch(
            search=SplitSearch(n_classes, n_slots),
            groups=LeafGroups(),
            active_rows=np.empty(BLOCK_SIZE, np.int32),
            row_nodes=np.empty(BLOCK_SIZE, np.int32),
            scores=np.empty(n_classes + LANES),
            likelihoods=np.zeros(BLOCK_SIZE * n_classes + _EXP_LANES, np.float32),
        )
        _thread_state.sizes = (n_classes, n_slots)
    return _thread_state.scratch


@inline
def _learn_row(tree: TreeView, scratch: Scratch, batch: BatchView, row: int, node: int, weight: float) -> int:
    """Update the leaf at `node` with a row, and return the class that it predicted before the update."""
    counters = tree.leaf_counters
    leaf = get_node_field(tree, node, layout.CHILD)
    offset = leaf * layout.N_LEAF_COUNTERS
    uses_bayes = is_naive_bayes_better(tree, leaf)
    majority_class = tree.majority_classes[leaf]
    bayes_class = majority_class
    # The conditions and the result are branch-free, because they are unpredictable.
    if ((weight > 0) | uses_bayes) & (tree.naive_bayes != 0) & (majority_class >= 0):
        bayes_class = predict_naive_bayes(tree, leaf, batch, row, scratch.scores)
    if weight > 0:
        advantage = int(bayes_class == batch.y[row]) - int(majority_class == batch.y[row])
        counters[offset + layout.BAYES_ADVANTAGE] += weight * advantage
        update_leaf(tree, leaf, batch, row, weight)
        total_weight = counters[offset + layout.TOTAL_WEIGHT]
        if tree.naive_bayes and total_weight >= counters[offset + layout.NEXT_REFIT]:
            refit_gaussians(tree, leaf)
        if total_weight >= counters[offset + layout.NEXT_SPLIT_ATTEMPT]:
            attempt_split(tree, node, batch, scratch.search)
    return majority_class + uses_bayes * (bayes_class - majority_class)


@kernel
def learn_rows(
    tree: TreeView,
    scratch: Scratch,
    batch: BatchView,
    start: int,
    weights: F64,
    error_costs: F64,
    predictions: I32,
) -> int:
    """Learn the rows from `start` on. Return the first row not learned: a tree at capacity stops early.

    `predictions` receives the class predicted before each row is learned, unless its weight and cost are 0.
    """
    groups = scratch.groups
    active_rows = scratch.active_rows
    row_nodes = scratch.row_nodes
    grouped_rows = groups.rows
    for block_start in range(start, batch.n_rows, BLOCK_SIZE):
        n_active = 0
        for row in range(block_start, min(block_start + BLOCK_SIZE, batch.n_rows)):
            active_rows[n_active] = row
            grouped_rows[n_active] = row
            n_active += weights[row] + error_costs[row] > 0  # branch-free compaction
        for group in range(group_rows_by_leaf(tree, batch, groups, n_active)):
            node = groups.nodes[group]
            for index in range(groups.starts[group], groups.stops[group]):
                row_nodes[grouped_rows[index] - block_start] = node
        for index in range(n_active):
            row = active_rows[index]
            if tree.n_leaves == tree.capacity:
                return row
            node = find_leaf_node(tree, batch, row, row_nodes[row - block_start])  # it may have split since
            predictions[row] = _learn_row(tree, scratch, batch, row, node, weights[row])
    return batch.n_rows


@kernel
def add_probabilities(tree: TreeView, scratch: Scratch, batch: BatchView, weight: float, out: F64) -> None:
    """Add `weight` times the class probabilities to `out`, of layout [row, class]."""
    n_classes = tree.n_classes
    groups = scratch.groups
    rows = groups.rows
    for block_start in range(0, batch.n_rows, BLOCK_SIZE):
        n_rows = min(BLOCK_SIZE, batch.n_rows - block_start)
        for index in range(n_rows):
            rows[index] = block_start + index
        for group in range(group_rows_by_leaf(tree, batch, groups, n_rows)):
            leaf = get_node_field(tree, groups.nodes[group], layout.CHILD)
            start = groups.starts[group]
            stop = groups.stops[group]
            if is_naive_bayes_better(tree, leaf):
                _add_bayes_probabilities(tree, scratch, batch, leaf, start, stop, weight, out)
                continue
            leaf_weight = 0.0
            for class_index in range(n_classes):
                leaf_weight += get_class_weight(tree, leaf, class_index)
            for class_index in range(n_classes):
                vote = get_class_weight(tree, leaf, class_index) / leaf_weight * weight
                if vote:
                    for index in range(start, stop):
                        out[np.uint64(rows[index] * n_classes + class_index)] += vote


@helper
def _add_bayes_probabilities(
    tree: TreeView,
    scratch: Scratch,
    batch: BatchView,
    leaf: int,
    start: int,
    stop: int,
    weight: float,
    out: F64,
) -> None:
    """Add the weighted softmax of the naive Bayes scores of `scratch.groups.rows[start:stop]` to `out`."""
    n_classes = tree.n_classes
    rows = scratch.groups.rows
    scores = scratch.scores
    likelihoods = scratch.likelihoods
    for index in range(start, stop):
        max_score = scores[predict_naive_bayes(tree, leaf, batch, rows[index], scores)]
        for class_index in range(n_classes):
            likelihoods[index * n_classes + class_index] = max_score - scores[class_index]
    for offset in range(start * n_classes, stop * n_classes, _EXP_LANES):
        gaps = load(likelihoods, offset, _EXP_LANES)
        store(likelihoods, offset, where(gaps < _MAX_SCORE_GAP, compute_negative_exp(gaps), 0))
    for index in range(start, stop):
        total = 0.0
        for class_index in range(n_classes):
            total += likelihoods[index * n_classes + class_index]
        for class_index in range(n_classes):
            vote = likelihoods[index * n_classes + class_index] * (weight / total)
            out[np.uint64(rows[index] * n_classes + class_index)] += vote
