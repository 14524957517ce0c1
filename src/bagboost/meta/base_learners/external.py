"""Any scikit-learn-style estimator as a base learner. Its copies read rows of the user's own table."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.data.containers.adapters import take_columns, take_rows
from bagboost.data.containers.table_view import TableView
from bagboost.data.dataset import Dataset, make_local_dataset
from bagboost.meta.base_learners.base import BaseLearner, BoundLearner
from bagboost.meta.base_learners.column_parameters import restate_column_parameters
from bagboost.meta.base_learners.fitted_estimator import (
    FittedEstimator,
    fit_base_estimator,
    supports_sample_weight,
)
from bagboost.meta.base_learners.sampling import RowSample
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import EstimatorLike

# The size of a batch determines its jobs' BLAS threads, so it must not depend on `n_jobs`.
_JOB_BATCH_SIZE = 32
_EQUAL_WEIGHT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ExternalLearner(BaseLearner):
    """Fits seeded copies of `estimator`."""

    n_classes: int
    estimator: EstimatorLike
    column_names: Sequence[Hashable] | None = None  # of the user's table

    @property
    def is_builtin(self) -> bool:
        return False

    @property
    def supports_sample_weight(self) -> bool:
        return supports_sample_weight(self.estimator)

    def bind(self, dataset: Dataset, context: FitContext) -> AbstractContextManager["BoundExternalLearner"]:
        return nullcontext(BoundExternalLearner(self, dataset, context))

    def list_usable_columns(self, dataset: Dataset) -> np.ndarray:
        return np.arange(TableView(dataset.X).n_columns)

    def restrict_columns(self, dataset: Dataset, column_indices: np.ndarray) -> tuple[Self, Dataset]:
        restricted_dataset = dataset.with_features(take_columns(dataset.X, column_indices))
        return self._restate_columns(column_indices), restricted_dataset

    def detach_from_columns(self) -> Self:
        return self._restate_columns(np.empty(0, np.intp))

    def _restate_columns(self, column_indices: np.ndarray) -> Self:
        estimator = restate_column_parameters(self.estimator, self.column_names, column_indices)
        names = None if self.column_names is None else [self.column_names[index] for index in column_indices]
        return replace(self, estimator=estimator, column_names=names)


class BoundExternalLearner(BoundLearner[FittedEstimator]):
    """Turns a `RowSample` into repeated rows and sample weights."""

    def __init__(self, learner: ExternalLearner, dataset: Dataset, context: FitContext) -> None:
        super().__init__(dataset.y, learner.n_classes, context.executor)
        self._estimator = learner.estimator
        self._dataset = dataset

    def fit(
        self,
        estimator_index: int,
        sample: RowSample,
        seed: int,
        column_indices: np.ndarray | None = None,
        y: np.ndarray | None = None,
    ) -> FittedEstimator:
        counts = (sample.weights > 0).astype(np.int64) if sample.counts is None else sample.counts
        rows = None if (counts == 1).all() else np.repeat(np.arange(len(counts)), counts)
        dataset = self._dataset.with_metadata(weights=_compute_draw_weights(sample.weights, counts))
        if y is not None:
            classes = np.arange(self.n_classes) if self.n_classes else None
            dataset = make_local_dataset(dataset.X, replace(dataset.metadata, y=y), classes)
        return fit_base_estimator(
            str(estimator_index), self._estimator, dataset, seed, rows=rows, columns=column_indices
        )

    def predict(
        self, fitted: FittedEstimator, rows: np.ndarray | None = None, hard: bool = False
    ) -> np.ndarray:
        X = self._dataset.X
        return fitted.predict(X if rows is None else take_rows(X, rows), hard)

    def collect_estimators(self, fitted: Sequence[FittedEstimator]) -> list[FittedEstimator]:
        return list(fitted)

    @property
    def _batch_size(self) -> int:
        return _JOB_BATCH_SIZE


def _compute_draw_weights(total_weights: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Return the weight of one draw of each row, or None if all draws weigh the same."""
    draw_weights = total_weights / total_weights.max() / np.maximum(counts, 1)
    drawn_weights = draw_weights[counts > 0]
    if drawn_weights.max() - drawn_weights.min() <= _EQUAL_WEIGHT_TOLERANCE * drawn_weights.max():
        return None
    # With a mean weight of 1, regularization is as strong as it would be without weights.
    return draw_weights * (counts.sum() / (draw_weights * counts).sum())
