"""Stagewise boosting against its definition and scikit-learn."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import GradientBoostingRegressor
from support.tables import make_smooth_table

import bagboost as bb

X, y = make_smooth_table(200)


def assert_loss_decreases(losses):
    assert (np.diff(losses) <= 1e-12).all()
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.parametrize("line_search", ["member", "leaf"])
def test_least_squares_trees_match_sklearn(line_search):
    model = bb.StagewiseBoostingRegressor(n_estimators=20, line_search=line_search, max_depth=2).fit(X, y)
    reference = GradientBoostingRegressor(n_estimators=20, max_depth=2).fit(X, y)
    np.testing.assert_allclose(model.steps_, 1)
    np.testing.assert_allclose(model.predict(X), reference.predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "quantile"), [("squared_error", None), ("absolute_error", None), ("quantile", 0.8)]
)
def test_regression_loss_never_increases(loss, quantile):
    model = bb.StagewiseBoostingRegressor(n_estimators=15, loss=loss, quantile=quantile, learning_rate=1)
    assert_loss_decreases(model.fit(X, y).train_loss_)


def test_log_loss_never_increases():
    model = bb.StagewiseBoostingClassifier(n_estimators=15, learning_rate=1, max_depth=1)
    assert_loss_decreases(model.fit(*load_wine(return_X_y=True)).train_loss_)


def test_early_stopping_keeps_best_iteration():
    model = bb.StagewiseBoostingRegressor(
        n_estimators=500, loss="huber", subsample=0.5, early_stopping=True, random_state=0
    )
    model.fit(*make_smooth_table(300, noise=1))
    assert len(model.steps_) == model.validation_loss_.argmin() + 1 < len(model.validation_loss_) < 500


def test_every_iteration_draws_new_subsample(recorded_weights):
    bb.StagewiseBoostingRegressor(n_estimators=3, subsample=0.5, random_state=0).fit(X, y)
    assert [np.count_nonzero(weights) for weights in recorded_weights] == [100] * 3
    assert (recorded_weights[0] != recorded_weights[1]).any()


def test_subsampled_iterations_update_all_rows():
    model = bb.StagewiseBoostingRegressor(n_estimators=3, subsample=0.5, random_state=0).fit(X, y)
    assert model.train_loss_[-1] == pytest.approx(np.mean((model.predict(X) - y) ** 2))
