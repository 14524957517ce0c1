"""Base estimators and prediction libraries for the tests of the combiners."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


class ConstantClassifier(ClassifierMixin, BaseEstimator):
    """Predicts `probability` for the second of two classes."""

    def __init__(self, probability=0.5):
        self.probability = probability

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.tile([1 - self.probability, self.probability], (len(X), 1))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def make_constant_classifiers(*probabilities):
    return [(f"constant_{index}", ConstantClassifier(value)) for index, value in enumerate(probabilities)]


def restrict_columns(column_indices, estimator):
    return make_pipeline(FunctionTransformer(lambda X: X[:, column_indices]), estimator)


def make_prediction_library(n_classes, seed, n_estimators=6, n_rows=120):
    """Return noisy predictions [estimator, row, class or 1], their targets, and row weights."""
    rng = np.random.default_rng(seed)
    weights = rng.random(n_rows) + 0.1
    if n_classes == 0:
        y = rng.normal(size=n_rows)
        return y[:, None] + rng.normal(size=(n_estimators, n_rows, 1)), y, weights
    y = np.arange(n_rows) % n_classes
    scores = rng.integers(1, 9, (n_estimators, n_rows, n_classes)) + 3 * np.eye(n_classes)[y]
    return scores / scores.sum(axis=2, keepdims=True), y, weights
