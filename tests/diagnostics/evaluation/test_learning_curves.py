import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics import mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.diagnostics_data import TEST, TRAIN, X, Y

import bagboost
from bagboost import diagnostics


@pytest.mark.parametrize("estimator_class", [RandomForestRegressor, GradientBoostingRegressor])
def test_size_curve_of_pipeline_ends_at_its_loss(estimator_class):
    pipeline = make_pipeline(StandardScaler(), estimator_class(n_estimators=5)).fit(X[TRAIN], Y[TRAIN])
    curve = diagnostics.size_curve(pipeline, X[TEST], Y[TEST], unseen_rows=True)
    assert curve.sizes.tolist() == [1, 2, 3, 4, 5]
    assert curve.held_out[-1] == pytest.approx(mean_squared_error(Y[TEST], pipeline.predict(X[TEST])))


def test_size_curve_shows_overfitting():
    booster = bagboost.GradientBoostingRegressor(n_estimators=60, learning_rate=0.5, random_state=0)
    curve = diagnostics.size_curve(booster, X, Y)
    assert curve.best < 15
    assert curve.training.argmin() == 59


def test_learning_curve_decreases_with_rows():
    booster = bagboost.GradientBoostingRegressor(n_estimators=60, learning_rate=0.05, random_state=0)
    curve = diagnostics.learning_curve(booster, X, Y)
    assert curve.sizes.tolist() == [150, 300, 600, 1200]
    assert curve.held_out[0] > 1.1 * curve.held_out[-1]
