"""Online bagging against its formulas."""

import numpy as np
import pytest
from support.streams import (
    record_training_rows,
)

from bagboost.online import (
    OnlineBaggingClassifier,
)


def test_estimators_independently_skip_one_over_e_of_rows():
    X = np.arange(5000.0)[:, None]
    first, second = (
        set(rows[:, 0]) for rows in record_training_rows(OnlineBaggingClassifier(None, 2), X, X[:, 0] % 2)
    )
    assert 1 - len(first) / 5000 == pytest.approx(1 / np.e, abs=0.02)
    assert 1 - len(first | second) / 5000 == pytest.approx(1 / np.e**2, abs=0.02)


def test_unfitted_estimators_do_not_vote():
    model = OnlineBaggingClassifier(n_estimators=30, random_state=0).partial_fit(
        [[1.0]], [2], classes=[0, 1, 2]
    )
    assert any(slot.learner.majority_classes[0] < 0 for slot in model.ensemble_.slots)
    np.testing.assert_array_equal(model.predict_proba([[1.0]]), [[0, 0, 1]])


@pytest.mark.parametrize("minority", [0, 1])
@pytest.mark.parametrize(("ratio", "expected"), [(4, 4), ("auto", 9)])
def test_under_over_bagging_oversamples_minority_by_ratio(minority, ratio, expected):
    y = np.where(np.arange(4000) % 10 == 9, minority, 1 - minority)
    model = OnlineBaggingClassifier(None, 2, imbalance="under_over", imbalance_ratio=ratio)
    for fraction, rows in zip((0.5, 1), record_training_rows(model, np.zeros((4000, 1)), y), strict=True):
        assert np.sum(rows[:, 1] != minority) / 3600 == pytest.approx(fraction, rel=0.1)
        assert np.sum(rows[:, 1] == minority) / 400 == pytest.approx(fraction * expected, rel=0.1)
