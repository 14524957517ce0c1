"""The training steps that all combiners share.

1. Cross-validate the base estimators, to get out-of-fold predictions.
2. Fit an `Aggregator` on those predictions. This is the step that each method implements.
3. Refit the base estimators that the aggregator uses on all rows.
4. Cross-fit the aggregator, to score the ensemble without optimistic bias.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from time import perf_counter

import numpy as np
from sklearn.frozen import FrozenEstimator

from bagboost.data.dataset import Dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.data.schema.schema import Schema
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.aggregation.aggregators import Aggregator
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.meta.model_selection.estimator_checks import is_builtin
from bagboost.meta.model_selection.leaderboard import CandidatePredictions, Leaderboard, build_leaderboard
from bagboost.meta.model_selection.out_of_fold import Candidate, CrossValidator
from bagboost.metrics import HeldOutScore, Metric
from bagboost.parallel.fit_context import FitContext
from bagboost.training.splitters import Fold, make_folds

_CROSS_FIT_SEED_STREAM = 1
_N_CROSS_FIT_FOLDS = 5
_MAX_ROWS_FOR_ALL_FOLDS = 20_000  # with more, two folds suffice: half of the rows determine an aggregator


@dataclass(frozen=True)
class CombinerParams:
    """The parameters that all combiners have."""

    metric: Metric
    cv: CrossValidation | None
    unseen_rows: bool
    schema: Schema  # of the ensemble's `LazyInputs.matrix`


@dataclass(frozen=True)
class CombinerEvaluation:
    """The held-out performance of an ensemble."""

    predictions: np.ndarray  # cross-fitted, for the rows of the caller's table; NaN where there is none
    score: HeldOutScore
    leaderboard: Leaderboard


@dataclass(frozen=True)
class CombinerResult:
    """What a `CombinerTrainer` returns."""

    model: CombinedModel
    evaluation: CombinerEvaluation | None = None
    estimator_predictions: np.ndarray | None = None  # out-of-fold, float32 [model's estimator, row, output]


@dataclass(frozen=True)
class CombinerTrainer(ABC):
    """Base class of the trainers. A method implements `fit_aggregator`, and adds its parameters as fields."""

    params: CombinerParams
    context: FitContext

    @property
    def metric(self) -> Metric:
        return self.params.metric

    @abstractmethod
    def fit_aggregator(self, oof_data: OutOfFoldData) -> Aggregator:
        """Return the aggregator for `oof_data`, whose predictions have no NaN."""

    @property
    def _refits_all_estimators(self) -> bool:
        """Whether to refit in the batch of the fold fits, before it is known which estimators are used."""
        return True

    @property
    def _is_aggregator_fixed(self) -> bool:
        """Whether the aggregator's predictions are independent of the rows that it is fitted on."""
        return False

    def train(self, candidates: Sequence[Candidate], dataset: Dataset, inputs: LazyInputs) -> CombinerResult:
        """Train the ensemble of `candidates`, which are modified. `inputs` holds the rows of `dataset`."""
        start_time = perf_counter()
        with self.context.track_iterations(None, "fits") as progress:
            cross_validator = self.create_cross_validator(dataset)
            cross_validator = replace(cross_validator, on_fit_done=progress.finish_iteration)
            self._cross_validate(cross_validator, candidates)
            return self.combine_candidates(candidates, dataset, inputs, cross_validator, start_time)

    def create_cross_validator(self, dataset: Dataset) -> CrossValidator:
        return CrossValidator.from_cv(self.params.cv, dataset, self.context, self.params.unseen_rows)

    def _cross_validate(self, cross_validator: CrossValidator, candidates: Sequence[Candidate]) -> None:
        """Fill in each candidate's `oof_predictions`."""
        cross_validator.compute_oof_predictions(candidates, refit=self._refits_all_estimators)

    def _get_meta_training_data(
        self, oof_data: OutOfFoldData, candidates: Sequence[Candidate]
    ) -> OutOfFoldData:
        """Return the data that the aggregator is fitted on, for the same rows as `oof_data`."""
        return oof_data

    def combine_candidates(
        self,
        candidates: Sequence[Candidate],
        dataset: Dataset,
        inputs: LazyInputs,
        cross_validator: CrossValidator,
        start_time: float,
    ) -> CombinerResult:
        """Run steps 2 to 4 on cross-validated `candidates`. The fit began at `start_time`."""
        all_data = collect_oof_data(candidates, dataset, inputs)
        is_predicted = all_data.is_predicted
        oof_data = all_data.take_rows(is_predicted)
        training_data = self._get_meta_training_data(oof_data, candidates)
        aggregator = self.fit_aggregator(training_data)

        predictions = np.full(all_data.predictions.shape[1:], np.nan)
        if self._is_aggregator_fixed:
            predictions[is_predicted] = aggregator.aggregate(oof_data.predictions, oof_data.inputs)
        else:
            folds = self._make_cross_fit_folds(oof_data, cross_validator.folds, is_predicted)
            predictions[is_predicted] = self._cross_fit(oof_data, training_data, folds)

        used_candidates = list(compress(candidates, aggregator.is_used))
        cross_validator.refit_estimators(used_candidates)
        model = self._build_model(used_candidates, aggregator.drop_unused_estimators())
        evaluation = self._evaluate_ensemble(
            model, predictions, candidates, aggregator.weights, all_data, dataset, start_time
        )
        estimator_predictions = all_data.predictions[aggregator.is_used][:, dataset.last_repetitions]
        return CombinerResult(model, evaluation, estimator_predictions.astype(np.float32, order="C"))

    def _make_cross_fit_folds(
        self, oof_data: OutOfFoldData, estimator_folds: Sequence[Fold], is_predicted: np.ndarray
    ) -> list[Fold]:
        """Return folds of `oof_data`, which has the rows of `estimator_folds` that are in `is_predicted`."""
        if oof_data.time is not None:  # a second time split would leave few rows
            folds = [
                Fold(fold.train[is_predicted], fold.validation[is_predicted]) for fold in estimator_folds
            ]
            folds = [fold for fold in folds if fold.train.any() and fold.validation.any()]
            if folds:
                return folds
        n_folds = _N_CROSS_FIT_FOLDS if oof_data.n_rows <= _MAX_ROWS_FOR_ALL_FOLDS else 2
        seed = derive_seed(self.context.seed, _CROSS_FIT_SEED_STREAM)
        return make_folds(oof_data.n_rows, n_folds, seed, oof_data.strata, oof_data.groups, oof_data.time)

    def _cross_fit(
        self, oof_data: OutOfFoldData, training_data: OutOfFoldData, folds: Sequence[Fold]
    ) -> np.ndarray:
        """Return each row's prediction by an aggregator that was fitted without it, or NaN."""
        predictions = np.full(oof_data.predictions.shape[1:], np.nan)
        for fold in folds:
            aggregator = self.fit_aggregator(training_data.take_rows(fold.train))
            validation_data = oof_data.take_rows(fold.validation)
            predictions[fold.validation] = aggregator.aggregate(
                validation_data.predictions, validation_data.inputs
            )
        return predictions

    def _build_model(self, candidates: Sequence[Candidate], aggregator: Aggregator) -> CombinedModel:
        """Return the model of refitted `candidates`. Equal schemas become one, so rows are encoded once."""
        schema = self.params.schema
        for candidate in candidates:
            estimator = candidate.get_fitted_estimator().estimator
            is_modifiable = is_builtin(estimator) and not isinstance(candidate.estimator, FrozenEstimator)
            if is_modifiable and vars(estimator).get("schema_") == schema:
                estimator.set_schema(schema)
        return CombinedModel(
            tuple(candidate.get_fitted_estimator() for candidate in candidates), aggregator, schema
        )

    def _evaluate_ensemble(
        self,
        model: CombinedModel,
        predictions: np.ndarray,
        candidates: Sequence[Candidate],
        candidate_weights: np.ndarray,
        oof_data: OutOfFoldData,
        dataset: Dataset,
        start_time: float,
    ) -> CombinerEvaluation:
        """Score the ensemble's held-out `predictions` and all `candidates` on the rows that all predict."""
        is_scored = ~np.isnan(predictions[:, 0]) & oof_data.is_predicted
        scored_data = oof_data.take_rows(is_scored)
        scored_predictions = predictions[is_scored]
        score = self.metric.evaluate(
            scored_data.y, scored_predictions, dataset.n_classes, scored_data.weights
        )

        entries = [
            CandidatePredictions(
                candidate.name, values, weight, candidate.fit_seconds, candidate.predict_seconds
            )
            for candidate, values, weight in zip(
                candidates, scored_data.predictions, candidate_weights, strict=True
            )
        ]
        seconds_by_name = {candidate.name: candidate.predict_seconds for candidate in candidates}
        predict_seconds = model.aggregator.evaluated_fractions @ [
            seconds_by_name[name] for name in model.names
        ]
        ensemble_entry = CandidatePredictions(
            "ensemble",
            scored_predictions,
            fit_seconds=perf_counter() - start_time,
            predict_seconds=float(predict_seconds),
        )
        leaderboard = build_leaderboard(entries, ensemble_entry, scored_data.metadata, self.metric)
        source_predictions = dataset.expand_to_source_rows(
            predictions if dataset.n_classes else predictions[:, 0]
        )
        return CombinerEvaluation(source_predictions, score, leaderboard)


def collect_oof_data(candidates: Sequence[Candidate], dataset: Dataset, inputs: LazyInputs) -> OutOfFoldData:
    """Return the out-of-fold predictions of cross-validated `candidates` for all rows of `dataset`."""
    names = [candidate.name for candidate in candidates]
    predictions = np.array([candidate.get_oof_predictions() for candidate in candidates])
    return OutOfFoldData(names, predictions, inputs, dataset.metadata, dataset.classes)


def select_values(values_by_name: Mapping[str, float] | None, names: Sequence[str]) -> np.ndarray:
    """Return the values of a per-estimator parameter for `names`. None means 1 for every estimator."""
    if values_by_name is None:
        return np.ones(len(names))
    return np.array([values_by_name[name] for name in names], np.float64)
