"""Quantile and least-absolute-error regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.engine.boosting.gradients import Gradients
from bagboost.objectives.base import Objective, ObjectiveParams
from bagboost.objectives.line_search import LineSearch, RobustLineSearch, compute_weighted_quantile
from bagboost.objectives.links import LINKS, Link
from bagboost.objectives.registry import register_objective

MEDIAN = 0.5


@register_objective
@dataclass(frozen=True)
class QuantileObjective(Objective):
    """Pinball loss, summed over the outputs."""

    quantiles: tuple[float, ...]  # of each output
    shares_target: bool = False  # whether the outputs are increasing quantiles of one target

    name = "quantile"
    accepts_quantile = True
    has_line_search = True

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        quantiles = np.asarray(MEDIAN if params.quantile is None else params.quantile, np.float64)
        if quantiles.ndim == 0:
            return cls(params.n_targets, (float(quantiles),) * params.n_targets)
        if params.n_targets > 1:
            raise ValueError(
                f"Several quantiles need one target column; y has {params.n_targets}. "
                "Pass one number as quantile, or fit a model per target."
            )
        return cls(len(quantiles), tuple(quantiles.tolist()), shares_target=True)

    @property
    def link(self) -> Link:
        return LINKS["sorted" if self.shares_target else "identity"]

    @property
    def n_target_columns(self) -> int:
        return 1 if self.shares_target else self.n_outputs

    @property
    def leaf_quantiles(self) -> tuple[float, ...]:
        return self.quantiles

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        quantiles = np.array(self.quantiles, np.float32)[:, None]
        np.subtract(scores > metadata.y, quantiles, out=gradients.values)
        # Zero is a valid subgradient at a tie, and keeps exactly fitted rows from influencing the splits.
        gradients.values *= scores != metadata.y
        gradients.hessians.fill(1)

    def compute_pointwise_loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        quantiles = np.array(self.quantiles)[:, None]
        return ((y - scores) * (quantiles - (y < scores))).sum(axis=0)

    def create_line_search(self) -> LineSearch:
        return QuantileLineSearch(self.quantiles[0])


@register_objective
@dataclass(frozen=True)
class AbsoluteErrorObjective(QuantileObjective):
    """Pinball loss of the median, which is half the absolute error."""

    name = "absolute_error"
    accepts_quantile = False


@dataclass(frozen=True)
class QuantileLineSearch(RobustLineSearch):
    """Exact line search for the pinball loss."""

    quantile: float

    def compute_pointwise_loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return ((y - scores) * (self.quantile - (y < scores)))[:, 0]

    def compute_negative_gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (self.quantile - (y < scores)) * (y != scores)

    def _find_unit_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray
    ) -> float:
        # The loss is piecewise linear in the step, with a breakpoint where each residual reaches zero.
        # Its minimum is a weighted quantile of the breakpoints.
        is_moving = direction[:, 0] != 0
        slopes = direction[is_moving, 0]
        breakpoints = (y - scores)[is_moving, 0] / slopes
        breakpoint_weights = weights[is_moving] * np.abs(slopes)
        row_quantiles = np.where(slopes > 0, self.quantile, 1 - self.quantile)
        quantile = float(np.average(row_quantiles, weights=breakpoint_weights))
        return compute_weighted_quantile(breakpoints, quantile, breakpoint_weights)
