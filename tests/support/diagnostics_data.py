"""The table and the classifier that the tests of the diagnostics share."""

import numpy as np
from support.tables import make_smooth_table

import bagboost

X, Y = make_smooth_table(1500, 4, noise=0.7)
LABELS = np.where(Y > 0.5, "yes", "no")
TRAIN = slice(500)
TEST = slice(500, None)


def make_classifier():
    return bagboost.BagBoostClassifier(
        n_bags=4, n_estimators=15, learning_rate=0.3, max_depth=3, random_state=0
    )


def fit_cost_sensitive_classifier():
    """Return a classifier whose positive class, "no", and threshold both differ from the defaults."""
    return make_classifier().fit(X[TRAIN], LABELS[TRAIN]).decide("no", cost={"fn": 3, "fp": 1})
