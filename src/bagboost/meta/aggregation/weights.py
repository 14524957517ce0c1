"""Validation of the `weights` argument of a list of estimators."""

from collections.abc import Iterable
from typing import SupportsFloat, cast

import numpy as np

from bagboost.typing import ArrayLike


def are_valid_weights(values: np.ndarray) -> bool:
    """Return whether `values` is a vector of finite non-negative numbers that are not all zero."""
    return bool(values.ndim == 1 and values.any() and np.isfinite(values).all() and values.min() >= 0)


def normalize_estimator_weights(weights: ArrayLike | None, n_estimators: int) -> np.ndarray:
    """Return `weights` scaled to sum to 1, or equal weights for None.

    >>> normalize_estimator_weights([1, 3], 2).tolist()
    [0.25, 0.75]
    """
    try:
        values = np.ones(n_estimators)
        if weights is not None:
            values = np.array([float(value) for value in cast(Iterable[SupportsFloat], weights)])
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) != n_estimators or not are_valid_weights(values):
        raise ValueError(
            f"'weights' must list a number for each of the {n_estimators} members, none negative and not all "
            f"zero; got {weights!r}."
        )
    values /= values.max()  # so that the sum cannot overflow
    return values / values.sum()
