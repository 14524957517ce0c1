"""Greedy selection of base estimators by ordered aggregation (Martínez-Muñoz and Suárez 2006)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.meta.aggregation.aggregators import Aggregator
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.aggregation.greedy_selection import compute_greedy_order
from bagboost.meta.aggregation.out_of_fold_data import OutOfFoldData
from bagboost.metrics import Metric
from bagboost.models.fitted_model import FittedModel
from bagboost.training.splitters import make_folds

_N_FOLDS = 2
_FOLD_SEED = 0
_SIZE_GROWTH_DIVISOR = 12  # the search tries every size up to 12, and then sizes about 8% apart


class SubsetBuilder(Protocol):
    """Makes an ensemble of the base estimators at `indices`, which are increasing."""

    def build_model(self, indices: np.ndarray, training_data: OutOfFoldData) -> FittedModel:
        """Return the subset's model, with any aggregator refitted on `training_data`."""

    def predict_values(
        self, indices: np.ndarray, training_data: OutOfFoldData, validation_data: OutOfFoldData
    ) -> np.ndarray:
        """Return the predictions of that model for `validation_data`."""


@dataclass(frozen=True)
class IndependentSubsetBuilder:
    """For an ensemble whose rule needs no refitting, such as a forest."""

    estimator: BaseEnsemble

    def build_model(self, indices: np.ndarray, training_data: OutOfFoldData) -> FittedModel:
        return self.estimator.model_.select_estimators(indices)

    def predict_values(
        self, indices: np.ndarray, training_data: OutOfFoldData, validation_data: OutOfFoldData
    ) -> np.ndarray:
        subset = self.estimator.copy_with_model(self.build_model(indices, training_data))
        return subset.predict_values(validation_data.inputs.table)


@dataclass(frozen=True)
class CombinedSubsetBuilder:
    """For an ensemble whose aggregator is refitted on the predictions of each subset."""

    model: CombinedModel
    fit_aggregator: Callable[[OutOfFoldData], Aggregator]

    def build_model(self, indices: np.ndarray, training_data: OutOfFoldData) -> FittedModel:
        aggregator = self.fit_aggregator(training_data.select_estimators(indices))
        return self.model.with_aggregator(indices, aggregator)

    def predict_values(
        self, indices: np.ndarray, training_data: OutOfFoldData, validation_data: OutOfFoldData
    ) -> np.ndarray:
        aggregator = self.fit_aggregator(training_data.select_estimators(indices))
        return aggregator.aggregate(validation_data.predictions[indices], validation_data.inputs)


def build_pruned_model(
    builder: SubsetBuilder, data: OutOfFoldData, metric: Metric, max_size: int | None, tolerance: float | None
) -> FittedModel:
    """Return the model of at most `max_size` base estimators, and as few as `tolerance` allows."""
    n_estimators = len(data.names)
    size = n_estimators if max_size is None else min(max_size, n_estimators)
    if tolerance is not None:
        size = _cross_validate_size(builder, data, metric, size, tolerance)
    return builder.build_model(np.sort(_order_estimators(data, metric, size)), data)


def _order_estimators(data: OutOfFoldData, metric: Metric, size: int) -> np.ndarray:
    """Return the indices of the first `size` estimators that greedy forward selection adds."""
    order, _ = compute_greedy_order(data.predictions, data.y, data.weights, metric, size, replace=False)
    return order


def _cross_validate_size(
    builder: SubsetBuilder, data: OutOfFoldData, metric: Metric, max_size: int, tolerance: float
) -> int:
    """Select on each half of the rows and evaluate on the other, since selection biases the loss downward."""
    folds = make_folds(len(data.y), _N_FOLDS, _FOLD_SEED, data.strata, data.groups, data.time)
    if not folds:
        return max_size
    is_evaluated = np.any([fold.validation for fold in folds], axis=0)
    evaluated_data = data.take_rows(is_evaluated)
    fold_data = [(data.take_rows(fold.train), data.take_rows(fold.validation)) for fold in folds]
    fold_orders = [_order_estimators(training_data, metric, max_size) for training_data, _ in fold_data]

    def compute_loss(fold_subsets: list[np.ndarray]) -> float:
        predictions = np.empty(data.predictions.shape[1:])
        for fold, indices, (training_data, validation_data) in zip(
            folds, fold_subsets, fold_data, strict=True
        ):
            predictions[fold.validation] = builder.predict_values(
                np.sort(indices), training_data, validation_data
            )
        return metric.compute_loss(evaluated_data.y, predictions[is_evaluated], evaluated_data.weights)

    max_loss = compute_max_loss(compute_loss([np.arange(len(data.names))] * len(folds)), tolerance)
    return find_sufficient_size(
        lambda size: compute_loss([order[:size] for order in fold_orders]) <= max_loss, max_size
    )


def compute_max_loss(full_loss: float, tolerance: float) -> float:
    """Return the largest loss within the fraction `tolerance` of `full_loss`, which may be negative."""
    return full_loss + tolerance * abs(full_loss)


def find_sufficient_size(is_sufficient: Callable[[int], bool], max_size: int) -> int:
    """Return the first sufficient size on a roughly geometric grid, or else `max_size`."""
    size = 1
    while size < max_size and not is_sufficient(size):
        size += 1 + size // _SIZE_GROWTH_DIVISOR
    return min(size, max_size)
