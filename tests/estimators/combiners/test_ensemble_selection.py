import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from bagboost import EnsembleSelectionRegressor


def test_unselected_estimators_are_dropped():
    X = np.arange(20.0)[:, None]
    estimators = [
        (f"plus {bias}", FrozenEstimator(LinearRegression().fit(-X, bias - X[:, 0]))) for bias in (0.5, -1, 3)
    ]
    model = EnsembleSelectionRegressor(estimators, n_estimators=3, unseen_rows=True).fit(X, X[:, 0])
    assert [model.leaderboard_[name].weight for name, _ in estimators] == pytest.approx([2 / 3, 1 / 3, 0])
    assert list(model.named_estimators_) == ["plus 0.5", "plus -1"]
    np.testing.assert_allclose(model.predict(X), X[:, 0], atol=1e-9)
