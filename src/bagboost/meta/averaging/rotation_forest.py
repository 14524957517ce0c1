"""Rotation Forest (Rodríguez, Kuncheva and Alonso 2006): all rows, on other axes for every estimator."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import derive_seed
from bagboost.features.pca_rotation import Standardizer, draw_rotation, rotate_features
from bagboost.meta.aggregation.weighted_ensemble import (
    EstimatorCollection,
    WeightedEnsemble,
    concatenate_estimators,
)
from bagboost.meta.base_learners.base import BaseLearner
from bagboost.meta.base_learners.sampling import RowSample, RowSampler, get_relative_weights
from bagboost.meta.fitted_models.rotation import RotationForestModel
from bagboost.parallel.executor import Executor
from bagboost.parallel.fit_context import FitContext

_ROTATION_SEED_STREAM = 0
_ESTIMATOR_SEED_STREAM = 1
_BOOTSTRAP_SEED_STREAM = 2


@dataclass(frozen=True)
class RotationForestParams:
    """The parameters of `RotationForestClassifier` and `RotationForestRegressor`."""

    n_estimators: int
    group_size: int
    subsample: float


def train_rotation_forest(
    dataset: Dataset[FeatureMatrix], learner: BaseLearner, params: RotationForestParams, context: FitContext
) -> RotationForestModel:
    """Fit every base estimator on its own block-diagonal PCA rotation of the numeric features."""
    learner = learner.detach_from_columns()
    standardizer = Standardizer.fit(dataset.X, not learner.is_builtin)
    numeric_features, other_features = standardizer.split_features(dataset.X)
    group_size = max(1, min(params.group_size, len(numeric_features)))
    all_rows = RowSample(get_relative_weights(dataset))
    sampler = RowSampler.from_dataset(dataset, supports_sample_weight=learner.supports_sample_weight)
    job_context = replace(context, executor=Executor(1), callbacks=())
    seed = context.seed

    def fit_estimator(index: int) -> tuple[EstimatorCollection, np.ndarray, np.ndarray]:
        rotation_seed = derive_seed(seed, index, _ROTATION_SEED_STREAM)
        sources, loadings = draw_rotation(
            numeric_features, dataset.strata, group_size, params.subsample, rotation_seed
        )
        rotated = standardizer.join_features(
            rotate_features(numeric_features, sources, loadings), other_features
        )
        sample = all_rows
        if len(numeric_features) < 2:  # without a rotation, all estimators on all rows would be equal
            sample = sampler.draw_sample(derive_seed(seed, index, _BOOTSTRAP_SEED_STREAM))
        with learner.bind(dataset.with_features(rotated), job_context) as bound_learner:
            fitted = bound_learner.fit(index, sample, derive_seed(seed, index, _ESTIMATOR_SEED_STREAM))
            return bound_learner.collect_estimators([fitted]), sources, loadings

    with (
        context.create_thread_pool() if learner.is_builtin else nullcontext() as thread_pool,
        context.track_iterations(params.n_estimators, "members") as callbacks,
    ):
        results = context.executor.map(
            fit_estimator, range(params.n_estimators), callbacks.finish_iteration, thread_pool=thread_pool
        )
    estimators, sources, loadings = zip(*results, strict=True)
    rule = "soft" if dataset.task.has_class_codes else "mean"
    ensemble = WeightedEnsemble.from_estimators(concatenate_estimators(estimators), dataset, rule)
    return RotationForestModel(ensemble, standardizer, np.array(sources), np.array(loadings))
