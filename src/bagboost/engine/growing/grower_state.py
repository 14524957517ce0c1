"""The state of a growing tree: its nodes, the queue of pending splits, and the histogram pool."""

import numpy as np

from bagboost.engine.histogram.layout import HistogramLayoutView, make_hessian_mask
from bagboost.engine.histogram.row_partition import Task, Tasks
from bagboost.engine.jit.decorators import F64, I32, I64, inline, kernel
from bagboost.engine.jit.struct import Struct
from bagboost.engine.model.nodes import LEAF, Nodes
from bagboost.engine.parallel.barrier import Barrier
from bagboost.engine.splitting.tree_params import GrowerNode, GrowerNodes, SplitParams

MAX_SPECULATIVE_SPLITS = 16  # splits that a leaf-wise tree may apply before they reach the top of the queue


class GrowerState(Struct):
    """Shared by all threads that grow one tree, and reused for the next tree."""

    layout: HistogramLayoutView
    split_params: SplitParams
    l1: float  # these three are not quantized, unlike those of `split_params`
    l2: float
    min_gain: float
    max_depth: int
    max_leaves: int
    is_leaf_wise: int

    n_nodes: int
    n_speculative_splits: int  # applied, but still in the queue
    nodes: GrowerNodes
    node_sums: I64  # [node, channel]
    left_sums: I64  # [node, channel]: of the left child of the node's best split

    queue_size: int
    queue: I32  # a binary max-heap of the nodes that have a valid split
    priorities: F64  # parallel to `queue`

    max_tasks: int  # per batch
    n_tasks: int
    tasks: Tasks

    n_slots: int
    n_free_slots: int
    free_slots: I32  # a stack
    histogram_pool: I64  # [slot, layout.size]

    partitions_all_splits: int  # partition the rows even if neither child is searched
    is_remote: int  # the shards are in other processes
    barrier: Barrier
    # The addresses of int64[task, layout.size] arrays: one for each local shard but the first, which builds
    # in the pool, or one for the sum over remote shards.
    n_shard_histograms: int
    shard_histogram_addresses: I64


@inline
def get_row_count(state: GrowerState, node_index: int) -> int:
    return state.node_sums[node_index * state.layout.n_channels] >> state.split_params.count_shift


@inline
def count_remaining_splits(state: GrowerState) -> int:
    """Return how many more splits `max_leaves` permits, counting speculative splits as not applied."""
    return state.max_leaves - 1 - (state.n_nodes >> 1) + state.n_speculative_splits


@inline
def can_split(state: GrowerState, node_index: int) -> bool:
    has_enough_rows = get_row_count(state, node_index) >= 2 * state.split_params.min_samples_leaf
    return (
        has_enough_rows
        and state.nodes[node_index].depth < state.max_depth
        and count_remaining_splits(state) > 0
    )


@inline
def get_sibling(task: Task) -> int:
    """Return the child that is not `task.histogram_node`."""
    return 2 * task.left_child + 1 - task.histogram_node


@inline
def release_histogram(state: GrowerState, node: GrowerNode) -> None:
    if node.slot >= 0:
        state.free_slots[state.n_free_slots] = node.slot
        state.n_free_slots += 1
        node.slot = -1


@inline
def push_node(state: GrowerState, node_index: int, priority: float) -> None:
    queue = state.queue
    priorities = state.priorities
    index = state.queue_size
    state.queue_size += 1
    while index > 0 and priorities[(index - 1) >> 1] < priority:
        parent = (index - 1) >> 1
        queue[index] = queue[parent]
        priorities[index] = priorities[parent]
        index = parent
    queue[index] = node_index
    priorities[index] = priority


@inline
def pop_node(state: GrowerState) -> int:
    """Remove and return the node with the highest priority."""
    queue = state.queue
    priorities = state.priorities
    last = state.queue_size - 1
    state.queue_size = last
    top = queue[0]
    index = 0
    while 2 * index + 1 < last:
        child = 2 * index + 1
        if child + 1 < last and priorities[child + 1] > priorities[child]:
            child += 1
        if priorities[child] <= priorities[last]:
            break
        queue[index] = queue[child]
        priorities[index] = priorities[child]
        index = child
    queue[index] = queue[last]
    priorities[index] = priorities[last]
    return top


@inline
def add_node(
    state: GrowerState, parent: int, seed: int, depth: int, min_output: float, max_output: float
) -> None:
    node = state.nodes[state.n_nodes]
    state.n_nodes += 1
    node.parent = parent
    node.seed = seed
    node.depth = depth
    node.min_output = min_output
    node.max_output = max_output
    node.kind = LEAF
    node.left_child = -1
    node.slot = -1


@inline
def add_task(state: GrowerState, node_index: int, histogram_node: int, needs_histogram: bool) -> None:
    """Append the task that applies the node's split. With `needs_histogram`, take a slot from the pool."""
    task = state.tasks[state.n_tasks]
    node = state.nodes[node_index]
    state.n_tasks += 1
    task.node = node_index
    task.left_child = node.left_child
    task.feature = node.feature
    task.kind = node.kind
    task.threshold = node.threshold
    task.histogram_node = histogram_node
    task.slot = -1
    if needs_histogram:
        state.n_free_slots -= 1
        slot = state.free_slots[state.n_free_slots]
        task.slot = slot
        state.nodes[histogram_node].slot = slot


@kernel
def initialize_root(
    state: GrowerState,
    root_sums: I64,
    gradient_scale: float,
    hessian_scale: float,
    count_shift: int,
    seed: int,
) -> None:
    """Reset `state` to a root with `root_sums[channel]`, which are quantized with the given scales."""
    params = state.split_params
    params.count_shift = count_shift
    params.l1 = state.l1 * gradient_scale
    params.l2 = np.rint(state.l2 * hessian_scale)  # an integer, so that sum_hessians + l2 is exact
    if params.split_until_pure and not state.min_gain:
        params.min_gain = -1.0  # accepts a gain of 0
    else:
        params.min_gain = state.min_gain * gradient_scale / hessian_scale * gradient_scale
    for channel in range(state.layout.n_channels):
        state.node_sums[channel] = root_sums[channel]
    state.n_nodes = 0
    state.n_speculative_splits = 0
    state.queue_size = 0
    state.n_tasks = 0
    state.n_free_slots = state.n_slots
    for slot in range(state.n_slots):
        state.free_slots[slot] = state.n_slots - 1 - slot
    add_node(state, -1, seed, 0, -np.inf, np.inf)
    if can_split(state, 0):
        add_task(state, 0, 0, get_row_count(state, 0) > params.max_row_search_size)


@kernel
def finalize_tree(state: GrowerState, out: Nodes, leaf_nodes: I32) -> None:
    """Write the tree to `out` depth first, and each leaf's index in `state.nodes` to `leaf_nodes`.

    The result does not depend on the order of growth. As in LightGBM, a left child inherits its parent's
    leaf index and a right child gets the next one: index k for the child at `out[2 * k]`.
    """
    stack = state.queue
    hessian_mask = make_hessian_mask(state.split_params.count_shift)
    root_hessian = max(state.node_sums[0] & hessian_mask, 1)
    # Until a node of `out` is visited, `feature` is its index in `state.nodes` and `child` its leaf index.
    out[0].feature = 0
    out[0].child = 0
    stack[0] = 0
    stack_size = 1
    n_written = 1
    while stack_size:
        stack_size -= 1
        node = out[stack[stack_size]]
        source_index = node.feature
        leaf_index = node.child
        source = state.nodes[source_index]
        node.cover = (state.node_sums[source_index * state.layout.n_channels] & hessian_mask) / root_hessian
        if source.left_child < 0:
            node.kind = LEAF
            node.feature = 0
            node.threshold = 0.0
            leaf_nodes[leaf_index] = source_index
            continue
        left = n_written
        right = n_written + 1
        node.kind = source.kind
        node.feature = source.feature
        node.threshold = source.threshold
        node.child = left
        out[left].feature = source.left_child
        out[left].child = leaf_index
        out[right].feature = source.left_child + 1
        out[right].child = right >> 1
        stack[stack_size] = right
        stack[stack_size + 1] = left
        stack_size += 2
        n_written += 2
