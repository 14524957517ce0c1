"""Normalize and clip sample weights, so that their unit never changes a model.

`rows` is a row count, or the collective whose partitions hold every per-row argument and result.
"""

import numpy as np

from bagboost.engine.binning.bin_mapper import BINNING_SAMPLE_SIZE, select_sample_rows
from bagboost.engine.numeric.exact_accumulator import MAX_TRIMMED_ROWS
from bagboost.engine.parallel.collective import (
    Collective,
    Partitioned,
    compute_maximum,
    count_codes,
    get_item,
    partition_op,
)

# Normalized weights stay positive and finite in float32.
_MIN_NORMALIZED_WEIGHT = 1e-12
_MAX_NORMALIZED_WEIGHT = 1e18
_MAX_WEIGHT_RATIO = 30


def normalize_weights(
    weights: Partitioned[np.ndarray] | None,
    rows: int | Collective,
    classes: Partitioned[np.ndarray] | None = None,
) -> Partitioned[np.ndarray]:
    """Divide `weights` by their first decile, so that regularization counts a low-weight row as one row.

    With the class codes `classes`, the divisor is the mean over rows of the decile of the row's class, so a
    class that was down-weighted on purpose stays down-weighted. The result is float32.
    """
    collective = Collective.from_rows(rows)
    if weights is None:
        return collective.map(make_unit_weights, collective.row_indices)
    sample = collective.map(
        select_sample_rows, collective.row_indices, collective.n_rows, BINNING_SAMPLE_SIZE
    )
    sampled_weights = collective.map(get_item, weights, sample)
    strata = collective.map(get_sampled_strata, classes, collective.row_indices, sample)
    n_strata = int(collective.reduce_max(compute_maximum, strata)[0]) + 1
    stratum_sizes = collective.reduce_sum(count_codes, strata, n_strata)
    divisor = 0.0
    for stratum in np.flatnonzero(stratum_sizes).tolist():
        stratum_weights = collective.map(select_stratum, sampled_weights, strata, stratum)
        decile_rank = (stratum_sizes[stratum] + 8) // 10  # ceil((size - 1) / 10)
        decile = collective.select_order_statistics(stratum_weights, [decile_rank])[0]
        divisor += decile * (stratum_sizes[stratum] / stratum_sizes.sum())
    return collective.map(scale_weights, weights, divisor)


@partition_op
def make_unit_weights(rows: range) -> np.ndarray:
    return np.broadcast_to(np.float32(1), len(rows))


@partition_op
def get_sampled_strata(classes: np.ndarray | None, rows: range, sample: np.ndarray | slice) -> np.ndarray:
    strata = np.zeros(len(rows), np.int8) if classes is None else classes
    return strata[sample]


@partition_op
def select_stratum(values: np.ndarray, strata: np.ndarray, stratum: int) -> np.ndarray:
    return values[strata == stratum]


@partition_op
def scale_weights(weights: np.ndarray, divisor: float) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        scaled = weights / np.float64(divisor)
        return np.clip(scaled, _MIN_NORMALIZED_WEIGHT, _MAX_NORMALIZED_WEIGHT).astype(np.float32)


def clip_weights(weights: Partitioned[np.ndarray], rows: int | Collective) -> Partitioned[np.ndarray]:
    """Cap normalized weights, so that a few rows cannot dominate init_score, encodings or early stopping.

    The cap is a multiple of the largest weight that is not among the `MAX_TRIMMED_ROWS` largest.
    """
    collective = Collective.from_rows(rows)
    if collective.n_rows <= 4 * MAX_TRIMMED_ROWS:
        return weights
    if collective.reduce_max(compute_maximum, weights)[0] <= _MAX_WEIGHT_RATIO:
        return weights
    rank = collective.n_rows - MAX_TRIMMED_ROWS - 1
    reference_weight = float(collective.select_order_statistics(weights, [rank])[0])
    return collective.map(clip_to_maximum, weights, _MAX_WEIGHT_RATIO * reference_weight)


@partition_op
def clip_to_maximum(weights: np.ndarray, max_weight: float) -> np.ndarray:
    return np.minimum(weights, max_weight)
