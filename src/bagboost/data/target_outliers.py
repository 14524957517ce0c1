"""Find corrupt targets: extremes that neither the tail of the other targets nor a column accounts for.

Boosting would spread the residual of such a row through its leaves to all other rows.
"""

import math
import warnings
from itertools import chain

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import (
    Partitioned,
    PartitionedMatrix,
    get_item,
    get_length,
    partition_op,
)
from bagboost.exceptions import WildTargetWarning, find_stack_level

_MAX_OUTLIERS_PER_TAIL = 5
_MIN_ROWS_PER_OUTLIER = 10
# Ratios of an outlier's distance from the median to the largest distance of the other targets.
_MIN_SINGLE_RATIO = 20
_MIN_REPEATED_RATIO = 1000  # several similar extremes are more likely a rare kind of row
_MAX_TAIL_RATIO = 1e5  # no tail is heavy enough to account for this

_TAIL_SIZE = 20  # the targets from which the tail index is estimated
_TAIL_SIGNIFICANCE = 1e-4
_COLUMN_SIGNIFICANCE = 1e-3
_FEATURE_BATCH_SIZE = 1 << 22  # values


def find_target_inliers(
    dataset: Dataset[PartitionedMatrix], y: Partitioned[np.ndarray], n_targets: int
) -> Partitioned[np.ndarray] | None:
    """Return the mask of the rows without a corrupt target in `y[target, row]`, and warn about the others.

    The result is None if no target is corrupt.
    """
    collective = dataset.collective
    if collective.n_rows < _MIN_ROWS_PER_OUTLIER:
        return None
    is_inlier = None

    for target in range(n_targets):
        values = collective.map(get_item, y, target)
        median, bounds = _find_inlier_bounds(dataset, values)
        tested_values = values
        if np.isfinite(bounds).any() and dataset.weights is not None:
            # A rate over a tiny exposure is extreme, but its contribution to the total is not.
            median_weight = collective.select_order_statistics(dataset.weights, [collective.n_rows // 2])[0]
            tested_values = collective.map(shrink_by_weight, values, median, dataset.weights, median_weight)
            _, bounds = _find_inlier_bounds(dataset, tested_values)
        if np.isfinite(bounds).any():
            _warn_outliers(dataset, values, collective.map(mask_inliers, tested_values, *bounds, None))
            is_inlier = collective.map(mask_inliers, tested_values, *bounds, is_inlier)
    return is_inlier


def _find_inlier_bounds(
    dataset: Dataset[PartitionedMatrix], values: Partitioned[np.ndarray]
) -> tuple[float, list[float]]:
    """Return the median, and the least and the greatest inlier; infinite for a tail without outliers."""
    collective = dataset.collective
    n_rows = collective.n_rows
    max_outliers = min(_MAX_OUTLIERS_PER_TAIL, n_rows // _MIN_ROWS_PER_OUTLIER)
    tail_ranks = np.arange(min(_MAX_OUTLIERS_PER_TAIL + _TAIL_SIZE, n_rows // 3))
    statistics = collective.select_order_statistics(
        values, [*tail_ranks, *(n_rows - 1 - tail_ranks), (n_rows - 1) // 2]
    )
    median = statistics[-1]
    tails = statistics[:-1].reshape(2, -1)
    distances = np.abs(tails / 2 - median / 2)  # halving avoids overflow

    bounds = [-math.inf, math.inf]
    for side in range(2):
        n_outliers = 0
        for n_extremes in range(1, max_outliers + 1):
            # Constant inliers have no spread, so use their magnitude. Among zeros, no value is an outlier.
            spread = max(distances[side, n_extremes], distances[1 - side, max_outliers]) or abs(median) / 2
            if spread == 0 or distances[side, n_extremes - 1] / _MIN_SINGLE_RATIO <= spread:
                continue
            log_ratio = math.log(distances[side, n_extremes - 1]) - math.log(spread)
            if log_ratio <= _compute_max_tail_gap(distances[side, n_extremes:], is_zero_inflated=median == 0):
                continue
            if n_extremes > n_outliers + 1:
                if log_ratio <= math.log(_MIN_REPEATED_RATIO):
                    continue
                limits = sorted(tails[side, [n_outliers, n_extremes - 1]])
                is_extreme = collective.map(mask_inliers, values, *limits, None)
                if _is_explained_by_column(dataset.X, is_extreme, n_extremes - n_outliers):
                    break
            n_outliers = n_extremes
            bounds[side] = tails[side, n_outliers]
    return median, bounds


def _compute_max_tail_gap(distances: np.ndarray, is_zero_inflated: bool) -> float:
    """Return the largest plausible log ratio of a further extreme to the first of descending `distances`.

    In a Pareto tail that log ratio is exponentially distributed. Its mean is estimated as by Hill (1975).
    """
    log_distances = np.log(distances[distances > 0])
    n_spacings = len(log_distances) - 1
    if n_spacings < 1:
        return math.log(_MAX_TAIL_RATIO) if is_zero_inflated and len(log_distances) else 0.0
    tail_index = (log_distances[:-1] - log_distances[-1]).mean()
    critical_value = n_spacings * (_TAIL_SIGNIFICANCE ** (-1 / n_spacings) - 1)  # of an F distribution
    return min(tail_index * critical_value, math.log(_MAX_TAIL_RATIO))


def _is_explained_by_column(
    matrix: PartitionedMatrix, is_extreme: Partitioned[np.ndarray], n_extremes: int
) -> bool:
    """Return whether the extreme rows span so few rows of some feature that chance does not explain it."""
    collective = matrix.collective
    if collective.is_private or not matrix.n_features:  # the ranges would reveal the features of single rows
        return False
    extremes = np.concatenate(collective.gather(get_masked_features, matrix.handle, is_extreme), axis=1)
    counts = collective.reduce_sum(
        count_rows_in_ranges, matrix.handle, extremes.min(axis=1), extremes.max(axis=1)
    )
    fraction = counts.min() / collective.n_rows
    p_value = matrix.n_features * n_extremes * fraction ** (n_extremes - 1)
    return bool(counts.min() == n_extremes or p_value < _COLUMN_SIGNIFICANCE)


def _warn_outliers(
    dataset: Dataset[PartitionedMatrix], values: Partitioned[np.ndarray], is_inlier: Partitioned[np.ndarray]
) -> None:
    collective = dataset.collective
    if collective.is_private:
        outliers = collective.map(select_outliers, values, is_inlier)
        ranks = np.arange(collective.reduce_sum(get_length, outliers))
        description = ", ".join(f"{value:g}" for value in collective.select_order_statistics(outliers, ranks))
    else:
        row_indices = collective.row_indices if dataset.source_indices is None else dataset.source_indices
        descriptions = collective.gather(describe_outliers, values, is_inlier, row_indices)
        description = ", ".join(chain(*descriptions)) + " (counting from 0)"
    warnings.warn(
        f"The target has {description}, far beyond the tail of all other targets. Such a row is isolated: it "
        "affects no prediction and is not part of the predicted total, but held-out scores include it. "
        "Correct it if it is a mistake, or fit the target's logarithm if it is not.",
        WildTargetWarning,
        stacklevel=find_stack_level(),
    )


def _to_ordered_features(matrix: FeatureMatrix, features: np.ndarray) -> np.ndarray:
    """Return the values as [feature, row], with missing values as infinity."""
    values = matrix.to_dense(features)
    return np.where(np.isnan(values), np.inf, values)


@partition_op
def shrink_by_weight(
    values: np.ndarray, median: float, weights: np.ndarray, full_weight: float
) -> np.ndarray:
    """Move each value whose weight is below `full_weight` proportionally towards `median`."""
    fractions = np.minimum(weights, full_weight) / full_weight
    return values * fractions + median * (1 - fractions)


@partition_op
def mask_inliers(values: np.ndarray, lower: float, upper: float, mask: np.ndarray | None) -> np.ndarray:
    """Return the mask of the values from `lower` to `upper`, among those in `mask`."""
    is_within = (values >= lower) & (values <= upper)
    return is_within if mask is None else is_within & mask


@partition_op
def fill_outliers(y: np.ndarray, is_inlier: np.ndarray, placeholders: np.ndarray) -> np.ndarray:
    return np.where(is_inlier, y, placeholders[:, None])


@partition_op
def select_outliers(values: np.ndarray, is_inlier: np.ndarray) -> np.ndarray:
    return values[~is_inlier]


@partition_op
def get_masked_features(matrix: FeatureMatrix, mask: np.ndarray) -> np.ndarray:
    if not mask.any():
        return np.empty((matrix.n_features, 0))
    return _to_ordered_features(matrix.take_rows(np.flatnonzero(mask)), np.arange(matrix.n_features))


@partition_op
def count_rows_in_ranges(matrix: FeatureMatrix, minima: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Return, for each feature, the number of rows from its entry in `minima` to that in `maxima`."""
    n_batches = min(matrix.n_features, 1 + matrix.n_rows * matrix.n_features // _FEATURE_BATCH_SIZE)
    counts = []
    for features in np.array_split(np.arange(matrix.n_features), n_batches):
        values = _to_ordered_features(matrix, features)
        counts.append(((values >= minima[features, None]) & (values <= maxima[features, None])).sum(axis=1))
    return np.concatenate(counts)


@partition_op
def describe_outliers(
    values: np.ndarray, is_inlier: np.ndarray, row_indices: range | np.ndarray
) -> list[str]:
    return [f"{values[index]:g} in row {row_indices[index]}" for index in np.flatnonzero(~is_inlier)]
