"""An objective defined by a user's function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.data.task import Task
from bagboost.engine.boosting.gradients import Gradients
from bagboost.metrics import Metric
from bagboost.objectives.base import Objective
from bagboost.objectives.integrated_loss import IntegratedLoss
from bagboost.objectives.links import LINKS, Link

GradientFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""A function from `(y, raw_scores)` to `(gradient, hessian)`."""

_MAX_DERIVATIVE = 1e30  # derivatives are stored as float32


@dataclass(frozen=True)
class CustomObjective(Objective):
    """Derivatives from `function`, which receives unscaled targets and scores as [row] or [row, output].

    It is not registered, because a function cannot be sent to a federated party.
    """

    function: GradientFunction
    link_name: str = "identity"

    name = "custom"
    tasks = tuple(Task)
    scales_targets = False
    has_pointwise_loss = False

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def default_metric(self) -> Metric:
        return super().default_metric if self.has_class_codes else IntegratedLoss(self._call_function)

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        unpadded = np.s_[:, : gradients.n_rows]
        gradients.values[unpadded], gradients.hessians[unpadded] = self._call_function(
            scores[unpadded], metadata.y[unpadded]
        )

    def compute_pointwise_loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.full(y.shape[1], np.nan)

    def estimate_loss_change(
        self, old_scores: np.ndarray, new_scores: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Integrate the gradient from `old_scores` to `new_scores` by the midpoint rule."""
        midpoint_gradients, _ = self._call_function((new_scores + old_scores) / 2, y)
        return (midpoint_gradients * (new_scores - old_scores)).sum(axis=0)

    def _call_function(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the validated gradients and Hessians as [output, row]."""
        user_scores = scores[0].copy() if self.n_outputs == 1 else scores.T.copy()
        user_targets = y[0] if len(y) == 1 else y.T
        user_targets = user_targets.astype(np.intp if self.has_class_codes else np.float64)
        result = self.function(user_targets, user_scores)
        _check_result_shapes(result, user_scores.shape)
        gradients, hessians = (
            np.asarray(derivatives, np.float64).reshape(-1, self.n_outputs).T for derivatives in result
        )
        _check_derivatives("gradients", gradients, np.abs(gradients) < _MAX_DERIVATIVE)
        _check_derivatives("Hessians of 0 or more", hessians, (hessians >= 0) & (hessians < _MAX_DERIVATIVE))
        return gradients, hessians


def _check_result_shapes(result: object, expected_shape: tuple[int, ...]) -> None:
    if isinstance(result, tuple | list):
        shapes = [np.shape(derivatives) for derivatives in result]
        if shapes == [expected_shape, expected_shape]:
            return
        description = f"shapes {shapes}"
    else:
        description = f"a value of type {type(result).__name__}"
    raise ValueError(
        f"loss must return (gradient, hessian), each of the scores' shape {expected_shape}; "
        f"got {description}."
    )


def _check_derivatives(description: str, values: np.ndarray, is_valid: np.ndarray) -> None:
    if not is_valid.all():
        raise ValueError(
            f"loss must return finite {description}, with absolute values below {_MAX_DERIVATIVE:g}; "
            f"got {values[~is_valid][0]:g}."
        )
