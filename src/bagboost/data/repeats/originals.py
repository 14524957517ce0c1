"""Statistics of the features that must ignore copies.

The frequency of a category would otherwise reveal an oversampled class, in validation rows too.
"""

import numpy as np

from bagboost.data.dataset import take_matrix_rows
from bagboost.engine.binning.bin_mapper import MAX_SUBSET_CATEGORIES
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import (
    Partitioned,
    PartitionedMatrix,
    get_item,
    get_length,
    partition_op,
)
from bagboost.engine.parallel.thread_pool import ThreadPool


def drop_copies(
    features: FeatureMatrix | PartitionedMatrix, copy_groups: Partitioned[np.ndarray] | None
) -> PartitionedMatrix:
    """Return the first row of each of `copy_groups`, or all rows if that is None."""
    matrix = PartitionedMatrix.from_matrix(features)
    if copy_groups is None:
        return matrix
    collective = matrix.collective
    groups = np.concatenate(collective.gather(get_item, copy_groups, ...))
    first_rows = np.sort(np.unique(groups, return_index=True)[1])
    rows = collective.map(select_local_rows, first_rows, collective.row_indices)
    handle = collective.map(take_matrix_rows, matrix.handle, rows)
    return PartitionedMatrix(collective.resize_partitions(get_length, rows), handle, matrix.n_categories)


def bin_ignoring_copies(
    matrix: FeatureMatrix | PartitionedMatrix,
    copy_groups: Partitioned[np.ndarray] | None,
    max_bins: int,
    n_shards: int,
    thread_pool: ThreadPool,
    limit_to_cache: bool = False,
) -> BinnedDataset:
    """Return `BinnedDataset.fit` of all rows, with frequency encodings that count each group once."""
    if copy_groups is None or not (matrix.n_categories > MAX_SUBSET_CATEGORIES).any():
        return BinnedDataset.fit(matrix, max_bins, n_shards, thread_pool, limit_to_cache)
    originals = drop_copies(matrix, copy_groups)
    bin_mappers = BinnedDataset.fit(originals, max_bins, n_shards, thread_pool, limit_to_cache).bin_mappers
    layout = HistogramLayout().append_features(bin_mappers, matrix.n_rows)
    return BinnedDataset.from_bin_mappers(matrix, max_bins, bin_mappers, layout, n_shards, thread_pool)


@partition_op
def select_local_rows(global_rows: np.ndarray, row_indices: range) -> np.ndarray:
    """Return the local indices of those of the sorted `global_rows` that are in this partition."""
    start, stop = np.searchsorted(global_rows, [row_indices.start, row_indices.stop])
    return global_rows[start:stop] - row_indices.start
