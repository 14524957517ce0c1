"""Data and parameters for the tests of decision thresholds and conformal prediction."""

import numpy as np
from scipy.special import expit

FAST_PARAMS = {"n_bags": 4, "n_estimators": 40, "learning_rate": 0.2, "max_depth": 3, "random_state": 0}


def compute_default_probability(X):
    """Return the true probability of the label "bad" in `make_loans`."""
    return expit(2 * X[:, 0] - 2)


def make_loans(n_rows, seed):
    """Return features and the imbalanced labels "bad" and "good"."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.where(rng.random(n_rows) < compute_default_probability(X), "bad", "good")
