"""Line searches, which let gradient boosting use any regressor as its base learner (Friedman 2001).

The tree engine works on sharded float32 derivatives. A line search works on float64 arrays in memory, in the
layout of an estimator's predictions: scores, targets and directions are [row, output].
"""

import numpy as np
from scipy.optimize import brentq

_ROOT_TOLERANCE = 1e-11  # relative to the largest step
# Rows are stalled if the median absolute residual is below this fraction of the mean absolute residual.
_STALL_RATIO = 0.1
_MAX_GROUPS = 32
# Scattered outliers form small or mixed groups by chance, and those must not move.
_MIN_STALLED_ROWS = 12
_MIN_STALLED_FRACTION = 0.9


def compute_weighted_quantile(values: np.ndarray, quantile: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, quantile, weights=weights, method="inverted_cdf"))


def compute_weighted_dot(weights: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """Return the sum over rows and outputs of `weights[:, None] * left * right`."""
    return float(np.einsum("i,ij,ij->", weights, left, right))


class LineSearch:
    """Minimizes an objective's loss along a direction. `Objective.create_line_search` returns one.

    A subclass implements `compute_pointwise_loss`, `compute_negative_gradient` and `_find_unit_step`.
    """

    def encode_targets(self, y: np.ndarray) -> np.ndarray:
        """Return a dataset's targets [row] as [row, output]."""
        return y[:, None]

    def compute_init_score(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the constant scores [output] that minimize the loss."""
        return np.array([self.find_step(y, np.zeros_like(y), np.ones_like(y), weights)])

    def adapt(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> "LineSearch":
        """Return the line search of the next iteration."""
        return self

    def compute_pointwise_loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return each row's loss."""
        raise NotImplementedError

    def compute_negative_gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the pseudo-residuals, up to a positive constant factor."""
        raise NotImplementedError

    def find_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray
    ) -> float:
        """Return the `step` that minimizes the weighted loss of `scores + step * direction`."""
        max_magnitude = np.abs(direction).max(initial=0)
        if not max_magnitude:
            return 0.0
        return self._find_unit_step(y, scores, direction / max_magnitude, weights) / max_magnitude

    def _find_unit_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray
    ) -> float:
        """Return `find_step` for a `direction` whose largest absolute value is 1."""
        raise NotImplementedError

    def _find_stationary_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray, max_step: float
    ) -> float:
        """Return the step in [-max_step, max_step] that minimizes a convex, differentiable loss."""

        def compute_descent_rate(step: float) -> float:
            negative_gradient = self.compute_negative_gradient(y, scores + step * direction)
            return compute_weighted_dot(weights, negative_gradient, direction)

        sign = np.sign(compute_descent_rate(0.0))
        if not sign or np.sign(compute_descent_rate(sign * max_step)) == sign:
            return float(sign * max_step)
        return brentq(compute_descent_rate, 0.0, sign * max_step, xtol=_ROOT_TOLERANCE * max_step)

    def compute_leaf_steps(
        self,
        y: np.ndarray,
        scores: np.ndarray,
        output: int,
        weights: np.ndarray,
        leaf_indices: np.ndarray,
        n_leaves: int,
    ) -> np.ndarray:
        """Return, for each leaf, the best constant to add to its rows' scores of `output`."""
        order = np.argsort(leaf_indices, kind="stable")
        leaf_ends = np.cumsum(np.bincount(leaf_indices, minlength=n_leaves))
        return np.array(
            [
                self.find_step(y[rows], scores[rows], np.ones((len(rows), 1)), weights[rows])
                for rows in np.split(order, leaf_ends[:-1])
            ]
        )

    def find_stalled_rows(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the mask of large residuals, if a majority of tiny residuals can keep the step near 0."""
        return np.zeros(len(y), bool)

    def compute_group_steps(
        self,
        y: np.ndarray,
        scores: np.ndarray,
        direction: np.ndarray,
        weights: np.ndarray,
        is_stalled: np.ndarray,
    ) -> np.ndarray:
        """Return each row's step: the best for its group if the group consists of stalled rows, else 0.

        Rows are grouped by their value in `direction`, which has one output. For a small tree the groups are
        its leaves.
        """
        distinct_values, ranks = np.unique(direction[:, 0], return_inverse=True)
        groups = ranks * _MAX_GROUPS // len(distinct_values)
        has_weight = weights > 0
        row_counts = np.bincount(groups[has_weight], minlength=_MAX_GROUPS)
        stalled_counts = np.bincount(groups[has_weight & is_stalled], minlength=_MAX_GROUPS)
        is_stalled_group = stalled_counts >= np.maximum(_MIN_STALLED_ROWS, _MIN_STALLED_FRACTION * row_counts)
        rows = has_weight & is_stalled_group[groups]
        steps = self.compute_leaf_steps(y[rows], scores[rows], 0, weights[rows], groups[rows], _MAX_GROUPS)
        return steps[groups]


class RobustLineSearch(LineSearch):
    """For a loss with a bounded gradient, which is as large for a tiny residual as for a large one."""

    def find_stalled_rows(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        absolute_residuals = np.abs(y - scores)[:, 0]
        threshold = _STALL_RATIO * np.average(absolute_residuals, weights=weights)
        if compute_weighted_quantile(absolute_residuals, 0.5, weights) < threshold:
            return absolute_residuals > threshold
        return np.zeros(len(y), bool)
