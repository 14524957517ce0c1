"""Executing batches of tasks on one or several threads.

With several local shards, a batch has two stages, separated by a barrier. First every thread executes all
tasks on its own shard. Then the threads claim tasks, merge their histograms and search the new nodes. With a
single shard, the thread that claims a task does both. With remote shards, only the second stage runs here.
The last thread to reach the barrier schedules the next batch.
"""

import numpy as np

from bagboost.engine.growing.grower_state import GrowerState, can_split, get_row_count, get_sibling
from bagboost.engine.growing.split_scheduler import schedule_splits
from bagboost.engine.histogram.builder import ADD, COPY, SUBTRACT, fix_histogram, merge_histograms
from bagboost.engine.histogram.row_partition import RowPartition, execute_task
from bagboost.engine.jit.decorators import I64, inline, kernel
from bagboost.engine.jit.pointers import get_pointer, make_pointer
from bagboost.engine.model.nodes import LEAF
from bagboost.engine.parallel.barrier import (
    FINISHED,
    PAUSED,
    WAITING,
    arrive_at_barrier,
    claim_job,
    count_completed_stages,
    release_barrier,
    wait_at_barrier,
)
from bagboost.engine.splitting.split_finder import SplitFinder, find_best_split

_MAX_UPDATES_PER_CALL = 1 << 26  # approximate cell updates, after which Python can handle Ctrl-C


@inline
def _get_shard_histogram(state: GrowerState, buffer_index: int, task_index: int) -> I64:
    histograms = make_pointer(state.shard_histogram_addresses[buffer_index], np.int64)
    return get_pointer(histograms, task_index * state.layout.size)


@inline
def _finish_histograms(state: GrowerState, task_index: int, scratch: I64) -> None:
    """Sum the task's histogram over the shards, fix it, and derive the sibling's by subtraction."""
    task = state.tasks[task_index]
    layout = state.layout
    if task.slot < 0:
        return
    histogram = get_pointer(state.histogram_pool, task.slot * layout.size)
    for buffer_index in range(state.n_shard_histograms):
        operation = COPY if state.is_remote and buffer_index == 0 else ADD
        merge_histograms(
            histogram, _get_shard_histogram(state, buffer_index, task_index), layout.size, operation
        )
    node_sums = get_pointer(state.node_sums, task.histogram_node * layout.n_channels)
    fix_histogram(layout, histogram, node_sums, scratch)
    if task.kind != LEAF:
        sibling_histogram = get_pointer(
            state.histogram_pool, state.nodes[get_sibling(task)].slot * layout.size
        )
        merge_histograms(sibling_histogram, histogram, layout.size, SUBTRACT)


@inline
def _search_new_nodes(
    state: GrowerState, finder: SplitFinder, partition: RowPartition, task_index: int
) -> None:
    """Find the best splits of the task's two children, or of the root."""
    task = state.tasks[task_index]
    n_channels = state.layout.n_channels
    for is_sibling in range(1 if task.kind == LEAF else 2):
        node_index = get_sibling(task) if is_sibling else task.histogram_node
        if can_split(state, node_index):
            histogram = get_pointer(state.histogram_pool, state.nodes[node_index].slot * state.layout.size)
            node_sums = get_pointer(state.node_sums, node_index * n_channels)
            left_sums = get_pointer(state.left_sums, node_index * n_channels)
            find_best_split(finder, partition, state.nodes, node_index, histogram, node_sums, left_sums)


@kernel
def run_task_batches(
    state: GrowerState, finder: SplitFinder, partition: RowPartition, thread_index: int
) -> int:
    """Do one thread's work on the tree. Return `FINISHED`, or `PAUSED` or `WAITING` to be called again.

    With remote shards it pauses after each batch, so that the caller can fetch the next histograms.
    """
    barrier = state.barrier
    histogram_size = state.layout.size
    has_two_stages = state.n_shard_histograms > 0 and not state.is_remote
    n_updates = 0
    while n_updates < _MAX_UPDATES_PER_CALL:
        if not wait_at_barrier(barrier, thread_index):
            return WAITING
        if not state.n_tasks:
            return FINISHED
        is_build_stage = has_two_stages and not count_completed_stages(barrier, thread_index) & 1
        task_index = 0 if is_build_stage else claim_job(barrier)
        while task_index < state.n_tasks:
            task = state.tasks[task_index]
            if is_build_stage or not state.n_shard_histograms:
                out = get_pointer(state.histogram_pool, task.slot * histogram_size)
                if is_build_stage and thread_index > 0:
                    out = _get_shard_histogram(state, thread_index - 1, task_index)
                execute_task(partition, task, out)
                n_updates += get_row_count(state, task.node) * state.split_params.max_features
                if task.slot >= 0:
                    n_updates += histogram_size
            if not is_build_stage:
                _finish_histograms(state, task_index, finder.scratch)
                _search_new_nodes(state, finder, partition, task_index)
            task_index = task_index + 1 if is_build_stage else claim_job(barrier)
        if arrive_at_barrier(barrier, thread_index):
            if not is_build_stage:
                schedule_splits(state)
            release_barrier(barrier)
        if state.is_remote:
            break
    return PAUSED
