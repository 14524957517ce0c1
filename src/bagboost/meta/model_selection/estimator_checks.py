"""Predicates on base estimators, which may come from any library."""

from sklearn.frozen import FrozenEstimator

from bagboost.typing import EstimatorLike


def is_builtin(estimator: object) -> bool:
    """Return whether `estimator` is from this library, and so respects `groups` in its internal splits."""
    return type(estimator).__module__.startswith("bagboost.")


def is_frozen(estimator: EstimatorLike) -> bool:
    """Return whether `estimator` is, or contains, a predictor that `fit` leaves unchanged."""
    components = [estimator, *estimator.get_params(deep=True).values()]
    return any(isinstance(item, FrozenEstimator) and hasattr(item, "predict") for item in components)


def predicts_from_matrix(estimator: EstimatorLike) -> bool:
    """Return whether the fitted `estimator` has a `schema_` whose encoding its `predict_encoded` accepts."""
    return getattr(estimator, "predicts_from_matrix", False)
