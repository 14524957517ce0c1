"""Prequential evaluation."""

import numpy as np
import pytest
from support.streams import (
    X,
    Y,
)

from bagboost.online import (
    HoeffdingTreeClassifier,
    evaluate_stream,
)


def test_each_batch_is_tested_before_training():
    class ConstantClassifier(HoeffdingTreeClassifier):
        def predict_proba(self, rows):
            assert rows.index[0] == self.n_samples_seen_
            return np.tile([0.75, 0.25], (len(rows), 1))

    score = evaluate_stream(ConstantClassifier(), X, Y, batch_size=500)
    fraction = np.mean(Y[500:] == "no")
    assert (score.n_rows, score.accuracy, score.balanced_accuracy) == (2500, fraction, 0.5)
    assert score.log_loss == pytest.approx(-fraction * np.log(0.75) - (1 - fraction) * np.log(0.25))
    batches = ((X[start : start + 500], Y[start : start + 500]) for start in range(0, len(X), 500))
    np.testing.assert_array_equal(evaluate_stream(ConstantClassifier(), batches).history, score.history)
