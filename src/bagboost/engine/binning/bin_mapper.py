"""Fitting the bins of each feature, and binning a matrix with them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bagboost.engine.binning.bin_edges import TAIL_FRACTION, EdgeSummary, find_edges
from bagboost.engine.binning.bin_encoder import BinEncoder, bin_rows, bin_values
from bagboost.engine.binning.tail_edges import NO_TAILS, add_tail_edges, count_tail_bins, gather_tail_values
from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, DerivedFeature, DerivedFeatures
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix
from bagboost.engine.matrix.matrix_reader import BLOCK_SIZE, MatrixView, round_up_to_block
from bagboost.engine.numeric.random import sample_rows
from bagboost.engine.numeric.sparse_transpose import transpose_sparse
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range

MAX_SUBSET_CATEGORIES = 32  # a feature with more categories is encoded as numbers, not split by subsets
BINNING_SAMPLE_SIZE = 1 << 16
MIN_AUTO_BINS = 64  # `limit_bins_to_cache` reduces no feature below this
NO_DEFAULT_BIN = -1

_SAMPLE_SEED = 0
_MIN_SAMPLED_NON_MODE_ROWS = 1024  # with fewer, the edges are fitted to all rows
_MIN_DEFAULT_BIN_FRACTION = 0.9  # of the rows, for a feature to be stored as sparse
_SPARSE_BIN_BUDGET = 1 << 15  # for all sparse features together
_MIN_SPARSE_BINS = 16  # per feature, whatever the budget
_DENSE_BIN_BUDGET = 1 << 16  # for all dense features: a 1 MiB histogram, which fits a core's L2 cache
_MIN_PARALLEL_FIT_ROWS = 4096  # with fewer, threads would mostly wait for the GIL
_MAX_SERIAL_VALUES = 100_000
_VALUES_PER_JOB = 1 << 24


class BinMapper(NamedTuple):
    """The bins of one derived feature."""

    derived_feature: DerivedFeature
    n_bins: int  # including the missing bin
    edges: np.ndarray | None  # None for a categorical feature, whose bins are its category codes
    default_bin: int = NO_DEFAULT_BIN  # the bin of almost all rows; a feature that has one is sparse

    @property
    def source(self) -> int:
        """The matrix column, or `OBLIQUE_SOURCE`."""
        return self.derived_feature.source


class SparseColumn(NamedTuple):
    """The indices and bins of the rows that are outside a feature's default bin."""

    rows: np.ndarray
    bins: np.ndarray


def fit_bins(
    features: FeatureMatrix | PartitionedMatrix, max_bins: int, thread_pool: ThreadPool
) -> list[BinMapper]:
    """Return a mapper for each column, with at most `max_bins` bins besides the missing bin.

    A categorical column with more than `MAX_SUBSET_CATEGORIES` categories is frequency-encoded.
    """
    matrix = PartitionedMatrix.from_matrix(features)
    collective = matrix.collective
    sample = collective.map(select_sample_rows, collective.row_indices, matrix.n_rows, BINNING_SAMPLE_SIZE)
    # Federated parties disclose no values beyond the sketch of the sample.
    n_tail_bins = (
        0 if collective.is_private else count_tail_bins(matrix.n_rows // BINNING_SAMPLE_SIZE, max_bins)
    )
    if collective.is_local and isinstance(matrix.handle.storage, CsrArrays):
        return _limit_sparse_bins(_fit_sparse_bins(matrix.handle, sample, max_bins, n_tail_bins))

    def summarize_column(source: int) -> EdgeSummary:
        thread_pool.check_cancelled()
        return _summarize_numeric_column(matrix, source, sample, max_bins, n_tail_bins)

    column_pool = ThreadPool() if matrix.n_rows < _MIN_PARALLEL_FIT_ROWS else thread_pool
    numeric_sources = np.flatnonzero(matrix.n_categories == 0).tolist()
    summaries = dict(zip(numeric_sources, column_pool.map(summarize_column, numeric_sources), strict=True))
    if n_tail_bins:
        for source, tail_values in gather_tail_values(matrix, summaries, thread_pool).items():
            summaries[source] = add_tail_edges(summaries[source], tail_values, max_bins, n_tail_bins)

    def fit_column(source: int) -> BinMapper:
        thread_pool.check_cancelled()
        n_categories = int(matrix.n_categories[source])
        if n_categories == 0:
            return _make_numeric_mapper(source, summaries[source])
        if n_categories <= MAX_SUBSET_CATEGORIES:
            return BinMapper(DerivedFeature(source), n_categories + 1, None)
        return _fit_frequency_bins(matrix, source, sample, max_bins)

    return _limit_sparse_bins(column_pool.map(fit_column, range(matrix.n_features)))


def fit_derived_bins(feature: DerivedFeature, values: np.ndarray, max_bins: int) -> BinMapper:
    """Fit the bins of a lookup table or a projection to a sample of its values."""
    edges = find_edges(values, max_bins).edges
    return BinMapper(feature, _count_bins(edges), edges)


def _summarize_numeric_column(
    matrix: PartitionedMatrix,
    source: int,
    sample: Partitioned[np.ndarray | slice],
    max_bins: int,
    n_tail_bins: int,
) -> EdgeSummary:
    sampled_values = matrix.collective.gather_values(get_sampled_values, matrix.handle, source, sample)
    summary = find_edges(sampled_values, max_bins, tail_fraction=TAIL_FRACTION, n_reserved_bins=n_tail_bins)
    if _is_sample_too_small(summary, len(sampled_values), matrix.n_rows):
        other_values = matrix.collective.gather_values(get_values_except, matrix.handle, source, summary.mode)
        n_mode_rows = matrix.n_rows - len(other_values)
        summary = find_edges(other_values, max_bins, summary.mode, n_mode_rows, tail_fraction=TAIL_FRACTION)
        return summary._replace(tail_bounds=NO_TAILS)
    return summary


def _fit_frequency_bins(
    matrix: PartitionedMatrix, source: int, sample: Partitioned[np.ndarray | slice], max_bins: int
) -> BinMapper:
    counts, sample_counts = matrix.collective.reduce_sum(count_categories, matrix.handle, source, sample)
    frequencies = np.append(np.nan, counts[1:])  # code 0 stays missing
    sampled_values = np.repeat(frequencies, sample_counts)
    return fit_derived_bins(DerivedFeature(source, frequencies), sampled_values, max_bins)


def _fit_sparse_bins(
    matrix: FeatureMatrix, sample: np.ndarray | slice, max_bins: int, n_tail_bins: int
) -> list[BinMapper]:
    is_sampled = np.zeros(matrix.n_rows, bool)
    is_sampled[sample] = True
    n_sampled = int(is_sampled.sum())
    mappers = []
    for source, (rows, values) in enumerate(_split_sparse_columns(matrix)):
        sampled_values = values[is_sampled[rows]]
        n_sampled_zeros = n_sampled - len(sampled_values)
        n_zeros = matrix.n_rows - len(values)
        summary = find_edges(
            sampled_values,
            max_bins,
            0.0,
            n_sampled_zeros,
            tail_fraction=TAIL_FRACTION,
            n_reserved_bins=n_tail_bins,
        )
        if _is_sample_too_small(summary, n_sampled, matrix.n_rows):
            summary = find_edges(values, max_bins, 0.0, n_zeros, tail_fraction=TAIL_FRACTION)
        elif n_tail_bins:
            summary = add_tail_edges(summary, values, max_bins, n_tail_bins, n_zeros)
        mappers.append(_make_numeric_mapper(source, summary))
    return mappers


def _is_sample_too_small(summary: EdgeSummary, n_sampled: int, n_rows: int) -> bool:
    """Return whether the mode is so dominant that the sample may miss the feature's other values."""
    return n_sampled < n_rows and (1 - summary.mode_fraction) * n_sampled < _MIN_SAMPLED_NON_MODE_ROWS


def _make_numeric_mapper(source: int, summary: EdgeSummary) -> BinMapper:
    default_bin = NO_DEFAULT_BIN
    if summary.mode_fraction >= _MIN_DEFAULT_BIN_FRACTION:
        default_bin = int(bin_values(np.array(summary.mode), summary.edges))
    return BinMapper(DerivedFeature(source), _count_bins(summary.edges), summary.edges, default_bin)


def _count_bins(edges: np.ndarray) -> int:
    return len(edges) + 2  # the bin above the last edge, and the missing bin


def _limit_sparse_bins(mappers: list[BinMapper]) -> list[BinMapper]:
    """Merge bins if there are very many sparse features: a node scans every bin, though most are empty."""
    n_sparse = sum(mapper.default_bin != NO_DEFAULT_BIN for mapper in mappers)
    max_bins = max(_MIN_SPARSE_BINS, _SPARSE_BIN_BUDGET // max(1, n_sparse))

    def merge_bins(mapper: BinMapper) -> BinMapper:
        if mapper.edges is None or mapper.default_bin == NO_DEFAULT_BIN or mapper.n_bins <= max_bins:
            return mapper
        # Striding outwards from the default bin keeps both of its edges.
        stride = -(-mapper.n_bins // max_bins)
        n_lower_edges = max(0, mapper.default_bin - 1)
        lower_edges = mapper.edges[:n_lower_edges][::-stride][::-1]
        edges = np.append(lower_edges, mapper.edges[n_lower_edges::stride])
        default_bin = 0 if mapper.default_bin == 0 else 1 + len(lower_edges)
        return BinMapper(mapper.derived_feature, _count_bins(edges), edges, default_bin)

    return [merge_bins(mapper) for mapper in mappers]


def limit_bins_to_cache(mappers: list[BinMapper]) -> list[BinMapper]:
    """Merge bins of the dense features that have the most, until a histogram fits in the CPU cache."""
    bin_counts = np.array(
        [mapper.n_bins for mapper in mappers if mapper.default_bin == NO_DEFAULT_BIN], np.int64
    )
    max_bins = int(bin_counts.max(initial=0))
    while max_bins > MIN_AUTO_BINS and np.minimum(bin_counts, max_bins).sum() > _DENSE_BIN_BUDGET:
        max_bins -= 1
    n_edges = max_bins - 2

    def merge_bins(mapper: BinMapper) -> BinMapper:
        if mapper.edges is None or mapper.default_bin != NO_DEFAULT_BIN or mapper.n_bins <= max_bins:
            return mapper
        retained_indices = np.arange(n_edges) * (len(mapper.edges) - 1) // (n_edges - 1)
        return BinMapper(mapper.derived_feature, max_bins, mapper.edges[retained_indices])

    return [merge_bins(mapper) for mapper in mappers]


@partition_op
def select_sample_rows(row_indices: range, n_rows: int, size: int) -> np.ndarray | slice:
    """Return an index that selects this partition's rows of a sample of about `size` of `n_rows` rows."""
    sample = sample_rows(_SAMPLE_SEED, n_rows, size, row_indices)
    return slice(None) if sample is None else sample


@partition_op
def count_categories(
    matrix: FeatureMatrix, source: int, sample: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray]:
    """Count each category code in all rows, and in the sample."""
    codes = matrix.get_column(source)
    n_codes = matrix.n_categories[source] + 1
    return np.bincount(codes, minlength=n_codes), np.bincount(codes[sample], minlength=n_codes)


@partition_op
def get_sampled_values(matrix: FeatureMatrix, source: int, sample: np.ndarray | slice) -> np.ndarray:
    return matrix.get_column(source)[sample]


@partition_op
def get_values_except(matrix: FeatureMatrix, source: int, excluded_value: float) -> np.ndarray:
    values = matrix.get_column(source)
    if np.isnan(excluded_value):
        return values[~np.isnan(values)]
    return values[values != np.float64(excluded_value)]


def bin_matrix(
    matrix: FeatureMatrix, mappers: Sequence[BinMapper], thread_pool: ThreadPool
) -> Sequence[np.ndarray | SparseColumn]:
    """Return each mapper's bins as a padded uint8 array, or for a sparse matrix possibly a `SparseColumn`."""
    if not isinstance(matrix.storage, CsrArrays):
        return bin_dense_features(matrix, mappers, thread_pool)
    sparse_columns = _split_sparse_columns(matrix)
    oblique_mappers = [mapper for mapper in mappers if mapper.source == OBLIQUE_SOURCE]
    oblique_bins = iter(bin_dense_features(matrix, oblique_mappers, thread_pool))
    return [
        next(oblique_bins)
        if mapper.source == OBLIQUE_SOURCE
        else _bin_sparse_column(*sparse_columns[mapper.source], mapper, matrix.n_rows)
        for mapper in mappers
    ]


@partition_op
def bin_dense_features(
    matrix: FeatureMatrix, mappers: Sequence[BinMapper], thread_pool: ThreadPool
) -> list[np.ndarray]:
    """Return each mapper's bins as a uint8 array that is padded to whole blocks."""
    features = DerivedFeatures.from_features([mapper.derived_feature for mapper in mappers])
    encoder = BinEncoder(features, range(len(mappers)), [_make_encoder_mapping(mapper) for mapper in mappers])
    view = MatrixView(matrix)
    stride = round_up_to_block(matrix.n_rows)
    bins = np.zeros((len(mappers), stride), np.uint8)

    def bin_row_range(row_range: tuple[int, int]) -> None:
        bin_rows(encoder, view, *row_range, encoder.evaluator.allocate_scratch(), bins.reshape(-1), stride)

    n_values = matrix.n_rows * len(mappers)
    n_jobs = 1
    if n_values > _MAX_SERIAL_VALUES:
        n_jobs = thread_pool.n_threads * (1 + n_values // _VALUES_PER_JOB)
    thread_pool.map(bin_row_range, split_range(matrix.n_rows, n_jobs, BLOCK_SIZE))
    return list(bins)


def _make_encoder_mapping(mapper: BinMapper) -> np.ndarray:
    """Return the mapper's entry of `mappings` for `BinEncoder`."""
    if mapper.edges is None:
        return np.arange(mapper.n_bins, dtype=np.uint8)
    if len(mapper.derived_feature.table) and mapper.source != OBLIQUE_SOURCE:
        return bin_values(mapper.derived_feature.table, mapper.edges)
    return mapper.edges


def _split_sparse_columns(matrix: FeatureMatrix) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the row indices and values of the stored entries of each column."""
    assert isinstance(matrix.storage, CsrArrays)
    starts, rows, permutation = transpose_sparse(
        matrix.storage.starts, matrix.storage.columns, matrix.n_features
    )
    values = matrix.storage.values[permutation]
    return [(rows[start:stop], values[start:stop]) for start, stop in pairwise(starts)]


def _bin_sparse_column(
    rows: np.ndarray, values: np.ndarray, mapper: BinMapper, n_rows: int
) -> np.ndarray | SparseColumn:
    """Bin the stored entries of one column. The result stays sparse only if 0 is in the default bin."""
    assert mapper.edges is not None
    bins = bin_values(values, mapper.edges)
    zero_bin = 1 + int(np.searchsorted(mapper.edges, 0.0))
    if zero_bin == mapper.default_bin:
        is_stored = bins != zero_bin
        return SparseColumn(rows[is_stored], bins[is_stored])
    dense_bins = np.full(round_up_to_block(n_rows), zero_bin, np.uint8)
    dense_bins[rows] = bins
    return dense_bins
