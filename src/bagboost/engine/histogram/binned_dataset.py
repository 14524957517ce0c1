"""A feature matrix that is binned once, divided into shards, and shared by the estimators fitted on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.engine.binning.bin_mapper import (
    BinMapper,
    SparseColumn,
    bin_matrix,
    fit_bins,
    limit_bins_to_cache,
)
from bagboost.engine.histogram.binned_rows import BinnedColumn, BinnedRows
from bagboost.engine.histogram.layout import HistogramLayout
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, round_up_to_block
from bagboost.engine.parallel.collective import Collective, PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range


@dataclass(frozen=True)
class BinnedDataset:
    """The binned rows of every shard, with the bin mappers and the histogram layout that they share."""

    matrix: PartitionedMatrix
    max_bins: int
    bin_mappers: list[BinMapper]
    layout: HistogramLayout
    # These two are partitioned: each partition has a list with an entry for each of its shards.
    shard_ranges: list[tuple[int, int]]  # start and stop rows within the partition
    bins: list[BinnedRows]

    @property
    def collective(self) -> Collective:
        return self.matrix.collective

    @classmethod
    def fit(
        cls,
        matrix: FeatureMatrix | PartitionedMatrix,
        max_bins: int,
        n_shards: int,
        thread_pool: ThreadPool,
        limit_to_cache: bool = False,
    ) -> Self:
        """Fit bin mappers to `matrix` and bin it. `limit_to_cache` permits fewer bins for wide matrices."""
        bin_mappers = fit_bins(matrix, max_bins, thread_pool)
        if limit_to_cache:
            bin_mappers = limit_bins_to_cache(bin_mappers)
        layout = HistogramLayout().append_features(bin_mappers, matrix.n_rows)
        return cls.from_bin_mappers(matrix, max_bins, bin_mappers, layout, n_shards, thread_pool)

    @classmethod
    def from_bin_mappers(
        cls,
        matrix: FeatureMatrix | PartitionedMatrix,
        max_bins: int,
        bin_mappers: list[BinMapper],
        layout: HistogramLayout,
        n_shards: int,
        thread_pool: ThreadPool,
    ) -> Self:
        """Bin `matrix` with fitted `bin_mappers`, into at most `n_shards` shards per partition."""
        matrix = PartitionedMatrix.from_matrix(matrix)
        collective, handle, _ = matrix
        shard_ranges = collective.map(split_shard_ranges, collective.row_indices, n_shards)
        bins = collective.map(bin_partition, handle, bin_mappers, layout, shard_ranges, thread_pool)
        return cls(matrix, max_bins, bin_mappers, layout, shard_ranges, bins)

    def append_features(
        self, bin_mappers: Sequence[BinMapper], columns: Sequence[np.ndarray]
    ) -> "BinnedDataset":
        """Return a dataset with more features, such as one estimator's target encodings.

        `columns` is a partitioned list of uint8 bin arrays, padded to whole blocks. The existing features
        are shared, not copied.
        """
        if not bin_mappers:
            return self
        layout = self.layout.append_features(bin_mappers, self.matrix.n_rows)
        bins = self.collective.map(extend_binned_rows, self.bins, self.shard_ranges, layout, columns)
        return replace(self, bin_mappers=[*self.bin_mappers, *bin_mappers], layout=layout, bins=bins)


@partition_op
def split_shard_ranges(rows: range, n_shards: int) -> list[tuple[int, int]]:
    """Divide a partition's rows at block boundaries. An empty partition has one empty shard."""
    return split_range(len(rows), n_shards, BLOCK_SIZE) or [(0, 0)]


@partition_op
def bin_partition(
    matrix: FeatureMatrix,
    bin_mappers: list[BinMapper],
    layout: HistogramLayout,
    shard_ranges: list[tuple[int, int]],
    thread_pool: ThreadPool,
) -> list[BinnedRows]:
    """Return the binned rows of each shard of a partition."""
    columns = bin_matrix(matrix, bin_mappers, thread_pool)

    def build_shard(shard_range: tuple[int, int]) -> BinnedRows:
        start, stop = shard_range
        return BinnedRows(stop - start, layout, _slice_columns(columns, shard_range, len(shard_ranges)))

    return thread_pool.map(build_shard, shard_ranges)


@partition_op
def extend_binned_rows(
    bins: list[BinnedRows],
    shard_ranges: list[tuple[int, int]],
    layout: HistogramLayout,
    columns: Sequence[np.ndarray],
) -> list[BinnedRows]:
    """Return each shard's binned rows with its slice of `columns` appended."""
    return [
        BinnedRows(base.n_rows, layout, _slice_columns(columns, shard_range, len(shard_ranges)), base)
        for shard_range, base in zip(shard_ranges, bins, strict=True)
    ]


def _slice_columns(
    columns: Sequence[BinnedColumn], shard_range: tuple[int, int], n_shards: int
) -> Sequence[BinnedColumn]:
    if n_shards == 1:
        return columns
    return [_slice_column(column, *shard_range) for column in columns]


def _slice_column(column: BinnedColumn, start: int, stop: int) -> BinnedColumn:
    if not isinstance(column, SparseColumn):
        return column[start : start + round_up_to_block(stop - start)]
    entries = slice(*np.searchsorted(column.rows, (start, stop)))
    return SparseColumn(column.rows[entries] - np.int32(start), column.bins[entries])
