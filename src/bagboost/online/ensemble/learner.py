"""The interface of a base learner in an online ensemble."""

from typing import Protocol, Self

import numpy as np

from bagboost.online.stream.batch import EncodedBatch


class OnlineLearner(Protocol):
    """Implemented by `HoeffdingTree` and `ExternalOnlineLearner`."""

    @property
    def is_fitted(self) -> bool:
        """Whether the learner has learned a row, and so can predict."""

    def clone_unfitted(self, seed: int) -> Self:
        """Return a learner with the same parameters that has learned nothing."""

    def learn_batch(
        self, batch: EncodedBatch, start: int, weights: np.ndarray, error_costs: np.ndarray
    ) -> np.ndarray:
        """Test, then train on each row from `start` on.

        Return the class predicted before each row was learned, or -1 if the learner could not predict yet.
        The result is defined only for rows with positive `error_costs`.
        """

    def predict_proba(self, batch: EncodedBatch) -> np.ndarray:
        """Return probabilities as [row, class]. Requires `is_fitted`. An external learner may return NaN."""
