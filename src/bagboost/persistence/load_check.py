"""A trial prediction with a loaded model.

Each record validates its own fields, but only a prediction shows that the records agree with each other.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from bagboost.persistence.tables import find_table_for_class
from bagboost.typing import EstimatorLike

# The base estimators of a fused model can each require different columns.
_UNCHECKED_TAGS = ("FusedClassifier", "FusedRegressor")


def check_loaded_model(model: EstimatorLike) -> None:
    """Predict one row of missing values, which every column accepts. An inconsistent model raises."""
    table = find_table_for_class(type(model))
    if table is not None and table.tag in _UNCHECKED_TAGS:
        return
    X = _make_missing_row(model)
    parameters = model.get_params(deep=False)
    with warnings.catch_warnings(action="ignore"):
        if "n_jobs" in parameters:
            model.count_threads()  # validates n_jobs, which the prediction of one row does not read
        predictions = model.predict(X)
        if is_classifier(model) and np.ndim(predictions) == 1:
            _check_probability_shape(model, X)
        model.predict_one(X[0])
        if "estimators" in parameters:  # `predict` can skip base estimators, such as a cascade's later stages
            model.member_predictions(X)


def _make_missing_row(model: EstimatorLike) -> Any:
    """Return a table of one row, with the model's column names if it has any."""
    column_names = getattr(model, "feature_names_in_", None)
    if column_names is None:
        # A view, so that an altered `n_features_in_` allocates nothing.
        return np.broadcast_to(np.nan, (1, model.n_features_in_))
    return [dict.fromkeys(column_names, np.nan)]


def _check_probability_shape(model: EstimatorLike, X: object) -> None:
    shape = model.predict_proba(X).shape
    if shape != (1, len(model.classes_)):
        raise ValueError(f"it has {len(model.classes_)} classes, but predicts probabilities of shape {shape}")
