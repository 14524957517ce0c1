"""Choosing the splits to apply next, and turning them into a batch of tasks for the shards.

The tree does not depend on the size of the batches.
"""

import numpy as np

from bagboost.engine.growing.grower_state import (
    MAX_SPECULATIVE_SPLITS,
    GrowerState,
    add_node,
    add_task,
    can_split,
    count_remaining_splits,
    get_row_count,
    get_sibling,
    pop_node,
    push_node,
    release_histogram,
)
from bagboost.engine.histogram.layout import make_hessian_mask
from bagboost.engine.jit.decorators import helper, inline, int64
from bagboost.engine.jit.pointers import get_pointer
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.numeric.random import mix_seed
from bagboost.engine.splitting.gain import compute_leaf_output
from bagboost.engine.splitting.tree_params import GrowerNode

# With this few free slots, batches shrink to one task. Descending into the smaller child first then needs at
# most log2(n_rows) more histograms.
N_RESERVED_SLOTS = 40


@inline
def _constrain_children(state: GrowerState, node: GrowerNode, direction: int) -> None:
    """Bound the children of a monotonic split by the midpoint of their outputs (LightGBM's basic method)."""
    params = state.split_params
    midpoint = 0.0
    for child in range(node.left_child, node.left_child + 2):
        sums = get_pointer(state.node_sums, child * state.layout.n_channels)
        hessian = (sums[0] & make_hessian_mask(params.count_shift)) + params.l2
        output = compute_leaf_output(
            np.float64(sums[1]), hessian, params.l1, node.min_output, node.max_output
        )
        midpoint += output / 2
    if direction > 0:
        state.nodes[node.left_child].max_output = midpoint
        state.nodes[node.left_child + 1].min_output = midpoint
    else:
        state.nodes[node.left_child].min_output = midpoint
        state.nodes[node.left_child + 1].max_output = midpoint


@inline
def _order_children(state: GrowerState, left_child: int) -> tuple[int, int]:
    """Return the child with fewer rows, then the other."""
    if get_row_count(state, left_child + 1) < get_row_count(state, left_child):
        return left_child + 1, left_child
    return left_child, left_child + 1


@helper
def _split_node(state: GrowerState, node_index: int) -> None:
    """Create the node's children, and add a task if their rows or histograms are needed."""
    node = state.nodes[node_index]
    params = state.split_params
    n_channels = state.layout.n_channels
    left_child = state.n_nodes
    node.left_child = left_child
    for side in range(2):
        add_node(
            state, node_index, mix_seed(node.seed, side), node.depth + 1, node.min_output, node.max_output
        )
    for channel in range(n_channels):
        left_sum = state.left_sums[node_index * n_channels + channel]
        right_sum = state.node_sums[node_index * n_channels + channel] - left_sum
        state.node_sums[left_child * n_channels + channel] = left_sum
        state.node_sums[(left_child + 1) * n_channels + channel] = right_sum
    if params.monotonic_constraints[node.feature]:
        _constrain_children(state, node, params.monotonic_constraints[node.feature])

    smaller_child, larger_child = _order_children(state, left_child)
    if can_split(state, larger_child):
        # Histogram subtraction: the larger child takes over the parent's histogram, minus the smaller's.
        needs_histograms = (
            node.slot >= 0
            and state.n_free_slots > 0
            and get_row_count(state, larger_child) > params.max_row_search_size
        )
        add_task(state, node_index, smaller_child, needs_histograms)
        if needs_histograms:
            state.nodes[larger_child].slot = node.slot
            node.slot = -1
    elif state.partitions_all_splits:
        add_task(state, node_index, smaller_child, False)
    release_histogram(state, node)


@inline
def _split_speculatively(state: GrowerState) -> None:
    """Fill the batch with splits near the top of the queue, for idle threads. They stay in the queue."""
    for index in range(min(state.queue_size, MAX_SPECULATIVE_SPLITS)):
        # The closer the tree is to `max_leaves`, the more likely a speculative split is to be discarded.
        limit = min(MAX_SPECULATIVE_SPLITS, count_remaining_splits(state) >> 2)
        has_capacity = state.n_tasks < state.max_tasks and state.n_speculative_splits < limit
        if has_capacity and state.nodes[state.queue[index]].left_child < 0:
            state.n_speculative_splits += 1
            _split_node(state, int64(state.queue[index]))


@inline
def _discard_speculative_splits(state: GrowerState) -> None:
    for index in range(state.queue_size):
        state.nodes[state.queue[index]].left_child = -1
    state.n_nodes -= 2 * state.n_speculative_splits


@inline
def _enqueue_searched_nodes(state: GrowerState) -> None:
    """Queue the nodes of the finished tasks that have a split, and release the others' histograms."""
    for task_index in range(state.n_tasks):
        task = state.tasks[task_index]
        is_speculative = state.is_leaf_wise != 0 and task_index > 0
        for is_sibling in range(1 if task.kind == LEAF else 2):
            node_index = get_sibling(task) if is_sibling else task.histogram_node
            node = state.nodes[node_index]
            if node.kind == LEAF:
                release_histogram(state, node)
            elif not is_speculative:
                # Unless the tree is leaf-wise, the order is depth first with the smaller child first.
                priority = node.gain if state.is_leaf_wise else np.float64(state.n_nodes - is_sibling)
                push_node(state, node_index, priority)


@helper
def schedule_splits(state: GrowerState) -> None:
    """Replace the finished batch of tasks with the next. The tree is complete if that is empty."""
    _enqueue_searched_nodes(state)
    state.n_tasks = 0
    while state.queue_size and state.n_tasks < state.max_tasks and count_remaining_splits(state):
        if state.n_tasks and (state.is_leaf_wise or state.n_free_slots <= N_RESERVED_SLOTS):
            break
        node_index = int64(pop_node(state))
        if state.nodes[node_index].left_child < 0:
            _split_node(state, node_index)
            continue
        # This split was speculative, so its children have already been searched.
        state.n_speculative_splits -= 1
        for child in _order_children(state, int64(state.nodes[node_index].left_child)):
            if state.nodes[child].kind != LEAF:
                push_node(state, child, state.nodes[child].gain)
    if not state.n_tasks:
        _discard_speculative_splits(state)
    elif state.is_leaf_wise and state.max_tasks > 1:
        _split_speculatively(state)
