"""Voting and averaging with fixed weights (Kittler, Hatef, Duin and Matas 1998)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bagboost.data.dataset import Dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.aggregation.weights import normalize_estimator_weights
from bagboost.meta.combining.trainer import CombinerResult, CombinerTrainer, select_values
from bagboost.meta.model_selection.estimator_checks import is_frozen
from bagboost.meta.model_selection.out_of_fold import Candidate


@dataclass(frozen=True)
class VotingTrainer(CombinerTrainer):
    """Fits the estimators of positive weight. Cross-validation serves only to score the vote."""

    rule: str
    weights: Mapping[str, float] | None

    @property
    def _is_aggregator_fixed(self) -> bool:
        return True

    def train(self, candidates: Sequence[Candidate], dataset: Dataset, inputs: LazyInputs) -> CombinerResult:
        if self.weights is not None:
            candidates = [candidate for candidate in candidates if self.weights[candidate.name] > 0]
        has_frozen_estimator = any(is_frozen(candidate.estimator) for candidate in candidates)
        if self.params.cv is not None and (self.params.unseen_rows or not has_frozen_estimator):
            return super().train(candidates, dataset, inputs)
        self.create_cross_validator(dataset).refit_estimators(candidates)
        names = [candidate.name for candidate in candidates]
        aggregator = self._create_aggregator(names, has_classes=dataset.task.has_class_codes)
        return CombinerResult(self._build_model(candidates, aggregator))

    def fit_aggregator(self, oof_data: OutOfFoldData) -> VotingAggregator:
        return self._create_aggregator(oof_data.names, oof_data.has_classes)

    def _create_aggregator(self, names: Sequence[str], has_classes: bool) -> VotingAggregator:
        weights = normalize_estimator_weights(select_values(self.weights, names), len(names))
        return VotingAggregator(weights, has_classes, self.rule)
