"""Unfitted copies of base estimators, including those that `sklearn.clone` rejects."""

from copy import deepcopy
from functools import partial
from typing import Any, TypeGuard, TypeVar, cast

from sklearn.base import clone

from bagboost.engine.numeric.random import derive_seed
from bagboost.typing import EstimatorLike

Value = TypeVar("Value")

_SEED_PARAMETERS = ("random_state", "random_seed")
_CATBOOST_OUTPUT_PARAMETERS = ("allow_writing_files", "train_dir", "save_snapshot")


def make_clonable(value: Value) -> Value:
    """Return an estimator or any other parameter value in a form that `sklearn.clone` accepts.

    CatBoost's `get_params` returns copies, so `clone` reports that the constructor modified a list such as
    `cat_features`. A value that holds no CatBoost estimator is returned unchanged.
    """
    container_type: Any = type(value)
    if container_type in (list, tuple):
        return container_type(map(make_clonable, cast(list, value)))
    if not any(map(is_catboost, list_nested_estimators(value))):
        return value
    clonable = deepcopy(value)
    for estimator in filter(is_catboost, list_nested_estimators(clonable)):
        vars(estimator)["__sklearn_clone__"] = partial(type(estimator), **estimator.get_params())
    return clonable


def clone_with_seed(estimator: EstimatorLike, seed: int, keep_seeds: bool = False) -> EstimatorLike:
    """Return an unfitted copy in which every `random_state` is derived from `seed`.

    With `keep_seeds`, only those that are None are replaced.
    """
    cloned = clone(make_clonable(estimator))
    for nested in filter(is_catboost, list_nested_estimators(cloned)):
        _set_catboost_defaults(nested)
    parameters = cloned.get_params(deep=True)
    seed_names = sorted(name for name in parameters if name.rpartition("__")[2] in _SEED_PARAMETERS)
    seeds = {
        name: derive_seed(seed, index) >> 32
        for index, name in enumerate(seed_names)
        if not keep_seeds or parameters[name] is None
    }
    if seeds:
        cloned.set_params(**seeds)
    return cloned


def is_catboost(estimator: object) -> bool:
    """Return whether `estimator` is one of CatBoost's, without importing that library."""
    return type(estimator).__module__.startswith("catboost") and hasattr(estimator, "fit")


def list_nested_estimators(value: object) -> list[EstimatorLike]:
    """Return `value` and the estimators nested in it, or an empty list if it is not an estimator."""
    if not _is_estimator(value):
        return []
    return [value, *filter(_is_estimator, value.get_params(deep=True).values())]


def _set_catboost_defaults(estimator: EstimatorLike) -> None:
    """CatBoost lists only the parameters that were set, and by default all copies log to one directory."""
    parameter_names = estimator.get_params().keys()
    if parameter_names.isdisjoint(_SEED_PARAMETERS):
        estimator.set_params(random_state=None)
    if parameter_names.isdisjoint(_CATBOOST_OUTPUT_PARAMETERS):
        estimator.set_params(allow_writing_files=False)


def _is_estimator(value: object) -> TypeGuard[EstimatorLike]:
    return hasattr(value, "get_params") and not isinstance(value, type)
