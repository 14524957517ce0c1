"""Finding the features with which a high-cardinality categorical feature interacts.

The test is a two-way analysis of variance of the target, by category and by interval of the other feature,
which is called the context. It reads all rows of a sample of the categories.
"""

from typing import NamedTuple

import numpy as np

from bagboost.engine.binning.bin_mapper import MAX_SUBSET_CATEGORIES, BinMapper, bin_dense_features
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import Partitioned, partition_op
from bagboost.engine.parallel.exact_reductions import compute_grid_exponents, round_to_grid
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.features.target_encoding import compute_encoding_terms, sum_encoding_terms

MAX_ENCODINGS = 48  # one for each interval of each retained interaction

_MIN_CATEGORY_ROWS = 6
_SAMPLE_ROWS = 1 << 15
_MIN_SAMPLE_CATEGORIES = 16
_MAX_SAMPLE_CATEGORIES = 512
_N_COARSE_INTERVALS = 4
_N_BACKFITTING_STEPS = 6
_MIN_Z_SCORE = 6.0  # high, because there are many tests and targets are not normal
_MIN_GAIN = 0.005
_MIN_SMOOTHING = 0.01
_TINY = float(np.finfo(np.float32).tiny)


class CategoryInteraction(NamedTuple):
    """A categorical feature whose effect on one target depends on a context feature."""

    source: int
    target_index: int
    context: BinMapper
    bin_intervals: np.ndarray  # the interval index of each bin of `context`
    smoothing: float  # the variance within cells over the variance of the interaction, in units of weight
    gain: float  # the expected decrease in squared error on new rows, over that of the additive model

    @property
    def n_intervals(self) -> int:
        return int(self.bin_intervals.max()) + 1


class _CategorySample(NamedTuple):
    """One partition's rows of the sampled categories."""

    categories: np.ndarray  # each row's index among the sampled categories
    terms: np.ndarray  # [term, row], quantized
    bins: list[np.ndarray]  # of each feature


def find_category_interactions(
    dataset: BinnedDataset, targets: Partitioned[list[np.ndarray]], weights: Partitioned[np.ndarray]
) -> list[CategoryInteraction]:
    """Return the strongest significant interactions that need at most `MAX_ENCODINGS` features."""
    collective = dataset.collective
    terms = collective.map(compute_encoding_terms, weights, targets)
    exponents = compute_grid_exponents(collective, terms)
    candidates = []
    for source in np.flatnonzero(dataset.matrix.n_categories > MAX_SUBSET_CATEGORIES).tolist():
        candidates += _test_contexts(dataset, source, terms, exponents)
    retained: dict[tuple[int, int, int], CategoryInteraction] = {}
    n_encodings = 0
    for candidate in sorted(candidates, key=lambda interaction: -interaction.gain):
        key = (candidate.source, candidate.context.source, candidate.target_index)
        if key not in retained and n_encodings + candidate.n_intervals <= MAX_ENCODINGS:
            retained[key] = candidate
            n_encodings += candidate.n_intervals
    return list(retained.values())


def fit_additive_effects(weight_sums: np.ndarray, target_sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a category effect plus an interval effect to sums [..., category, interval], by backfitting."""
    category_weights = np.maximum(weight_sums.sum(axis=-1, keepdims=True), _TINY)
    interval_weights = np.maximum(weight_sums.sum(axis=-2, keepdims=True), _TINY)
    category_sums = target_sums.sum(axis=-1, keepdims=True)
    interval_sums = target_sums.sum(axis=-2, keepdims=True)
    category_effects = np.zeros_like(category_sums)
    for _ in range(_N_BACKFITTING_STEPS):
        explained_sums = (weight_sums * category_effects).sum(axis=-2, keepdims=True)
        interval_effects = (interval_sums - explained_sums) / interval_weights
        explained_sums = (weight_sums * interval_effects).sum(axis=-1, keepdims=True)
        category_effects = (category_sums - explained_sums) / category_weights
    return category_effects, interval_effects


def _test_contexts(
    dataset: BinnedDataset, source: int, terms: Partitioned[np.ndarray], exponents: np.ndarray
) -> list[CategoryInteraction]:
    """Return the significant interactions of the feature `source`, at every resolution of each context."""
    collective, matrix, n_categories = dataset.matrix
    counts = collective.reduce_sum(count_weighted_categories, matrix, source, terms)
    is_frequent = counts >= _MIN_CATEGORY_ROWS
    sampled_codes = _sample_categories(counts, np.flatnonzero(is_frequent))
    contexts = [bin_mapper for bin_mapper in dataset.bin_mappers if bin_mapper.source != source]
    if len(sampled_codes) < 2 or not contexts:
        return []
    frequent_fraction = counts[is_frequent].sum() / counts.sum()
    # With more intervals, most cells would be empty.
    max_intervals = int(np.clip(counts.sum() // n_categories[source], 2, MAX_SUBSET_CATEGORIES + 1))
    sample = collective.map(take_category_sample, matrix, source, sampled_codes, terms, exponents, contexts)
    n_targets = len(exponents) // 2
    *bin_counts, squared_sums = collective.reduce_sum(summarize_category_sample, sample, contexts)
    squared_sums = np.ldexp(squared_sums, exponents[-n_targets:])
    n_rows = int(bin_counts[0].sum())

    interactions = []
    for context_index, context in enumerate(contexts):
        for bin_intervals in _list_resolutions(context, bin_counts[context_index], max_intervals):
            sums = collective.reduce_sum(
                sum_sample_cells, sample, context_index, bin_intervals, len(sampled_codes)
            )
            weight_sums, *target_sums = np.ldexp(sums, exponents[: len(sums), None, None])
            for target_index in range(n_targets):
                smoothing, gain = _test_interaction(
                    weight_sums, target_sums[target_index], squared_sums[target_index], n_rows
                )
                gain *= frequent_fraction
                if gain > _MIN_GAIN:
                    interactions.append(
                        CategoryInteraction(source, target_index, context, bin_intervals, smoothing, gain)
                    )
    return interactions


def _sample_categories(counts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return a pseudorandom subset of `codes` with about `_SAMPLE_ROWS` rows."""
    codes = codes[np.argsort(hash_rows(0, len(codes)), kind="stable")]
    n_sampled = np.searchsorted(np.cumsum(counts[codes]), _SAMPLE_ROWS)
    return codes[: np.clip(n_sampled, _MIN_SAMPLE_CATEGORIES, _MAX_SAMPLE_CATEGORIES)]


def _list_resolutions(context: BinMapper, bin_counts: np.ndarray, max_intervals: int) -> list[np.ndarray]:
    """Return mappings from bin to interval: an interval per bin if there are few, and a coarse mapping."""
    is_occupied = bin_counts > 0
    n_occupied = np.count_nonzero(is_occupied)
    if n_occupied < 2:
        return []
    labelings = []
    if n_occupied <= max_intervals:
        labelings.append(np.arange(len(bin_counts)))
    elif context.edges is None:  # the least frequent categories share an interval
        ranks = np.argsort(np.argsort(-bin_counts, kind="stable"))
        labelings.append(np.minimum(ranks, max_intervals - 1))
    n_coarse = min(_N_COARSE_INTERVALS, max_intervals)
    if context.edges is not None and n_occupied > n_coarse:
        doubled_midpoints = 2 * np.cumsum(bin_counts) - bin_counts
        labelings.append(doubled_midpoints * n_coarse // (2 * bin_counts.sum()))
    resolutions = []
    for labels in labelings:
        occupied_labels = np.unique(labels[is_occupied])
        resolutions.append(np.searchsorted(occupied_labels[:-1], labels))
    return resolutions


def _test_interaction(
    weight_sums: np.ndarray, target_sums: np.ndarray, squared_sum: float, n_rows: int
) -> tuple[float, float]:
    """Return the smoothing and the gain from sums [category, interval]. An insignificant gain is 0."""
    n_cells = np.count_nonzero(weight_sums)
    interaction_dof = n_cells - sum(weight_sums.shape) + 1
    within_dof = n_rows - n_cells
    if interaction_dof <= 0 or within_dof <= 0:
        return 0.0, 0.0
    cell_means = target_sums / np.maximum(weight_sums, _TINY)
    category_effects, interval_effects = fit_additive_effects(weight_sums, target_sums)
    interaction_squares = (weight_sums * (cell_means - category_effects - interval_effects) ** 2).sum()
    within_squares = squared_sum - (cell_means * target_sums).sum()
    # The floor keeps rounding errors from being significant if the target has no noise.
    within_variance = max(within_squares, 1e-6 * squared_sum, _TINY) / within_dof
    f_statistic = interaction_squares / interaction_dof / within_variance
    if f_statistic < 1 + _MIN_Z_SCORE * np.sqrt(2 / interaction_dof + 2 / within_dof):
        return 0.0, 0.0
    excess_squares = interaction_squares - interaction_dof * within_variance
    smoothing = max(weight_sums.sum() / n_cells / (f_statistic - 1), _MIN_SMOOTHING)
    reliability = 1 - 1 / f_statistic
    return smoothing, reliability * excess_squares / (excess_squares + n_rows * within_variance)


@partition_op
def count_weighted_categories(matrix: FeatureMatrix, source: int, terms: np.ndarray) -> np.ndarray:
    """Count the rows of positive weight with each category code."""
    return np.bincount(matrix.get_column(source)[terms[0] > 0], minlength=matrix.n_categories[source] + 1)


@partition_op
def take_category_sample(
    matrix: FeatureMatrix,
    source: int,
    sampled_codes: np.ndarray,
    terms: np.ndarray,
    exponents: np.ndarray,
    contexts: list[BinMapper],
) -> _CategorySample:
    sample_indices = np.full(matrix.n_categories[source] + 1, -1)
    sample_indices[sampled_codes] = np.arange(len(sampled_codes))
    categories = sample_indices[matrix.get_column(source)]
    rows = np.flatnonzero((categories >= 0) & (terms[0] > 0))
    bins = [
        column[: len(rows)] for column in bin_dense_features(matrix.take_rows(rows), contexts, ThreadPool())
    ]
    return _CategorySample(categories[rows], round_to_grid(terms[:, rows], exponents), bins)


@partition_op
def summarize_category_sample(sample: _CategorySample, contexts: list[BinMapper]) -> tuple[np.ndarray, ...]:
    """Return the row count of each bin of each context, then the sums of the squared targets."""
    bin_counts = [
        np.bincount(bins, minlength=context.n_bins)
        for bins, context in zip(sample.bins, contexts, strict=True)
    ]
    n_targets = len(sample.terms) // 2
    return *bin_counts, sample.terms[-n_targets:].sum(axis=1).astype(np.int64)


@partition_op
def sum_sample_cells(
    sample: _CategorySample, context_index: int, bin_intervals: np.ndarray, n_categories: int
) -> np.ndarray:
    """Return the sums of the weights, then of each weighted target, as [term, category, interval]."""
    n_intervals = int(bin_intervals.max()) + 1
    cells = sample.categories * n_intervals + bin_intervals.take(sample.bins[context_index])
    n_linear_terms = 1 + len(sample.terms) // 2
    sums = sum_encoding_terms(sample.terms, cells, n_categories * n_intervals, n_linear_terms)
    return sums.reshape(n_linear_terms, n_categories, n_intervals)
