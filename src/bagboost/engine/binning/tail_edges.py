"""Subdividing the outermost bins of a large table, whose other edges are fitted to a sample.

One sampled row represents many rows, so a sample cannot resolve the tails. One pass over the table collects
the few values beyond a feature's `tail_bounds`, and those get bins of their own.
"""

import math
from collections.abc import Mapping

import numpy as np

from bagboost.engine.binning.bin_edges import EdgeSummary, find_edges
from bagboost.engine.jit.decorators import F64, I64, U8, kernel
from bagboost.engine.jit.pointers import allocate_on_stack
from bagboost.engine.jit.simd import load, to_bitmask
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import (
    BLOCK_SIZE,
    VECTOR_WIDTH,
    MatrixView,
    read_column,
    round_up_to_block,
)
from bagboost.engine.parallel.collective import PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range

NO_TAILS = (math.nan, math.nan)  # no value is beyond these bounds

_MIN_BINS_PER_TAIL_BIN = 8
_TAIL_FRACTION = 0.9  # nearly all the added bins narrow geometrically


def count_tail_bins(rows_per_sampled_row: int, max_bins: int) -> int:
    """Return the number of bins to add: in each tail, about one per doubling of `rows_per_sampled_row`."""
    if rows_per_sampled_row < 2:
        return 0
    return min(2 * rows_per_sampled_row.bit_length(), max_bins // _MIN_BINS_PER_TAIL_BIN)


def add_tail_edges(
    summary: EdgeSummary, values: np.ndarray, max_bins: int, n_tail_bins: int, n_zeros: int = 0
) -> EdgeSummary:
    """Add at most `n_tail_bins` edges among those of `values` and `n_zeros` zeros that are in the tails."""
    low, high = summary.tail_bounds
    tail_values = values[_is_in_tails(values, low, high)]
    n_tail_zeros = n_zeros if low > 0 or high < 0 else 0
    n_new_edges = min(n_tail_bins, max_bins - 1 - len(summary.edges))
    if len(tail_values) + n_tail_zeros == 0:
        return summary
    bounded_values = np.append(tail_values.astype(np.float64), [low, high])
    edges = find_edges(bounded_values, n_new_edges + 1, 0.0, n_tail_zeros, tail_fraction=_TAIL_FRACTION).edges
    return summary._replace(edges=np.concatenate([edges[edges < low], summary.edges, edges[edges >= high]]))


def gather_tail_values(
    matrix: PartitionedMatrix, summaries: Mapping[int, EdgeSummary], thread_pool: ThreadPool
) -> dict[int, np.ndarray]:
    """Return the values of all rows that are beyond `tail_bounds`, for each column index in `summaries`."""
    sources = np.array(list(summaries), np.int64)
    bounds = np.array([summary.tail_bounds for summary in summaries.values()], np.float64)
    results = matrix.collective.gather(collect_tail_values, matrix.handle, sources, bounds, thread_pool)
    return dict(zip(summaries, map(np.concatenate, zip(*results, strict=True)), strict=True))


@partition_op
def collect_tail_values(
    matrix: FeatureMatrix, sources: np.ndarray, bounds: np.ndarray, thread_pool: ThreadPool
) -> list[np.ndarray]:
    """Return the values of each column in `sources` that are outside its row of `bounds` [column, 2]."""
    view = MatrixView(matrix)
    stride = round_up_to_block(matrix.n_rows) // VECTOR_WIDTH
    flags = np.zeros((len(sources), stride), np.uint8)
    kernel_arguments = (view, sources.copy(), bounds.flatten(), flags.reshape(-1), stride)
    thread_pool.map(
        lambda row_range: _flag_tail_rows(*kernel_arguments, *row_range),
        split_range(matrix.n_rows, thread_pool.n_threads, BLOCK_SIZE),
    )
    tail_values = []
    for source, column_flags, (low, high) in zip(sources.tolist(), flags, bounds, strict=True):
        rows = np.flatnonzero(column_flags.view(bool))[:, None] * VECTOR_WIDTH + np.arange(VECTOR_WIDTH)
        values = matrix.get_column(source)[rows[rows < matrix.n_rows]]
        tail_values.append(values[_is_in_tails(values, low, high)])
    return tail_values


def _is_in_tails(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values < np.float64(low)) | (values > np.float64(high))


@kernel
def _flag_tail_rows(
    matrix: MatrixView, sources: I64, bounds: F64, flags: U8, stride: int, start: int, stop: int
) -> None:
    """Overwrite `flags[column, row // VECTOR_WIDTH]` with 1 if one of those rows is outside the bounds.

    `flags` has shape (n_columns, stride). The padding after the last row may also set its flag.
    """
    values = allocate_on_stack(np.float64, BLOCK_SIZE)
    for i in range(BLOCK_SIZE):
        values[i] = np.nan
    for first_row in range(start, stop, BLOCK_SIZE):
        n_rows = min(BLOCK_SIZE, stop - first_row)
        for column in range(len(sources)):
            read_column(matrix, sources[column], first_row, n_rows, values)
            low = bounds[2 * column]
            high = bounds[2 * column + 1]
            for i in range(0, n_rows, VECTOR_WIDTH):
                vector = load(values, i, VECTOR_WIDTH)
                is_flagged = (to_bitmask(vector < low) | to_bitmask(vector > high)) != 0
                flags[column * stride + (first_row + i) // VECTOR_WIDTH] = is_flagged
