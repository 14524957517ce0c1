"""L2-penalized softmax regression, for logistic regression and for the gate of a mixture of experts."""

import numpy as np
from scipy.optimize import minimize

from bagboost.models.dense import compute_log_probabilities


def fit_softmax_regression(
    features: np.ndarray,
    log_likelihoods: np.ndarray,
    counts: np.ndarray,
    penalty: float,
    init_coefficients: np.ndarray | None = None,
    max_iter: int = 100,
) -> tuple[np.ndarray, float]:
    """Fit mixture weights that are a softmax of a linear function, by L-BFGS.

    Parameters
    ----------
    features : ndarray of shape (n_rows, n_features)
        Dense features.
    log_likelihoods : ndarray of shape (n_components, n_rows)
        Log-likelihood of each row under each mixture component. With 0 for the true class and -inf for the
        others, the result is a multinomial logistic regression.
    counts : ndarray of shape (n_rows,)
        Sample weights with a mean of 1.
    penalty : float
        L2 penalty on the slopes.
    init_coefficients : ndarray or None, default=None
        Starting point; zeros if None. The result's objective is never worse.
    max_iter : int, default=100
        Maximum number of L-BFGS iterations.

    Returns
    -------
    coefficients : ndarray of shape (n_components, n_features + 1)
        Slopes, and the intercepts in the last column.
    log_likelihood : float
        Penalized log-likelihood of the mixture, per row.
    """
    shape = (len(log_likelihoods), features.shape[1] + 1)
    n_rows = len(counts)

    def compute_loss_and_gradient(flat_coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat_coefficients.reshape(shape)
        slopes = coefficients[:, :-1]
        log_priors = compute_log_probabilities(coefficients, features)
        log_joints = log_priors + log_likelihoods
        max_log_joints = log_joints.max(axis=0)
        joints = np.exp(log_joints - max_log_joints)
        marginals = joints.sum(axis=0)
        score_gradients = (np.exp(log_priors) - joints / marginals) * counts  # prior minus posterior
        slope_gradients = score_gradients.astype(features.dtype) @ features + penalty * slopes
        gradient = np.column_stack([slope_gradients, score_gradients.sum(axis=1)])
        loss = penalty / 2 * np.square(slopes).sum() - (max_log_joints + np.log(marginals)) @ counts
        return loss / n_rows, gradient.ravel() / n_rows

    if init_coefficients is None:
        init_coefficients = np.zeros(shape)
    result = minimize(
        compute_loss_and_gradient,
        init_coefficients.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": max_iter},
    )
    return result.x.reshape(shape), -float(result.fun)
