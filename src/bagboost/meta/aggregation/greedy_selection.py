"""Greedy forward selection of estimators by their out-of-fold predictions (Caruana et al. 2004).

`predictions` is [estimator, row, class or 1], and `weights` are the row weights or None.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from bagboost.engine.numeric.random import derive_seed, hash_rows, sample_rows
from bagboost.metrics import BRIER, LOG_LOSS, MAE, MIN_PROBABILITY, RMSE, Metric, compute_residuals

_VALUES_PER_BLOCK = 1 << 17  # float32 values that stay in the CPU cache
_MIN_ROWS_PER_BLOCK = 64
_ROWS_PER_BAG = 5000  # more would be slow, and the bags together still cover many rows
_ESTIMATOR_SEED_STREAM = 0
_ROW_SEED_STREAM = 1


def compute_greedy_order(
    predictions: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    metric: Metric,
    n_steps: int,
    *,
    replace: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the estimator added at each step, and an increasing function of the loss after it.

    A tie goes to the estimator that is best alone, and then to the first. Without `replace`, no estimator is
    added twice.
    """
    if not replace:
        n_steps = min(n_steps, len(predictions))
    scorer = _create_scorer(predictions, y, weights, metric)
    order: list[int] = []
    losses = []
    for ensemble_size in range(1, n_steps + 1):
        candidate_losses = scorer.score_candidates(ensemble_size)
        if not order:
            ranking = np.argsort(candidate_losses, kind="stable")
        if not replace:
            candidate_losses[order] = np.inf
        best_index = int(ranking[np.argmin(candidate_losses[ranking])])
        order.append(best_index)
        losses.append(candidate_losses[best_index])
        scorer.add_estimator(best_index)
    return np.array(order), np.array(losses)


def compute_greedy_weights(
    predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None, metric: Metric, n_steps: int
) -> np.ndarray:
    """Return each estimator's relative frequency in the best prefix of `compute_greedy_order`.

    >>> y = np.arange(5.0)
    >>> predictions = np.array([y + 0.5, y - 1, y + 3])[..., None]
    >>> compute_greedy_weights(predictions, y, None, RMSE, 3).round(3).tolist()
    [0.667, 0.333, 0.0]
    """
    order, losses = compute_greedy_order(predictions, y, weights, metric, n_steps)
    best_prefix = order[: np.argmin(losses) + 1]
    return np.bincount(best_prefix, minlength=len(predictions)) / len(best_prefix)


def compute_bagged_weights(
    predictions: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    metric: Metric,
    n_steps: int,
    n_bags: int,
    seed: int,
) -> np.ndarray:
    """Average `compute_greedy_weights` over random halves of the estimators and samples of the rows."""
    n_estimators, n_rows, _ = predictions.shape
    n_rows_per_bag = max(_ROWS_PER_BAG, n_rows // n_bags)
    weight_sums = np.zeros(n_estimators)
    for bag_index in range(n_bags):
        shuffled = np.argsort(hash_rows(derive_seed(seed, bag_index, _ESTIMATOR_SEED_STREAM), n_estimators))
        estimator_indices = np.sort(shuffled[: (n_estimators + 1) // 2])
        rows = sample_rows(derive_seed(seed, bag_index, _ROW_SEED_STREAM), n_rows, n_rows_per_bag)
        if rows is None:
            rows = np.arange(n_rows)
        bag_predictions = np.array([predictions[index].take(rows, axis=0) for index in estimator_indices])
        row_weights = None if weights is None else weights[rows]
        bag_weights = compute_greedy_weights(bag_predictions, y[rows], row_weights, metric, n_steps)
        weight_sums[estimator_indices] += bag_weights
    return weight_sums / n_bags


class _CandidateScorer(Protocol):
    """The running sum of the selected estimators, in a form that makes one metric fast to evaluate."""

    def add_estimator(self, index: int) -> None:
        """Add an estimator to the selection."""

    def score_candidates(self, ensemble_size: int) -> np.ndarray:
        """Return, per estimator, an increasing function of the loss of the mean with it as the last term."""


def _create_scorer(
    predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None, metric: Metric
) -> _CandidateScorer:
    if metric not in (LOG_LOSS, RMSE, BRIER, MAE):
        return _GenericScorer(predictions, y, weights, metric)
    row_fractions = np.ones(len(y)) if weights is None else weights / weights.max()
    row_fractions = row_fractions / row_fractions.sum()
    if metric is LOG_LOSS:
        true_class_offsets = np.arange(len(y)) * predictions.shape[2] + y
        likelihoods = np.array([values.take(true_class_offsets) for values in predictions], np.float32)
        np.maximum(likelihoods, np.float32(MIN_PROBABILITY), out=likelihoods)
        return _PointwiseScorer(likelihoods, row_fractions, np.log, lambda means, size: np.log(size) - means)
    residuals = compute_residuals(y, predictions)
    residuals /= max(residuals.max(), -residuals.min()) or 1.0  # so that their squares stay in range
    if metric is MAE:
        return _PointwiseScorer(residuals[..., 0].astype(np.float32), row_fractions, np.abs, np.divide)
    residuals *= np.sqrt(row_fractions)[:, None]
    return _SquaredErrorScorer(residuals.reshape(len(residuals), -1))


class _GenericScorer:
    """Evaluates any metric on each candidate mean."""

    def __init__(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None, metric: Metric
    ) -> None:
        self._predictions = predictions
        self._y = y
        self._weights = weights
        self._metric = metric
        self._selected_sum = np.zeros(predictions.shape[1:])

    def add_estimator(self, index: int) -> None:
        self._selected_sum += self._predictions[index]

    def score_candidates(self, ensemble_size: int) -> np.ndarray:
        means = ((self._selected_sum + values) / ensemble_size for values in self._predictions)
        return np.array([self._metric.compute_loss(self._y, mean, self._weights) for mean in means])


class _SquaredErrorScorer:
    """Computes squared errors from the Gram matrix of the residuals, at a cost independent of the rows."""

    def __init__(self, residuals: np.ndarray) -> None:
        self._gram = residuals @ residuals.T
        self._selection_counts = np.zeros(len(residuals))

    def add_estimator(self, index: int) -> None:
        self._selection_counts[index] += 1

    def score_candidates(self, ensemble_size: int) -> np.ndarray:
        cross_terms = self._gram @ self._selection_counts
        squared_sums = self._selection_counts @ cross_terms + 2 * cross_terms + self._gram.diagonal()
        return squared_sums / ensemble_size**2


class _PointwiseScorer:
    """Averages `transform` of the summed float32 `values` [estimator, row], in cache-sized blocks of rows.

    `to_losses` converts those averages, given the ensemble size.
    """

    def __init__(
        self,
        values: np.ndarray,
        row_fractions: np.ndarray,
        transform: np.ufunc,
        to_losses: Callable[[np.ndarray, int], np.ndarray],
    ) -> None:
        n_rows = len(row_fractions)
        block_size = max(_MIN_ROWS_PER_BLOCK, _VALUES_PER_BLOCK // len(values))
        self._values = values
        self._row_fractions = row_fractions.astype(np.float32)
        self._transform = transform
        self._to_losses = to_losses
        self._row_slices = [slice(start, start + block_size) for start in range(0, n_rows, block_size)]
        self._blocks = [np.ascontiguousarray(values[:, rows]) for rows in self._row_slices]
        self._buffer = np.empty(self._blocks[0].size, np.float32)
        self._selected_sum = np.zeros(n_rows, np.float32)

    def add_estimator(self, index: int) -> None:
        self._selected_sum += self._values[index]

    def score_candidates(self, ensemble_size: int) -> np.ndarray:
        means = np.zeros(len(self._values))
        for rows, block in zip(self._row_slices, self._blocks, strict=True):
            sums = self._buffer[: block.size].reshape(block.shape)
            np.add(block, self._selected_sum[rows], out=sums)
            means += self._transform(sums, out=sums) @ self._row_fractions[rows]
        return self._to_losses(means, ensemble_size)
