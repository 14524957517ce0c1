"""Poisson, gamma and Tweedie regression with a log link."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.engine.boosting.gradients import Gradients
from bagboost.exceptions import RowError
from bagboost.metrics import Metric
from bagboost.metrics.deviance import GAMMA_POWER, POISSON_POWER, TweedieDeviance
from bagboost.objectives.base import Objective, ObjectiveParams
from bagboost.objectives.links import LINKS, Link
from bagboost.objectives.registry import register_objective

_MAX_SCORE = 50  # its exponential is finite in float32
_MIN_MEAN = 1e-12
_MIN_NEWTON_STEP = -0.99  # a leaf whose targets are all 0 has the step -1, and log1p(-1) is infinite


@register_objective
@dataclass(frozen=True)
class TweedieObjective(Objective):
    """Half the Tweedie deviance, for targets whose variance is proportional to `mean ** power`."""

    power: float

    name = "tweedie"
    centers_targets = False
    estimates_mean = True

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        return cls(params.n_targets, float(params.tweedie_power))

    @property
    def link(self) -> Link:
        return LINKS["exp"]

    @property
    def default_metric(self) -> Metric:
        return TweedieDeviance(self.power)

    def check_targets(self, y: np.ndarray, name: str) -> None:
        if self.power == GAMMA_POWER:
            is_invalid = y <= 0
            domain = "above 0"
        else:
            is_invalid = y < 0
            domain = "of 0 or more"
        if is_invalid.any():
            target, row = np.argwhere(is_invalid)[0]
            raise RowError(
                f"{name} is {y[target, row]:g} in ",
                int(row),
                f" (counting from 0), but loss={self.name!r} needs targets {domain}. "
                "Correct the row or choose another loss.",
            )

    def compute_init_statistics(self, y: np.ndarray) -> Iterator[np.ndarray]:
        return iter(y)

    def compute_init_score(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        return np.log(np.maximum(means, _MIN_MEAN))

    def compute_gradients(self, scores: np.ndarray, metadata: Metadata, gradients: Gradients) -> None:
        means = np.exp(np.clip(scores, -_MAX_SCORE, _MAX_SCORE))
        expected_hessians = means ** (2 - self.power)  # Fisher scoring
        gradients.values[:] = expected_hessians * (1 - metadata.y / means)
        gradients.hessians[:] = expected_hessians

    def compute_leaf_values(self, newton_steps: np.ndarray) -> np.ndarray:
        # With expected Hessians, this is the exact minimizer of the leaf's loss.
        return np.log1p(np.maximum(newton_steps, _MIN_NEWTON_STEP))

    def shrink_leaf_values(self, leaf_values: np.ndarray, learning_rate: float) -> np.ndarray:
        # Shrink the factor towards 1. Shrinking its logarithm would lower the total with every tree.
        return self.compute_leaf_values(learning_rate * np.expm1(leaf_values))

    def compute_pointwise_loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        mean_terms = _integrate_exponential(2 - self.power, scores)
        target_terms = y * _integrate_exponential(1 - self.power, scores)
        return (mean_terms - target_terms).sum(axis=0)


@register_objective
@dataclass(frozen=True)
class PoissonObjective(TweedieObjective):
    """Half the Poisson deviance, for counts."""

    name = "poisson"

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        return cls(params.n_targets, POISSON_POWER)


@register_objective
@dataclass(frozen=True)
class GammaObjective(TweedieObjective):
    """Half the gamma deviance, for positive targets."""

    name = "gamma"

    @classmethod
    def from_params(cls, params: ObjectiveParams) -> Self:
        return cls(params.n_targets, GAMMA_POWER)


def _integrate_exponential(rate: float, scores: np.ndarray) -> np.ndarray:
    """Return the integral of `exp(rate * t)` for t from 0 to `scores`."""
    if rate == 0:
        return scores
    return np.expm1(rate * np.clip(scores, -_MAX_SCORE, _MAX_SCORE)) / rate
