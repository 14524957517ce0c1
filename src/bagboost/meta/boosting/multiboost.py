"""MultiBoost (Webb 2000): several runs of AdaBoost, each started from new random weights."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.base_learners.base import BaseLearner
from bagboost.meta.base_learners.sampling import get_relative_weights
from bagboost.meta.boosting.adaboost import AdaBoostLoop, AdaBoostResult
from bagboost.meta.boosting.reweighting import (
    MAX_ATTEMPTS,
    BoostingHistory,
    Resample,
    normalize_log_weights,
    resolve_resample,
    to_log_weights,
)
from bagboost.meta.fitted_models.boosted import AdaBoostModel
from bagboost.parallel.fit_context import FitContext

_WAGGING_SEED_STREAM = -3


@dataclass(frozen=True)
class MultiBoostParams:
    """The parameters of `MultiBoostClassifier`."""

    n_estimators: int
    n_committees: int | Literal["auto"]
    resample: Resample


def train_multiboost(
    dataset: Dataset, learner: BaseLearner, params: MultiBoostParams, context: FitContext
) -> AdaBoostResult[AdaBoostModel]:
    """Run AdaBoost, and redraw the weights after each committee and after a perfect or useless estimator."""
    n_iterations = params.n_estimators
    if params.n_committees == "auto":
        n_committees = math.isqrt(n_iterations)
    else:
        n_committees = min(params.n_committees, n_iterations)
    committee_ends = {math.ceil(index * n_iterations / n_committees) for index in range(1, n_committees)}
    resample = resolve_resample(params.resample, learner)
    initial_log_weights = to_log_weights(get_relative_weights(dataset))
    rng = np.random.default_rng(derive_seed(context.seed, _WAGGING_SEED_STREAM))

    def draw_log_weights() -> np.ndarray:
        """Wagging: exponential weights are the continuous counterpart of a bootstrap's counts."""
        return initial_log_weights + to_log_weights(rng.standard_exponential(dataset.n_rows))

    history = BoostingHistory()
    log_weights = initial_log_weights
    with learner.bind(dataset, context) as bound_learner:
        loop = AdaBoostLoop(bound_learner, resample=resample)
        with context.track_iterations(n_iterations, "rounds") as callbacks:
            for iteration in range(n_iterations):
                for attempt in range(MAX_ATTEMPTS):
                    seed = derive_seed(context.seed, iteration, attempt)
                    candidate = loop.fit_candidate(iteration, normalize_log_weights(log_weights), seed)
                    if loop.is_better_than_chance(candidate.error):
                        break
                    log_weights = draw_log_weights()
                else:
                    history.stop_reason = "no_better_than_chance"
                    break
                alpha = loop.compute_alpha(candidate.error)
                history.append(candidate.estimator, candidate.error, alpha)
                if candidate.error == 0 or iteration + 1 in committee_ends:
                    log_weights = draw_log_weights()
                else:
                    log_weights = log_weights + alpha * candidate.losses
                callbacks.finish_iteration()
        ensemble = history.build_ensemble(bound_learner, dataset)
    return AdaBoostResult(
        AdaBoostModel(ensemble, np.array(history.errors), n_committees), history.stop_reason
    )
