"""Standardize regression targets, so that their unit never changes a model.

`y` has shape (n_outputs, n_rows). Values are halved before they are subtracted, which keeps the differences
of targets near the largest float finite.
"""

import numpy as np

from bagboost.engine.binning.bin_mapper import BINNING_SAMPLE_SIZE, select_sample_rows
from bagboost.engine.parallel.collective import Collective, Partitioned, get_item, get_length, partition_op
from bagboost.engine.parallel.exact_reductions import compute_exact_sums

_MAX_STANDARDIZED_TARGET = 1e15


@partition_op
def to_output_major(y: np.ndarray) -> np.ndarray:
    """Return class codes or targets with shape (n_outputs, n_rows), given rows on axis 0."""
    return y.reshape(len(y), -1).T


def compute_target_range(collective: Collective, y: Partitioned[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum of each output."""
    negated_minima, maxima = collective.reduce_max(get_target_extremes, y).reshape(2, -1)
    return -negated_minima, maxima


@partition_op
def get_target_extremes(y: np.ndarray) -> np.ndarray:
    return np.concatenate([-y.min(axis=1), y.max(axis=1)])


def compute_center_and_scale(
    collective: Collective, y: Partitioned[np.ndarray], with_centering: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each output's median (0 unless `with_centering`) and mean absolute deviation from it.

    Both are estimated on the binning sample.
    """
    sample = collective.map(
        select_sample_rows, collective.row_indices, collective.n_rows, BINNING_SAMPLE_SIZE
    )
    sampled_y = collective.map(take_target_rows, y, sample)
    minima, maxima = compute_target_range(collective, y)
    n_sampled = collective.reduce_sum(get_length, collective.map(get_item, sampled_y, 0))
    center = np.zeros(len(minima))
    if with_centering:
        median_rank = (n_sampled - 1) // 2
        for output in range(len(center)):
            values = collective.map(get_item, sampled_y, output)
            center[output] = collective.select_order_statistics(values, [median_rank])[0]
    half_max_deviation = np.maximum(maxima / 2 - center / 2, center / 2 - minima / 2)
    half_max_deviation[half_max_deviation == 0] = 1
    deviations = collective.map(compute_scaled_distances, sampled_y, center, half_max_deviation)
    mean_deviation = compute_exact_sums(collective, deviations) / n_sampled
    return center, np.clip(2 * mean_deviation, 2 / collective.n_rows, 1) * half_max_deviation


@partition_op
def take_target_rows(y: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    return y[:, rows]


@partition_op
def compute_scaled_distances(y: np.ndarray, center: np.ndarray, half_max_deviation: np.ndarray) -> np.ndarray:
    """Return each target's distance from `center`, as a fraction of the largest distance."""
    return np.abs((y / 2 - center[:, None] / 2) / half_max_deviation[:, None])


@partition_op
def standardize_targets(y: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return `(y - center) / scale`. Extra entries, one per further quantile of one target, are ignored."""
    n_outputs = len(y)
    with np.errstate(over="ignore"):
        standardized = (y / 2 - center[:n_outputs, None] / 2) / scale[:n_outputs, None] * 2
        return np.clip(standardized, -_MAX_STANDARDIZED_TARGET, _MAX_STANDARDIZED_TARGET)
