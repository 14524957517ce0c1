"""Likelihoods of the targets under each base estimator, and the Bayesian weights derived from them."""

import numpy as np
from scipy.special import softmax

from bagboost.metrics.statistics import MIN_PROBABILITY

# Relative to the target's standard deviation. It keeps the likelihood of an exact estimator finite.
_MIN_RELATIVE_RESIDUAL_SCALE = 1e-4
_MIN_LOG_LIKELIHOOD_RATIO = -600  # its exponential does not underflow
_MIN_TOTAL_COUNT = 1e-300
_LIKELIHOOD_BATCH_SIZE = 1 << 20  # draws times rows


def compute_observation_counts(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Return the number of observations that each row represents: `weights` scaled to a mean of 1."""
    if weights is None:
        return np.ones(n_rows)
    relative_weights = weights / weights.max()
    return relative_weights / relative_weights.mean()


def compute_residual_scales(predictions: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return each estimator's root mean squared error.

    `predictions` is [estimator, row, 1]. The observation `counts` are [row] or [estimator, row].
    """
    target_range = np.ptp(y) or 1.0
    counts = np.broadcast_to(counts, predictions.shape[:2])
    squared_sums = (np.square((predictions[..., 0] - y) / target_range) * counts).sum(axis=1)
    scales = np.sqrt(squared_sums / np.maximum(counts.sum(axis=1), _MIN_TOTAL_COUNT))
    min_scale = _MIN_RELATIVE_RESIDUAL_SCALE * (np.std(y / target_range) or 1.0)
    return target_range * np.maximum(scales, min_scale)


def compute_log_likelihoods(
    predictions: np.ndarray, y: np.ndarray, residual_scales: np.ndarray | None
) -> np.ndarray:
    """Return the log-likelihoods [estimator, row] of the targets.

    For classification `residual_scales` is None. For regression it holds the standard deviation of each
    estimator's normally distributed errors.
    """
    if residual_scales is None:
        return np.log(np.maximum(predictions[:, np.arange(len(y)), y], MIN_PROBABILITY))
    errors = (predictions[..., 0] - y) / residual_scales[:, None]
    return -0.5 * np.square(errors) - np.log(np.sqrt(2 * np.pi) * residual_scales[:, None])


def compute_posterior(log_evidence: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return each estimator's posterior probability of being the true model.

    >>> compute_posterior(-np.array([0, 2, 10]) / 2, np.ones(3)).round(6).tolist()
    [0.727475, 0.267623, 0.004902]
    """
    with np.errstate(divide="ignore"):
        return softmax(np.log(prior) + log_evidence)


def compute_combination_weights(
    log_likelihoods: np.ndarray, counts: np.ndarray, prior: np.ndarray, n_draws: int, seed: int
) -> np.ndarray:
    """Return the posterior mean of the weights of a mixture of the estimators (Monteith et al. 2011).

    `log_likelihoods` is [estimator, row]. The mean is estimated by importance sampling from a Dirichlet
    prior, which is uniform if `prior` is.
    """
    draws = np.random.default_rng(seed).dirichlet(prior / prior.mean(), n_draws)
    # Dividing by each row's largest likelihood adds the same constant to every draw's log-likelihood.
    log_ratios = log_likelihoods - log_likelihoods.max(axis=0)
    likelihoods = np.exp(np.maximum(log_ratios, _MIN_LOG_LIKELIHOOD_RATIO))
    draw_log_likelihoods = np.zeros(n_draws)
    batch_size = max(1, _LIKELIHOOD_BATCH_SIZE // n_draws)
    for start in range(0, len(counts), batch_size):
        rows = slice(start, start + batch_size)
        draw_log_likelihoods += np.log(draws @ likelihoods[:, rows]) @ counts[rows]
    return softmax(draw_log_likelihoods) @ draws
