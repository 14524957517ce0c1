"""Target leakage: columns that on their own predict the target implausibly well."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from bagboost.data.containers.adapters import take_rows
from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.column_access import is_tabular
from bagboost.diagnostics.estimator_access import suppress_warnings
from bagboost.diagnostics.evaluation_context import EvaluationContext
from bagboost.diagnostics.sampling import subsample_rows
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix

_MIN_ROWS = 30
_MAX_ROWS = 5000
_MAX_SPARSE_FEATURES = 1000
_MAX_CLASSES = 32  # rarer classes are merged, which bounds the memory of the indicator matrix
_MIN_ROWS_PER_BIN = 8
_MAX_BINS = 255
_SMOOTHING_ROWS = 0.1  # added to each leave-one-out count, which is 0 in a bin of one row

_LEAK_SCORE = 0.98  # a column with this score is always a leak
# A single column with this score is a leak if it scores `_MIN_LEAD_RATIO` times as high as any weaker one.
_STRONG_SCORE = 0.75
_MIN_LEAD_RATIO = 2.5


class Leak(NamedTuple):
    """A column that leaks the target. The field names are keys of the command's JSON output."""

    column: Hashable  # its name, or its index in an array
    share: float  # the fraction of the baseline's squared error that the column alone removes


def compute_univariate_scores(context: EvaluationContext) -> dict[Hashable, float]:
    """Return each column's R² under leave-one-out target encoding; empty if X is small or not tabular.

    Numeric features are binned, and a numeric target is replaced by its ranks. Columns that are ordered like
    `time` are omitted, because a trend is not a leak.
    """
    rows = subsample_rows(np.arange(len(context.y)), _MAX_ROWS)
    targets = _build_centered_targets(context.y[rows], context.is_classification)
    total_error = np.square(targets).sum()
    X = take_rows(context.dataset.X, rows)
    if len(rows) < _MIN_ROWS or total_error == 0 or not is_tabular(X):
        return {}
    with suppress_warnings():
        schema, matrix = Schema.infer(X)
    scores: dict[Hashable, float] = {}
    time = context.dataset.time
    time_columns = set()
    for feature, values in _extract_features(matrix, len(rows)).items():
        bins = values.astype(np.intp) if matrix.n_categories[feature] else _assign_bins(values)
        bin_sums = np.array([np.bincount(bins, target) for target in targets.T]).T
        predictions = (bin_sums[bins] - targets) / (np.bincount(bins)[bins, None] - 1 + _SMOOTHING_ROWS)
        score = float(1 - np.square(targets - predictions).sum() / total_error)
        name = schema.columns[schema.source_columns[feature]].name
        scores[name] = max(scores.get(name, 0.0), score)
        if time is not None and not matrix.n_categories[feature] and _is_timestamp(values, time[rows]):
            time_columns.add(name)
    return {name: score for name, score in scores.items() if name not in time_columns}


def _is_timestamp(values: np.ndarray, time: np.ndarray) -> bool:
    """Return whether `values` has the same order and the same ties as `time`."""
    return np.array_equal(rankdata(values), rankdata(time))


def find_leaks(univariate_scores: dict[Hashable, float]) -> list[Leak]:
    """Return the columns whose score is nearly 1, or high and far above all others, highest first."""
    scores = univariate_scores.values()
    threshold = _LEAK_SCORE
    if sum(_STRONG_SCORE <= score < _LEAK_SCORE for score in scores) == 1:
        best_weak_score = max((score for score in scores if score < _STRONG_SCORE), default=1.0)
        threshold = min(max(_STRONG_SCORE, _MIN_LEAD_RATIO * best_weak_score), _LEAK_SCORE)
    leaks = [Leak(name, score) for name, score in univariate_scores.items() if score >= threshold]
    return sorted(leaks, key=lambda leak: -leak.share)


def _build_centered_targets(y: np.ndarray, is_classification: bool) -> np.ndarray:
    """Return class indicators as [row, class], or ranks as [row, 1], minus their column means."""
    if is_classification:
        frequency_ranks = np.argsort(np.argsort(-np.bincount(y), kind="stable"))
        codes = np.minimum(frequency_ranks[y], _MAX_CLASSES - 1)
        targets = np.eye(codes.max() + 1)[codes]
    else:
        targets = rankdata(y)[:, None]
    return targets - targets.mean(axis=0)


def _extract_features(matrix: FeatureMatrix, n_rows: int) -> dict[int, np.ndarray]:
    """Return the values by feature index. A sparse matrix is limited to its densest features."""
    if not isinstance(matrix.storage, CsrArrays):
        return {feature: matrix.get_column(feature) for feature in range(matrix.n_features)}
    indptr, indices, values = matrix.storage
    features = np.argsort(-np.bincount(indices, minlength=matrix.n_features))[:_MAX_SPARSE_FEATURES]
    dense = csr_array((values, indices, indptr), (n_rows, matrix.n_features))[:, features].toarray()
    return dict(zip(features.tolist(), dense.T, strict=True))


def _assign_bins(values: np.ndarray) -> np.ndarray:
    """Return quantile bin indices. NaN, and any value that occurs three times, gets a separate bin."""
    sorted_values = np.sort(values[~np.isnan(values)])
    step = max(_MIN_ROWS_PER_BIN, len(values) // _MAX_BINS)
    frequent_values = np.unique(sorted_values[2:][sorted_values[2:] == sorted_values[:-2]])
    edges = np.union1d(sorted_values[step::step], frequent_values)
    # The second search adds an edge just above each frequent value.
    bins = np.searchsorted(edges, values, "right") + np.searchsorted(frequent_values, values)
    return np.where(np.isnan(values), 0, bins + 1)
