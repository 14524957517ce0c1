"""Ridge and logistic regression, with the penalty chosen by generalized cross-validation (GCV)."""

from typing import NamedTuple

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.models.dense import LinearModel
from bagboost.training.dense.softmax_regression import fit_softmax_regression
from bagboost.training.dense.training_set import DenseTrainingSet

_PENALTIES = np.logspace(-2, 5, 15)
_MIN_SUM_OF_SQUARES = 1e-9
_DEGREE_OF_FREEDOM_COST = 1.2  # above 1, so that GCV does not select a fit that interpolates the rows
_MIN_RESIDUAL_FRACTION = 1e-6
_MAX_LOG_LOSS_HESSIAN = 0.25


class RidgeResult(NamedTuple):
    """A ridge regression at the penalty with the lowest GCV error."""

    coefficients: np.ndarray  # [output, feature], with the intercepts in one more column
    penalty: float
    mean_squared_error: float  # the GCV estimate


def train_linear_model(dataset: Dataset[FeatureMatrix], n_segments: int) -> LinearModel:
    """Return a logistic regression for class codes, or a ridge regression for numeric targets."""
    rows = DenseTrainingSet.from_dataset(dataset, n_segments, soft_clip=False)
    ridge = fit_ridge(rows.features, rows.targets, rows.counts)
    coefficients = ridge.coefficients
    if rows.is_classifier:
        # The Hessian of the log loss is p(1 - p), which the squared error of the one-hot targets estimates.
        # The factor 2 compensates for the softmax, which splits a difference between two classes over both
        # and so halves its penalty.
        mean_hessian = min(ridge.mean_squared_error, _MAX_LOG_LOSS_HESSIAN)
        penalty = ridge.penalty * (2 * mean_hessian)
        log_likelihoods = np.where(rows.targets.T > 0, 0, -np.inf)
        coefficients, _ = fit_softmax_regression(rows.features, log_likelihoods, rows.counts, penalty)
    return LinearModel(
        rows.preprocessor, rows.target_center, rows.target_scale, coefficients, rows.is_classifier
    )


def fit_ridge(features: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> RidgeResult:
    """Fit `targets` [row, output] with sample weights `counts`, whose mean must be 1.

    One eigendecomposition of the smaller Gram matrix serves all penalties.
    """
    n_rows = len(counts)
    feature_means = counts @ features / n_rows
    target_means = counts @ targets / n_rows
    root_counts = np.sqrt(counts)[:, None]
    X = (features - feature_means) * root_counts
    y = (targets - target_means) * root_counts

    is_wide = X.shape[1] > n_rows
    eigenvalues, eigenvectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    eigenvalues = np.maximum(eigenvalues, _MIN_SUM_OF_SQUARES)[:, None]
    # X.T @ y in the basis of the principal components, as [component, output].
    covariances = eigenvectors.T @ y * np.sqrt(eigenvalues) if is_wide else eigenvectors.T @ (X.T @ y)

    errors = _compute_gcv_errors(eigenvalues, covariances, y)
    penalty = float(_PENALTIES[np.argmin(errors)])
    component_slopes = covariances / (eigenvalues + penalty)
    if is_wide:
        slopes = X.T @ (eigenvectors @ (component_slopes / np.sqrt(eigenvalues)))
    else:
        slopes = eigenvectors @ component_slopes
    intercepts = target_means - feature_means @ slopes
    return RidgeResult(np.column_stack([slopes.T, intercepts]), penalty, float(errors.min()))


def _compute_gcv_errors(eigenvalues: np.ndarray, covariances: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the GCV estimate of the mean squared error for each of `_PENALTIES`."""
    shrinkage = eigenvalues / (eigenvalues + _PENALTIES)  # [component, penalty]
    component_squares = np.square(covariances).sum(axis=1) / eigenvalues[:, 0]
    explained_squares = component_squares @ (shrinkage * (2 - shrinkage))
    residual_squares = np.maximum(np.square(y).sum() - explained_squares, _MIN_SUM_OF_SQUARES)
    degrees_of_freedom = shrinkage.sum(axis=0) + 1  # with the intercept
    residual_fraction = 1 - _DEGREE_OF_FREEDOM_COST * degrees_of_freedom / len(y)
    return residual_squares / y.size / np.square(np.maximum(residual_fraction, _MIN_RESIDUAL_FRACTION))
