"""DECORATE (Melville and Mooney 2003): base estimators that are trained to disagree on synthetic rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagboost.data.containers.adapters import take_rows
from bagboost.data.dataset import Dataset, Metadata, make_local_dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import derive_seed
from bagboost.features.synthetic_samples import append_synthetic_rows, draw_opposing_labels
from bagboost.meta.aggregation.weighted_ensemble import (
    EstimatorCollection,
    WeightedEnsemble,
    concatenate_estimators,
)
from bagboost.meta.base_learners.base import BaseLearner
from bagboost.meta.base_learners.sampling import RowSample, get_relative_weights
from bagboost.meta.fitted_models.homogeneous import AveragedModel
from bagboost.metrics import compute_weighted_mean
from bagboost.parallel.fit_context import FitContext

_SYNTHETIC_ROW_SEED_STREAM = 0
_ESTIMATOR_SEED_STREAM = 1
_MIN_ROWS_FOR_THREADS = 256


@dataclass(frozen=True)
class DecorateParams:
    """The resolved parameters of `DecorateClassifier`."""

    n_estimators: int
    max_trials: int
    n_synthetic_rows: int  # per trial


class DecorateResult(NamedTuple):
    model: AveragedModel
    train_errors: np.ndarray  # of the ensemble, after each accepted estimator
    n_trials: int


def train_decorate(
    dataset: Dataset,
    make_learner: Callable[[Dataset], BaseLearner],
    params: DecorateParams,
    context: FitContext,
) -> DecorateResult:
    """Fit one candidate per trial, and accept it unless it raises the ensemble's training error.

    `make_learner` receives each trial's rows, because the default tree's leaf size depends on their number.
    """
    weights = get_relative_weights(dataset)
    original_rows = np.arange(dataset.n_rows)
    probability_sums = np.zeros((dataset.n_rows, dataset.n_classes))
    accepted: list[EstimatorCollection] = []
    errors: list[float] = []
    ensemble = None
    with context.track_iterations(params.n_estimators, "members") as callbacks:
        for trial in range(params.max_trials):
            trial_dataset = dataset
            if ensemble is not None:
                trial_dataset = _augment_dataset(dataset, ensemble, params.n_synthetic_rows, trial, context)
            with make_learner(trial_dataset).bind(trial_dataset, context) as bound_learner:
                sample = RowSample(get_relative_weights(trial_dataset))
                seed = derive_seed(context.seed, trial, _ESTIMATOR_SEED_STREAM)
                candidate = bound_learner.fit(len(accepted), sample, seed)
                candidate_sums = probability_sums + bound_learner.predict(candidate, original_rows)
                error = float(compute_weighted_mean(candidate_sums.argmax(axis=1) != dataset.y, weights))
                if errors and error > errors[-1]:
                    continue
                accepted.append(bound_learner.collect_estimators([candidate]))
            probability_sums = candidate_sums
            errors.append(error)
            ensemble = WeightedEnsemble.from_estimators(concatenate_estimators(accepted), dataset, "soft")
            callbacks.finish_iteration()
            if len(accepted) == params.n_estimators:
                break
    assert ensemble is not None  # the first candidate is always accepted
    return DecorateResult(AveragedModel(ensemble), np.array(errors), trial + 1)


def _augment_dataset(
    dataset: Dataset, ensemble: WeightedEnsemble, n_synthetic_rows: int, trial: int, context: FitContext
) -> Dataset:
    """Append synthetic rows with labels that contradict `ensemble`, the mean weight, and a group each."""
    rng = np.random.default_rng(derive_seed(context.seed, trial, _SYNTHETIC_ROW_SEED_STREAM))
    X = append_synthetic_rows(dataset.X, n_synthetic_rows, rng)
    if isinstance(X, FeatureMatrix):
        synthetic_rows = X.slice_rows(dataset.n_rows, X.n_rows)
    else:
        synthetic_rows = take_rows(X, slice(dataset.n_rows, None))
    n_threads = context.n_threads if n_synthetic_rows >= _MIN_ROWS_FOR_THREADS else 1
    labels = draw_opposing_labels(ensemble.predict_values(synthetic_rows, n_threads), rng)
    weights = get_relative_weights(dataset)
    groups = dataset.groups
    time = dataset.time
    metadata = Metadata(
        y=np.concatenate([dataset.y, labels]),
        weights=np.concatenate([weights, np.full(n_synthetic_rows, weights.mean())]),
        groups=None if groups is None else np.append(groups, groups.max() + 1 + np.arange(n_synthetic_rows)),
        time=None if time is None else np.append(time, rng.choice(time, n_synthetic_rows)),
    )
    return make_local_dataset(X, metadata, dataset.classes)
