"""Replacement of base estimators after concept drift."""

import numpy as np
import pytest
from support.streams import (
    make_gaussian_rows,
)

from bagboost.online import (
    OnlineBaggingClassifier,
    OnlineBoostingClassifier,
)


@pytest.mark.parametrize("estimator_class", [OnlineBaggingClassifier, OnlineBoostingClassifier])
def test_estimators_are_replaced_after_drift(estimator_class):
    X = make_gaussian_rows(24_000)
    y = (X[:, 0] > X[:, 1]) ^ (np.arange(24_000) >= 20_000)
    model = estimator_class(random_state=0).fit(X[:20_000], y[:20_000])
    assert model.n_replaced_ <= 2  # a background learner may be better without a drift
    assert model.partial_fit(X[20_000:21_000], y[20_000:21_000]).score(X[21_000:], y[21_000:]) > 0.9
    static_model = OnlineBaggingClassifier(replace_on_drift=False, random_state=0).fit(X[:21_000], y[:21_000])
    assert static_model.score(X[21_000:], y[21_000:]) < 0.5
