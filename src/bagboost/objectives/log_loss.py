"""Binary and multiclass classification by maximum likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logsumexp, softmax

from bagboost.data.dataset import Metadata
from bagboost.data.task import Task
from bagboost.engine.boosting.gradients import Gradients
from bagboost.engine.boosting.objective_kernels import LOG_LOSS
from bagboost.engine.boosting.softmax_kernels import compute_log_loss_gradients
from bagboost.objectives.base import Objective, ObjectiveParams
from bagboost.objectives.line_search import LineSearch
from bagboost.objectives.links import LINKS, Link
from bagboost.objectives.registry import register_objective

_ABSENT_CLASS_PSEUDOCOUNT = 0.5
_MIN_CLASS_FREQUENCY = 1e-12
_MAX_LINE_SEARCH_STEP = 16.0  # on separable rows the optimal step is infinite
_MIN_HESSIAN_SUM = 1e-300


def _compute_newton_step_factor(n_outputs: int) -> float:
    """Return (K - 1) / K for K > 2 classes, because all classes are updated at once (Friedman 2001)."""
    return 1.0 if n_outputs == 1 else 1 - 1 / n_outputs


@register_objective
@dataclass(frozen=True)
class LogLossObjective(Objective):
    """Cross-entropy. Two classes have one score, the log-odds of the second; otherwise each class has one."""

    n_classes: int

    name = "log_loss"
    estimates_mean = True
    tasks = (Task.BINARY, Task.MULTICLASS)
    has_line_search = True
    kernel_id = LOG_LOSS
    max_newton_step = 8.0  # near probabilities of 0 or 1 the Hessian vanishes, and a full step overshoots

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        n_outputs = params.n_classes if params.n_classes > 2 else 1
        return cls(n_outputs, params.n_classes)

    @property
    def link(self) -> Link:
        return LINKS["logistic" if self.n_classes == 2 else "softmax"]

    @property
    def newton_step_factor(self) -> float:
        return _compute_newton_step_factor(self.n_outputs)

    def compute_init_statistics(self, y: np.ndarray) -> Iterator[np.ndarray]:
        return (y[0] == class_code for class_code in range(self.n_classes))

    def compute_init_score(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        log_frequencies = np.log(np.where(means > 0, means, _ABSENT_CLASS_PSEUDOCOUNT / n_rows))
        if self.n_classes == 2:
            return log_frequencies[1:] - log_frequencies[:1]
        return log_frequencies

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        compute_log_loss_gradients(gradients, scores.reshape(-1), metadata.y[0])

    def create_line_search(self) -> LineSearch:
        return LogLossLineSearch(self.n_outputs)


@dataclass(frozen=True)
class LogLossLineSearch(LineSearch):
    """Line search for one target column with values from 0 to 1, or for one-hot targets."""

    n_outputs: int

    def encode_targets(self, y: np.ndarray) -> np.ndarray:
        class_codes = [1] if self.n_outputs == 1 else np.arange(self.n_outputs)
        return (y[:, None] == class_codes).astype(np.float64)

    def compute_init_score(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        frequencies = np.average(y, axis=0, weights=weights)
        frequencies = np.clip(frequencies, _MIN_CLASS_FREQUENCY, 1 - _MIN_CLASS_FREQUENCY)
        if self.n_outputs == 1:
            return np.log(frequencies / (1 - frequencies))
        return np.log(frequencies)

    def compute_pointwise_loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        log_normalizer = np.logaddexp(0, scores[:, 0]) if self.n_outputs == 1 else logsumexp(scores, axis=1)
        return log_normalizer - (y * scores).sum(axis=1)

    def compute_negative_gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return y - self._compute_probabilities(scores)

    def compute_leaf_steps(
        self,
        y: np.ndarray,
        scores: np.ndarray,
        output: int,
        weights: np.ndarray,
        leaf_indices: np.ndarray,
        n_leaves: int,
    ) -> np.ndarray:
        """Return one bounded Newton step for each leaf."""
        probabilities = self._compute_probabilities(scores)[:, output]
        residual_sums = np.bincount(leaf_indices, weights * (y[:, output] - probabilities), n_leaves)
        hessian_sums = np.bincount(leaf_indices, weights * (probabilities * (1 - probabilities)), n_leaves)
        min_hessian_sums = np.abs(residual_sums) / _MAX_LINE_SEARCH_STEP + _MIN_HESSIAN_SUM
        steps = residual_sums / np.maximum(hessian_sums, min_hessian_sums)
        return steps * _compute_newton_step_factor(self.n_outputs)

    def _find_unit_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray
    ) -> float:
        return self._find_stationary_step(y, scores, direction, weights, _MAX_LINE_SEARCH_STEP)

    def _compute_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores) if self.n_outputs == 1 else softmax(scores, axis=1)
