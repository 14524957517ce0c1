"""Linear combinations of features, which let axis-aligned trees make oblique splits.

There are three kinds of projection of the standardized features: the predictions of a ridge model, sums and
differences of the most important features, and random directions in small whitened groups of features.

They are fitted to a sample of the booster's training rows. Only each column's sorted values and one matrix
of cross products leave a partition, never complete rows.

A term (`TERM`) is one input of a projection: a standardized numeric feature, or a lookup table that gives
each category of a categorical feature a value.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bagboost.engine.binning.bin_mapper import MAX_SUBSET_CATEGORIES, bin_dense_features, fit_derived_bins
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.matrix.derived_features import (
    OBLIQUE_SOURCE,
    TERM,
    TERM_CLIP_LIMIT,
    DerivedFeature,
    DerivedFeatures,
)
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import ObliqueEvaluator
from bagboost.engine.numeric.random import hash_rows
from bagboost.engine.parallel.collective import Collective, Partitioned, count_nonzero, partition_op
from bagboost.engine.parallel.thread_pool import ThreadPool

_SAMPLE_SIZE = 8192
_MAX_NUMERIC_FEATURES = 64
_MAX_BINS = 96
_HASH_TO_UNIT_INTERVAL = 2.0**-32
# Design values are rounded to multiples of 1 / _DESIGN_SCALE, so that their cross products sum exactly.
_DESIGN_SCALE = 256
_WEIGHT_RESOLUTION = 1024
_ONE_HOT_VALUE = 2.0  # gives a balanced indicator unit variance
_MIN_DEVIATION = 1e-302  # its reciprocal is finite
_OUTLIER_FACTOR = 10  # times the 90th percentile of a feature's absolute deviations

_MIN_RIDGE_COLUMNS = 20
_MAX_RIDGE_COLUMNS = 256
_ROWS_PER_RIDGE_COLUMN = 20
_RIDGE_PENALTIES = np.logspace(-1, 4, 11)
_MIN_RIDGE_COEFFICIENT = 1e-9

# A feature with few distinct values gains little from a projection, and is rarely selected.
_MAX_DISCRETE_VALUES = 4
_DISCRETE_PRIORITY_FACTOR = 0.01
_MIN_IMPORTANCE = 1e-6
_PRIORITY_EXPONENT = 0.75  # flattens the sampling distribution of random projections
_MAX_RANDOM_PROJECTIONS_PER_TERM = 3
_MIN_GROUP_SIZE = 2
_MAX_GROUP_SIZE = 4
_WHITENING_PENALTY = 0.01


@dataclass(frozen=True)
class ObliqueParams:
    """The number of projections to add, besides one ridge projection per target."""

    n_paired: int  # the most important features, to add and subtract in pairs
    n_random: int  # random directions


class ObliqueSample(NamedTuple):
    """The sampled rows of one partition."""

    matrix: FeatureMatrix
    y: np.ndarray  # [target, row]
    weights: np.ndarray


class _DesignStatistics(NamedTuple):
    """Weighted moments of the design columns: numeric terms, then one-hot categories, then targets."""

    numeric_terms: np.ndarray
    is_continuous: np.ndarray  # by numeric term
    lookup_terms: np.ndarray
    means: np.ndarray
    scatter: np.ndarray  # cross products about the means
    total_weight: float
    n_rows: int


def add_oblique_features(
    dataset: BinnedDataset,
    params: ObliqueParams,
    feature_importances: np.ndarray,
    targets: Partitioned[list[np.ndarray]],
    weights: Partitioned[np.ndarray],
    seed: int,
    thread_pool: ThreadPool,
) -> BinnedDataset:
    """Return `dataset` with projections as additional features.

    Rows of weight 0 and features of negative importance do not influence them.
    """
    collective, matrix, n_categories = dataset.matrix
    sample_fraction = _SAMPLE_SIZE / collective.reduce_sum(count_nonzero, weights)
    sample = collective.map(
        draw_oblique_sample, matrix, targets, weights, collective.row_indices, sample_fraction, seed
    )
    statistics = _compute_design_statistics(collective, sample, n_categories, feature_importances)
    projections = _fit_ridge_projections(statistics)
    terms = statistics.numeric_terms
    if len(terms) > 1:
        priority_factors = np.where(statistics.is_continuous, 1, _DISCRETE_PRIORITY_FACTOR)
        priorities = (feature_importances[terms["source"]] + _MIN_IMPORTANCE) * priority_factors
        paired_terms = terms[np.argsort(-priorities, kind="stable")[: params.n_paired]]
        projections += _make_pairwise_projections(paired_terms)
        projections += _draw_whitened_projections(statistics, priorities, params.n_random, seed)
    if not projections:
        return dataset
    projected_sample = collective.gather_values(project_sample, sample, projections)
    bin_mappers = [
        fit_derived_bins(projection, values, min(dataset.max_bins, _MAX_BINS))
        for projection, values in zip(projections, projected_sample, strict=True)
    ]
    return dataset.append_features(
        bin_mappers, collective.map(bin_dense_features, matrix, bin_mappers, thread_pool)
    )


# The design matrix and its moments


def _compute_design_statistics(
    collective: Collective,
    sample: Partitioned[ObliqueSample],
    n_categories: np.ndarray,
    feature_importances: np.ndarray,
) -> _DesignStatistics:
    """Select terms in order of importance, and return their moments over the sample."""
    features = np.argsort(-feature_importances, kind="stable")
    features = features[feature_importances[features] >= 0]
    numeric_features = features[n_categories[features] == 0][:_MAX_NUMERIC_FEATURES]
    is_usable_categorical = (
        (n_categories > 0) & (n_categories <= MAX_SUBSET_CATEGORIES) & (feature_importances > 0)
    )
    categorical_features = features[is_usable_categorical[features]]

    sorted_values = np.sort(collective.gather_values(get_oblique_sample_values, sample, numeric_features))
    sorted_features = sorted_values[: len(numeric_features)]
    sorted_targets = sorted_values[len(numeric_features) : -1]
    mean_weight = float(sorted_values[-1].mean())
    n_rows = sorted_values.shape[1]

    numeric_terms, is_continuous = _fit_numeric_terms(numeric_features, sorted_features)
    lookup_terms = _make_lookup_terms(
        categorical_features,
        n_categories[categorical_features] + 1,
        _compute_ridge_capacity(n_rows) - len(numeric_terms),
    )
    target_scales = _compute_target_scales(sorted_targets)
    quantized_products = collective.reduce_sum(
        sum_cross_products, sample, numeric_terms, lookup_terms, target_scales, mean_weight
    )
    products = quantized_products / float(_DESIGN_SCALE**2)
    total_weight = products[-1, -1]  # the last design column is the constant 1
    means = products[-1, :-1] / total_weight
    scatter = products[:-1, :-1] - np.outer(means, means) * total_weight
    return _DesignStatistics(numeric_terms, is_continuous, lookup_terms, means, scatter, total_weight, n_rows)


def _compute_ridge_capacity(n_rows: int) -> int:
    """Return the maximum number of design columns of the ridge model."""
    return min(_MAX_RIDGE_COLUMNS, max(n_rows // _ROWS_PER_RIDGE_COLUMN, _MIN_RIDGE_COLUMNS))


def _fit_numeric_terms(features: np.ndarray, sorted_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a term for each feature that is not constant, and whether each term has many distinct values."""
    scalings = [_fit_center_and_scale(values) for values in sorted_values]
    varies = np.array([scaling is not None for scaling in scalings], bool)
    terms = np.zeros(np.count_nonzero(varies), TERM)
    terms["center"] = [center for center, _ in filter(None, scalings)]
    terms["scale"] = [scale for _, scale in filter(None, scalings)]
    terms["source"] = features[varies]
    terms["weight"] = 1
    quantized_values = np.sort(_quantize_design(_evaluate_terms(terms, sorted_values[varies])))
    n_distinct_values = 1 + np.count_nonzero(np.diff(quantized_values), axis=1)
    return terms, n_distinct_values > _MAX_DISCRETE_VALUES


def _fit_center_and_scale(sorted_values: np.ndarray) -> tuple[float, float] | None:
    """Return the median and the reciprocal of the clipped RMS deviation from it; None for a constant."""
    finite_values = sorted_values[np.isfinite(sorted_values)]
    if not len(finite_values):
        return None
    center = finite_values[len(finite_values) // 2] + 0.0  # turns -0.0 into 0.0, which sort as equal
    half_deviations = finite_values / 2 - center / 2  # halving keeps the difference finite
    bound = np.abs(half_deviations).max()
    if bound <= _MIN_DEVIATION:
        return None
    # Clipping keeps a few outliers from dominating the scale.
    magnitudes = np.sort(np.abs(half_deviations[half_deviations != 0]))
    outlier_bound = _OUTLIER_FACTOR * float(magnitudes[(len(magnitudes) - 1) * 9 // 10])
    if outlier_bound > _MIN_DEVIATION:
        bound = min(bound, outlier_bound)
    relative_deviation = np.sqrt(np.mean(np.square(np.clip(half_deviations, -bound, bound) / bound)))
    return center, 0.5 / bound / relative_deviation


def _make_lookup_terms(features: np.ndarray, table_sizes: np.ndarray, capacity: int) -> np.ndarray:
    """Return terms for the first categorical `features` whose tables together fit in `capacity` entries."""
    table_sizes = table_sizes[np.cumsum(table_sizes) <= capacity]
    terms = np.zeros(len(table_sizes), TERM)
    terms["source"] = features[: len(table_sizes)]
    terms["start"] = np.cumsum(table_sizes) - table_sizes
    terms["size"] = table_sizes
    terms["scale"] = 1
    terms["weight"] = 1
    return terms


def _compute_target_scales(sorted_targets: np.ndarray) -> np.ndarray:
    """Return [3, target, 1]: the largest magnitude, and relative to it the mean and standard deviation.

    All three are 0 for a constant target.
    """
    magnitudes = np.abs(sorted_targets).max(axis=1, keepdims=True)
    relative = sorted_targets / np.where(magnitudes > 0, magnitudes, 1)
    scales = np.array([magnitudes, relative.mean(axis=1, keepdims=True), relative.std(axis=1, keepdims=True)])
    varies = sorted_targets[:, :1] < sorted_targets[:, -1:]
    return np.where(varies, scales, 0.0)


def _evaluate_terms(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the numeric `terms` evaluated on `values` [term, row], with 0 for NaN."""
    with np.errstate(over="ignore"):
        scaled = (values / 2 - terms["center"][:, None] / 2) * terms["scale"][:, None] * 2
    return np.nan_to_num(np.clip(scaled, -TERM_CLIP_LIMIT, TERM_CLIP_LIMIT))


def _quantize_design(values: np.ndarray) -> np.ndarray:
    return np.rint(values * _DESIGN_SCALE)


# The three kinds of projection


def _fit_ridge_projections(statistics: _DesignStatistics) -> list[DerivedFeature]:
    """Return the predictions of a ridge model for each target that varies."""
    n_numeric = len(statistics.numeric_terms)
    lookup_terms = statistics.lookup_terms
    numeric_terms = statistics.numeric_terms[: _compute_ridge_capacity(statistics.n_rows)]
    first_target = n_numeric + int(lookup_terms["size"].sum())
    has_targets = first_target < len(statistics.scatter)
    if len(numeric_terms) + len(lookup_terms) < 2 or not has_targets:
        return []
    columns = np.r_[: len(numeric_terms), n_numeric:first_target]
    coefficients = _solve_ridge(statistics.scatter, columns, first_target, statistics.n_rows)

    table_ends = np.cumsum(lookup_terms["size"])
    category_frequencies = np.split(statistics.means[n_numeric:first_target] / _ONE_HOT_VALUE, table_ends)
    projections = []
    for target_coefficients in coefficients[np.abs(coefficients).max(axis=1) > _MIN_RIDGE_COEFFICIENT]:
        numeric_weights, category_weights = np.split(
            _round_weights(target_coefficients), [len(numeric_terms)]
        )
        terms = np.concatenate([numeric_terms, lookup_terms])
        terms["weight"][: len(numeric_terms)] = numeric_weights
        # Each table is centered, so that its term is a row's deviation from the average row.
        tables = np.split(_ONE_HOT_VALUE * category_weights, table_ends)
        centered_tables = [
            table - (table * frequencies).sum()
            for table, frequencies in zip(tables, category_frequencies, strict=True)
        ]
        projections.append(DerivedFeature(OBLIQUE_SOURCE, np.concatenate(centered_tables), terms))
    return projections


def _solve_ridge(scatter: np.ndarray, columns: np.ndarray, first_target: int, n_rows: int) -> np.ndarray:
    """Return coefficients [target, column], with the penalty chosen by generalized cross-validation."""
    eigenvalues, eigenvectors = np.linalg.eigh(scatter[np.ix_(columns, columns)])
    covariances = eigenvectors.T @ scatter[columns, first_target:]  # [eigenvector, target]
    penalties = _RIDGE_PENALTIES[:, None]
    inverses = 1 / (np.maximum(eigenvalues, 0) + penalties)  # [penalty, eigenvector]
    explained_squares = (np.square(covariances).sum(axis=1) * inverses * (1 + penalties * inverses)).sum(
        axis=1
    )
    residual_squares = scatter.diagonal()[first_target:].sum() - explained_squares
    residual_degrees_of_freedom = np.maximum(n_rows - (eigenvalues * inverses).sum(axis=1), 1)
    best_index = np.argmin(residual_squares / residual_degrees_of_freedom**2)
    return (eigenvectors @ (covariances * inverses[best_index][:, None])).T


def _make_pairwise_projections(terms: np.ndarray) -> list[DerivedFeature]:
    """Return the sum and the difference of each pair of `terms`."""
    return [
        _make_projection(terms[list(pair)], np.array([1.0, sign]))
        for pair in combinations(range(len(terms)), 2)
        for sign in (1, -1)
    ]


def _draw_whitened_projections(
    statistics: _DesignStatistics, priorities: np.ndarray, n_projections: int, seed: int
) -> list[DerivedFeature]:
    """Return random directions in small groups of numeric terms, drawn by their `priorities`.

    Whitening favors the directions in which correlated features differ, which axis-aligned splits fit worst.
    """
    rng = np.random.default_rng(seed)
    terms = statistics.numeric_terms
    covariance = statistics.scatter / statistics.total_weight
    rates = priorities**_PRIORITY_EXPONENT
    projections = []
    for _ in range(min(n_projections, _MAX_RANDOM_PROJECTIONS_PER_TERM * len(terms))):
        # The smallest exponential variates are a weighted sample without replacement.
        order = np.argsort(rng.exponential(size=len(terms)) / rates)
        group = order[: rng.integers(_MIN_GROUP_SIZE, _MAX_GROUP_SIZE + 1)]
        eigenvalues, eigenvectors = np.linalg.eigh(covariance[np.ix_(group, group)])
        whitening = eigenvectors / np.sqrt(eigenvalues + _WHITENING_PENALTY) @ eigenvectors.T
        projections.append(_make_projection(terms[group], whitening @ rng.normal(size=len(group))))
    return projections


def _make_projection(terms: np.ndarray, weights: np.ndarray) -> DerivedFeature:
    terms = terms.copy()
    terms["weight"] = _round_weights(weights)
    return DerivedFeature(OBLIQUE_SOURCE, terms=terms)


def _round_weights(weights: np.ndarray) -> np.ndarray:
    """Scale to a largest magnitude of 1, and round away the bits that differ between LAPACK libraries."""
    return np.rint(weights / np.abs(weights).max() * _WEIGHT_RESOLUTION) / _WEIGHT_RESOLUTION


# Operations on one partition


@partition_op
def draw_oblique_sample(
    matrix: FeatureMatrix,
    targets: list[np.ndarray],
    weights: np.ndarray,
    row_indices: range,
    sample_fraction: float,
    seed: int,
) -> ObliqueSample:
    uniforms = hash_rows(seed, len(row_indices), row_indices.start) * _HASH_TO_UNIT_INTERVAL
    rows = np.flatnonzero((weights > 0) & (uniforms < sample_fraction))
    y = np.array([target[rows] for target in targets], np.float64)
    return ObliqueSample(matrix.take_rows(rows), y, weights[rows].astype(np.float64))


@partition_op
def get_oblique_sample_values(sample: ObliqueSample, features: np.ndarray) -> np.ndarray:
    """Return [column, row]: `features`, then the targets, then the weights."""
    return np.vstack([sample.matrix.to_dense(features), sample.y, sample.weights])


@partition_op
def sum_cross_products(
    sample: ObliqueSample,
    numeric_terms: np.ndarray,
    lookup_terms: np.ndarray,
    target_scales: np.ndarray,
    mean_weight: float,
) -> np.ndarray:
    """Return the weighted cross products of the design columns, times `_DESIGN_SCALE ** 2`.

    The columns are the numeric terms, the one-hot categories, the targets that vary, and the constant 1.
    """
    magnitudes, means, deviations = target_scales
    varies = deviations[:, 0] > 0
    blocks = [_evaluate_terms(numeric_terms, sample.matrix.to_dense(numeric_terms["source"]))]
    for term in lookup_terms:
        is_category = np.arange(term["size"])[:, None] == sample.matrix.get_column(term["source"])
        blocks.append(np.where(is_category, _ONE_HOT_VALUE, 0.0))
    blocks.append((sample.y[varies] / magnitudes[varies] - means[varies]) / deviations[varies])
    blocks.append(np.ones(len(sample.weights)))
    design = _quantize_design(np.vstack(blocks) * np.sqrt(sample.weights / mean_weight))
    return (design @ design.T).astype(np.int64)


@partition_op
def project_sample(sample: ObliqueSample, projections: list[DerivedFeature]) -> np.ndarray:
    """Return the values [projection, row] of the sampled rows."""
    return ObliqueEvaluator(DerivedFeatures.from_features(projections)).compute_projections(sample.matrix)
