"""Huber regression with an adaptive delta (Friedman 2001)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.engine.boosting.gradients import Gradients
from bagboost.objectives.base import Objective, ObjectiveParams
from bagboost.objectives.line_search import LineSearch, RobustLineSearch, compute_weighted_quantile
from bagboost.objectives.quantile import MEDIAN, QuantileLineSearch
from bagboost.objectives.registry import register_objective

_DEFAULT_DELTA_QUANTILE = 0.9
_MIN_DELTA = 0.05  # in standardized units: the target's mean absolute deviation is 1
_MAX_STEP_FACTOR = 4  # the line search's bracket, in multiples of the largest absolute residual


def _compute_huber_loss(absolute_residuals: np.ndarray, delta: np.ndarray | float) -> np.ndarray:
    clipped_residuals = np.minimum(absolute_residuals, delta)
    return clipped_residuals * (absolute_residuals - clipped_residuals / 2)


@register_objective
@dataclass(frozen=True)
class HuberObjective(Objective):
    """Squared error up to delta, a quantile of the absolute residuals, and absolute error beyond it.

    When most rows are fitted almost exactly, delta approaches 0, and so do the Newton steps of the other
    rows. Such an iteration uses the limit of the loss, the absolute error, which `deltas` of 0 denote. It
    is smoothed within `_MIN_DELTA`, or the signs of rows that are already fitted would dominate the splits.
    """

    delta_quantile: float
    deltas: tuple[float, ...] = (1.0,)  # of each output

    name = "huber"
    accepts_quantile = True
    has_line_search = True

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        quantile = np.asarray(_DEFAULT_DELTA_QUANTILE if params.quantile is None else params.quantile)
        if quantile.ndim:
            raise ValueError(
                f"Several quantiles need loss='quantile'; got loss='huber' and quantile={params.quantile!r}."
            )
        return cls(params.n_targets, float(quantile))

    @property
    def leaf_quantiles(self) -> tuple[float, ...]:
        return () if any(self.deltas) else (MEDIAN,) * self.n_outputs

    def adapt(self, compute_residual_quantile: Callable[[float], np.ndarray]) -> Objective:
        deltas = compute_residual_quantile(self.delta_quantile)
        if deltas.min() < _MIN_DELTA:
            deltas = np.zeros_like(deltas)
        return replace(self, deltas=tuple(deltas.tolist()))

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        if self.leaf_quantiles:
            gradients.values[:] = np.clip((scores - metadata.y) / _MIN_DELTA, -1, 1) / 2
            gradients.hessians.fill(1)
            return
        deltas = np.array(self.deltas, np.float32)[:, None]
        residuals = np.subtract(scores, metadata.y, out=gradients.values, casting="same_kind")
        # The true Hessian is zero beyond delta. This one is that of a quadratic upper bound on the loss, so
        # a Newton step cannot overshoot.
        np.divide(deltas, np.maximum(np.abs(residuals), deltas), out=gradients.hessians)
        gradients.values *= gradients.hessians

    def compute_pointwise_loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.leaf_quantiles:
            return _compute_huber_loss(np.abs(scores - y), _MIN_DELTA).sum(axis=0) / (2 * _MIN_DELTA)
        return _compute_huber_loss(np.abs(scores - y), np.array(self.deltas)[:, None]).sum(axis=0)

    def create_line_search(self) -> LineSearch:
        return HuberLineSearch(self.delta_quantile)


@dataclass(frozen=True)
class HuberLineSearch(RobustLineSearch):
    """Line search for the Huber loss, by root finding."""

    delta_quantile: float
    delta: float = np.inf

    def compute_init_score(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return QuantileLineSearch(MEDIAN).compute_init_score(y, weights)

    def adapt(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> LineSearch:
        delta = compute_weighted_quantile(np.abs(y - scores)[:, 0], self.delta_quantile, weights)
        return replace(self, delta=delta or np.inf)  # a delta of 0 would make every gradient 0

    def compute_pointwise_loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return _compute_huber_loss(np.abs(y - scores)[:, 0], self.delta)

    def compute_negative_gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.clip(y - scores, -self.delta, self.delta)

    def _find_unit_step(
        self, y: np.ndarray, scores: np.ndarray, direction: np.ndarray, weights: np.ndarray
    ) -> float:
        max_step = _MAX_STEP_FACTOR * np.abs(y - scores).max()
        return self._find_stationary_step(y, scores, direction, weights, max_step)
