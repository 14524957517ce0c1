"""Mixtures of experts (Jacobs, Jordan, Nowlan and Hinton 1991; Jordan and Jacobs 1994)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bagboost.data.dataset import Dataset
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.engine.numeric.random import derive_seed
from bagboost.features.dense_preprocessor import DensePreprocessor
from bagboost.meta.aggregation.aggregators import GatingAggregator
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator, fit_base_estimator
from bagboost.meta.combining.trainer import CombinerResult, CombinerTrainer, collect_oof_data
from bagboost.meta.model_selection.estimator_checks import is_frozen
from bagboost.meta.model_selection.out_of_fold import Candidate, CrossValidator
from bagboost.metrics.likelihood import (
    compute_log_likelihoods,
    compute_observation_counts,
    compute_residual_scales,
)
from bagboost.models.dense import compute_log_probabilities
from bagboost.training.dense.softmax_regression import fit_softmax_regression
from bagboost.typing import EstimatorLike

_AUTO_GATE_L2_REGULARIZATION = 3.0
_AUTO_EM_L2_REGULARIZATION = 0.1
_GATE_ITERATIONS_PER_EM_STEP = 15
_MIN_LIKELIHOOD_GAIN = 1e-4  # in log-likelihood per row, for EM to continue
_MIN_RESPONSIBILITY = 1e-8  # a row of weight 0 would be dropped, and with it perhaps a class


@dataclass(frozen=True)
class GatingTrainer(CombinerTrainer):
    """Fits each expert on all rows, and the gate on their out-of-fold likelihoods."""

    l2_regularization: float | None  # of the gate's slopes; None for the default

    def fit_aggregator(self, oof_data: OutOfFoldData) -> GatingAggregator:
        preprocessor = DensePreprocessor.fit(oof_data.inputs.matrix)
        features = preprocessor.transform(oof_data.inputs.matrix, np.float32)
        counts = oof_data.observation_counts
        residual_scales = None
        if not oof_data.has_classes:
            # With a scale per expert, the gate would learn where the noise is, not which expert is accurate.
            residual_scales = compute_residual_scales(oof_data.predictions, oof_data.y, counts)
            residual_scales[:] = residual_scales.min()
        log_likelihoods = compute_log_likelihoods(oof_data.predictions, oof_data.y, residual_scales)
        gate, _ = fit_softmax_regression(
            features, log_likelihoods, counts, self._resolve_l2(_AUTO_GATE_L2_REGULARIZATION)
        )
        mean_weights = np.exp(compute_log_probabilities(gate, features)) @ counts / len(counts)
        return GatingAggregator(mean_weights, preprocessor, gate)

    def _resolve_l2(self, default: float) -> float:
        return default if self.l2_regularization is None else self.l2_regularization


@dataclass(frozen=True, kw_only=True)
class EMResult(CombinerResult):
    """What an `EMTrainer` returns."""

    log_likelihood_curve: np.ndarray  # penalized and per row, after each iteration of the best initialization


@dataclass(frozen=True)
class EMTrainer(GatingTrainer):
    """Trains the experts and the gate jointly by expectation-maximization, from `n_init` initializations."""

    n_init: int
    max_iter: int
    unscored_mixture: EstimatorLike  # performs this fit without scoring; it is what is cross-validated

    def train(self, candidates: Sequence[Candidate], dataset: Dataset, inputs: LazyInputs) -> EMResult:
        for candidate in candidates:
            if is_frozen(candidate.estimator):
                raise ValueError(
                    f"EM refits its experts, but {candidate.name!r} is frozen. Use training='gate'."
                )
        start_time = perf_counter()
        cross_validator = self.create_cross_validator(dataset)
        preprocessor = DensePreprocessor.fit(inputs.matrix)
        solver = _EMSolver(
            experts=candidates,
            dataset=cross_validator.dataset,
            features=preprocessor.transform(inputs.matrix),
            l2_regularization=self._resolve_l2(_AUTO_EM_L2_REGULARIZATION),
            max_iter=self.max_iter,
        )
        seeds = [derive_seed(self.context.seed, init_index) for init_index in range(self.n_init)]
        with self.context.track_iterations(None, "fits") as progress:
            solutions = self.context.executor.map(solver, seeds, progress.finish_iteration)
            best = max(solutions, key=lambda solution: solution.log_likelihoods[-1])
            gate_weights = np.exp(compute_log_probabilities(best.gate, solver.features))
            mean_weights = np.average(
                gate_weights, 1, compute_observation_counts(dataset.weights, dataset.n_rows)
            )
            experts = [
                replace(candidate, fitted=fitted)
                for candidate, fitted in zip(candidates, best.experts, strict=True)
            ]
            model = self._build_model(experts, GatingAggregator(mean_weights, preprocessor, best.gate))
            evaluation = None
            if self.params.cv is not None:
                cross_validator = replace(
                    cross_validator, reuses_stored_predictions=False, on_fit_done=progress.finish_iteration
                )
                predictions, baselines = self._cross_validate_mixture(cross_validator, candidates)
                oof_data = collect_oof_data(baselines, dataset, inputs)
                evaluation = self._evaluate_ensemble(
                    model, predictions, baselines, mean_weights, oof_data, dataset, start_time
                )
        return EMResult(model, evaluation, log_likelihood_curve=np.array(best.log_likelihoods))

    def _cross_validate_mixture(
        self, cross_validator: CrossValidator, experts: Sequence[Candidate]
    ) -> tuple[np.ndarray, Sequence[Candidate]]:
        """Return the mixture's out-of-fold predictions, and the experts cross-validated on their own."""
        mixture = Candidate("mixture", self.unscored_mixture)
        if are_identical_experts(experts):
            cross_validator.compute_oof_predictions([mixture, experts[0]])
            experts = [replace(experts[0], name=expert.name) for expert in experts]
        else:
            cross_validator.compute_oof_predictions([mixture, *experts])
        return mixture.get_oof_predictions(), experts


def are_identical_experts(experts: Sequence[Candidate]) -> bool:
    """Return whether there are several unfitted `experts` that differ at most in their seeds."""
    if len(experts) < 2 or any(is_frozen(expert.estimator) for expert in experts):
        return False
    first, *others = (_describe_configuration(expert.estimator) for expert in experts)
    return all(other == first for other in others)


def _describe_configuration(estimator: EstimatorLike) -> tuple[type, dict[str, str]]:
    params = estimator.get_params()
    return type(estimator), {name: repr(params[name]) for name in params if not name.endswith("random_state")}


class _EMSolution(NamedTuple):
    experts: list[FittedEstimator]
    gate: np.ndarray
    log_likelihoods: list[float]  # after each iteration


@dataclass(frozen=True)
class _EMSolver:
    """Runs EM from one random initialization."""

    experts: Sequence[Candidate]
    dataset: Dataset
    features: np.ndarray  # [row, feature], for the gate
    l2_regularization: float
    max_iter: int

    def __call__(self, seed: int) -> _EMSolution:
        counts = compute_observation_counts(self.dataset.weights, self.dataset.n_rows)
        responsibilities = _initialize_responsibilities(self.features, len(self.experts), seed)
        best = _EMSolution([], np.empty(0), [])
        for iteration in range(self.max_iter):
            row_weights = np.maximum(responsibilities, _MIN_RESPONSIBILITY) * counts
            experts, expert_log_likelihoods = self._fit_experts(row_weights, seed)
            gate, log_likelihood = fit_softmax_regression(
                self.features,
                expert_log_likelihoods,
                counts,
                self.l2_regularization,
                best.gate if iteration > 0 else None,
                _GATE_ITERATIONS_PER_EM_STEP,
            )
            gain = log_likelihood - best.log_likelihoods[-1] if iteration > 0 else np.inf
            if gain > 0:  # the likelihood can decrease if the experts optimize another objective
                best = _EMSolution(experts, gate, [*best.log_likelihoods, log_likelihood])
            if gain < _MIN_LIKELIHOOD_GAIN:
                break
            log_joints = compute_log_probabilities(gate, self.features) + expert_log_likelihoods
            responsibilities = softmax(log_joints, axis=0)
        return best

    def _fit_experts(self, row_weights: np.ndarray, seed: int) -> tuple[list[FittedEstimator], np.ndarray]:
        """Return the experts fitted with `row_weights`, and their log-likelihoods; both are [expert, row]."""
        dataset = self.dataset
        experts = [
            fit_base_estimator(
                expert.name, expert.estimator, dataset.with_metadata(weights=weights), seed, keep_seeds=True
            )
            for expert, weights in zip(self.experts, row_weights, strict=True)
        ]
        predictions = np.array([expert.predict(dataset.X) for expert in experts])
        residual_scales = None
        if not dataset.task.has_class_codes:
            residual_scales = compute_residual_scales(predictions, dataset.y, row_weights)
        return experts, compute_log_likelihoods(predictions, dataset.y, residual_scales)


def _initialize_responsibilities(features: np.ndarray, n_experts: int, seed: int) -> np.ndarray:
    """Return soft quantile bins of a random projection, as [expert, row], which break the symmetry."""
    projections = features @ np.random.default_rng(seed).normal(size=features.shape[1])
    scaled_ranks = np.searchsorted(np.sort(projections), projections) / len(projections) * n_experts
    return softmax(-2 * np.square(scaled_ranks - np.arange(n_experts)[:, None] - 0.5), axis=0)
