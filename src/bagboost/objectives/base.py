"""The interface of training objectives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bagboost.data.dataset import Dataset, Metadata
from bagboost.data.target_outliers import fill_outliers, find_target_inliers
from bagboost.data.target_scaling import (
    compute_center_and_scale,
    standardize_targets,
    to_output_major,
)
from bagboost.data.task import Task
from bagboost.engine.boosting.gradients import Gradients
from bagboost.engine.boosting.objective_kernels import compute_row_losses
from bagboost.engine.jit.decorators import as_contiguous
from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op
from bagboost.metrics import LOG_LOSS, RMSE, Metric, PinballLoss
from bagboost.objectives.line_search import LineSearch
from bagboost.objectives.links import LINKS, Link


@dataclass(frozen=True)
class ObjectiveParams:
    """The shape of the targets, and the estimator parameters that configure an objective."""

    n_classes: int = 0  # 0 for numeric targets
    n_targets: int = 1
    quantile: float | Sequence[float] | np.ndarray | None = None
    tweedie_power: float = 1.5


@dataclass(frozen=True)
class TargetScaler:
    """Standardizes targets, so that a model does not depend on their units. The default does nothing."""

    center: np.ndarray | None = None  # [output]
    scale: np.ndarray | None = None  # [output]

    def transform(self, collective: Collective, y: Partitioned[np.ndarray]) -> Partitioned[np.ndarray]:
        """Return `(y - center) / scale` for `y` [target, row]."""
        if self.scale is None:
            return y
        return collective.map(standardize_targets, y, self.center, self.scale)

    @property
    def common_scale(self) -> float | None:
        """The scale, if all outputs have the same one."""
        if self.scale is None or np.ptp(self.scale) != 0:
            return None
        return self.scale[0]


class EncodedTargets(NamedTuple):
    y: Partitioned[np.ndarray]  # [target, row], as given
    scaler: TargetScaler
    is_inlier: Partitioned[np.ndarray] | None = None  # False for a row with a corrupt target


@dataclass(frozen=True)
class Objective:
    """A loss function for gradient boosting, with its link, valid targets, initial score and leaf values.

    A subclass is a frozen dataclass that sets `name` and implements `compute_gradients` and
    `compute_pointwise_loss`. The other members default to those of a regression loss with an identity link.
    Its fields must be numbers, strings or tuples of them, because objectives are sent to federated parties.

    Scores are [output, row]. Targets are [target, row]: class codes, or numbers after `TargetScaler`.
    Training calls the members in this order:

    1. `from_params` and `encode_targets`, once per fit.
    2. `compute_init_statistics` on each shard, then `compute_init_score`.
    3. In each iteration: `adapt`, `compute_gradients` on each shard, `compute_leaf_values`, and
       `compute_pointwise_loss` on the validation rows.

    Attributes
    ----------
    n_outputs : int
        Number of raw scores per row.
    name : str
        Value of the `loss` parameter that selects this objective.
    tasks : tuple of Task
        Tasks that the objective applies to.
    accepts_quantile : bool
        Whether the estimator's `quantile` parameter applies.
    scales_targets : bool
        Whether numeric targets are divided by their scale, after isolating corrupt ones.
    centers_targets : bool
        Whether their median is also subtracted. This requires a translation-equivariant loss.
    estimates_mean : bool
        Whether the loss is minimized by the mean. If so, the intercept is corrected to match the total.
    has_pointwise_loss : bool
        Whether the loss is known. If only its derivatives are, early stopping uses `estimate_loss_change`.
    has_line_search : bool
        Whether `create_line_search` is implemented, which stagewise boosting requires.
    kernel_id : int or None
        Identifier of a compiled implementation in the engine, which enables the fused boosting loop.
    max_newton_step : float
        Bound on the absolute value of a leaf's Newton step.
    """

    n_outputs: int

    name: ClassVar[str]
    tasks: ClassVar[tuple[Task, ...]] = (Task.REGRESSION, Task.MULTI_LABEL)
    accepts_quantile: ClassVar[bool] = False
    scales_targets: ClassVar[bool] = True
    centers_targets: ClassVar[bool] = True
    estimates_mean: ClassVar[bool] = False
    has_pointwise_loss: ClassVar[bool] = True
    has_line_search: ClassVar[bool] = False
    kernel_id: ClassVar[int | None] = None
    max_newton_step: ClassVar[float] = np.inf

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        """Return the objective for an estimator's parameters and the shape of its targets."""
        return cls(params.n_targets)

    @property
    def link(self) -> Link:
        """The function from raw scores to predictions."""
        return LINKS["identity"]

    @property
    def has_class_codes(self) -> bool:
        """Whether the targets are one class code per row."""
        return self.link.returns_probabilities

    @property
    def n_target_columns(self) -> int:
        """The number of target values per row."""
        return 1 if self.has_class_codes else self.n_outputs

    @property
    def is_trivial(self) -> bool:
        """Whether the predictions cannot depend on the scores, as when there is only one class."""
        return self.link is LINKS["softmax"] and self.n_outputs == 1

    @property
    def newton_step_factor(self) -> float:
        """The fraction of its Newton step that a leaf takes."""
        return 1.0

    @property
    def leaf_quantiles(self) -> tuple[float, ...]:
        """For each output, the quantile of a leaf's residuals that is its value; empty for Newton steps."""
        return ()

    @property
    def default_metric(self) -> Metric:
        """The metric of the held-out score."""
        if self.has_class_codes:
            return LOG_LOSS
        return PinballLoss(self.leaf_quantiles) if self.leaf_quantiles else RMSE

    def check_targets(self, y: np.ndarray, name: str) -> None:
        """Raise ValueError if the unscaled targets `y` of the argument `name` are outside the domain."""

    def encode_targets(self, dataset: Dataset) -> EncodedTargets:
        """Return the validated targets, their scaler and the rows that are not corrupt."""
        collective = dataset.collective
        y = collective.map(to_output_major, dataset.y)
        if self.has_class_codes or not self.scales_targets:
            return EncodedTargets(y, TargetScaler())
        collective.reduce_sum(check_objective_targets, self, y)
        is_inlier = find_target_inliers(dataset, y, self.n_target_columns)
        inlier_y = y
        if is_inlier is not None:
            medians, _ = compute_center_and_scale(collective, y, with_centering=True)
            inlier_y = collective.map(fill_outliers, y, is_inlier, medians)
        center, scale = compute_center_and_scale(collective, inlier_y, self.centers_targets)
        scaler = TargetScaler(np.resize(center, self.n_outputs), np.resize(scale, self.n_outputs))
        return EncodedTargets(y, scaler, is_inlier)

    def compute_init_statistics(self, y: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the per-row values whose weighted means `compute_init_score` needs.

        If there are none, the trainer finds the initial score by fitting trees of one leaf.
        """
        return iter(())

    def compute_init_score(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        """Return the constant scores [output] that minimize the loss, from the means of the statistics."""
        return means

    def adapt(self, compute_residual_quantile: Callable[[float], np.ndarray]) -> "Objective":
        """Return the objective of the next iteration.

        `compute_residual_quantile(q)` returns the quantile `q` of each output's absolute residuals.
        """
        return self

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        """Overwrite `gradients.values` and `gradients.hessians` with one shard's unweighted derivatives.

        `metadata` holds the shard's encoded targets and weights. They, `scores` and the outputs are padded
        beyond `gradients.n_rows`. The padding has zero weight, but its derivatives must be finite.
        """
        raise NotImplementedError

    def compute_leaf_values(self, newton_steps: np.ndarray) -> np.ndarray:
        """Return the leaf values [output, leaf] from the Newton steps `-G / (H + l2)`."""
        return newton_steps

    def shrink_leaf_values(self, leaf_values: np.ndarray, learning_rate: float) -> np.ndarray:
        """Return the values that a tree adds to the scores. It must be increasing in `leaf_values`."""
        return leaf_values * learning_rate

    def compute_pointwise_loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each row's loss, up to a term that does not depend on `scores`."""
        if self.kernel_id is None:
            raise NotImplementedError
        losses = np.empty(y.shape[1])
        flat_scores = as_contiguous(scores, np.float64).reshape(-1)
        flat_targets = as_contiguous(y, np.float64).reshape(-1)
        compute_row_losses(self.kernel_id, flat_scores, flat_targets, self.n_outputs, len(losses), losses)
        return losses

    def estimate_loss_change(
        self, old_scores: np.ndarray, new_scores: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Return the change in each row's loss between two sets of scores."""
        return self.compute_pointwise_loss(new_scores, y) - self.compute_pointwise_loss(old_scores, y)

    def to_metric_units(self, mean_losses: np.ndarray, scaler: TargetScaler) -> tuple[str, np.ndarray]:
        """Return a label, and `mean_losses` converted to `default_metric`; NaN if that is impossible."""
        if scaler.scale is None:
            return "loss", mean_losses
        if self.leaf_quantiles and scaler.common_scale is not None:
            return "loss", mean_losses / self.n_outputs * scaler.common_scale
        return "loss", np.full(np.shape(mean_losses), np.nan)

    def create_line_search(self) -> LineSearch:
        """Return the form of this loss that boosts arbitrary regressors. See `has_line_search`."""
        raise NotImplementedError(f"loss={self.name!r} has no line search.")


@partition_op
def check_objective_targets(objective: Objective, y: np.ndarray) -> None:
    objective.check_targets(y, "y")
