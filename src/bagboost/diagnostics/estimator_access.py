"""Reading an estimator of any library: its fitted state, positive class, pipeline steps and iterations."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bagboost.data.targets import get_class_index
from bagboost.meta.calibration.decision_threshold import DecisionThreshold
from bagboost.typing import EstimatorLike, Label, TableLike


def is_fitted(estimator: EstimatorLike) -> bool:
    """Return whether `check_is_fitted` accepts the estimator."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def get_decision_threshold(estimator: EstimatorLike) -> DecisionThreshold | None:
    """Return the result of the estimator's `decide`; None if it was not called or does not exist."""
    return getattr(estimator, "decision_", None)


def find_positive_code(
    estimator: EstimatorLike, classes: np.ndarray | None, positive: Label | None
) -> int | None:
    """Return the index in `classes` of `positive`, or else of the estimator's positive class, if any."""
    if classes is None:
        if positive is not None:
            raise ValueError(f"positive={positive!r} names a class, but the model is a regressor; omit it.")
        return None
    if positive is not None:
        return get_class_index(positive, classes, "positive")
    decision = get_decision_threshold(estimator)
    if decision is not None:
        return decision.positive
    return 1 if len(classes) == 2 else None


def get_final_step(estimator: EstimatorLike) -> EstimatorLike:
    """Return the last step of a possibly nested pipeline, or any other estimator itself."""
    return get_final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def transform_for_final_step(estimator: EstimatorLike, X: TableLike) -> TableLike:
    """Return X as `get_final_step(estimator)` receives it."""
    if not isinstance(estimator, Pipeline):
        return X
    if len(estimator) > 1:
        X = estimator[:-1].transform(X)
    return transform_for_final_step(estimator[-1], X)


def has_staged_predictions(estimator: EstimatorLike) -> bool:
    """Return whether a fitted estimator can predict after each boosting iteration."""
    estimator = get_final_step(estimator)
    return hasattr(estimator, "staged_predict_proba" if hasattr(estimator, "classes_") else "staged_predict")


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore the warnings of internal fits and predictions, which are not about the user's own call."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
