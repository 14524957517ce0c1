"""A shard's part of growing a tree: grouping its rows by node, and building the nodes' histograms."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from bagboost.engine.histogram.binned_rows import BinnedRows, densify_column
from bagboost.engine.histogram.builder import (
    CHUNK_SIZE,
    ORDERED_BINS_SIZE,
    PREFETCH_DISTANCE,
    build_histogram,
)
from bagboost.engine.histogram.layout import HistogramLayoutView
from bagboost.engine.jit.decorators import I32, I64, U8, helper, kernel
from bagboost.engine.jit.pointers import allocate_aligned, get_pointer
from bagboost.engine.jit.struct import Struct
from bagboost.engine.matrix.matrix_reader import round_up_to_block
from bagboost.engine.model.nodes import LEAF, bin_goes_right

BIN_VECTOR_SIZE = 32  # bytes per SIMD load from `RowPartition.node_bins`, which is padded by as many

# A request from the grower to every shard: apply a split, then build a histogram.
TASK = np.dtype(
    [
        ("node", "i8"),
        ("left_child", "i8"),  # the right child is the next node
        ("feature", "i8"),
        ("kind", "i8"),  # `LEAF` if there is no split to apply, as for the root's histogram
        ("threshold", "i8"),
        ("histogram_node", "i8"),  # the root, or the child with fewer rows
        ("slot", "i8"),  # of the histogram in the grower's pool; -1 if none is needed
    ]
)
Task: TypeAlias = Any  # one `TASK` record
Tasks: TypeAlias = Annotated[Any, TASK]


class RowPartition(Struct):
    """The rows of the current tree grouped by node, like LightGBM's `DataPartition`.

    Before each tree, a sampling kernel fills `rows`, `row_statistics` and the root's `node_ranges`.
    """

    layout: HistogramLayoutView
    bins: BinnedRows
    rows: I32  # row indices, contiguous and ascending within each node
    node_ranges: I32  # [node, 2]: start and stop in `rows`
    row_statistics: I64  # [row, channel]
    labels: I32  # [row]: equal for equal targets; set only with `split_until_pure`

    # Scratch space of one thread.
    node_statistics: I64  # of one node's rows, in the order of `rows`
    node_bins: U8  # likewise, one feature's bins
    right_rows: I32
    ordered_pairs: I64  # for `build_histogram`
    ordered_bins: U8
    dense_column: U8  # for `densify_column`

    def __init__(self, layout: HistogramLayoutView, bins: BinnedRows, max_nodes: int) -> None:
        n_padded_rows = round_up_to_block(bins.n_rows)
        super().__init__(
            layout=layout,
            bins=bins,
            rows=np.zeros(n_padded_rows + PREFETCH_DISTANCE, np.int32),
            node_ranges=np.empty(2 * max_nodes, np.int32),
            row_statistics=allocate_aligned(n_padded_rows * layout.n_channels),
            node_statistics=allocate_aligned(n_padded_rows * layout.n_channels),
            node_bins=np.empty(n_padded_rows + BIN_VECTOR_SIZE, np.uint8),
            right_rows=np.empty(n_padded_rows, np.int32),
            ordered_pairs=allocate_aligned(layout.n_channels * CHUNK_SIZE),
            ordered_bins=np.empty(ORDERED_BINS_SIZE, np.uint8),
            dense_column=np.empty(n_padded_rows, np.uint8),
        )

    def create_thread_view(self) -> "RowPartition":
        """Return a partition with the same rows and separate scratch space, for another thread."""
        view = RowPartition(self.layout, self.bins, max_nodes=0)
        view.rows = self.rows
        view.node_ranges = self.node_ranges
        view.row_statistics = self.row_statistics
        return view

    @classmethod
    def create_placeholder(cls) -> "RowPartition":
        """Return a partition without rows, for a grower whose shards are all remote."""
        partition = cls.__new__(cls)
        Struct.__init__(partition)
        return partition


@helper
def _partition_rows(partition: RowPartition, task: Task) -> None:
    """Reorder the rows of `task.node` stably into those of its left and right children."""
    node_ranges = partition.node_ranges
    right_rows = partition.right_rows
    kind = task.kind
    threshold = task.threshold
    start = node_ranges[2 * task.node]
    stop = node_ranges[2 * task.node + 1]
    rows = get_pointer(partition.rows, start)
    n_rows = stop - start
    bins = densify_column(partition.bins.columns[task.feature], rows, n_rows, partition.dense_column)
    n_right = 0
    # Each row is written to both sides and only one side advances, which avoids an unpredictable branch.
    for i in range(n_rows):
        row = rows[i]
        rows[i - n_right] = row
        right_rows[n_right] = row
        n_right += bin_goes_right(kind, threshold, bins[row])
    for i in range(n_right):
        rows[n_rows - n_right + i] = right_rows[i]
    child_ranges = get_pointer(node_ranges, 2 * task.left_child)
    child_ranges[0] = start
    child_ranges[1] = stop - n_right
    child_ranges[2] = stop - n_right
    child_ranges[3] = stop


@helper
def execute_task(partition: RowPartition, task: Task, out: I64) -> None:
    """Apply the task's split, if any, and write the histogram that it requests, if any, to `out`."""
    if task.kind != LEAF:
        _partition_rows(partition, task)
    if task.slot >= 0:
        start = partition.node_ranges[2 * task.histogram_node]
        stop = partition.node_ranges[2 * task.histogram_node + 1]
        build_histogram(
            partition.layout,
            partition.bins,
            get_pointer(partition.rows, start),
            stop - start,
            partition.row_statistics,
            partition.ordered_pairs,
            partition.ordered_bins,
            out,
        )


@kernel
def build_histograms(partition: RowPartition, tasks: Tasks, out: I64) -> None:
    """Execute `tasks`, and write their histograms to `out[task, layout.size]`."""
    for index in range(len(tasks)):
        execute_task(partition, tasks[index], get_pointer(out, index * partition.layout.size))
