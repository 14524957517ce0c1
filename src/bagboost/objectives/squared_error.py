"""Least-squares regression."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.engine.boosting.gradients import Gradients
from bagboost.engine.boosting.objective_kernels import SQUARED_ERROR, compute_squared_error_gradients
from bagboost.objectives.base import Objective, TargetScaler
from bagboost.objectives.line_search import LineSearch, compute_weighted_dot
from bagboost.objectives.registry import register_objective


@register_objective
@dataclass(frozen=True)
class SquaredErrorObjective(Objective):
    """Half the squared error, summed over the outputs."""

    name = "squared_error"
    estimates_mean = True
    has_line_search = True
    kernel_id = SQUARED_ERROR

    def compute_init_statistics(self, y: np.ndarray) -> Iterator[np.ndarray]:
        return iter(y)

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        compute_squared_error_gradients(gradients, scores.reshape(-1), metadata.y.reshape(-1))

    def to_metric_units(self, mean_losses: np.ndarray, scaler: TargetScaler) -> tuple[str, np.ndarray]:
        if scaler.common_scale is None:
            return super().to_metric_units(mean_losses, scaler)
        return "RMSE", np.sqrt(2 * mean_losses / self.n_outputs) * scaler.common_scale

    def create_line_search(self) -> LineSearch:
        return SquaredErrorLineSearch()


class SquaredErrorLineSearch(LineSearch):
    """Closed-form line search. Its loss is the full squared error."""

    def compute_pointwise_loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.square(y - scores)[:, 0]

    def compute_negative_gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return y - scores

    def _find_unit_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray
    ) -> float:
        squared_norm = compute_weighted_dot(weights, direction, direction)
        return compute_weighted_dot(weights, y - scores, direction) / squared_norm
