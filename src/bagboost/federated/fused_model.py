"""The fitted model of `fuse`: a mean or median of estimators that were trained independently."""

import warnings
from dataclasses import dataclass

import numpy as np

from bagboost.data.containers.adapters import count_rows
from bagboost.exceptions import find_stack_level
from bagboost.federated.probability_pooling import pool_probabilities
from bagboost.meta.aggregation.voting_rules import combine_predictions
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.models.fitted_model import FittedModel
from bagboost.typing import TableLike

_POOLING_BATCH_SIZE = 1 << 20  # in probabilities
_NEGATIVE_PROBABILITY_TOLERANCE = 1e-6
_PROBABILITY_SUM_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class FusedModel(FittedModel[TableLike]):
    """Each estimator reads the table itself. Their predictions are validated, because any may be corrupt."""

    estimators: list[FittedEstimator]
    weights: np.ndarray  # positive, with sum 1
    use_median: bool
    n_outputs: int  # classes or targets

    @property
    def is_classifier(self) -> bool:
        return self.estimators[0].classes is not None

    def predict_values(self, features: TableLike, n_threads: int = 1) -> np.ndarray:
        predictions, indices = self.collect_predictions(features)
        if self.is_classifier:
            return self._pool_in_batches(predictions, indices)
        rule = "median" if self.use_median else "mean"
        return combine_predictions(predictions, rule, self.weights[indices], is_classification=False)

    def collect_predictions(self, table: TableLike) -> tuple[np.ndarray, list[int]]:
        """Return predictions as [estimator, row, class or output], and the indices of those estimators.

        The median omits estimators that fail, with a warning, if they are a minority. Otherwise this raises
        the first error.
        """
        predictions = {}
        errors = []
        for index, estimator in enumerate(self.estimators):
            try:
                predictions[index] = self._predict_checked_values(estimator, table)
            except Exception as error:
                errors.append(error)
                if not self.use_median or 2 * len(errors) >= len(self.estimators):
                    raise errors[0] from None
        for omitted_error in errors:
            message = f"{omitted_error} The median omits this estimator."
            warnings.warn(message, RuntimeWarning, stacklevel=find_stack_level())
        return np.array(list(predictions.values())), list(predictions)

    def _predict_checked_values(self, estimator: FittedEstimator, table: TableLike) -> np.ndarray:
        values = estimator.predict(table)
        if self.is_classifier:
            if values.min() < -_NEGATIVE_PROBABILITY_TOLERANCE:
                raise ValueError(f"Estimator {estimator.name!r} predicted a probability of {values.min():g}.")
            if np.abs(values.sum(axis=1) - 1).max() > _PROBABILITY_SUM_TOLERANCE:
                raise ValueError(
                    f"Estimator {estimator.name!r} predicted probabilities that do not sum to 1."
                )
            return np.maximum(values, 0)
        expected_shape = (count_rows(table), self.n_outputs)
        if values.shape != expected_shape:
            raise ValueError(
                f"Estimator {estimator.name!r} predicted the shape {values.shape}; expected {expected_shape}."
            )
        return values

    def _pool_in_batches(self, probabilities: np.ndarray, indices: list[int]) -> np.ndarray:
        has_class = np.zeros((len(indices), self.n_outputs), bool)
        for class_mask, index in zip(has_class, indices, strict=True):
            class_mask[self.estimators[index].classes] = True
        weights = self.weights[indices]
        batch_rows = 1 + _POOLING_BATCH_SIZE // has_class.size
        batches = [
            pool_probabilities(
                probabilities[:, start : start + batch_rows], has_class, weights, self.use_median
            )
            for start in range(0, probabilities.shape[1], batch_rows)
        ]
        return np.concatenate(batches)
