"""Stagewise boosting with a bounded gradient learns a target that is nearly constant in most rows."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import bagboost as bb


@pytest.mark.parametrize("estimator", [None, DecisionTreeRegressor(max_depth=3)])
@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
@pytest.mark.parametrize(("noise", "subsample"), [(0, 1.0), (1e-6, 1.0), (0.1, 0.7)])
def test_mostly_zero_target_is_learned(estimator, loss, noise, subsample):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    y = np.where(X[:, 0] > 0.92, 100 + 50 * X[:, 1], 0) + noise * rng.normal(size=1000)
    model = bb.StagewiseBoostingRegressor(estimator, 60, loss=loss, subsample=subsample, random_state=0)
    assert model.fit(X, y).predict([[0.5, 0.5], [0.97, 0.5]]) == pytest.approx([0, 125], abs=8)


def test_tiny_trend_in_another_column_does_not_hide_the_large_targets():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = np.where(X[:, 0] > 1.5, 100, 0) + 1e-6 * X[:, 2]
    model = bb.StagewiseBoostingRegressor(loss="absolute_error", random_state=0).fit(X, y)
    assert model.predict(X) == pytest.approx(y, abs=1)


@pytest.mark.parametrize("outlier_fraction", [0.02, 0.1, 0.2])
def test_outliers_do_not_move_absolute_error_predictions(outlier_fraction):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    expected = 10 * X[:, 0]
    y = expected + 0.1 * rng.normal(size=1000)
    y[rng.random(1000) < outlier_fraction] = 1e6
    model = bb.StagewiseBoostingRegressor(loss="absolute_error", random_state=0).fit(X, y)
    errors = np.abs(model.predict(X) - expected)
    assert errors.mean() < 0.5
    assert errors.max() < 20  # following an outlier would add thousands
