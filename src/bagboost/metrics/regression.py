"""Metrics of predictions [row, output] against numeric targets."""

from dataclasses import dataclass

import numpy as np

from bagboost.data.task import Task
from bagboost.engine.parallel.exact_reductions import compute_max_magnitude
from bagboost.metrics.base import HeldOutScore, Metric
from bagboost.metrics.distributed import (
    PartitionedPredictions,
    compute_evaluated_losses,
    compute_half_errors,
    compute_mean_squares,
)
from bagboost.metrics.registry import register_metric
from bagboost.metrics.statistics import compute_weighted_mean


class RootMeanSquaredError(Metric):
    """Root of the squared error's mean over rows and outputs.

    The errors are halved, then divided by the largest, so that neither they nor their squares overflow or
    underflow.
    """

    name = "rmse"
    label = "RMSE"
    tasks = (Task.REGRESSION,)
    mean_power = 2

    def compute_score(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        half_errors = predictions.reshape(len(y), -1) / 2 - y.reshape(len(y), -1) / 2
        scale = np.abs(half_errors).max() or 1.0
        mean_square = compute_weighted_mean(np.square(half_errors / scale).mean(axis=1), weights)
        return float(np.sqrt(mean_square) * 2 * scale)

    def compute_partitioned_loss(self, rows: PartitionedPredictions, constant: np.ndarray | None) -> float:
        collective = rows.collective
        half_errors = collective.map(compute_half_errors, rows.handle, constant)
        scale = collective.reduce_max(compute_max_magnitude, half_errors).max() or 1.0
        mean_square = rows.compute_means(collective.map(compute_mean_squares, half_errors, scale))[0]
        return float(np.sqrt(mean_square) * 2 * scale)


class MeanSquaredError(Metric):
    """Mean squared error of one target. Diagnostics use it where they need a loss per row."""

    name = "squared_error"
    label = "squared error"
    tasks = (Task.REGRESSION,)
    mean_power = 1

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.square(predictions[:, 0] - y)


class MeanAbsoluteError(Metric):
    """Mean absolute error of one target."""

    name = "mae"
    label = "MAE"
    tasks = (Task.REGRESSION,)
    mean_power = 1

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.abs(predictions[:, 0] - y)


@dataclass(frozen=True)
class PinballLoss(Metric):
    """Quantile loss, averaged over the outputs. `y` has one column, or one for each output."""

    quantiles: tuple[float, ...]  # of each output

    name = "pinball"
    label = "pinball loss"
    tasks = (Task.REGRESSION,)
    mean_power = 1

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        residuals = y.reshape(len(y), -1) - predictions.reshape(len(y), -1)
        return (residuals * (np.array(self.quantiles) - (residuals < 0))).mean(axis=1)

    def compute_baseline(self, y: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
        targets = np.broadcast_to(y.reshape(len(y), -1), (len(y), len(self.quantiles)))
        return np.array(
            [
                np.quantile(target, quantile, weights=weights, method="inverted_cdf")
                for target, quantile in zip(targets.T, self.quantiles, strict=True)
            ]
        )

    def evaluate(
        self, y: np.ndarray, predictions: np.ndarray, n_classes: int = 0, weights: np.ndarray | None = None
    ) -> HeldOutScore:
        if weights is not None and len(weights):
            weights = weights / weights.max()  # np.quantile sums the weights, which could overflow
        return super().evaluate(y, predictions, n_classes, weights)

    def compute_partitioned_baseline(self, rows: PartitionedPredictions, n_classes: int) -> np.ndarray:
        return rows.compute_target_quantiles(self.quantiles)

    def compute_partitioned_loss(self, rows: PartitionedPredictions, constant: np.ndarray | None) -> float:
        losses = rows.collective.map(compute_evaluated_losses, rows.handle, constant, self.quantiles)
        return float(rows.compute_means(losses)[0])


RMSE = register_metric(RootMeanSquaredError())
MAE = register_metric(MeanAbsoluteError())
SQUARED_ERROR = MeanSquaredError()  # not registered: "rmse" ranks models in the same order
