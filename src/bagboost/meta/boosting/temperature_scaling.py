"""Temperature scaling of a boosted classifier. On a small table its margins fit noise and are too large."""

from dataclasses import replace
from typing import Literal, Protocol, TypeVar

import numpy as np
from scipy.optimize import minimize_scalar

from bagboost.data.containers.adapters import take_rows
from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import derive_seed
from bagboost.exceptions import NothingToBoostError
from bagboost.meta.base_learners.sampling import get_relative_weights
from bagboost.meta.fitted_models.boosted import MarginModel
from bagboost.metrics import LOG_LOSS
from bagboost.parallel.fit_context import FitContext
from bagboost.training.splitters import make_folds

Model = TypeVar("Model", bound=MarginModel)

_MIN_ROWS = 50
_MAX_ROWS = 5000  # from here on, the margins need no correction
_N_FOLDS = 3
_MIN_VALIDATION_ROWS = 300  # no further fold is fitted once this many rows have been predicted
_SCALE_BOUNDS = (0.01, 1.0)
_FOLD_SEED_STREAM = -4


class MarginResult(Protocol):
    """The result of a trainer whose model has margins."""

    @property
    def model(self) -> MarginModel: ...


class MarginTrainer(Protocol):
    """A trainer whose learner and parameters are already bound."""

    def __call__(self, dataset: Dataset, *, context: FitContext) -> MarginResult: ...


def scale_margins(
    model: Model,
    margin_scale: float | Literal["auto"],
    train: MarginTrainer,
    dataset: Dataset,
    context: FitContext,
    max_rows: float = _MAX_ROWS,
) -> Model:
    """Return `model` with its `margin_scale` set.

    "auto" selects the scale with the lowest out-of-fold log loss, or 1 for a table of `max_rows` or more.
    `train` repeats the training of `model` on a dataset whose validation rows have weight 0.
    """
    if margin_scale != "auto":
        return replace(model, margin_scale=float(margin_scale))
    if not _MIN_ROWS <= dataset.n_rows < max_rows or dataset.n_classes < 2:
        return model
    return replace(model, margin_scale=_find_margin_scale(train, dataset, replace(context, callbacks=())))


def _find_margin_scale(train: MarginTrainer, dataset: Dataset, context: FitContext) -> float:
    weights = get_relative_weights(dataset)
    seed = derive_seed(context.seed, _FOLD_SEED_STREAM)
    validation_rows = np.empty(0, np.intp)
    fold_predictions = []  # each fold's model, and its weighted sums for the validation rows
    for fold in make_folds(dataset.n_rows, _N_FOLDS, seed, dataset.y, dataset.groups, dataset.time):
        fold_dataset = dataset.with_metadata(weights=np.where(fold.train, weights, 0.0))
        try:
            model = train(fold_dataset, context=context).model
        except NothingToBoostError:
            continue
        rows = np.flatnonzero(fold.validation)
        features = (
            dataset.X.take_rows(rows) if isinstance(dataset.X, FeatureMatrix) else take_rows(dataset.X, rows)
        )
        fold_predictions.append((model, model.ensemble.sum_predictions(features)))
        validation_rows = np.append(validation_rows, rows)
        if len(validation_rows) >= _MIN_VALIDATION_ROWS:
            break
    if not fold_predictions:
        return 1.0

    def compute_loss(scale: float) -> float:
        probabilities = [
            replace(model, margin_scale=scale).link.apply(sums) for model, sums in fold_predictions
        ]
        return LOG_LOSS.compute_loss(
            dataset.y[validation_rows], np.vstack(probabilities), weights[validation_rows]
        )

    return float(minimize_scalar(compute_loss, bounds=_SCALE_BOUNDS).x)
