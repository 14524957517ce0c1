"""Measure how the error of a forecast grows with its horizon, so that prediction intervals can widen."""

from collections.abc import Sequence

import numpy as np

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import Partitioned, PartitionedMatrix, partition_op
from bagboost.engine.parallel.exact_reductions import compute_exact_sums
from bagboost.models.booster import Booster
from bagboost.training.splitters import Fold

_MAX_ROWS = 20_000  # of the table, evenly spaced


def estimate_error_growth(
    matrix: PartitionedMatrix,
    y: Partitioned[np.ndarray],
    boosters: list[Booster],
    folds: Sequence[Fold],
    is_inlier: Partitioned[np.ndarray] | None = None,
) -> float:
    """Return `SeriesModel.error_growth` from the boosters of forward folds and the unscaled `y` [1, row].

    Each booster predicts all rows after its training rows. The result is the slope of the absolute error
    against the horizon, over the mean absolute error on the folds' validation rows.
    """
    collective = matrix.collective
    stride = 1 + collective.n_rows // _MAX_ROWS
    sums = np.zeros(7)
    for booster, fold in zip(boosters, folds, strict=False):
        if booster.series is not None:
            terms = collective.map(
                compute_horizon_terms,
                booster,
                matrix.handle,
                y,
                fold.validation,
                collective.row_indices,
                stride,
                is_inlier,
            )
            sums += compute_exact_sums(collective, terms)
    count, horizon_sum, squared_horizon_sum, error_sum, product_sum, validation_count, validation_error = sums
    scatter = count * squared_horizon_sum - horizon_sum**2
    if not (scatter > 0 and validation_error > 0):
        return 0.0
    slope = (count * product_sum - horizon_sum * error_sum) / scatter
    return float(max(0, slope * validation_count / validation_error))


@partition_op
def compute_horizon_terms(
    booster: Booster,
    matrix: FeatureMatrix,
    y: np.ndarray,
    validation_mask: np.ndarray,
    row_indices: range,
    stride: int,
    is_inlier: np.ndarray | None,
) -> np.ndarray:
    """Return [7, row]: the terms whose sums `estimate_error_growth` unpacks."""
    assert booster.series is not None
    horizons = booster.series.axis.compute_horizons(matrix)
    rows = np.arange(-row_indices.start % stride, matrix.n_rows, stride)
    rows = rows[(horizons[rows] > 0) & np.isfinite(horizons[rows])]
    if is_inlier is not None:
        rows = rows[is_inlier[rows]]
    horizons = horizons[rows]
    errors = np.abs(y[0, rows] - booster.apply_link(booster.predict_raw(matrix.take_rows(rows))).mean(axis=1))
    is_validation = validation_mask[rows]
    ones = np.ones(len(rows))
    return np.array(
        [ones, horizons, horizons**2, errors, errors * horizons, is_validation, errors * is_validation]
    )
