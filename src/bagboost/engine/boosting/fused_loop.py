"""Boosting iterations in one kernel, for local shards and a compiled objective.

It takes the steps of `PythonRoundRunner`, with bit-identical results. Each stage has a parallel part, in
which every thread writes partial sums for its shard, and a serial part, in which the last thread to reach the
barrier reduces them:

=============  ===============================================  ========================================
Stage          Parallel part                                    Serial part
=============  ===============================================  ========================================
`_GRADIENTS`   add the last tree; validation loss; gradients    early stopping; bounds on the sums
`_SAMPLING`    sample and quantize rows                         initialize the root
`_GROWING`     `TreeGrower.run_thread`, called from Python      finalize the tree
`_LEAF_SUMS`   assign leaves and sum their gradients            compute leaf values; log the tree
=============  ===============================================  ========================================

The last three repeat for each output group.
"""

import numpy as np

from bagboost.engine.boosting.boosting_state import (
    BoostingState,
    bound_gradient_sums,
    compute_newton_steps,
    prepare_tree,
    update_early_stopping,
)
from bagboost.engine.boosting.gradients import (
    EXPONENT_COUNTS_SIZE,
    Gradients,
    apply_sample_weights,
    sample_and_quantize_rows,
)
from bagboost.engine.boosting.objective_kernels import (
    LOG_LOSS,
    compute_row_losses,
    compute_squared_error_gradients,
)
from bagboost.engine.boosting.score_updater import (
    LeafAssigner,
    accumulate_leaf_sums,
    add_leaf_values,
    traverse_tree,
)
from bagboost.engine.boosting.softmax_kernels import compute_log_loss_gradients
from bagboost.engine.growing.grower_state import GrowerState, finalize_tree, initialize_root
from bagboost.engine.histogram.row_partition import RowPartition
from bagboost.engine.jit.decorators import F32, F64, I32, I64, inline, kernel
from bagboost.engine.jit.pointers import get_pointer, make_pointer
from bagboost.engine.jit.struct import Struct
from bagboost.engine.model.nodes import NODE, Nodes
from bagboost.engine.numeric.exact_accumulator import add_to_accumulator
from bagboost.engine.parallel.barrier import (
    FINISHED,
    PAUSED,
    WAITING,
    Barrier,
    arrive_at_barrier,
    release_barrier,
    wait_at_barrier,
)

_GRADIENTS, _SAMPLING, _GROWING, _LEAF_SUMS = range(4)
_LOSS_ACCUMULATOR_SIZE = 512  # int64 values of an exact accumulator
_WORDS_PER_NODE = NODE.itemsize // np.dtype(np.int64).itemsize


class ThreadState(Struct):
    """A view of one `BoostingShard`'s arrays. A thread without rows only helps to grow trees."""

    has_rows: int
    gradients: Gradients
    group_gradients: Gradients  # a view of the current output group
    partition: RowPartition
    leaf_assigner: LeafAssigner
    scores: F64  # [output, padded row]
    class_codes: F32  # set for log loss
    targets: F64  # set for squared error
    n_validation_rows: int
    validation_rows: I64
    validation_y: F64
    validation_weights: F32
    validation_scores: F64  # scratch
    validation_losses: F64  # per row, after the previous iteration
    new_validation_losses: F64  # scratch
    partial_sums: I64  # this shard's result of the current stage
    is_growing: int  # the kernel has paused for `_GROWING`, so its next call finishes that stage


class FusedLoopState(Struct):
    """The state that all threads share, and a log of the iterations before `stop_iteration`."""

    boosting: BoostingState
    grower: GrowerState
    barrier: Barrier
    objective_id: int
    learning_rate: float
    n_shards: int
    partial_sum_addresses: I64  # [shard]
    stage: int
    output_group: int

    # The latest tree.
    n_leaves: int  # 0 before the first tree
    nodes: Nodes
    node_words: I64  # the same memory, for copying
    leaf_nodes: I32
    leaf_values: F64  # [output of the group, leaf]

    stop_iteration: int
    n_logged_trees: int
    logged_leaf_offsets: I64  # [tree + 1]: the cumulative number of leaves
    logged_nodes: I64
    logged_values: F64  # [leaf, output], over the outputs of all groups
    logged_losses: F64  # [iteration]


@inline
def _add_latest_tree(loop: FusedLoopState, thread: ThreadState, output_group: int) -> None:
    scores = get_pointer(thread.scores, output_group * thread.gradients.n_padded)
    add_leaf_values(thread.leaf_assigner, loop.leaf_values, loop.boosting.group_size, loop.n_leaves, scores)


@inline
def _select_output_group(thread: ThreadState, output_group: int) -> Gradients:
    """Point `thread.group_gradients` at `output_group`, and return it."""
    offset = output_group * thread.gradients.n_padded
    thread.group_gradients.values = get_pointer(thread.gradients.values, offset)
    thread.group_gradients.hessians = get_pointer(thread.gradients.hessians, offset)
    return thread.group_gradients


@inline
def _accumulate_loss_changes(loop: FusedLoopState, thread: ThreadState, accumulator: I64) -> None:
    """Update the validation rows' losses, and overwrite `accumulator` with their weighted changes."""
    n_outputs = thread.gradients.n_outputs
    n_rows = thread.n_validation_rows
    losses = thread.validation_losses
    new_losses = thread.new_validation_losses
    for output in range(n_outputs):
        scores = get_pointer(thread.scores, output * thread.gradients.n_padded)
        for i in range(n_rows):
            thread.validation_scores[output * n_rows + i] = scores[thread.validation_rows[i]]
    compute_row_losses(
        loop.objective_id, thread.validation_scores, thread.validation_y, n_outputs, n_rows, new_losses
    )
    for index in range(_LOSS_ACCUMULATOR_SIZE):
        accumulator[index] = 0
    for i in range(n_rows):
        add_to_accumulator(
            accumulator, np.float32((new_losses[i] - losses[i]) * thread.validation_weights[i])
        )
        losses[i] = new_losses[i]


@inline
def _compute_gradients(loop: FusedLoopState, thread: ThreadState, exponent_counts: I64) -> None:
    if loop.objective_id == LOG_LOSS:
        compute_log_loss_gradients(thread.gradients, thread.scores, thread.class_codes)
    else:
        compute_squared_error_gradients(thread.gradients, thread.scores, thread.targets)
    for output_group in range(loop.boosting.n_output_groups):
        group_counts = get_pointer(exponent_counts, EXPONENT_COUNTS_SIZE * output_group)
        apply_sample_weights(_select_output_group(thread, output_group), group_counts)


@inline
def _run_parallel_part(loop: FusedLoopState, thread: ThreadState) -> None:
    boosting = loop.boosting
    if loop.stage == _GRADIENTS:
        if loop.n_leaves:
            _add_latest_tree(loop, thread, boosting.n_output_groups - 1)
        _accumulate_loss_changes(loop, thread, thread.partial_sums)
        _compute_gradients(loop, thread, get_pointer(thread.partial_sums, _LOSS_ACCUMULATOR_SIZE))
    elif loop.stage == _SAMPLING:
        if loop.output_group > 0:
            _add_latest_tree(loop, thread, loop.output_group - 1)
        sample_and_quantize_rows(
            _select_output_group(thread, loop.output_group),
            thread.partition,
            boosting.tree_seed,
            boosting.min_probability,
            boosting.probability_slope,
            boosting.output_mixtures,
            boosting.n_mixtures,
            boosting.gradient_scale,
            boosting.hessian_scale,
            boosting.count_shift,
            thread.partial_sums,
        )
    elif loop.stage == _LEAF_SUMS:
        traverse_tree(thread.leaf_assigner, loop.nodes, 2 * loop.n_leaves - 1)
        accumulate_leaf_sums(
            thread.leaf_assigner,
            thread.group_gradients,
            loop.n_leaves,
            boosting.leaf_gradient_scale,
            boosting.leaf_hessian_scale,
            thread.partial_sums,
        )


@inline
def _reduce_partial_sums(loop: FusedLoopState, size: int) -> I64:
    """Add the first `size` partial sums of all shards into those of shard 0, and return them."""
    sums = make_pointer(loop.partial_sum_addresses[0], np.int64)
    for shard in range(1, loop.n_shards):
        partial_sums = make_pointer(loop.partial_sum_addresses[shard], np.int64)
        for index in range(size):
            sums[index] += partial_sums[index]
    return sums


@inline
def _shrink_and_log_tree(loop: FusedLoopState) -> None:
    """Multiply the latest tree's leaf values by the learning rate, and append the tree to the log."""
    group_size = loop.boosting.group_size
    n_outputs = loop.boosting.n_output_groups * group_size
    leaf_offset = loop.logged_leaf_offsets[loop.n_logged_trees]
    node_offset = 2 * leaf_offset - loop.n_logged_trees  # a tree with n leaves has 2n - 1 nodes
    logged_words = get_pointer(loop.logged_nodes, _WORDS_PER_NODE * node_offset)
    for index in range(_WORDS_PER_NODE * (2 * loop.n_leaves - 1)):
        logged_words[index] = loop.node_words[index]
    for output in range(group_size):
        for leaf in range(loop.n_leaves):
            value = loop.leaf_values[output * loop.n_leaves + leaf] * loop.learning_rate
            loop.leaf_values[output * loop.n_leaves + leaf] = value
            loop.logged_values[(leaf_offset + leaf) * n_outputs + loop.output_group + output] = value
    loop.n_logged_trees += 1
    loop.logged_leaf_offsets[loop.n_logged_trees] = leaf_offset + loop.n_leaves


@inline
def _run_serial_part(loop: FusedLoopState) -> None:
    """Finish the current stage, and set the next one."""
    boosting = loop.boosting
    grower = loop.grower
    if loop.stage == _GRADIENTS:
        sums = _reduce_partial_sums(
            loop, _LOSS_ACCUMULATOR_SIZE + EXPONENT_COUNTS_SIZE * boosting.n_output_groups
        )
        if loop.n_leaves:
            update_early_stopping(boosting, sums)
            loop.logged_losses[loop.n_logged_trees // boosting.n_output_groups - 1] = boosting.validation_loss
        bound_gradient_sums(boosting, get_pointer(sums, _LOSS_ACCUMULATOR_SIZE))
        loop.output_group = 0
        loop.stage = _SAMPLING
    elif loop.stage == _SAMPLING:
        sums = _reduce_partial_sums(loop, grower.layout.n_channels)
        initialize_root(
            grower,
            sums,
            boosting.gradient_scale,
            boosting.hessian_scale,
            boosting.count_shift,
            boosting.tree_seed,
        )
        loop.stage = _GROWING
    elif loop.stage == _GROWING:
        finalize_tree(grower, loop.nodes, loop.leaf_nodes)
        loop.n_leaves = (grower.n_nodes + 1) >> 1
        loop.stage = _LEAF_SUMS
    else:
        n_values = boosting.group_size * loop.n_leaves
        sums = _reduce_partial_sums(loop, 2 * n_values)
        compute_newton_steps(boosting, sums, n_values, boosting.l1, boosting.l2, loop.leaf_values)
        _shrink_and_log_tree(loop)
        loop.output_group += 1
        loop.stage = _SAMPLING if loop.output_group < boosting.n_output_groups else _GRADIENTS
    if loop.stage == _SAMPLING:
        prepare_tree(boosting, loop.output_group)


@kernel
def run_fused_iterations(loop: FusedLoopState, thread: ThreadState, thread_index: int) -> int:
    """Do one thread's work. Return `FINISHED`, or `WAITING` or `PAUSED` to be called again.

    After `PAUSED`, the caller must first run `TreeGrower.run_thread`.
    """
    boosting = loop.boosting
    while wait_at_barrier(loop.barrier, thread_index):
        if boosting.iteration >= loop.stop_iteration or boosting.has_stopped or boosting.has_overflowed:
            return FINISHED
        if loop.stage == _GROWING:
            if not thread.is_growing:
                thread.is_growing = 1
                return PAUSED
            thread.is_growing = 0
        if thread.has_rows:
            _run_parallel_part(loop, thread)
        if arrive_at_barrier(loop.barrier, thread_index):
            _run_serial_part(loop)
            release_barrier(loop.barrier)
    return WAITING
