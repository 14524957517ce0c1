"""The fitted model of an estimator that a user passes to an explainer or an exporter."""

from sklearn.utils.validation import check_is_fitted

from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.exceptions import UnsupportedModelError
from bagboost.models.additive_trees import AdditiveTreeModel


def check_builtin_estimator(estimator: object) -> BaseEnsemble:
    """Return `estimator` if it is one of this library's, is fitted, and has a `model_`.

    The message of the `UnsupportedModelError` is a clause for the caller's own message.
    """
    name = type(estimator).__name__
    if not isinstance(estimator, BaseEnsemble):
        raise UnsupportedModelError(
            f"{name} is not a bagboost estimator; bagboost.from_model converts other libraries' trees"
        )
    check_is_fitted(estimator)
    if not hasattr(estimator, "model_"):  # online estimators have mutable state instead
        raise UnsupportedModelError(f"{name} is not a sum of trees")
    return estimator


def to_additive_trees(estimator: BaseEnsemble, *, allow_mean: bool = False) -> AdditiveTreeModel:
    """Return `FittedModel.to_additive_trees` of the estimator's model, and name the estimator in errors."""
    try:
        return estimator.model_.to_additive_trees(allow_mean=allow_mean)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"{type(estimator).__name__} {error}") from None
