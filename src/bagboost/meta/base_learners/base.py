"""The interface between an ensemble method and its base learner.

A method that uses only this interface works with the built-in trees and with any other estimator:

    with learner.bind(dataset, context) as bound_learner:
        fitted = bound_learner.fit(estimator_index, sample, seed)
        predictions = bound_learner.predict(fitted)
        estimators = bound_learner.collect_estimators([fitted])
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Generic, Self, TypeVar

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.meta.aggregation.weighted_ensemble import EstimatorCollection
from bagboost.meta.base_learners.sampling import RowSample
from bagboost.parallel.executor import Executor
from bagboost.parallel.fit_context import FitContext

Fitted = TypeVar("Fitted")
Item = TypeVar("Item")
Result = TypeVar("Result")


class BaseLearner(ABC):
    """A learning algorithm with fixed parameters. It holds no rows."""

    n_classes: int  # that one base estimator distinguishes; 0 if base estimators are regressors

    @property
    @abstractmethod
    def is_builtin(self) -> bool:
        """Whether it grows the engine's trees on a `FeatureMatrix`, rather than reading the user's table."""

    @property
    @abstractmethod
    def supports_sample_weight(self) -> bool:
        """Whether a `RowSample` may have unequal weights."""

    @abstractmethod
    def bind(self, dataset: Dataset, context: FitContext) -> AbstractContextManager["BoundLearner"]:
        """Prepare `dataset` for many fits. The result is valid within the `with` block."""

    @abstractmethod
    def list_usable_columns(self, dataset: Dataset) -> np.ndarray:
        """Return the indices of the user's columns from which a column subset can be drawn."""

    @abstractmethod
    def restrict_columns(self, dataset: Dataset, column_indices: np.ndarray) -> tuple[Self, Dataset]:
        """Return a learner and a dataset whose base estimators read only the columns `column_indices`."""

    @abstractmethod
    def detach_from_columns(self) -> Self:
        """Return the learner for derived features, which correspond to none of the user's columns."""


class BoundLearner(ABC, Generic[Fitted]):
    """Fits base estimators to one dataset. Only the same object can read the result of its `fit`."""

    def __init__(
        self, y: np.ndarray, n_classes: int, executor: Executor, thread_pool: ThreadPool | None = None
    ) -> None:
        self.y = y  # class codes, or targets
        self.n_classes = n_classes  # as in `BaseLearner`
        self._executor = executor
        self._thread_pool = thread_pool

    @abstractmethod
    def fit(
        self,
        estimator_index: int,
        sample: RowSample,
        seed: int,
        column_indices: np.ndarray | None = None,
        y: np.ndarray | None = None,
    ) -> Fitted:
        """Fit one base estimator, optionally on a subset of the columns or on other targets `y`."""

    @abstractmethod
    def predict(self, fitted: Fitted, rows: np.ndarray | None = None, hard: bool = False) -> np.ndarray:
        """Predict the training `rows`, as [row, class or output].

        With `hard`, the largest probability belongs to the class that the estimator's `predict` returns.
        """

    def predict_class_codes(self, fitted: Fitted) -> np.ndarray:
        """Return the predicted class code of every training row."""
        return self.predict(fitted, hard=True).argmax(axis=1)

    @abstractmethod
    def collect_estimators(self, fitted: Sequence[Fitted]) -> EstimatorCollection:
        """Convert results of `fit` to the form that predicts new rows."""

    def map(
        self,
        job: Callable[[Item], Result],
        items: Sequence[Item],
        on_done: Callable[[], object] = lambda: None,
    ) -> list[Result]:
        """Run independent jobs in parallel, and return their results in order."""
        return self._executor.map(job, items, on_done, thread_pool=self._thread_pool)

    def map_in_batches(self, job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield the results of `map`, holding only one batch of them in memory."""
        for start in range(0, len(items), self._batch_size):
            yield from self.map(job, items[start : start + self._batch_size])

    @property
    @abstractmethod
    def _batch_size(self) -> int: ...
