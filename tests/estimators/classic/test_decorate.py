"""DECORATE against its definition."""

import numpy as np
from sklearn.datasets import load_wine

import bagboost as bb


def test_candidates_that_raise_training_error_are_rejected():
    X, y = load_wine(return_X_y=True)
    model = bb.DecorateClassifier(n_estimators=20, max_depth=1, random_state=0).fit(X, y)
    staged_predictions = model.member_predictions(X).cumsum(axis=0).argmax(axis=2)
    errors = (staged_predictions != y).mean(axis=1)
    assert (np.diff(errors) <= 0).all()
    assert model.n_trials_ > len(errors) > 1
