"""Infer `groups` from duplicate rows, so that a copy of a validation row is never a training row.

Equal rows are copies (from oversampling, a bootstrap or a join) if chance cannot explain them:

- their feature values are too rare to coincide, and such rows almost never disagree in their targets; or
- the number of occurrences of every distinct row of a class is a multiple of one factor.

Other equal rows are separate observations, and folds divide them like any rows.
"""

from dataclasses import replace

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.hashing import extend_hashes
from bagboost.data.repeats.distinct_rows import (
    DistinctRows,
    MixedCellCount,
    compute_max_sample_hash,
    hash_cells,
)
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import sample_rows
from bagboost.engine.parallel.collective import Collective, Partitioned, get_item, partition_op

# Cells are copies if at most this fraction of the expected number of them disagree in their targets.
MAX_DISAGREEMENT_RATIO = 0.25
# This fraction suffices if they also agree `_MIN_AGREEMENT_FACTOR` times as often as expected.
_MAX_WEAK_DISAGREEMENT_RATIO = 0.75
_MIN_AGREEMENT_FACTOR = 20

# A sample decides whether all rows are examined.
_MAX_SAMPLE_SIZE = 1 << 16
_MAX_SAMPLED_REPEATED_CELLS = 1024
_MIN_REPEATED_ROWS = 10  # distinct rows; agreement or a common factor among fewer can be chance
_MIN_COPY_FRACTION = 0.02  # of the rows of a class; fewer copies hardly bias a score
MAX_MEAN_OCCURRENCES = 16  # with fewer distinct rows, the table enumerates the rows that can occur
_MIN_EXPECTED_MIXED_CELLS = 4
_MAX_CHANCE_OCCURRENCES = 0.5  # of a rare cell, if the features were independent
_MAX_FREQUENCY_FEATURES = 64  # with more features, every cell is rare
_FREQUENCY_SAMPLE_SIZE = 4096
_FREQUENCY_SAMPLE_SEED = 0


def group_copied_rows(
    dataset: Dataset, matrix: Partitioned[FeatureMatrix], feature_hashes: Partitioned[np.ndarray]
) -> Dataset:
    """Return `dataset` with one group for each row and its copies; unchanged if it has groups or no copies.

    `matrix` is the encoding of its features, and `feature_hashes` their `compute_feature_hashes`.
    """
    if dataset.groups is not None:  # the caller has said which rows belong together
        return dataset
    collective = dataset.collective
    cell_hashes = hash_cells(dataset, feature_hashes)
    sample_size = _choose_sample_size(collective, cell_hashes)
    if not sample_size:
        return dataset
    sample = DistinctRows.from_dataset(dataset, cell_hashes, sample_size)
    group_sizes = _find_group_sizes(dataset, matrix, sample)
    if not _has_many_copies(dataset, sample, group_sizes):
        return dataset
    distinct = sample
    if dataset.n_rows > sample_size:
        distinct = DistinctRows.from_dataset(dataset, cell_hashes)
        group_sizes = _find_group_sizes(dataset, matrix, distinct)
        if not _has_many_copies(dataset, distinct, group_sizes):
            return dataset
    groups = _assign_groups(dataset, cell_hashes, distinct, group_sizes)
    return replace(dataset.with_metadata(groups=groups), has_inferred_groups=True)


def _choose_sample_size(collective: Collective, cell_hashes: Partitioned[np.ndarray]) -> int:
    """Return the size of a sample with enough repeated cells to test; 0 if, as in most tables, none has."""
    max_hash = compute_max_sample_hash(collective.n_rows, _MAX_SAMPLE_SIZE)
    hashes = np.sort(np.concatenate(collective.gather(select_hashes_until, cell_hashes, max_hash)))
    repeated_hashes = hashes[1:][hashes[1:] == hashes[:-1]]
    if len(repeated_hashes) < _MIN_REPEATED_ROWS:
        return 0
    n_repeated_cells = 1 + int(np.count_nonzero(np.diff(repeated_hashes)))
    sample_size = min(int(collective.n_rows), _MAX_SAMPLE_SIZE)
    return min(sample_size, sample_size * _MAX_SAMPLED_REPEATED_CELLS // n_repeated_cells)


def _get_strata(dataset: Dataset, distinct: DistinctRows) -> np.ndarray:
    """Return an index of the class of each distinct row; 0 for numeric targets."""
    if dataset.task.has_class_codes:
        return distinct.target_indices
    return np.zeros_like(distinct.target_indices)


def _find_group_sizes(
    dataset: Dataset, matrix: Partitioned[FeatureMatrix], distinct: DistinctRows
) -> np.ndarray:
    """Return, for each distinct row, how many of its occurrences are copies of one observation."""
    counts = distinct.counts
    group_sizes = np.ones_like(counts)
    if counts.sum() >= MAX_MEAN_OCCURRENCES * len(counts):
        return group_sizes
    strata = _get_strata(dataset, distinct)
    stratum_sizes = np.bincount(strata)
    common_factors = np.zeros_like(stratum_sizes)
    np.gcd.at(common_factors, strata, counts)
    group_sizes = np.where(stratum_sizes >= _MIN_REPEATED_ROWS, common_factors, 1)[strata]
    is_copied_cell = _find_copied_cells(dataset.collective, matrix, distinct)
    return np.where(is_copied_cell[distinct.cell_indices], counts, group_sizes)


def _find_copied_cells(
    collective: Collective, matrix: Partitioned[FeatureMatrix], distinct: DistinctRows
) -> np.ndarray:
    """Return a mask of the repeated cells of rare feature values, if their targets agree; else of none."""
    is_repeated = distinct.cell_sizes > 1
    is_copied = np.zeros_like(is_repeated)
    if not _has_few_mixed_cells(distinct.count_mixed_cells(is_repeated), _MAX_WEAK_DISAGREEMENT_RATIO):
        return is_copied
    first_rows = np.full(len(is_repeated), collective.n_rows)
    np.minimum.at(first_rows, distinct.cell_indices, distinct.first_rows)
    is_rare = np.zeros_like(is_repeated)
    is_rare[is_repeated] = _flag_rare_rows(collective, matrix, first_rows[is_repeated])
    return is_rare if _has_agreeing_targets(distinct, is_rare) else is_copied


def _has_agreeing_targets(distinct: DistinctRows, cell_mask: np.ndarray) -> bool:
    """Return whether the cells rarely disagree or, with many distinct targets, agree far beyond chance."""
    mixed = distinct.count_mixed_cells(cell_mask)
    n_cells = np.count_nonzero(cell_mask)
    if n_cells - mixed.observed >= _MIN_AGREEMENT_FACTOR * (n_cells - mixed.expected):
        return _has_few_mixed_cells(mixed, _MAX_WEAK_DISAGREEMENT_RATIO)
    return _has_few_mixed_cells(mixed, MAX_DISAGREEMENT_RATIO)


def _has_few_mixed_cells(mixed: MixedCellCount, max_ratio: float) -> bool:
    return mixed.expected >= _MIN_EXPECTED_MIXED_CELLS and mixed.observed <= max_ratio * mixed.expected


def _flag_rare_rows(
    collective: Collective, matrix: Partitioned[FeatureMatrix], rows: np.ndarray
) -> np.ndarray:
    """Return whether the feature values of each of `rows` are unlikely to be drawn together in the table."""
    if collective.reduce_max(get_feature_count, matrix)[0] > _MAX_FREQUENCY_FEATURES:
        return np.ones(len(rows), bool)
    samples = collective.gather(sample_feature_values, matrix, collective.row_indices, collective.n_rows)
    sorted_values = np.sort(np.concatenate(samples, axis=1), axis=1)
    max_probability = _MAX_CHANCE_OCCURRENCES / collective.n_rows
    flags = collective.reduce_sum(
        flag_improbable_rows, matrix, collective.row_indices, rows, sorted_values, max_probability
    )
    return flags > 0


def _has_many_copies(dataset: Dataset, distinct: DistinctRows, group_sizes: np.ndarray) -> bool:
    """Return whether copies are a considerable fraction of any class, or of all rows."""
    strata = _get_strata(dataset, distinct)
    n_copies = np.bincount(strata, distinct.counts - distinct.counts // group_sizes)
    n_rows = np.bincount(strata, distinct.counts)
    return bool((n_copies >= np.maximum(_MIN_COPY_FRACTION * n_rows, _MIN_REPEATED_ROWS)).any())


def _assign_groups(
    dataset: Dataset, cell_hashes: Partitioned[np.ndarray], distinct: DistinctRows, group_sizes: np.ndarray
) -> Partitioned[np.ndarray]:
    """Return group codes. Consecutive occurrences of a distinct row fill groups of its `group_sizes`."""
    collective = dataset.collective
    row_hashes = collective.map(extend_hashes, cell_hashes, dataset.y)
    indices = np.concatenate(collective.gather(find_hash_indices, row_hashes, distinct.row_hashes))
    n_groups = distinct.counts // group_sizes
    # Sorting by distinct row makes each group a run of `group_sizes` rows.
    groups = np.empty(dataset.n_rows, np.int64)
    groups[np.argsort(indices, kind="stable")] = np.repeat(
        np.arange(n_groups.sum()), np.repeat(group_sizes, n_groups)
    )
    return collective.map(get_item, groups, collective.row_indices)


@partition_op
def select_hashes_until(hashes: np.ndarray, max_hash: int) -> np.ndarray:
    return hashes[hashes <= max_hash]


@partition_op
def find_hash_indices(hashes: np.ndarray, sorted_hashes: np.ndarray) -> np.ndarray:
    return np.searchsorted(sorted_hashes, hashes)


@partition_op
def get_feature_count(matrix: FeatureMatrix) -> int:
    return matrix.n_features


@partition_op
def sample_feature_values(matrix: FeatureMatrix, rows: range, n_rows: int) -> np.ndarray:
    """Return the partition's part of a sample of all rows, as [feature, row]."""
    sample = sample_rows(_FREQUENCY_SAMPLE_SEED, n_rows, _FREQUENCY_SAMPLE_SIZE, rows)
    return (matrix if sample is None else matrix.take_rows(sample)).to_dense(np.arange(matrix.n_features))


@partition_op
def flag_improbable_rows(
    matrix: FeatureMatrix, rows: range, requested: np.ndarray, sorted_values: np.ndarray, limit: float
) -> np.ndarray:
    """Return 1 for each of the `requested` global rows that is in this partition and improbable, else 0.

    A row is improbable if the product of its values' frequencies in `sorted_values` is below `limit`.
    """
    is_local = (requested >= rows.start) & (requested < rows.stop)
    local_matrix = matrix.take_rows(requested[is_local] - rows.start)
    probabilities = np.ones(local_matrix.n_rows)
    for feature, sample in enumerate(sorted_values):
        if (probabilities < limit).all():
            break
        (values,) = local_matrix.to_dense(np.array([feature]))
        probabilities *= (sample.searchsorted(values, "right") - sample.searchsorted(values)) / len(sample)
    flags = np.zeros(len(requested), np.int64)
    flags[is_local] = probabilities < limit
    return flags
