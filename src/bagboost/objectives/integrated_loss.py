"""The held-out score of a regression loss of which only the derivatives are known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from bagboost.data.task import Task
from bagboost.engine.parallel.collective import partition_op, sum_results
from bagboost.metrics import Metric
from bagboost.metrics.distributed import EvaluatedRows, PartitionedPredictions

# From scores and targets to gradients and Hessians, all [output, row].
_Derivatives: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_N_QUADRATURE_NODES = 12
_N_NEWTON_STEPS = 20
_RELATIVE_PROBE_STEP = 1e-6


@dataclass(frozen=True)
class IntegratedLoss(Metric):
    """The integral of the gradient from the target to the prediction: the loss above that of an exact score.

    If the loss is not least at the target, as with a link function, the integral starts at the best constant.
    The baseline is then 0, and a better model has a negative value.
    """

    compute_derivatives: _Derivatives
    origin: np.ndarray | None = None  # [output, 1]; None integrates from the target

    name = "custom"
    label = "custom loss"
    tasks = (Task.REGRESSION,)

    def compute_partitioned_baseline(self, rows: PartitionedPredictions, n_classes: int) -> np.ndarray:
        """Return the best constant, by Newton's method."""
        means = rows.compute_target_means()
        constant = means if self._is_least_at_targets(rows) else np.zeros(len(means))
        for _ in range(_N_NEWTON_STEPS):
            derivatives = rows.collective.map(compute_constant_derivatives, rows.handle, self, constant)
            gradients, hessians = rows.compute_means(derivatives).reshape(2, -1)
            constant = constant - gradients / np.where(hessians > 0, hessians, np.inf)
        return constant

    def compute_partitioned_loss(self, rows: PartitionedPredictions, constant: np.ndarray | None) -> float:
        metric = self
        if not self._is_least_at_targets(rows):
            metric = replace(self, origin=self.compute_partitioned_baseline(rows, 0)[:, None])
        return float(
            rows.compute_means(rows.collective.map(integrate_gradients, rows.handle, metric, constant))[0]
        )

    def _is_least_at_targets(self, rows: PartitionedPredictions) -> bool:
        return rows.collective.reduce_sum(count_displaced_minima, rows.handle, self) == 0


@partition_op
def compute_constant_derivatives(
    rows: EvaluatedRows, metric: IntegratedLoss, constant: np.ndarray
) -> np.ndarray:
    """Return the gradients, then the Hessians, as [2 * output, row]."""
    if not rows.y.size:
        return np.empty((2 * len(constant), 0))
    return np.concatenate(
        metric.compute_derivatives(np.broadcast_to(constant[:, None], rows.y.shape), rows.y)
    )


@partition_op
def count_displaced_minima(rows: EvaluatedRows, metric: IntegratedLoss) -> int:
    """Return the number of targets at which the gradient does not change from negative to positive."""
    if not rows.y.size:
        return 0
    steps = _RELATIVE_PROBE_STEP * np.maximum(np.abs(rows.y), np.abs(rows.predictions))
    try:
        with np.errstate(all="ignore"):
            left_gradients, _ = metric.compute_derivatives(rows.y - steps, rows.y)
            right_gradients, _ = metric.compute_derivatives(rows.y + steps, rows.y)
    except ValueError:  # the derivatives are not finite there
        return rows.y.size
    return int(np.count_nonzero((left_gradients > 0) | (right_gradients < 0)))


@partition_op
def integrate_gradients(
    rows: EvaluatedRows, metric: IntegratedLoss, constant: np.ndarray | None
) -> np.ndarray:
    """Return each row's mean integral over the outputs, by Gauss-Legendre quadrature."""
    if not rows.y.size:
        return np.empty(0)
    start = rows.y if metric.origin is None else metric.origin
    stop = rows.predictions if constant is None else constant
    half_lengths = np.broadcast_to((stop - start) / 2, rows.y.shape)
    integrals = np.zeros(rows.y.shape)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_N_QUADRATURE_NODES), strict=True):
        gradients, _ = metric.compute_derivatives(start + (node + 1) * half_lengths, rows.y)
        integrals += weight * half_lengths * gradients
    return sum_results(integrals) / len(integrals)
