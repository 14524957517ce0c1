"""AdaBoost stays correct when its sample weights underflow."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import bagboost as bb

X = np.random.default_rng(0).random((1000, 2))
OPTIONS = {"random_state": 0, "n_jobs": 1}


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 1},
        {"max_depth": 1, "resample": True},
        {"max_depth": 1, "balanced": True},
        {"estimator": DecisionTreeClassifier(max_depth=1)},
    ],
)
@pytest.mark.parametrize("learning_rate", [3, 1000])
def test_adaboost_does_not_mistake_underflow_for_perfect_fit(parameters, learning_rate):
    model = bb.AdaBoostClassifier(n_estimators=30, learning_rate=learning_rate, **parameters, **OPTIONS)
    model.fit(*load_iris(return_X_y=True))
    assert model.stop_reason_ != "perfect_fit"
    assert model.estimator_errors_.min() > 0


def test_adaboost_regressor_reports_weight_underflow():
    model = bb.AdaBoostRegressor(max_depth=2, learning_rate=1e6, **OPTIONS).fit(X, X[:, 0])
    assert model.stop_reason_ == "weight_underflow"
    assert model.score(X, X[:, 0]) > 0.8
