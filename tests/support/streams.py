"""Streams, models and helpers for the tests of the online estimators."""

from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from bagboost.online import (
    HoeffdingTreeClassifier,
    OnlineBaggingClassifier,
    OnlineBoostingClassifier,
    OnlineFeatureSelectionClassifier,
)

CLASSES = ["no", "yes"]
SMALL_GRACE_TREE = HoeffdingTreeClassifier(grace_period=40, delta=0.05, tie_threshold=0.2)
BAGGING = OnlineBaggingClassifier(SMALL_GRACE_TREE, 3)
BOOSTING = OnlineBoostingClassifier(SMALL_GRACE_TREE, 3)
MODELS = [
    SMALL_GRACE_TREE,
    *(clone(BAGGING).set_params(imbalance=imbalance) for imbalance in (None, "under_over", "smote")),
    *(
        clone(BOOSTING).set_params(imbalance=imbalance)
        for imbalance in (None, "adac2", "csb2", "rus", "smote")
    ),
    OnlineFeatureSelectionClassifier(5, max_features=4),
    OnlineFeatureSelectionClassifier(5, max_features=4, method="boosting", exploration=0.3),
]


def make_mixed_stream(n_rows=3000):
    """Columns that start empty or constant, late categories, and a concept that reverses halfway."""
    rng = np.random.default_rng(0)
    indices = np.arange(n_rows)
    X = pd.DataFrame(
        {
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "late_text": pd.Series(rng.choice(list("abcde"), n_rows)).where(indices > 90),
            "city": [f"c{rng.integers(1 + index // 150)}" for index in indices],
            "late_date": pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(indices * 7, "h")).where(
                indices > 40
            ),
            "at_first_constant": np.where(indices < 200, 0, rng.integers(3, size=n_rows)),
        }
    )
    score = X.amount.fillna(0) * np.where(indices < n_rows // 2, 1, -1) + X.late_text.isin(["a", "d"])
    return X, np.where(score + rng.normal(0, 0.2, n_rows) > 1, "yes", "no")


X, Y = make_mixed_stream()


def make_gaussian_rows(n_rows, n_columns=4):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def train_in_batches(model, boundaries, table=X):
    """Return a seeded clone of `model`, trained on the rows between consecutive `boundaries`."""
    model = clone(model)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    for start, stop in pairwise(boundaries):
        model.partial_fit(table[start:stop], Y[start:stop], classes=CLASSES)
    return model


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    """Records the first feature and the label of each training row, and always predicts the first class."""

    def partial_fit(self, X, y, classes=None):
        vars(self).setdefault("training_rows_", []).extend(zip(X[:, 0], y, strict=True))
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


def record_training_rows(model, X, y):
    """Fit the ensemble, and return each base estimator's training rows as [row, (first feature, label)]."""
    model.set_params(
        estimator=RecordingClassifier(), replace_on_drift=False, standardize=False, random_state=0
    )
    return [np.array(slot.learner.estimator.training_rows_) for slot in model.fit(X, y).ensemble_.slots]
