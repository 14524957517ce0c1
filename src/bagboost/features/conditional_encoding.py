"""Conditional target encoding: each category's mean target within one interval of a context feature.

In a node that lies within that interval, the encoding orders the categories by their mean target, so one
threshold is a split on a subset of any number of categories. It is cross-fitted like a target encoding, and
reads only the categorical column, so interaction constraints and Shapley values need no special case.
"""

from collections.abc import Sequence

import numpy as np

from bagboost.engine.binning.bin_mapper import BinMapper, bin_dense_features
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.features.category_interactions import CategoryInteraction, fit_additive_effects
from bagboost.features.target_encoding import EncodingBuilder, TargetEncodedDataset, sum_other_folds


def add_conditional_encodings(
    encoded: TargetEncodedDataset,
    interactions: Sequence[CategoryInteraction],
    targets: Partitioned[list[np.ndarray]],
    weights: Partitioned[np.ndarray],
) -> TargetEncodedDataset:
    """Return `encoded` with one more feature for each interval of each interaction."""
    if not interactions:
        return encoded
    collective, matrix, _ = encoded.table.matrix
    builder = EncodingBuilder(encoded, targets, weights)
    for interaction in interactions:
        index = builder.index_categories(interaction.source)
        cells = collective.map(
            compute_interval_cells, matrix, index.cells, interaction.context, interaction.bin_intervals
        )
        sums = builder.terms.sum_by_fold_and_category(cells, index.n_cells * interaction.n_intervals)
        sums = sums.reshape(*sums.shape[:2], -1, interaction.n_intervals)
        means = _compute_conditional_means(
            sum_other_folds(sums[0]),
            sum_other_folds(sums[1 + interaction.target_index]),
            interaction.smoothing,
        )
        for interval in range(interaction.n_intervals):
            builder.add_encoding(index, means[..., interval])
    return builder.build()


def _compute_conditional_means(
    weight_sums: np.ndarray, target_sums: np.ndarray, smoothing: float
) -> np.ndarray:
    """Return means [fold index, category, interval], each shrunk toward the additive model."""
    category_effects, interval_effects = fit_additive_effects(weight_sums, target_sums)
    category_weights = weight_sums.sum(axis=-1, keepdims=True)
    additive_means = interval_effects + category_effects * category_weights / (category_weights + smoothing)
    return (target_sums + smoothing * additive_means) / (weight_sums + smoothing)


@partition_op
def compute_interval_cells(
    matrix: FeatureMatrix, category_cells: np.ndarray, context: BinMapper, bin_intervals: np.ndarray
) -> np.ndarray:
    """Return each row's flat index in a [fold index, category, interval] table."""
    (bins,) = bin_dense_features(matrix, [context], ThreadPool())
    return category_cells * (bin_intervals.max() + 1) + bin_intervals.take(bins[: matrix.n_rows])
