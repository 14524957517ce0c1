"""What the methods that boost by changing the sample weights share."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.exceptions import NothingToBoostError
from bagboost.meta.aggregation.weighted_ensemble import WeightedEnsemble
from bagboost.meta.base_learners.base import BaseLearner, BoundLearner

Resample: TypeAlias = bool | Literal["auto"]
StopReason: TypeAlias = Literal[
    "n_estimators", "perfect_fit", "no_better_than_chance", "weight_underflow", "time_ran_out"
]

MAX_ATTEMPTS = 25  # per iteration, if its rows or weights are random


@dataclass
class BoostingHistory:
    """The accepted iterations of one boosting run."""

    estimators: list[object] = field(default_factory=list)  # results of `BoundLearner.fit`
    errors: list[float] = field(default_factory=list)
    alphas: list[float] = field(default_factory=list)
    stop_reason: StopReason = "n_estimators"

    def append(self, estimator: object, error: float, alpha: float) -> None:
        self.estimators.append(estimator)
        self.errors.append(error)
        self.alphas.append(alpha)

    def extend(self, other: "BoostingHistory") -> None:
        self.estimators += other.estimators
        self.errors += other.errors
        self.alphas += other.alphas

    def build_ensemble(
        self, learner: BoundLearner, dataset: Dataset, output_indices: np.ndarray | None = None
    ) -> WeightedEnsemble:
        """Return the vote, or for regression the median, of the estimators weighted by `alphas`."""
        if not self.estimators:
            raise NothingToBoostError(
                "The first base estimator is no better than chance, so there is nothing to boost. Use a "
                "stronger estimator, such as a larger max_depth."
            )
        rule = "hard" if dataset.task.has_class_codes else "weighted_median"
        estimators = learner.collect_estimators(self.estimators)
        return WeightedEnsemble.from_estimators(estimators, dataset, rule, self.alphas, output_indices)


def resolve_resample(resample: Resample, learner: BaseLearner) -> bool:
    """Return whether to draw rows by their weights, instead of passing the weights to `learner`."""
    if resample == "auto":
        return not learner.supports_sample_weight
    if not resample and not learner.supports_sample_weight:
        raise ValueError(
            "resample=False needs an estimator whose fit takes sample_weight, and this one's does not. Set "
            "resample='auto'."
        )
    return bool(resample)


def to_log_weights(weights: np.ndarray) -> np.ndarray:
    """Return the logarithms of `weights`, with -inf for 0. Products of many weights would underflow."""
    with np.errstate(divide="ignore"):
        return np.log(weights)


def normalize_log_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return the weights, scaled to sum to 1."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
