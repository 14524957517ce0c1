"""The interface of evaluation metrics."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bagboost.data.task import Task
from bagboost.engine.parallel.collective import Collective, Partitioned
from bagboost.metrics.distributed import PartitionedPredictions
from bagboost.metrics.statistics import compute_baseline_predictions, compute_weighted_mean


@dataclass(frozen=True)
class HeldOutScore:
    """A loss on rows that the model was not fitted on. Lower is better.

    Attributes
    ----------
    metric : str
        Label of the loss, such as "log loss" or "RMSE".
    value : float
        Loss of the model.
    baseline : float
        Loss of a constant prediction.
    n_rows : int
        Number of rows evaluated.

    Examples
    --------
    >>> HeldOutScore("RMSE", 0.5, 2.0, 100).value
    0.5
    """

    metric: str
    value: float
    baseline: float
    n_rows: int

    def __str__(self) -> str:
        measured = f"{self.metric} {self.value:.4g} on {self.n_rows:,} held-out rows"
        return f"{measured}; guessing gives {self.baseline:.4g}"


@dataclass(frozen=True)
class Metric:
    """A measure of the quality of predictions.

    A subclass sets `name`, `label` and `tasks`. It implements `compute_pointwise_loss` if the metric is a
    mean over the rows, and `compute_score` otherwise.

    In every method, `y` holds class codes or target values, `predictions` has the shape [row, class or
    output], and `weights` is None or has any scale.

    Attributes
    ----------
    name : str
        Value of a `metric` parameter that selects this metric.
    label : str
        Name of the value of `compute_loss`, shown in reports and stored in model files.
    tasks : tuple of Task
        Tasks that the metric applies to.
    greater_is_better : bool
        Whether a greater value of `compute_score` is better.
    mean_power : int
        Power of the loss that is a weighted mean over the rows (2 for RMSE), or 0 if there is none. If it is
        not 0, the loss of a union of row blocks follows from the losses of the blocks.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    tasks: ClassVar[tuple[Task, ...]]
    greater_is_better: ClassVar[bool] = False
    mean_power: ClassVar[int] = 0

    def compute_pointwise_loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the loss of each row."""
        raise NotImplementedError(f"Metric {self.name!r} is not a mean of per-row losses.")

    def compute_score(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """Return the value of the metric; by default the weighted mean of the pointwise loss."""
        return float(compute_weighted_mean(self.compute_pointwise_loss(y, predictions), weights))

    def compute_loss(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        """Return the metric in the form that model selection minimizes."""
        score = self.compute_score(y, predictions, weights)
        return -score if self.greater_is_better else score

    def compute_baseline(self, y: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
        """Return the constant prediction [class or output] that a model is compared with."""
        return compute_baseline_predictions(y, n_classes, weights)

    def evaluate(
        self, y: np.ndarray, predictions: np.ndarray, n_classes: int, weights: np.ndarray | None = None
    ) -> HeldOutScore:
        """Return the losses of `predictions` and of the baseline, on the rows whose prediction is not NaN."""
        if not len(y):
            return self._create_empty_score()
        predictions = predictions.reshape(len(y), -1)
        has_prediction = ~np.isnan(predictions[:, 0])
        if not has_prediction.any():
            return self._create_empty_score()
        y = y[has_prediction]
        predictions = predictions[has_prediction]
        if weights is not None:
            weights = weights[has_prediction]
        baseline = np.broadcast_to(self.compute_baseline(y, n_classes, weights), predictions.shape)
        loss = self.compute_loss(y, predictions, weights)
        return HeldOutScore(self.label, loss, self.compute_loss(y, baseline, weights), len(y))

    def evaluate_partitions(
        self,
        collective: Collective,
        y: Partitioned[np.ndarray],
        predictions: Partitioned[np.ndarray],
        weights: Partitioned[np.ndarray] | None,
        n_classes: int,
    ) -> HeldOutScore:
        """Return `evaluate` for partitioned rows, with `y` as [target, row].

        The result is computed from exact partial sums, so it does not depend on the partitioning. Only
        metrics that implement `compute_partitioned_loss` support it.
        """
        rows = PartitionedPredictions(collective, y, predictions, weights)
        if not rows.n_rows:
            return self._create_empty_score()
        baseline = self.compute_partitioned_baseline(rows, n_classes)
        loss = self.compute_partitioned_loss(rows, None)
        baseline_loss = self.compute_partitioned_loss(rows, baseline[:, None])
        return HeldOutScore(self.label, loss, baseline_loss, rows.n_rows)

    def compute_partitioned_baseline(self, rows: PartitionedPredictions, n_classes: int) -> np.ndarray:
        """Return `compute_baseline` for partitioned rows."""
        if n_classes:
            return rows.compute_class_frequencies(n_classes)
        return rows.compute_target_means()

    def compute_partitioned_loss(self, rows: PartitionedPredictions, constant: np.ndarray | None) -> float:
        """Return the loss of the predictions of `rows`, or of `constant` [output, 1] if it is not None."""
        raise NotImplementedError(f"Metric {self.name!r} cannot be computed from partial sums.")

    def _create_empty_score(self) -> HeldOutScore:
        return HeldOutScore(self.label, np.nan, np.nan, 0)
