"""Weighted statistics of targets and predictions. Sample weights may have any scale."""

import numpy as np

MIN_PROBABILITY = 1e-15  # probabilities are clipped to this before taking a logarithm


def compute_relative_weights(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Return `weights` scaled to a maximum of 1, so that their sum cannot overflow; ones for None."""
    if weights is None:
        return np.ones(n_rows)
    return weights / weights.max()


def compute_weighted_mean(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the mean of `values` along the first axis."""
    return np.average(values, axis=0, weights=None if weights is None else weights / weights.max())


def compute_mean_and_standard_error(
    values: np.ndarray, weights: np.ndarray | None = None, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the mean of one value per row, and its standard error clustered by `groups`."""
    relative_weights = compute_relative_weights(weights, len(values))
    mean = float(compute_weighted_mean(values, relative_weights))
    deviations = relative_weights * (values - mean) / relative_weights.sum()
    if groups is not None:
        deviations = np.bincount(groups, deviations)
    return mean, float(np.linalg.norm(deviations))


def compute_baseline_predictions(
    y: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the class frequencies, or the mean of each output if `n_classes` is 0."""
    relative_weights = compute_relative_weights(weights, len(y))
    fractions = relative_weights / relative_weights.sum()
    if n_classes:
        return np.bincount(y, fractions, n_classes)
    return (fractions[:, None] * y.reshape(len(y), -1)).sum(axis=0)


def compute_residuals(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return `predictions` [..., row, class or 1] minus the targets. Class codes are one-hot encoded."""
    if y.dtype.kind == "f":
        return predictions - y[:, None]
    return predictions - (y[:, None] == np.arange(predictions.shape[-1]))
