"""Dense, finite, standardized features for models that are not trees."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.containers.sparse import to_csr_array
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix

# The column budget of each kind of output is _MAX_VALUES / n_rows, within these limits.
_MAX_VALUES = 20_000_000
_MIN_COLUMN_BUDGET = 64
_MAX_COLUMN_BUDGET = 4096
# Limits on the number of one-hot columns of one categorical feature.
_MIN_ONE_HOT_COLUMNS = 4
_MAX_ONE_HOT_COLUMNS = 64
_QUANTILE_SAMPLE_SIZE = 20_000
_TAIL_FRACTION = 0.005
_MIN_SEGMENT_WIDTH = 1e-9  # in standard deviations
_MIN_LOG_COUNT_SCALE = 0.5
_SOFT_CLIP_LIMIT = 3
_MIN_SCALE = 1e-300


@dataclass(frozen=True, eq=False)
class DensePreprocessor:
    """Converts a `FeatureMatrix` to a dense array whose columns are, in order:

    1. The numeric features, clipped far outside their usual range and standardized. NaN becomes the mean.
    2. Indicators of missing values.
    3. A piecewise-linear basis. Each column rises from -0.5 to 0.5 over one segment, the interval between two
       quantiles of a numeric feature.
    4. For each categorical feature, one-hot columns of its frequent categories. If there are too many
       categories for that, a column with the category's frequency follows.

    Attributes
    ----------
    numeric_features : ndarray of shape (n_numeric,)
        Indices of the matrix's numeric features that are used.
    bounds : ndarray of shape (4, n_numeric)
        Lower clipping bound, upper clipping bound, center and scale.
    missing_indicators : ndarray
        Indices into `numeric_features` of the features that had missing values in training.
    segment_sources : ndarray of shape (n_basis_columns,)
        Index into `numeric_features` of each segment.
    segment_spans : ndarray of shape (2, n_basis_columns)
        Start and width of each segment, in standardized units.
    categorical_features : ndarray of shape (n_categorical,)
        Indices of the matrix's categorical features that are used.
    one_hot_codes : list of ndarray
        For each categorical feature, the codes that have a column, most frequent first.
    frequencies : list of ndarray
        For each categorical feature, the standardized log count of each code; empty if it has no such column.
    soft_clip : bool
        Whether standardized values are compressed smoothly into the interval (-3, 3).
    """

    numeric_features: np.ndarray
    bounds: np.ndarray
    missing_indicators: np.ndarray
    segment_sources: np.ndarray
    segment_spans: np.ndarray
    categorical_features: np.ndarray
    one_hot_codes: list[np.ndarray]
    frequencies: list[np.ndarray]
    soft_clip: bool

    @classmethod
    def fit(cls, matrix: FeatureMatrix, n_segments: int = 0, soft_clip: bool = True) -> Self:
        """Return the preprocessor of `matrix`, with up to `n_segments` segments per numeric feature."""
        column_budget = int(np.clip(_MAX_VALUES // matrix.n_rows, _MIN_COLUMN_BUDGET, _MAX_COLUMN_BUDGET))
        features = _select_features(matrix, column_budget)
        numeric_features = features[matrix.n_categories[features] == 0]
        categorical_features = features[matrix.n_categories[features] > 0]

        sample = _sample_numeric_values(matrix, numeric_features)
        sorted_sample = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
        bounds = _fit_bounds(sorted_sample)
        n_segments = min(n_segments, column_budget // max(1, len(numeric_features)))
        segment_sources, segment_spans = _fit_segments(sorted_sample, bounds, n_segments)

        budget_per_feature = column_budget // max(1, len(categorical_features))
        max_columns = int(np.clip(budget_per_feature, _MIN_ONE_HOT_COLUMNS, _MAX_ONE_HOT_COLUMNS))
        encodings = [_fit_categories(matrix, feature, max_columns) for feature in categorical_features]
        return cls(
            numeric_features=numeric_features,
            bounds=bounds,
            missing_indicators=np.flatnonzero(np.isnan(sample).any(axis=0)),
            segment_sources=segment_sources,
            segment_spans=segment_spans,
            categorical_features=categorical_features,
            one_hot_codes=[codes for codes, _ in encodings],
            frequencies=[frequencies for _, frequencies in encodings],
            soft_clip=soft_clip,
        )

    def transform(self, matrix: FeatureMatrix, dtype: type[np.floating] = np.float64) -> np.ndarray:
        """Return the preprocessed features as [row, column], with one column of zeros if there are none."""
        raw_values = _to_dense(matrix, self.numeric_features)
        values = _standardize_values(raw_values, self.bounds).astype(dtype, copy=False)
        starts, widths = self.segment_spans.astype(dtype)
        blocks = [
            values / np.sqrt(1 + np.square(values / _SOFT_CLIP_LIMIT)) if self.soft_clip else values,
            np.isnan(raw_values[:, self.missing_indicators]),
            np.clip((values[:, self.segment_sources] - starts) / widths, 0, 1) - 0.5,
        ]
        for feature, one_hot_codes, frequencies in zip(
            self.categorical_features, self.one_hot_codes, self.frequencies, strict=True
        ):
            codes = matrix.get_column(feature).astype(np.intp)[:, None]
            blocks.append(codes == one_hot_codes)
            if len(frequencies):
                blocks.append(frequencies[codes])
        features = np.concatenate(blocks, axis=1, dtype=dtype)
        return features if features.shape[1] else np.zeros((matrix.n_rows, 1), dtype)

    def get_typical_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the features that are used, and the center or most frequent code of each."""
        _, _, centers, _ = self.bounds
        most_frequent_codes = [codes[0] if len(codes) else 0 for codes in self.one_hot_codes]
        feature_indices = np.append(self.numeric_features, self.categorical_features)
        return feature_indices, np.append(centers, most_frequent_codes)


def _select_features(matrix: FeatureMatrix, max_features: int) -> np.ndarray:
    """Return the first features of a dense matrix, or those with the most stored values of a sparse one."""
    features = np.arange(matrix.n_features)
    if isinstance(matrix.storage, CsrArrays):
        stored_counts = np.bincount(matrix.storage.columns, minlength=matrix.n_features)
        features = np.argsort(-stored_counts, kind="stable")
    return np.sort(features[:max_features])


def _sample_numeric_values(matrix: FeatureMatrix, features: np.ndarray) -> np.ndarray:
    """Return `features` of evenly spaced rows, as [row, feature]."""
    stride = -(-matrix.n_rows // _QUANTILE_SAMPLE_SIZE)
    if stride > 1:
        matrix = matrix.take_rows(np.arange(0, matrix.n_rows, stride))
    return _to_dense(matrix, features)


def _to_dense(matrix: FeatureMatrix, features: np.ndarray) -> np.ndarray:
    """Return a copy of `features` as [row, feature]."""
    if isinstance(matrix.storage, CsrArrays):
        return to_csr_array(matrix)[:, features].toarray()
    if isinstance(matrix.storage, np.ndarray):
        return np.ascontiguousarray(matrix.storage[:, matrix.column_indices[features]], np.float64)
    values = np.empty((matrix.n_rows, len(features)))
    for index, feature in enumerate(features):
        values[:, index] = matrix.get_column(feature)
    return values


def _get_quantiles(sorted_sample: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Return [quantile, feature] of columns that are sorted with NaN last; 0 for a column of only NaN."""
    last_indices = np.maximum((~np.isnan(sorted_sample)).sum(axis=0) - 1, 0)
    indices = np.rint(quantiles[:, None] * last_indices).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(sorted_sample, indices, 0))


def _fit_bounds(sorted_sample: np.ndarray) -> np.ndarray:
    """Return `DensePreprocessor.bounds`. The clipping range is three times that of the central values."""
    quantiles = np.array([0, _TAIL_FRACTION, 1 - _TAIL_FRACTION, 1])
    minimum, low, high, maximum = _get_quantiles(sorted_sample, quantiles)
    has_central_range = low < high
    low = np.where(has_central_range, low, minimum)
    high = np.where(has_central_range, high, maximum)
    # Moments are computed relative to the largest magnitude, so that squares do not overflow or underflow.
    magnitude = np.maximum(np.maximum(np.abs(low), np.abs(high)), _MIN_SCALE)
    central_range = high / magnitude - low / magnitude
    lower_bound = low / magnitude - central_range
    upper_bound = high / magnitude + central_range
    with np.errstate(over="ignore"):
        clipped = np.clip(sorted_sample / magnitude, lower_bound, upper_bound)
        counts = np.maximum((~np.isnan(sorted_sample)).sum(axis=0), 1)
        center = np.nansum(clipped, axis=0) / counts
        scale = np.sqrt(np.nansum(np.square(clipped - center), axis=0) / counts)
        scale = np.where(central_range > 0, scale, 1)
        return np.nan_to_num(np.array([lower_bound, upper_bound, center, scale]) * magnitude)


def _fit_segments(
    sorted_sample: np.ndarray, bounds: np.ndarray, n_segments: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `DensePreprocessor.segment_sources` and `segment_spans`."""
    knots = _standardize_values(_get_quantiles(sorted_sample, np.linspace(0, 1, n_segments + 1)), bounds)
    widths = np.diff(knots, axis=0)
    is_nonempty = widths > _MIN_SEGMENT_WIDTH
    is_used = is_nonempty & (is_nonempty.sum(axis=0) > 1)  # a single segment would duplicate its feature
    return is_used.nonzero()[1], np.array([knots[:-1][is_used], widths[is_used]])


def _fit_categories(matrix: FeatureMatrix, feature: int, max_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one feature's entries of `DensePreprocessor.one_hot_codes` and `frequencies`."""
    codes = matrix.get_column(feature).astype(np.intp)
    counts = np.bincount(codes, minlength=matrix.n_categories[feature] + 1)
    frequent_codes = np.argsort(-counts, kind="stable")[:max_columns]
    one_hot_codes = frequent_codes[counts[frequent_codes] > 1]
    if len(counts) <= max_columns:
        return one_hot_codes, np.empty(0)
    log_counts = np.log(np.maximum(counts, 1))
    row_log_counts = log_counts[codes]
    scale = max(row_log_counts.std(), _MIN_LOG_COUNT_SCALE)
    return one_hot_codes, (log_counts - row_log_counts.mean()) / scale


def _standardize_values(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return clipped and standardized `values` [row, feature], with 0 for NaN."""
    lower_bound, upper_bound, center, scale = bounds
    # Halving keeps the difference of two large values finite.
    half_deviations = np.clip(values, lower_bound, upper_bound) / 2 - center / 2
    standardized = half_deviations / np.maximum(scale / 2, _MIN_SCALE)
    standardized[np.isnan(standardized)] = 0
    return standardized
