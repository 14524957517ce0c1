"""Cross-fitted target encoding: a high-cardinality feature becomes each category's smoothed mean target.

A training row is encoded with means from the other folds, so its own target does not leak into its features.
A row of weight 0 adds nothing to the means and is encoded with those of all folds, as new rows are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagboost.engine.binning.bin_encoder import bin_values
from bagboost.engine.binning.bin_mapper import (
    BINNING_SAMPLE_SIZE,
    MAX_SUBSET_CATEGORIES,
    BinMapper,
    fit_derived_bins,
    select_sample_rows,
)
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.derived_features import DerivedFeature
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import round_up_to_block
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import Collective, Partitioned, make_list, partition_op
from bagboost.engine.parallel.exact_reductions import compute_grid_exponents, round_to_grid

N_FOLDS = 5  # also the fold index of the rows of weight 0

_N_FOLD_INDICES = N_FOLDS + 1
_SAMPLE_SIZE = BINNING_SAMPLE_SIZE // 4  # rows that determine the bin edges of an encoding
# Limits on the weight of the overall mean in a category's mean, in rows.
_MIN_SMOOTHING = 2
_MAX_SMOOTHING = 100


@dataclass(frozen=True)
class TargetEncodedDataset:
    """A binned dataset whose last features are target encodings."""

    table: BinnedDataset
    folds: Partitioned[np.ndarray] | None = None  # each row's fold index
    means: tuple[np.ndarray, ...] = ()  # [fold index, category] for each added feature


def has_high_cardinality(dataset: BinnedDataset) -> bool:
    """Return whether any categorical feature has too many categories for subset splits."""
    return bool((dataset.matrix.n_categories > MAX_SUBSET_CATEGORIES).any())


def add_target_encodings(
    dataset: BinnedDataset,
    targets: Partitioned[list[np.ndarray]],
    weights: Partitioned[np.ndarray],
    groups: Partitioned[np.ndarray] | None,
    seed: int,
) -> TargetEncodedDataset:
    """Return `dataset` with one more feature for each pair of a high-cardinality feature and a target."""
    collective, _, n_categories = dataset.matrix
    folds = collective.map(assign_encoding_folds, collective.row_indices, weights, groups, seed)
    builder = EncodingBuilder(TargetEncodedDataset(dataset, folds), targets, weights)
    squared_sums = builder.terms.sum_squares_by_fold(folds)
    for source in np.flatnonzero(n_categories > MAX_SUBSET_CATEGORIES).tolist():
        index = builder.index_categories(source)
        weight_sums, *target_sums = map(
            sum_other_folds, builder.terms.sum_by_fold_and_category(index.cells, index.n_cells)
        )
        for sums, squares in zip(target_sums, squared_sums, strict=True):
            means = _compute_smoothed_means(weight_sums, sums, sum_other_folds(squares[:, None]))
            builder.add_encoding(index, means)
    return builder.build()


class CategoryIndex(NamedTuple):
    """The cells of a [fold index, category] table of the feature `source`."""

    source: int
    cells: Partitioned[np.ndarray]  # of each row
    n_cells: int
    sample_counts: np.ndarray  # of each cell, among the rows that determine the bin edges


class EncodingBuilder:
    """Bins cross-fitted encodings, and appends them to a dataset whose rows have encoding folds."""

    def __init__(
        self,
        base: TargetEncodedDataset,
        targets: Partitioned[list[np.ndarray]],
        weights: Partitioned[np.ndarray],
    ) -> None:
        collective = base.table.collective
        self._base = base
        self._sample_rows = collective.map(
            select_sample_rows, collective.row_indices, collective.n_rows, _SAMPLE_SIZE
        )
        self.terms = _QuantizedTerms(collective, weights, targets)
        self._bin_mappers: list[BinMapper] = []
        self._binned_columns: list[Partitioned[np.ndarray]] = []
        self._means: list[np.ndarray] = []

    def index_categories(self, source: int) -> CategoryIndex:
        collective, matrix, n_categories = self._base.table.matrix
        cells = collective.map(compute_fold_category_index, matrix, source, self._base.folds)
        n_cells = _N_FOLD_INDICES * (int(n_categories[source]) + 1)
        sample_counts = collective.reduce_sum(count_sampled_categories, cells, self._sample_rows, n_cells)
        return CategoryIndex(source, cells, n_cells, sample_counts)

    def add_encoding(self, index: CategoryIndex, means: np.ndarray) -> None:
        """Add the feature whose values are `means[fold index, category]`."""
        dataset = self._base.table
        feature = DerivedFeature(index.source, means[N_FOLDS].copy())
        bin_mapper = fit_derived_bins(feature, np.repeat(means, index.sample_counts), dataset.max_bins)
        assert bin_mapper.edges is not None
        cell_bins = bin_values(means.reshape(-1), bin_mapper.edges)
        self._bin_mappers.append(bin_mapper)
        self._binned_columns.append(dataset.collective.map(look_up_encoded_bins, index.cells, cell_bins))
        self._means.append(means)

    def build(self) -> TargetEncodedDataset:
        dataset = self._base.table
        columns = dataset.collective.map(make_list, *self._binned_columns)
        return TargetEncodedDataset(
            dataset.append_features(self._bin_mappers, columns),
            self._base.folds,
            (*self._base.means, *self._means),
        )


class _QuantizedTerms:
    """The `compute_encoding_terms` as integers, whose sums do not depend on the partitioning of the rows."""

    def __init__(
        self, collective: Collective, weights: Partitioned[np.ndarray], targets: Partitioned[list[np.ndarray]]
    ) -> None:
        terms = collective.map(compute_encoding_terms, weights, targets)
        self._collective = collective
        self._exponents = compute_grid_exponents(collective, terms)
        self._terms = collective.map(round_to_grid, terms, self._exponents)
        n_targets = len(self._exponents) // 2
        self._n_linear_terms = 1 + n_targets

    def sum_squares_by_fold(self, folds: Partitioned[np.ndarray]) -> np.ndarray:
        """Return the weighted sums of squared targets as [target, fold index]."""
        return self._sum_terms(folds, _N_FOLD_INDICES, len(self._exponents))[self._n_linear_terms :]

    def sum_by_fold_and_category(self, cells: Partitioned[np.ndarray], n_cells: int) -> np.ndarray:
        """Return the sums of the weights, then of each weighted target, as [term, fold index, category]."""
        sums = self._sum_terms(cells, n_cells, self._n_linear_terms)
        return sums.reshape(self._n_linear_terms, _N_FOLD_INDICES, -1)

    def _sum_terms(self, cells: Partitioned[np.ndarray], n_cells: int, n_terms: int) -> np.ndarray:
        sums = self._collective.reduce_sum(sum_encoding_terms, self._terms, cells, n_cells, n_terms)
        return np.ldexp(sums, self._exponents[:n_terms, None])


def sum_other_folds(sums: np.ndarray) -> np.ndarray:
    """Return, for each fold index in the first axis, the total of `sums` over the other fold indices."""
    return sums.sum(axis=0) - sums


def _compute_smoothed_means(
    weight_sums: np.ndarray, target_sums: np.ndarray, squared_sums: np.ndarray
) -> np.ndarray:
    """Return empirical Bayes means [fold index, category] (Micci-Barreca 2001).

    Each category's mean is shrunk toward the overall mean by the ratio of the variances within and between
    categories. `squared_sums` is [fold index, 1].
    """
    tiny = np.finfo(np.float32).tiny
    total_weight = np.maximum(weight_sums.sum(axis=1, keepdims=True), tiny)
    overall_mean = target_sums.sum(axis=1, keepdims=True) / total_weight
    centered_sums = target_sums - overall_mean * weight_sums
    total_variance = np.maximum(squared_sums / total_weight - overall_mean**2, tiny)
    explained_squares = (centered_sums**2 / np.maximum(weight_sums, tiny)).sum(axis=1, keepdims=True)
    # If the feature has no effect, each category explains the variance of one row by chance.
    chance_squares = total_variance * (weight_sums > 0).sum(axis=1, keepdims=True)
    between_variance = np.maximum(explained_squares - chance_squares, tiny) / total_weight
    smoothing = np.clip(total_variance / between_variance - 1, _MIN_SMOOTHING, _MAX_SMOOTHING)
    return overall_mean + centered_sums / (weight_sums + smoothing)


@partition_op
def assign_encoding_folds(
    row_indices: range, weights: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray:
    """Return each row's fold index. The rows of a group share a fold."""
    if groups is None:
        hashes = hash_rows(seed, len(row_indices), row_indices.start)
    else:
        hashes = hash_rows(seed, int(groups.max()) + 1)[groups]
    return np.where(weights > 0, hashes % N_FOLDS, N_FOLDS).astype(np.int32)


@partition_op
def compute_encoding_terms(weights: np.ndarray, targets: list[np.ndarray]) -> np.ndarray:
    """Return [term, row]: the weights, then the weighted targets, then the weighted squared targets."""
    return np.array([weights, *(weights * target**power for power in (1, 2) for target in targets)])


@partition_op
def sum_encoding_terms(terms: np.ndarray, cells: np.ndarray, n_cells: int, n_terms: int) -> np.ndarray:
    """Return the sums [term, cell] of the first `n_terms` terms."""
    return np.array([np.bincount(cells, term, n_cells) for term in terms[:n_terms]], np.int64)


@partition_op
def compute_fold_category_index(matrix: FeatureMatrix, source: int, folds: np.ndarray) -> np.ndarray:
    """Return each row's cell: its flat index in a [fold index, category] table of the feature `source`."""
    return folds * np.intp(matrix.n_categories[source] + 1) + matrix.get_column(source).astype(np.intp)


@partition_op
def count_sampled_categories(cells: np.ndarray, sample_rows: np.ndarray | slice, n_cells: int) -> np.ndarray:
    return np.bincount(cells[sample_rows], minlength=n_cells)


@partition_op
def look_up_encoded_bins(cells: np.ndarray, cell_bins: np.ndarray) -> np.ndarray:
    """Return the bin of each row, padded to a whole block."""
    column = np.zeros(round_up_to_block(len(cells)), np.uint8)
    np.take(cell_bins, cells, out=column[: len(cells)], mode="clip")
    return column
