"""Selection of one estimator (Stone 1974), or of a sparse weighted mean (Caruana et al. 2004)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.greedy_selection import compute_bagged_weights, compute_greedy_weights
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.combining.trainer import CombinerTrainer

_MIN_ESTIMATORS_FOR_BAGGING = 20  # half of a smaller library too often lacks a good estimator
_AUTO_N_BAGS = 20


@dataclass(frozen=True)
class BucketOfModelsTrainer(CombinerTrainer):
    """Gives all weight to the estimator with the lowest out-of-fold loss."""

    @property
    def _refits_all_estimators(self) -> bool:
        return False

    def fit_aggregator(self, oof_data: OutOfFoldData) -> VotingAggregator:
        losses = [
            self.metric.compute_loss(oof_data.y, values, oof_data.weights) for values in oof_data.predictions
        ]
        weights = np.zeros(len(losses))
        weights[np.argmin(losses)] = 1
        return VotingAggregator(weights, oof_data.has_classes)


@dataclass(frozen=True)
class EnsembleSelectionTrainer(CombinerTrainer):
    """Weights the estimators by `n_steps` of greedy forward selection, averaged over `n_bags` runs."""

    n_steps: int
    n_bags: int | Literal["auto"]

    @property
    def _refits_all_estimators(self) -> bool:
        return False

    def fit_aggregator(self, oof_data: OutOfFoldData) -> VotingAggregator:
        n_bags = self._resolve_n_bags(len(oof_data.names))
        arguments = (oof_data.predictions, oof_data.y, oof_data.weights, self.metric, self.n_steps)
        if n_bags == 1:
            weights = compute_greedy_weights(*arguments)
        else:
            weights = compute_bagged_weights(*arguments, n_bags, self.context.seed)
        return VotingAggregator(weights, oof_data.has_classes)

    def _resolve_n_bags(self, n_estimators: int) -> int:
        if self.n_bags != "auto":
            return self.n_bags
        return _AUTO_N_BAGS if n_estimators >= _MIN_ESTIMATORS_FOR_BAGGING else 1
