"""The training data of an aggregator."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bagboost.data.dataset import Metadata
from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.engine.parallel.collective import LocalCollective
from bagboost.metrics.likelihood import compute_observation_counts


@dataclass(frozen=True)
class OutOfFoldData:
    """Base estimators' predictions for rows that they were not trained on, with those rows."""

    names: list[str]
    predictions: np.ndarray  # [estimator, row, class or 1]; NaN for a row that was never held out
    inputs: LazyInputs
    metadata: Metadata
    classes: np.ndarray | None = None  # the label of each class code; None for regression

    @property
    def y(self) -> np.ndarray:
        return self.metadata.y

    @property
    def weights(self) -> np.ndarray | None:
        return self.metadata.weights

    @property
    def groups(self) -> np.ndarray | None:
        return self.metadata.groups

    @property
    def time(self) -> np.ndarray | None:
        return self.metadata.time

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def has_classes(self) -> bool:
        return self.classes is not None

    @property
    def strata(self) -> np.ndarray | None:
        """The class codes that stratify folds; None for regression."""
        return self.y if self.has_classes else None

    @property
    def observation_counts(self) -> np.ndarray:
        """The row weights, scaled to a mean of 1."""
        return compute_observation_counts(self.weights, self.n_rows)

    @property
    def is_predicted(self) -> np.ndarray:
        """The mask of the rows for which every estimator has a prediction."""
        return ~np.isnan(self.predictions[:, :, 0]).any(axis=0)

    def take_rows(self, mask: np.ndarray) -> Self:
        """Return the data of the rows in the boolean `mask`."""
        if mask.all():
            return self
        indices = np.flatnonzero(mask)
        return replace(
            self,
            predictions=self.predictions.take(indices, axis=1),
            inputs=self.inputs.take(indices),
            metadata=self.metadata.take_rows(LocalCollective(len(indices)), indices),
        )

    def select_estimators(self, indices: np.ndarray) -> Self:
        """Return the data of the estimators at `indices`."""
        names = [self.names[index] for index in indices]
        return replace(self, names=names, predictions=self.predictions[indices])
