"""The interface of the immutable result of training."""

from abc import ABC, abstractmethod
from typing import Generic, Self, TypeVar

import numpy as np

from bagboost.exceptions import UnsupportedModelError
from bagboost.models.additive_trees import AdditiveTreeModel

Features = TypeVar("Features")


class FittedModel(ABC, Generic[Features]):
    """What an estimator's `model_` holds: a frozen dataclass that predicts from encoded `Features`.

    It knows nothing of class labels, constructor parameters or training code. Only `predict_values` is
    required; the other operations raise `UnsupportedModelError` by default.
    """

    @abstractmethod
    def predict_values(self, features: Features, n_threads: int = 1) -> np.ndarray:
        """Return probabilities as [row, class], or values as [row, output]."""

    def predict_raw(self, features: Features, n_threads: int = 1) -> np.ndarray:
        """Return the scores before the link function, as [row, output]."""
        return self.predict_values(features, n_threads)

    def predict_by_estimator(self, features: Features, n_threads: int = 1) -> np.ndarray:
        """Return the unweighted predictions of the base estimators, as [estimator, row, class or output]."""
        raise UnsupportedModelError("has no base estimators")

    @property
    def n_iterations(self) -> int | None:
        """The number of boosting iterations; None if the base estimators are independent."""
        return None

    def truncate_iterations(self, n_iterations: int) -> Self:
        """Return the model of the first `n_iterations` boosting iterations."""
        raise UnsupportedModelError("has no boosting iterations")

    def select_estimators(self, indices: np.ndarray) -> Self:
        """Return the model of the base estimators at `indices`, which are increasing."""
        raise UnsupportedModelError("has no independent base estimators")

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        """Return the model as a sum of trees. With `allow_mean`, a non-additive rule becomes the mean.

        The message of an `UnsupportedModelError` is a predicate; callers prefix the estimator's name.
        """
        raise UnsupportedModelError("is not a sum of trees")
