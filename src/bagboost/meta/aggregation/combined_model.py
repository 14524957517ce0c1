"""The fitted model of voting, stacking and the other ensembles of different base estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Self

import numpy as np

from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.data.schema.schema import Schema
from bagboost.meta.aggregation.aggregators import Aggregator, Predictor
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.meta.model_selection.estimator_checks import predicts_from_matrix
from bagboost.models.fitted_model import FittedModel


@dataclass(frozen=True, eq=False)
class CombinedModel(FittedModel[LazyInputs]):
    """Fitted base estimators, and the aggregator of their predictions.

    Each base estimator predicts with its own `n_jobs`, so the methods ignore `n_threads`.
    """

    estimators: tuple[FittedEstimator, ...]
    aggregator: Aggregator
    schema: Schema  # encodes `LazyInputs.matrix`, which serves every estimator that has this very object

    @classmethod
    def from_used_estimators(
        cls, estimators: Sequence[FittedEstimator], aggregator: Aggregator, schema: Schema
    ) -> Self:
        """Return the model of those `estimators` that affect the result of `aggregator`."""
        used_estimators = tuple(compress(estimators, aggregator.is_used))
        return cls(used_estimators, aggregator.drop_unused_estimators(), schema)

    def with_aggregator(self, indices: np.ndarray, aggregator: Aggregator) -> Self:
        """Return the model of the estimators at `indices`, given an `aggregator` fitted for just those."""
        estimators = [self.estimators[index] for index in indices]
        return self.from_used_estimators(estimators, aggregator, self.schema)

    @property
    def names(self) -> list[str]:
        return [estimator.name for estimator in self.estimators]

    @property
    def predictors(self) -> list[Predictor]:
        """The prediction function of each base estimator."""
        return [partial(_predict_estimator, estimator, self.schema) for estimator in self.estimators]

    def predict_values(self, features: LazyInputs, n_threads: int = 1) -> np.ndarray:
        return self.aggregator.predict_values(self.predictors, features)

    def predict_by_estimator(self, features: LazyInputs, n_threads: int = 1) -> np.ndarray:
        return np.array([predict(features) for predict in self.predictors])


def _predict_estimator(fitted: FittedEstimator, schema: Schema, inputs: LazyInputs) -> np.ndarray:
    estimator = fitted.estimator
    has_all_classes = fitted.classes is None or len(fitted.classes) == fitted.n_classes
    if has_all_classes and predicts_from_matrix(estimator) and estimator.schema_ is schema:
        return estimator.predict_encoded(inputs.matrix)
    return fitted.predict(inputs.table)
