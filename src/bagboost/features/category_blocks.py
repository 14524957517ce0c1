"""Subset splits for a high-cardinality feature: its most frequent categories, in blocks that fit a mask."""

from collections.abc import Sequence

import numpy as np

from bagboost.engine.binning.bin_mapper import MAX_SUBSET_CATEGORIES, BinMapper, count_categories
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.derived_features import DerivedFeature
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import make_list, partition_op
from bagboost.features.category_interactions import CategoryInteraction
from bagboost.features.target_encoding import look_up_encoded_bins

_MIN_CATEGORY_ROWS = 50  # subsets of rarer categories fit mostly noise
_MAX_BLOCKS = 4
# With a larger gain, conditional encodings fit all categories at once. A split on a block would then only
# slow convergence: it leaves residuals that are no longer a function of those encodings.
_MAX_INTERACTION_GAIN = 0.8


def add_category_blocks(dataset: BinnedDataset, interactions: Sequence[CategoryInteraction]) -> BinnedDataset:
    """Return `dataset` with a categorical feature for each block. Bin 0 holds all other categories."""
    collective, matrix, n_categories = dataset.matrix
    bin_mappers = []
    binned_columns = []
    for source in np.flatnonzero(n_categories > MAX_SUBSET_CATEGORIES).tolist():
        gains = [interaction.gain for interaction in interactions if interaction.source == source]
        if max(gains, default=0) > _MAX_INTERACTION_GAIN:
            continue
        counts, _ = collective.reduce_sum(count_categories, matrix, source, slice(0))
        for block in _divide_into_blocks(counts):
            code_bins = np.zeros(len(counts), np.uint8)
            code_bins[block] = 1 + np.arange(len(block))
            bin_mappers.append(
                BinMapper(DerivedFeature(source, code_bins.astype(np.float64)), len(block) + 1, None)
            )
            binned_columns.append(collective.map(look_up_block_bins, matrix, source, code_bins))
    return dataset.append_features(bin_mappers, collective.map(make_list, *binned_columns))


def _divide_into_blocks(counts: np.ndarray) -> list[np.ndarray]:
    """Return the codes of each block, from the row count of each code."""
    codes = 1 + np.argsort(-counts[1:], kind="stable")[: _MAX_BLOCKS * MAX_SUBSET_CATEGORIES]
    codes = codes[counts[codes] >= _MIN_CATEGORY_ROWS]
    if not len(codes):
        return []
    return np.array_split(codes, -(-len(codes) // MAX_SUBSET_CATEGORIES))


@partition_op
def look_up_block_bins(matrix: FeatureMatrix, source: int, code_bins: np.ndarray) -> np.ndarray:
    return look_up_encoded_bins(matrix.get_column(source), code_bins)
