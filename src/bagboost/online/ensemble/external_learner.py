"""An adapter for any classifier with `partial_fit`.

The classifier is trained on blocks that start at fixed rows of the stream, so the result does not depend on
the caller's batch sizes.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bagboost.meta.base_learners.fitted_estimator import annotate_errors, clone_with_seed
from bagboost.online.stream.batch import EncodedBatch
from bagboost.typing import EstimatorLike

_MAX_ROW_REPEATS = 1000
_MAX_BLOCK_SIZE = 64
_MAX_PENDING_FRACTION = 1 / 16  # of the rows so far, which may wait for their block to fill


@dataclass(eq=False)
class ExternalOnlineLearner:
    """An `OnlineLearner` that converts row weights to repeated rows."""

    estimator: EstimatorLike
    is_fitted: bool = False
    n_rows: int = 0
    block_end: int = 1  # the value of `n_rows` at which the pending rows are learned
    pending_batches: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(
        default_factory=list
    )  # X, y, repeats

    def clone_unfitted(self, seed: int) -> Self:
        return type(self)(clone_with_seed(self.estimator, seed))

    def learn_batch(
        self, batch: EncodedBatch, start: int, weights: np.ndarray, error_costs: np.ndarray
    ) -> np.ndarray:
        predictions = np.full(len(batch), -1, np.int32)
        with annotate_errors("estimator", self.estimator, "learn"), np.errstate(all="ignore"):
            while start < len(batch):
                rows = slice(start, start + self.block_end - self.n_rows)
                X = batch.values[rows]
                repeats = np.minimum(weights[rows], _MAX_ROW_REPEATS).astype(np.int64)
                if self.is_fitted and error_costs[rows].any():
                    predictions[rows] = self.estimator.predict(X)
                self.pending_batches.append((X.copy(), batch.y[rows].copy(), repeats))
                start += len(X)
                self.n_rows += len(X)
                if self.n_rows >= self.block_end:
                    self._learn_pending_rows(batch.n_classes)
        return predictions

    def predict_proba(self, batch: EncodedBatch) -> np.ndarray:
        with annotate_errors("estimator", self.estimator, "predict"), np.errstate(all="ignore"):
            if hasattr(self.estimator, "predict_proba"):
                return np.asarray(self.estimator.predict_proba(batch.values), np.float64)
            return np.eye(batch.n_classes)[self.estimator.predict(batch.values)]

    def _learn_pending_rows(self, n_classes: int) -> None:
        X, y, repeats = map(np.concatenate, zip(*self.pending_batches, strict=True))
        self.pending_batches = []
        self.block_end = self.n_rows + min(1 + int(self.n_rows * _MAX_PENDING_FRACTION), _MAX_BLOCK_SIZE)
        if repeats.any():
            self.estimator.partial_fit(X.repeat(repeats, 0), y.repeat(repeats), classes=np.arange(n_classes))
            self.is_fitted = True
