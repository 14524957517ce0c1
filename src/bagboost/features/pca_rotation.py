"""The PCA rotations of Rotation Forest (Rodriguez, Kuncheva and Alonso 2006), and their input features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.containers.sparse import to_csr_array
from bagboost.engine.matrix.feature_matrix import CsrArrays, FeatureMatrix

_MAX_DENSE_VALUES = 1 << 28
_MAX_ONE_HOT_COLUMNS = 64  # of one categorical feature
_MIN_MAGNITUDE = 1e-300
_CLASS_SELECTION_PROBABILITY = 0.5


def to_dense_features(matrix: FeatureMatrix, features: np.ndarray, caller_name: str) -> np.ndarray:
    """Return a float64 copy of `features` as [feature, row]. `caller_name` appears in the size error."""
    if not isinstance(matrix.storage, CsrArrays):
        columns = [matrix.get_column(feature) for feature in features]
        return np.array(columns, np.float64).reshape(len(features), matrix.n_rows)
    if matrix.n_rows * len(features) > _MAX_DENSE_VALUES:
        raise ValueError(
            f"{caller_name} makes a sparse table dense, and {matrix.n_rows:,} rows of {len(features):,} "
            f"columns are over its limit of {_MAX_DENSE_VALUES:,} cells. Pass fewer rows, or reduce the "
            "columns with TruncatedSVD."
        )
    return to_csr_array(matrix).T[features].toarray(order="C")


def compute_moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation of each feature's finite values in `columns` [feature, row]."""
    is_finite = np.isfinite(columns)
    counts = np.maximum(is_finite.sum(axis=1), 1)
    values = np.where(is_finite, columns, 0)
    # Dividing by the largest magnitude keeps the squares from overflowing or underflowing.
    magnitudes = np.maximum(np.abs(values).max(axis=1), _MIN_MAGNITUDE)
    values /= magnitudes[:, None]
    means = values.sum(axis=1) / counts
    variances = (np.square(values - means[:, None]) * is_finite).sum(axis=1) / counts
    return means * magnitudes, np.sqrt(variances) * magnitudes


@dataclass(frozen=True, eq=False)
class Standardizer:
    """Splits a matrix into standardized numeric features, which are rotated, and unrotated columns.

    A missing value becomes the mean and sets an indicator column. An infinite value becomes the feature's
    minimum or maximum in training.

    Attributes
    ----------
    n_categories : ndarray of shape (n_features,)
        Number of categories of each feature of the matrix; 0 for a numeric feature.
    centers, scales : ndarray of shape (n_numeric,)
        Mean and standard deviation of each numeric feature.
    extremes : ndarray of shape (2, n_numeric)
        Standardized minimum and maximum of the finite values.
    missing_indicators : ndarray
        Indices, among the numeric features, of those that had missing values in training.
    one_hot_codes : ndarray of shape (n_one_hot_columns, 2) or None
        Feature index and category code of each one-hot column; None if categories stay categorical.
    """

    n_categories: np.ndarray
    centers: np.ndarray
    scales: np.ndarray
    extremes: np.ndarray
    missing_indicators: np.ndarray
    one_hot_codes: np.ndarray | None

    @classmethod
    def fit(cls, matrix: FeatureMatrix, one_hot: bool) -> Self:
        """Return the standardizer of `matrix`. `one_hot` is for base estimators that need numeric input."""
        values = _get_numeric_values(matrix, matrix.n_categories)
        centers, scales = compute_moments(values)
        scales[scales == 0] = 1
        finite_values = np.where(np.isfinite(values), values, centers[:, None])
        extremes = np.array([finite_values.min(axis=1), finite_values.max(axis=1)])
        return cls(
            n_categories=matrix.n_categories,
            centers=centers,
            scales=scales,
            extremes=extremes / scales - centers / scales,
            missing_indicators=np.flatnonzero(np.isnan(values).any(axis=1)),
            one_hot_codes=_select_one_hot_codes(matrix) if one_hot else None,
        )

    def split_features(self, matrix: FeatureMatrix) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the standardized numeric features as [feature, row], and the unrotated columns."""
        raw_values = _get_numeric_values(matrix, self.n_categories)
        with np.errstate(over="ignore"):
            values = raw_values / self.scales[:, None] - (self.centers / self.scales)[:, None]
        if not np.isfinite(values).all():
            minima, maxima = self.extremes[:, :, None]
            nearest_extremes = np.where(values < 0, minima, maxima)
            values = np.where(np.isnan(values), 0, np.where(np.isinf(values), nearest_extremes, values))
        if self.one_hot_codes is None:
            categorical = [
                matrix.get_column(feature) for feature in np.flatnonzero(self.n_categories).tolist()
            ]
        else:
            categorical = [matrix.get_column(feature) == code for feature, code in self.one_hot_codes]
        return values, [*np.isnan(raw_values[self.missing_indicators]), *categorical]

    def join_features(self, rotated: np.ndarray, unrotated: list[np.ndarray]) -> FeatureMatrix | np.ndarray:
        """Return a base estimator's input: an array with one-hot encoding, otherwise a `FeatureMatrix`."""
        if self.one_hot_codes is not None:
            return np.vstack([rotated, *unrotated]).T
        if not unrotated:
            return FeatureMatrix.from_array(rotated.T)
        n_numeric = len(rotated) + len(self.missing_indicators)
        n_categories = [0] * n_numeric + self.n_categories[self.n_categories > 0].tolist()
        return FeatureMatrix.from_columns(rotated.shape[1], [*rotated, *unrotated], n_categories)


def _get_numeric_values(matrix: FeatureMatrix, n_categories: np.ndarray) -> np.ndarray:
    return to_dense_features(matrix, np.flatnonzero(n_categories == 0), "Rotation Forest")


def _select_one_hot_codes(matrix: FeatureMatrix) -> np.ndarray:
    """Return the (feature, code) pairs of each categorical feature's most frequent categories."""
    pairs = [
        (feature, code)
        for feature in np.flatnonzero(matrix.n_categories).tolist()
        for code in np.argsort(-np.bincount(matrix.get_column(feature)), kind="stable")[:_MAX_ONE_HOT_COLUMNS]
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def draw_rotation(
    values: np.ndarray, class_codes: np.ndarray | None, group_size: int, sample_fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random block-diagonal rotation of `values` [feature, row].

    The features are split at random into groups of `group_size`. Each group is rotated to the principal axes
    of a bootstrap sample from the rows of a random subset of the classes.

    Returns
    -------
    sources, loadings : ndarray of shape (n_features, group_size)
        The input features of each rotated feature, and their coefficients.
    """
    rng = np.random.default_rng(seed)
    n_features, n_rows = values.shape
    sources = np.zeros((n_features, group_size), np.int32)
    loadings = np.zeros((n_features, group_size))
    shuffled_features = rng.permutation(n_features)
    for start in range(0, n_features, group_size):
        group = np.sort(shuffled_features[start : start + group_size])
        rows = np.arange(n_rows) if class_codes is None else _draw_class_subset_rows(class_codes, rng)
        sample_size = max(1, round(sample_fraction * len(rows)))
        sample = values[group].take(rows[rng.integers(len(rows), size=sample_size)], axis=1)
        sample -= sample.mean(axis=1, keepdims=True)
        # The eigenvectors are a complete basis even if the sample is rank-deficient.
        _, eigenvectors = np.linalg.eigh(np.einsum("ir,jr->ij", sample, sample))
        sources[group, : len(group)] = group
        loadings[group, : len(group)] = eigenvectors[:, ::-1].T  # by decreasing variance
    return sources, loadings


def _draw_class_subset_rows(class_codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of the rows of a random subset of the classes; never empty."""
    while True:
        is_selected_class = rng.random(class_codes.max() + 1) < _CLASS_SELECTION_PROBABILITY
        rows = np.flatnonzero(is_selected_class[class_codes])
        if len(rows):
            return rows


def rotate_features(values: np.ndarray, sources: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Return the rotation of `values` [feature, row].

    Unlike a BLAS product, the result for a row does not depend on the batch size or the thread count.
    """
    rotated = values[sources[:, 0]] * loadings[:, :1]
    for index in range(1, sources.shape[1]):
        rotated += values[sources[:, index]] * loadings[:, index, None]
    return rotated
