"""Fitting a `LinearAggregator`, whose slopes are constrained to be non-negative."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import log_softmax

from bagboost.meta.aggregation.aggregators import LinearAggregator
from bagboost.meta.aggregation.meta_features import to_log_probabilities
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData

_MAX_NEWTON_STEPS = 30
_MAX_STEP_HALVINGS = 30
_MIN_LOSS_DECREASE = 0.01  # of the log loss summed over the rows
_NNLS_ITERATIONS_PER_VARIABLE = 50


def fit_linear_aggregator(oof_data: OutOfFoldData) -> LinearAggregator:
    """Fit least squares on predicted values, or logistic regression on log probabilities."""
    counts = oof_data.observation_counts
    if oof_data.has_classes:
        slopes, intercepts = _fit_logistic(to_log_probabilities(oof_data.predictions), oof_data.y, counts)
    else:
        slopes, intercepts = _fit_least_squares(
            oof_data.predictions[..., 0], oof_data.y, counts / counts.sum()
        )
    return LinearAggregator(slopes, intercepts, oof_data.has_classes)


def _fit_least_squares(
    values: np.ndarray, y: np.ndarray, row_fractions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and the intercept for `values` [estimator, row]."""
    value_means = values @ row_fractions
    target_mean = y @ row_fractions
    row_scales = np.sqrt(row_fractions) / (np.ptp(y) or 1.0)
    design = ((values - value_means[:, None]) * row_scales).T
    max_iter = _NNLS_ITERATIONS_PER_VARIABLE * len(values)
    slopes, _ = nnls(design, (y - target_mean) * row_scales, maxiter=max_iter)
    return slopes, np.array([target_mean - slopes @ value_means])


def _fit_logistic(
    log_probabilities: np.ndarray, y: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and the intercepts, by Newton's method with backtracking.

    The coefficient vector holds the slopes and then the intercepts. An L2 penalty on its distance from equal
    slopes regularizes a fit on few rows.
    """
    n_estimators, _, n_classes = log_probabilities.shape
    terms = np.ascontiguousarray(log_probabilities.transpose(0, 2, 1))  # [estimator, class, row]
    observed_counts = (y == np.arange(n_classes)[:, None]) * counts  # [class, row]
    prior = np.concatenate([np.full(n_estimators, 1 / n_estimators), np.zeros(n_classes)])

    def evaluate_coefficients(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.tensordot(coefficients[:n_estimators], terms, 1) + coefficients[n_estimators:, None]
        log_outputs = log_softmax(scores, axis=0)
        return np.square(coefficients - prior).sum() / 2 - np.vdot(observed_counts, log_outputs), log_outputs

    coefficients = prior
    loss, log_outputs = evaluate_coefficients(coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, hessian = _compute_derivatives(terms, np.exp(log_outputs), observed_counts, counts)
        gradient = gradient + coefficients - prior
        hessian = hessian + np.eye(len(prior))
        step = _solve_bounded_step(coefficients, gradient, hessian, n_estimators)
        for step_size in 0.5 ** np.arange(_MAX_STEP_HALVINGS):
            new_coefficients = coefficients + step_size * step
            new_loss, log_outputs = evaluate_coefficients(new_coefficients)
            if new_loss <= loss:
                break
        coefficients = new_coefficients
        if loss - new_loss < _MIN_LOSS_DECREASE:
            break
        loss = new_loss
    return coefficients[:n_estimators], coefficients[n_estimators:]


def _compute_derivatives(
    terms: np.ndarray, probabilities: np.ndarray, observed_counts: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient and the Hessian of the summed log loss. `probabilities` is [class, row]."""
    expected_counts = probabilities * counts
    centered_terms = terms - np.einsum("mkr,kr->mr", terms, probabilities)[:, None]
    flat_terms = centered_terms.reshape(len(terms), -1)
    weighted_terms = centered_terms * expected_counts
    slope_gradient = -(flat_terms @ observed_counts.ravel())
    intercept_gradient = (expected_counts - observed_counts).sum(axis=1)
    slope_block = weighted_terms.reshape(flat_terms.shape) @ flat_terms.T
    cross_block = weighted_terms.sum(axis=2)
    intercept_block = np.diag(expected_counts.sum(axis=1)) - expected_counts @ probabilities.T
    hessian = np.vstack([np.hstack([slope_block, cross_block]), np.hstack([cross_block.T, intercept_block])])
    return np.concatenate([slope_gradient, intercept_gradient]), hessian


def _solve_bounded_step(
    coefficients: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, n_slopes: int
) -> np.ndarray:
    """Return the step to the minimum of the quadratic model at which no slope is negative.

    For the non-negative solver, each intercept is the difference of a positive and a negative part.
    """
    n_coefficients = len(coefficients)
    factor = np.linalg.cholesky(hessian).T
    target = factor @ coefficients - np.linalg.solve(factor.T, gradient)
    design = np.hstack([factor, -factor[:, n_slopes:]])
    solution, _ = nnls(design, target, maxiter=_NNLS_ITERATIONS_PER_VARIABLE * n_coefficients)
    negative_parts = np.append(np.zeros(n_slopes), solution[n_coefficients:])
    return solution[:n_coefficients] - negative_parts - coefficients
