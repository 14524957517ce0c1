"""Metrics of probabilities [row, class] against class codes."""

import numpy as np

from bagboost.data.task import Task
from bagboost.metrics.base import Metric
from bagboost.metrics.distributed import PartitionedPredictions, compute_evaluated_losses
from bagboost.metrics.registry import register_metric
from bagboost.metrics.statistics import (
    MIN_PROBABILITY,
    compute_relative_weights,
    compute_residuals,
    compute_weighted_mean,
)

_CHANCE_AUC = 0.5


class LogLoss(Metric):
    """Negative log-likelihood of the true class."""

    name = "log_loss"
    label = "log loss"
    tasks = (Task.BINARY, Task.MULTICLASS)
    mean_power = 1

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        true_class_probabilities = predictions[np.arange(len(y)), y]
        return -np.log(np.maximum(true_class_probabilities, MIN_PROBABILITY))

    def compute_partitioned_loss(self, rows: PartitionedPredictions, constant: np.ndarray | None) -> float:
        losses = rows.collective.map(compute_evaluated_losses, rows.handle, constant, ())
        return float(rows.compute_means(losses)[0])


class BrierScore(Metric):
    """Squared error of the probabilities, summed over the classes."""

    name = "brier"
    label = "Brier score"
    tasks = (Task.BINARY, Task.MULTICLASS)
    mean_power = 1

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        losses = np.square(compute_residuals(y, predictions)).sum(axis=1)
        if predictions.shape[1] == 2:  # both classes have the same error, which counts once by convention
            return losses / 2
        return losses


class _UnitScore(Metric):
    """A score from 0 to 1 that is computed from its loss, `1 - score`, to keep small losses precise."""

    tasks = (Task.BINARY, Task.MULTICLASS)
    greater_is_better = True

    def compute_score(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        return 1 - self.compute_loss(y, predictions, weights)


class Accuracy(_UnitScore):
    """Fraction of the rows whose most probable class is the true class."""

    name = "accuracy"
    label = "error rate"
    mean_power = 1

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (predictions.argmax(axis=1) != y).astype(np.float64)

    def compute_loss(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        return float(compute_weighted_mean(self.compute_pointwise_loss(y, predictions), weights))


class BalancedAccuracy(_UnitScore):
    """Mean recall of the classes that occur in `y`."""

    name = "balanced_accuracy"
    label = "balanced error rate"

    def compute_loss(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        if weights is None:
            weights = np.ones(len(y))
        return ACCURACY.compute_loss(y, predictions, weights / np.bincount(y, weights)[y])


class RocAuc(_UnitScore):
    """Area under the ROC curve, averaged one-vs-rest over the classes that occur in `y`.

    It is 0.5 if only one class occurs.
    """

    name = "roc_auc"
    label = "1 - AUC"

    def compute_loss(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        weights = compute_relative_weights(weights, len(y))
        n_classes = predictions.shape[1]
        losses = []
        for class_code in [1] if n_classes == 2 else range(n_classes):
            ranks = np.unique(predictions[:, class_code], return_inverse=True)[1]
            positives = np.bincount(ranks, weights * (y == class_code))
            negatives = np.bincount(ranks, weights * (y != class_code))
            if positives.any() and negatives.any():
                discordant_pairs = negatives @ (np.cumsum(positives) - positives / 2)  # a tie counts half
                losses.append(discordant_pairs / (positives.sum() * negatives.sum()))
        return float(np.mean(losses)) if losses else 1 - _CHANCE_AUC


LOG_LOSS = register_metric(LogLoss())
BRIER = register_metric(BrierScore())
ACCURACY = register_metric(Accuracy())
BALANCED_ACCURACY = register_metric(BalancedAccuracy())
ROC_AUC = register_metric(RocAuc())
