"""Expand a table that was aggregated to counts, so that every fold gets a part of each count.

A fold of aggregated rows would remove all observations of one target from a cell, and validation would then
contradict training. Integer weights are counts if the table looks like the result of a group-by: no row is
repeated, although rows share cells and targets so often that unaggregated rows would be.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.hashing import compute_feature_hashes
from bagboost.data.repeats.copies import (
    MAX_DISAGREEMENT_RATIO,
    MAX_MEAN_OCCURRENCES,
    get_feature_count,
    sample_feature_values,
)
from bagboost.data.repeats.distinct_rows import DistinctRows, hash_cells
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, get_item, partition_op

Features = TypeVar("Features")

# Larger totals are divided into this many weighted rows. A table with more rows is not expanded.
_MAX_EXPANDED_ROWS = 200_000
_MAX_COUNT = 2**40  # keeps the total within int64
# The absence of repeated rows is evidence if this many were expected (a p-value of 0.001).
_MIN_EXPECTED_REPEATS = 7
# A table of a few cells cannot give that evidence. It qualifies if most observations are in mixed cells.
_MIN_EXPECTED_REPEATS_OF_MIXED_TABLE = 0.5
_MIN_MIXED_FRACTION = 0.5
_MIN_GRID_COVERAGE = 0.5  # rows per combination of feature values, in a contingency table


def expand_counts(dataset: Dataset[Features], matrix: Partitioned[FeatureMatrix]) -> Dataset[Features]:
    """Return `dataset` with each row repeated if its sample weights are counts; otherwise `dataset` itself.

    `matrix` is the encoding of its features. The total weight of each row is unchanged.
    """
    collective = dataset.collective
    sample_weights = dataset.metadata.sample_weights
    if sample_weights is None or collective.is_private or dataset.n_rows > _MAX_EXPANDED_ROWS:
        return dataset
    if dataset.has_inferred_groups or collective.reduce_sum(count_non_integer_weights, sample_weights):
        return dataset
    counts = np.concatenate(collective.gather(get_item, sample_weights, ...)).astype(np.int64)
    if counts.max() == 1:
        return dataset
    cell_hashes = hash_cells(dataset, collective.map(compute_feature_hashes, matrix))
    distinct = DistinctRows.from_dataset(dataset, cell_hashes)
    if len(distinct.counts) < dataset.n_rows or dataset.n_rows < 2:
        return dataset
    if not (_is_aggregated(distinct, counts) or _is_contingency_table(dataset, matrix, counts)):
        return dataset

    observations_per_row = -(-int(counts.sum()) // _MAX_EXPANDED_ROWS)
    repeats = collective.map(get_item, -(-counts // observations_per_row), collective.row_indices)
    weights = collective.map(divide_weights, dataset.weights, repeats)
    dataset = dataset.with_metadata(weights=weights, sample_weights=None)
    return dataset.take_rows(collective.map(repeat_row_indices, repeats))


def _is_aggregated(distinct: DistinctRows, counts: np.ndarray) -> bool:
    """Return whether the table is a group-by of its cells and targets, with the group sizes `counts`."""
    n_rows = len(counts)
    equal_target_probability = _count_pairs(np.bincount(distinct.target_indices)) / _count_pairs(n_rows)
    expected_repeats = _count_pairs(distinct.cell_sizes) * equal_target_probability

    expanded = replace(distinct, counts=counts[distinct.first_rows])
    observed, expected = expanded.count_mixed_cells(expanded.cell_sizes > 1)
    if observed <= MAX_DISAGREEMENT_RATIO * expected:
        return False  # the expanded rows would be copies
    if expected_repeats >= _MIN_EXPECTED_REPEATS:
        return True
    mixed_fraction = expanded.cell_sizes[expanded.targets_per_cell > 1].sum() / counts.sum()
    return expected_repeats >= _MIN_EXPECTED_REPEATS_OF_MIXED_TABLE and mixed_fraction >= _MIN_MIXED_FRACTION


def _is_contingency_table(dataset: Dataset, matrix: Partitioned[FeatureMatrix], counts: np.ndarray) -> bool:
    """Return whether large counts of classes fill a grid of feature values. No cell need be mixed.

    A numeric target on such a grid is a mean or a rate, and its weight is an exposure.
    """
    if not dataset.task.has_class_codes or counts.mean() < MAX_MEAN_OCCURRENCES:
        return False
    collective = dataset.collective
    max_combinations = dataset.n_rows / _MIN_GRID_COVERAGE
    # Every feature has at least two values.
    if not 2 <= collective.reduce_max(get_feature_count, matrix)[0] <= math.log2(max_combinations):
        return False
    samples = collective.gather(sample_feature_values, matrix, collective.row_indices, dataset.n_rows)
    return math.prod(len(np.unique(values)) for values in np.concatenate(samples, axis=1)) <= max_combinations


def _count_pairs(set_sizes: np.ndarray | int) -> int:
    """Return the number of unordered pairs within sets of the given sizes."""
    return int(np.sum(set_sizes * (set_sizes - 1) // 2))


@partition_op
def count_non_integer_weights(weights: np.ndarray) -> int:
    return int(np.count_nonzero((weights != np.rint(weights)) | (weights > _MAX_COUNT)))


@partition_op
def divide_weights(weights: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    return weights / divisors


@partition_op
def repeat_row_indices(repeats: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(repeats)), repeats)
