"""Bagging (Breiman 1996), pasting, random subspaces (Ho 1998) and patches (Louppe and Geurts 2012)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.numeric.random import derive_seed
from bagboost.meta.aggregation.weighted_ensemble import WeightedEnsemble
from bagboost.meta.averaging.out_of_bag import (
    OutOfBagPredictions,
    PartialPredictions,
    combine_oob_predictions,
)
from bagboost.meta.base_learners.base import BaseLearner
from bagboost.meta.base_learners.sampling import RowSampler
from bagboost.meta.fitted_models.homogeneous import AveragedModel
from bagboost.parallel.fit_context import FitContext

_ROW_SEED_STREAM = 0
_ESTIMATOR_SEED_STREAM = 1
_COLUMN_SEED_STREAM = 2


@dataclass(frozen=True)
class BaggingParams:
    """The resolved parameters of `BaggingClassifier` and `BaggingRegressor`."""

    n_estimators: int
    subsample: float
    n_columns: int | None  # per estimator; None for all
    bootstrap: bool
    balanced: bool
    rule: str
    oob_score: bool


class BaggingResult(NamedTuple):
    model: AveragedModel
    oob_predictions: OutOfBagPredictions | None


def train_bagging(
    dataset: Dataset, learner: BaseLearner, params: BaggingParams, context: FitContext
) -> BaggingResult:
    """Fit every base estimator on its own sample of rows and columns."""
    seed = context.seed
    groups = dataset.groups
    estimator_indices = range(params.n_estimators)
    column_indices = _draw_column_subsets(dataset, learner, params, seed)
    sampler = RowSampler.from_dataset(
        dataset,
        supports_sample_weight=learner.supports_sample_weight,
        fraction=params.subsample,
        with_replacement=params.bootstrap,
        balanced=params.balanced,
    )
    with learner.bind(dataset, context) as bound_learner:

        def fit_estimator(index: int) -> object:
            sample = sampler.draw_sample(derive_sample_seed(seed, index))
            columns = None if column_indices is None else column_indices[index]
            return bound_learner.fit(index, sample, derive_seed(seed, index, _ESTIMATOR_SEED_STREAM), columns)

        def predict_oob_rows(index: int) -> PartialPredictions:
            rows = sampler.draw_sample(derive_sample_seed(seed, index)).find_oob_rows(groups)
            values = bound_learner.predict(fitted[index], rows, params.rule == "hard") if len(rows) else None
            return PartialPredictions(rows, values)

        with context.track_iterations(params.n_estimators, "members") as callbacks:
            fitted = bound_learner.map(fit_estimator, estimator_indices, callbacks.finish_iteration)
        estimators = bound_learner.collect_estimators(fitted)
        ensemble = WeightedEnsemble.from_estimators(estimators, dataset, params.rule)
        oob_predictions = None
        if params.oob_score:
            predictions = bound_learner.map_in_batches(predict_oob_rows, estimator_indices)
            oob_predictions = combine_oob_predictions(
                predictions, ensemble.weights, params.rule, ensemble, dataset.n_rows
            )
    return BaggingResult(AveragedModel(ensemble, column_indices), oob_predictions)


def derive_sample_seed(seed: int, estimator_index: int) -> int:
    """Return the seed of an estimator's rows. CBB draws the same samples, so that the two are comparable."""
    return derive_seed(seed, estimator_index, _ROW_SEED_STREAM)


def _draw_column_subsets(
    dataset: Dataset, learner: BaseLearner, params: BaggingParams, seed: int
) -> np.ndarray | None:
    """Return increasing column indices as [estimator, column], or None if all estimators get all columns."""
    if params.n_columns is None:
        return None
    usable_columns = learner.list_usable_columns(dataset)
    if params.n_columns >= len(usable_columns):
        return None
    subsets = []
    for index in range(params.n_estimators):
        rng = np.random.default_rng(derive_seed(seed, index, _COLUMN_SEED_STREAM))
        subsets.append(rng.choice(usable_columns, params.n_columns, replace=False))
    return np.sort(subsets)
