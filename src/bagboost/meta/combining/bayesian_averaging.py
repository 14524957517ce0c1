"""Bayesian model averaging (Hoeting et al. 1999) and model combination (Monteith et al. 2011)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from sklearn.pipeline import Pipeline

from bagboost.data.dataset import Dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.meta.aggregation.aggregators import VotingAggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.meta.combining.trainer import CombinerResult, CombinerTrainer, select_values
from bagboost.meta.model_selection.out_of_fold import Candidate, CrossValidator
from bagboost.metrics.likelihood import (
    compute_combination_weights,
    compute_log_likelihoods,
    compute_observation_counts,
    compute_posterior,
    compute_residual_scales,
)

Weighting: TypeAlias = Literal["likelihood", "bic", "combination"]

_MIN_WEIGHT = 1e-9  # an estimator with less is not worth running


@dataclass(frozen=True)
class BayesianAveragingTrainer(CombinerTrainer):
    """Weights the estimators by their posterior probabilities, with normal errors for regression."""

    weighting: Weighting
    prior: Mapping[str, float] | None
    n_draws: int
    parameter_counts: Mapping[str, float] | None  # for BIC; None to count linear models' coefficients

    @property
    def _refits_all_estimators(self) -> bool:
        return self.weighting != "likelihood"  # which usually gives one estimator all the weight

    def combine_candidates(
        self,
        candidates: Sequence[Candidate],
        dataset: Dataset,
        inputs: LazyInputs,
        cross_validator: CrossValidator,
        start_time: float,
    ) -> CombinerResult:
        if self.weighting == "bic" and self.parameter_counts is None:
            counts = count_parameters([candidate.get_fitted_estimator() for candidate in candidates])
            trainer = replace(self, parameter_counts=counts)
            return trainer.combine_candidates(candidates, dataset, inputs, cross_validator, start_time)
        return super().combine_candidates(candidates, dataset, inputs, cross_validator, start_time)

    def _get_meta_training_data(
        self, oof_data: OutOfFoldData, candidates: Sequence[Candidate]
    ) -> OutOfFoldData:
        if self.weighting != "bic":
            return oof_data
        # BIC penalizes the likelihood of the training rows.
        predictions = [
            candidate.get_fitted_estimator().predict(oof_data.inputs.table) for candidate in candidates
        ]
        return replace(oof_data, predictions=np.array(predictions))

    def fit_aggregator(self, oof_data: OutOfFoldData) -> VotingAggregator:
        counts = oof_data.observation_counts
        prior = select_values(self.prior, oof_data.names)
        residual_scales = None
        if not oof_data.has_classes:
            residual_scales = compute_residual_scales(oof_data.predictions, oof_data.y, counts)
        log_likelihoods = compute_log_likelihoods(oof_data.predictions, oof_data.y, residual_scales)
        if self.weighting == "combination":
            weights = compute_combination_weights(
                log_likelihoods, counts, prior, self.n_draws, self.context.seed
            )
        else:
            log_evidence = log_likelihoods @ counts
            if self.weighting == "bic":
                log_evidence -= select_values(self.parameter_counts, oof_data.names) * np.log(len(counts)) / 2
            weights = compute_posterior(log_evidence, prior)
        weights[weights < _MIN_WEIGHT] = 0
        return VotingAggregator(weights / weights.sum(), oof_data.has_classes)


def count_parameters(estimators: Sequence[FittedEstimator]) -> dict[str, float]:
    """Return the number of free parameters of each linear model, by name."""
    return {fitted.name: _count_linear_parameters(fitted) for fitted in estimators}


def _count_linear_parameters(fitted: FittedEstimator) -> float:
    estimator = fitted.estimator[-1] if isinstance(fitted.estimator, Pipeline) else fitted.estimator
    if not hasattr(estimator, "coef_"):
        raise ValueError(
            f"BIC needs the number of parameters of member {fitted.name!r}, which is not a linear model. "
            "Pass the count of every member in n_parameters, or use weighting='likelihood'."
        )
    coefficients = np.atleast_2d(estimator.coef_)
    n_outputs = len(coefficients)
    n_parameters = int(np.count_nonzero(coefficients))
    if getattr(estimator, "fit_intercept", False):
        n_parameters += n_outputs
    if n_outputs > 2:  # one class of a softmax is determined by the others
        return n_parameters * (n_outputs - 1) / n_outputs
    return float(n_parameters)


def estimate_residual_scales(oof_predictions: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Return each regressor's root mean squared error, from predictions [estimator, row, 1] with NaN."""
    predictions = oof_predictions.astype(np.float64)
    is_predicted = ~np.isnan(predictions[:, :, 0]).any(axis=0)
    counts = compute_observation_counts(dataset.weights, dataset.n_rows)
    return compute_residual_scales(
        predictions[:, is_predicted], dataset.y[is_predicted], counts[is_predicted]
    )
