"""Closed-form results for majority voting and averaging."""

from numbers import Integral

import numpy as np
import numpy.typing as npt
from scipy import stats

_MIN_BETA_BINOMIAL_CORRELATION = (
    1e-9  # below this the beta-binomial loses precision; the binomial is its limit
)


def majority_vote_error(error: npt.ArrayLike, n_voters: int | None = None, correlation: float = 0.0) -> float:
    """Compute the probability that the majority of binary classifiers is wrong. A tie counts as half.

    The errors of real base estimators are always correlated, so the result for `correlation=0` is not a
    forecast of an ensemble's error rate.

    Parameters
    ----------
    error : float or array-like of shape (n_voters,)
        The error rate of all voters, or of each of several independent voters.
    n_voters : int, default=None
        Number of voters. Required if `error` is a float.
    correlation : float, default=0.0
        Pairwise correlation of the errors, in [0, 1], under a beta-binomial model. Requires a float `error`.

    Returns
    -------
    error_rate : float
        The error rate of the vote.

    Examples
    --------
    >>> from bagboost.diagnostics import majority_vote_error
    >>> round(majority_vote_error(0.35, 25), 4)
    0.0604
    >>> round(majority_vote_error(0.35, 25, correlation=0.3), 4)
    0.2955
    >>> round(majority_vote_error([0.1, 0.2, 0.3]), 4)
    0.098
    """
    error_rates = np.asarray(error, np.float64)
    if error_rates.ndim > 1 or error_rates.size == 0 or not ((error_rates >= 0) & (error_rates <= 1)).all():
        raise ValueError(f"error must be a rate in [0, 1], or a list of such rates; got {error!r}.")
    if not 0 <= correlation <= 1:
        raise ValueError(f"correlation must be in [0, 1]; got {correlation!r}.")
    if error_rates.ndim == 1:
        if correlation != 0:
            raise ValueError(f"correlation must be 0 if error is a list; got {correlation!r}.")
        if n_voters not in (None, len(error_rates)):
            raise ValueError(
                f"n_voters={n_voters!r}, but error lists {len(error_rates)} voters; omit n_voters."
            )
        probabilities = _compute_poisson_binomial_pmf(error_rates)
    else:
        if not isinstance(n_voters, Integral) or n_voters < 1:
            raise ValueError(
                f"n_voters must be an integer of at least 1 if error is a float; got {n_voters!r}."
            )
        error_rate = float(error_rates)
        if correlation == 1 or error_rate in (0, 1):
            return error_rate
        probabilities = _compute_beta_binomial_pmf(int(n_voters), error_rate, correlation)
    n_wrong = np.arange(len(probabilities))
    return float(probabilities @ np.heaviside(2 * n_wrong - n_wrong[-1], 0.5))


def _compute_poisson_binomial_pmf(error_rates: np.ndarray) -> np.ndarray:
    """Return the distribution of the number of wrong votes among independent voters."""
    probabilities = np.ones(1)
    for error_rate in error_rates:
        probabilities = np.convolve(probabilities, [1 - error_rate, error_rate])
    return probabilities


def _compute_beta_binomial_pmf(n_voters: int, error_rate: float, correlation: float) -> np.ndarray:
    """Return the distribution of the number of wrong votes among equally correlated voters."""
    n_wrong = np.arange(n_voters + 1)
    if correlation < _MIN_BETA_BINOMIAL_CORRELATION:
        return stats.binom.pmf(n_wrong, n_voters, error_rate)
    concentration = 1 / correlation - 1
    return stats.betabinom.pmf(
        n_wrong, n_voters, error_rate * concentration, (1 - error_rate) * concentration
    )


def variance_of_average(
    variance: npt.ArrayLike,
    n_members: int | None = None,
    correlation: float = 0.0,
    weights: npt.ArrayLike | None = None,
) -> float:
    """Compute the variance of the mean of several estimators.

    Estimate `variance` from errors or from repeated fits. The variance of predictions across rows mostly
    measures the signal.

    Parameters
    ----------
    variance : float or array-like of shape (n_members,) or (n_members, n_members)
        The variance of all estimators, the variance of each, or their covariance matrix.
    n_members : int, default=None
        Number of estimators. Required if `variance` is a float.
    correlation : float, default=0.0
        Pairwise correlation, from `-1 / (n_members - 1)` to 1. Must be 0 with a covariance matrix.
    weights : array-like of shape (n_members,), default=None
        Weights of the mean, which are normalized to sum to 1. None weights all estimators equally.

    Returns
    -------
    variance : float
        The variance of the weighted mean.

    Examples
    --------
    >>> from bagboost.diagnostics import variance_of_average
    >>> round(variance_of_average(1.0, 10, correlation=0.5), 4)
    0.55
    """
    covariance = _build_covariance(np.asarray(variance, np.float64), n_members, correlation)
    n_estimators = len(covariance)
    weight_vector = np.ones(n_estimators) if weights is None else np.asarray(weights, np.float64)
    if weight_vector.shape != (n_estimators,):
        raise ValueError(f"weights must have shape ({n_estimators},); got {weight_vector.shape}.")
    if weight_vector.sum() == 0:
        raise ValueError("weights must not sum to 0.")
    return float(weight_vector @ covariance @ weight_vector / weight_vector.sum() ** 2)


def _build_covariance(variance: np.ndarray, n_members: int | None, correlation: float) -> np.ndarray:
    """Validate the arguments of `variance_of_average` and return the covariance matrix that they describe."""
    if variance.ndim >= 2:
        if variance.shape != (len(variance), len(variance)):
            raise ValueError(f"variance must be square if it is a matrix; got shape {variance.shape}.")
        if correlation != 0:
            raise ValueError(
                f"correlation must be 0 if variance is a covariance matrix; got {correlation!r}."
            )
        return variance
    if variance.ndim == 0:
        if not isinstance(n_members, Integral) or n_members < 1:
            raise ValueError(
                f"n_members must be an integer of at least 1 if variance is a float; got {n_members!r}."
            )
        variance = np.full(int(n_members), variance)
    if not (variance >= 0).all():
        raise ValueError(f"variance must be non-negative; got {variance.min()}.")
    min_correlation = -1 / max(1, len(variance) - 1)
    if not min_correlation <= correlation <= 1:
        raise ValueError(f"correlation must be in [{min_correlation:.3g}, 1]; got {correlation!r}.")
    covariance = correlation * np.sqrt(np.outer(variance, variance))
    np.fill_diagonal(covariance, variance)
    return covariance


def least_variance_weights(errors: npt.ArrayLike) -> np.ndarray:
    """Compute the estimator weights that minimize the variance of the weighted mean error.

    Similar estimators make the sample covariance nearly singular, so the Ledoit-Wolf estimate is used.

    Parameters
    ----------
    errors : array-like of shape (n_estimators, n_rows)
        Each estimator's held-out errors.

    Returns
    -------
    weights : ndarray of shape (n_estimators,)
        Weights that sum to 1. Some may be negative.

    References
    ----------
    O. Ledoit and M. Wolf, "A well-conditioned estimator for large-dimensional covariance matrices", Journal
    of Multivariate Analysis 88, 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from bagboost.diagnostics import least_variance_weights
    >>> errors = np.random.default_rng(0).normal(size=(2, 5000)) * [[1], [2]]
    >>> least_variance_weights(errors).round(1).tolist()
    [0.8, 0.2]
    """
    from sklearn.covariance import ledoit_wolf

    covariance, _ = ledoit_wolf(np.asarray(errors, np.float64).T)
    weights = np.linalg.pinv(covariance, hermitian=True).sum(axis=1)
    if weights.sum() == 0:
        return np.full(len(weights), 1 / len(weights))
    return weights / weights.sum()
