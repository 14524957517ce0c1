"""Stacked generalization (Wolpert 1992; Breiman 1996)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bagboost.data.dataset import Dataset, make_local_dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.exceptions import UnseenCategoryWarning
from bagboost.meta.aggregation.aggregators import Aggregator, StackingAggregator
from bagboost.meta.aggregation.linear_solver import fit_linear_aggregator
from bagboost.meta.aggregation.meta_features import build_meta_features
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.base_learners.fitted_estimator import fit_base_estimator
from bagboost.meta.combining.trainer import CombinerResult, CombinerTrainer
from bagboost.meta.model_selection.out_of_fold import Candidate
from bagboost.typing import EstimatorLike


@dataclass(frozen=True)
class StackingTrainer(CombinerTrainer):
    """Fits a final estimator on the out-of-fold predictions."""

    final_estimator: EstimatorLike | None  # None for a `LinearAggregator`
    passthrough: bool = False
    uses_log_probabilities: bool = False

    @property
    def _refits_all_estimators(self) -> bool:
        # A linear aggregator often uses only some estimators, but one batch of fits keeps threads busier.
        return self.final_estimator is not None or self.context.n_threads > 1

    def train(self, candidates: Sequence[Candidate], dataset: Dataset, inputs: LazyInputs) -> CombinerResult:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnseenCategoryWarning)  # caused by the cross-fitting folds
            return super().train(candidates, dataset, inputs)

    def fit_aggregator(self, oof_data: OutOfFoldData) -> Aggregator:
        if self.final_estimator is None:
            return fit_linear_aggregator(oof_data)
        meta_features = build_meta_features(
            oof_data.predictions, oof_data.inputs, self.passthrough, self.uses_log_probabilities
        )
        dataset = make_local_dataset(meta_features, oof_data.metadata, oof_data.classes)
        fitted = fit_base_estimator(
            "final_estimator", self.final_estimator, dataset, self.context.seed, keep_seeds=True
        )
        weights = np.full(len(oof_data.names), np.nan)
        return StackingAggregator(weights, fitted, self.passthrough, self.uses_log_probabilities)
