"""AdaBoost, in which every iteration raises the weights of the rows that the previous one got wrong.

SAMME (Zhu et al. 2009) and AdaBoost.R2 (Drucker 1997) differ only in a row's loss, from 0 to 1, and in the
error of a random prediction. With two classes SAMME is discrete AdaBoost (Freund and Schapire 1997) with
alpha doubled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.aggregation.weighted_ensemble import EnsembleInput, WeightedEnsemble
from bagboost.meta.base_learners.base import BaseLearner, BoundLearner
from bagboost.meta.base_learners.sampling import (
    RowSample,
    draw_balanced_sample,
    draw_with_replacement,
    get_relative_weights,
)
from bagboost.meta.boosting.reweighting import (
    MAX_ATTEMPTS,
    BoostingHistory,
    Resample,
    StopReason,
    normalize_log_weights,
    resolve_resample,
    to_log_weights,
)
from bagboost.meta.fitted_models.boosted import AdaBoostModel, AdaBoostR2Model
from bagboost.parallel.fit_context import FitContext

Model = TypeVar("Model")

_MIN_ERROR = 1e-10  # replaces an error of 0 in the formula for alpha
_CHANCE_TOLERANCE = 1e-12
_ROW_SEED_STREAM = 0
_ESTIMATOR_SEED_STREAM = 1

# AdaBoost.R2's losses, as functions of the relative errors.
REGRESSION_LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda errors: errors,
    "square": np.square,
    "exponential": lambda errors: -np.expm1(-errors),
}


@dataclass(frozen=True)
class AdaBoostParams:
    """The parameters of `AdaBoostClassifier` and `AdaBoostRegressor`."""

    n_estimators: int
    learning_rate: float
    resample: Resample
    balanced: bool = False  # for classification
    loss: str = "linear"  # for regression


@dataclass(frozen=True)
class AdaBoostResult(Generic[Model]):
    model: Model
    stop_reason: StopReason


def train_samme(
    dataset: Dataset, learner: BaseLearner, params: AdaBoostParams, context: FitContext
) -> AdaBoostResult[AdaBoostModel]:
    """Boost a classifier."""
    ensemble, history = _run_adaboost(dataset, learner, params, context)
    return AdaBoostResult(AdaBoostModel(ensemble, np.array(history.errors)), history.stop_reason)


def train_adaboost_r2(
    dataset: Dataset, learner: BaseLearner, params: AdaBoostParams, context: FitContext
) -> AdaBoostResult[AdaBoostR2Model]:
    """Boost a regressor."""
    ensemble, history = _run_adaboost(dataset, learner, params, context)
    return AdaBoostResult(AdaBoostR2Model(ensemble, np.array(history.errors)), history.stop_reason)


def _run_adaboost(
    dataset: Dataset, learner: BaseLearner, params: AdaBoostParams, context: FitContext
) -> tuple[WeightedEnsemble, BoostingHistory]:
    resample = resolve_resample(params.resample, learner)
    all_rows = RowSample(get_relative_weights(dataset))
    with learner.bind(dataset, context) as bound_learner:
        loop = AdaBoostLoop(bound_learner, params.learning_rate, params.loss, resample, params.balanced)
        with context.track_iterations(params.n_estimators, "rounds") as callbacks:
            history = loop.run(all_rows, params.n_estimators, context.seed, callbacks.finish_iteration)
        return history.build_ensemble(bound_learner, dataset), history


class Candidate(NamedTuple):
    """A fitted estimator, evaluated on all training rows."""

    estimator: object
    losses: np.ndarray  # [row], from 0 to 1
    error: float  # their weighted mean
    is_wrong: np.ndarray  # [row], whatever the row's weight


@dataclass(frozen=True)
class AdaBoostLoop:
    """The steps of AdaBoost on one bound learner. MultiBoost and CBB use them too."""

    learner: BoundLearner
    learning_rate: float = 1.0
    loss: str = "linear"  # a key of `REGRESSION_LOSSES`
    resample: bool = False  # whether to draw rows by weight instead of passing the weights
    balanced: bool = False  # whether to draw the same number of rows from every class

    @property
    def chance_error(self) -> float:
        """The error of a uniformly random classifier; AdaBoost.R2's limit for regression."""
        return 1 - 1 / self.learner.n_classes if self.learner.n_classes else 0.5

    def is_better_than_chance(self, error: float) -> bool:
        return not (error > 0 and error >= self.chance_error - _CHANCE_TOLERANCE)

    def compute_alpha(self, error: float) -> float:
        """Return the weight of an estimator with this weighted error."""
        error = error or _MIN_ERROR
        log_odds = math.log1p(-error) - math.log(error)
        return self.learning_rate * (log_odds + math.log(max(1, self.learner.n_classes - 1)))

    def fit_candidate(
        self, estimator_index: int, weights: np.ndarray, seed: int, counts: np.ndarray | None = None
    ) -> Candidate:
        """Fit one estimator for `weights`, which sum to 1, and evaluate it on all rows."""
        learner = self.learner
        sample = self._draw_sample(weights, counts, derive_seed(seed, _ROW_SEED_STREAM))
        estimator = learner.fit(estimator_index, sample, derive_seed(seed, _ESTIMATOR_SEED_STREAM))
        if learner.n_classes:
            is_wrong = learner.predict_class_codes(estimator) != learner.y
            losses = is_wrong
        else:
            predictions = learner.predict(estimator)
            is_wrong = predictions[:, 0] != learner.y
            losses = REGRESSION_LOSSES[self.loss](
                compute_relative_errors(learner.y, predictions, weights > 0)
            )
        return Candidate(estimator, losses, float(np.einsum("i,i->", weights, losses)), is_wrong)

    def run(
        self,
        initial_sample: RowSample,
        n_iterations: int,
        seed: int,
        on_iteration: Callable[[], object] = lambda: None,
        first_estimator_index: int = 0,
    ) -> BoostingHistory:
        """Boost from the weights of `initial_sample`. If it has counts, the first fit uses exactly those."""
        history = BoostingHistory()
        log_weights = to_log_weights(initial_sample.weights)
        counts = initial_sample.counts
        for iteration in range(n_iterations):
            weights = normalize_log_weights(log_weights)
            loop = replace(self, resample=False) if iteration == 0 and counts is not None else self
            for attempt in range(MAX_ATTEMPTS if loop.resample or loop.balanced else 1):
                attempt_seed = derive_seed(seed, iteration, attempt)
                candidate = loop.fit_candidate(
                    first_estimator_index + iteration, weights, attempt_seed, counts
                )
                if self.is_better_than_chance(candidate.error):
                    break
            else:
                if iteration == 0 and not self.learner.n_classes:  # a regression always keeps its first
                    history.append(candidate.estimator, candidate.error, 1.0)
                history.stop_reason = "no_better_than_chance"
                break
            if (
                iteration > 0
                and candidate.error == 0
                and candidate.is_wrong[initial_sample.weights > 0].any()
            ):
                # Its errors are on rows whose weights underflowed to 0, so its alpha is unknown.
                history.stop_reason = "weight_underflow"
                break
            on_iteration()
            alpha = self.compute_alpha(candidate.error)
            if candidate.error == 0:
                history.append(
                    candidate.estimator, candidate.error, sum(history.alphas) + alpha
                )  # a majority
                history.stop_reason = "perfect_fit"
                break
            history.append(candidate.estimator, candidate.error, alpha)
            log_weights += alpha * candidate.losses
        return history

    def _draw_sample(self, weights: np.ndarray, counts: np.ndarray | None, seed: int) -> RowSample:
        if not (self.balanced or self.resample):
            return RowSample(weights, counts)
        rng = np.random.default_rng(seed)
        if self.balanced:
            counts = draw_balanced_sample(rng, self.learner.y, weights, with_replacement=False)
            weights = weights * counts
        if self.resample:
            n_draws = len(weights) if counts is None else counts.sum()
            counts = draw_with_replacement(rng, len(weights), n_draws, weights)
            weights = counts.astype(np.float64)
        return RowSample(weights, counts)


def compute_relative_errors(
    y: np.ndarray, predictions: np.ndarray, is_weighted: np.ndarray | bool = True
) -> np.ndarray:
    """Return each row's absolute error divided by the largest among `is_weighted`, and at most 1."""
    errors = np.abs(y / 2 - predictions[:, 0] / 2)  # halved, so that the difference cannot overflow
    max_error = errors.max(initial=0, where=is_weighted)
    return np.minimum(errors, max_error) / (max_error or 1)


def replay_sample_weights(
    ensemble: WeightedEnsemble,
    features: EnsembleInput,
    y: np.ndarray,
    initial_weights: np.ndarray | None,
    n_iterations: int,
    loss: str = "linear",
) -> np.ndarray:
    """Return AdaBoost's sample weights after `n_iterations`, scaled to sum to 1."""
    log_weights = np.zeros(len(y)) if initial_weights is None else to_log_weights(initial_weights)
    iterations = zip(ensemble.iterate_predictions(features), ensemble.weights, strict=True)
    for predictions, alpha in islice(iterations, n_iterations):
        if ensemble.is_classification:
            log_weights[predictions.argmax(axis=1) != y] += alpha
        else:
            is_weighted = normalize_log_weights(log_weights) > 0
            errors = compute_relative_errors(y.reshape(len(y)), predictions, is_weighted)
            log_weights += alpha * REGRESSION_LOSSES[loss](errors)
    return normalize_log_weights(log_weights)
