"""Gradient boosting stays correct when Huber's delta approaches 0."""

import numpy as np
import pytest

import bagboost as bb

X = np.random.default_rng(0).random((1000, 2))
SPARSE_TARGET = np.where(X[:, 0] > 0.92, 100 + 50 * X[:, 1], 0)
OPTIONS = {"random_state": 0, "n_jobs": 1}


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 1e-6, 0.01])
@pytest.mark.parametrize("model_class", [bb.GradientBoostingRegressor, bb.BagBoostRegressor])
def test_huber_learns_mostly_zero_target(model_class, noise):
    y = SPARSE_TARGET + noise * np.random.default_rng(1).normal(size=len(X))
    model = model_class(loss="huber", n_estimators=100, learning_rate=0.1, **OPTIONS).fit(X, y)
    np.testing.assert_allclose(model.predict([[0.99, 0.5], [0.5, 0.5]]), [125, 0], atol=10)


@pytest.mark.parametrize("multi_strategy", ["multi_output_tree", "one_output_per_tree"])
def test_huber_learns_mostly_zero_target_beside_another(multi_strategy):
    y = np.column_stack([100 * X[:, 1], SPARSE_TARGET])
    model = bb.GradientBoostingRegressor(
        loss="huber", n_estimators=100, multi_strategy=multi_strategy, **OPTIONS
    ).fit(X, y)
    np.testing.assert_allclose(model.predict([[0.99, 0.5]]), [[50, 125]], atol=10)
