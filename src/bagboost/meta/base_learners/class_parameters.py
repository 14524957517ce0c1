"""Translation of a base estimator's class-label parameters into the class codes on which it is fitted."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from bagboost.data.alignment import convert_series_to_dict
from bagboost.data.sample_weights import read_class_weights
from bagboost.data.targets import format_classes
from bagboost.meta.base_learners.cloning import is_catboost, list_nested_estimators
from bagboost.typing import EstimatorLike


def encode_class_parameters(estimator: EstimatorLike, labels: np.ndarray, present_codes: np.ndarray) -> None:
    """Rewrite, in place, the class weights of an unfitted `estimator` and of those nested in it.

    The estimator is about to see the class `labels[present_codes[k]]` as `k`.
    """
    # An estimator may be nested twice, but must be translated once.
    distinct_estimators = {id(nested): nested for nested in list_nested_estimators(estimator)}
    for nested in distinct_estimators.values():
        parameters = nested.get_params(deep=False)
        encoded: dict[str, object] = {}
        if "class_weight" in parameters:
            encoded["class_weight"] = _encode_class_weight(parameters["class_weight"], labels, present_codes)
        if is_catboost(nested):
            encoded |= _encode_catboost_parameters(parameters, labels, present_codes)
        if isinstance(nested, GridSearchCV | RandomizedSearchCV):
            name = "param_grid" if isinstance(nested, GridSearchCV) else "param_distributions"
            encoded[name] = _encode_search_space(parameters[name], labels, present_codes)
        if changed := {name: value for name, value in encoded.items() if value is not parameters[name]}:
            nested.set_params(**changed)


def _encode_class_weight(class_weight: object, labels: np.ndarray, present_codes: np.ndarray) -> object:
    class_weight = convert_series_to_dict(class_weight, "class_weight")
    if not isinstance(class_weight, Mapping):
        return class_weight
    return dict(enumerate(read_class_weights(class_weight, labels)[present_codes].tolist()))


def _encode_search_space(
    space: Mapping | Iterable[Mapping], labels: np.ndarray, present_codes: np.ndarray
) -> object:
    if not isinstance(space, Mapping):
        return [_encode_search_space(grid, labels, present_codes) for grid in space]
    encoded = dict(space)
    for name, candidates in space.items():
        if name.rpartition("__")[2] == "class_weight" and np.iterable(candidates):
            encoded[name] = [_encode_class_weight(value, labels, present_codes) for value in candidates]
    return encoded


def _encode_catboost_parameters(
    parameters: Mapping[str, Any], labels: np.ndarray, present_codes: np.ndarray
) -> dict[str, object]:
    """CatBoost takes a dict by label, or a list in the order of `class_names` or of the sorted labels."""
    encoded: dict[str, object] = {}
    class_names = parameters.get("class_names")
    if class_names is None:
        class_names = labels.tolist()
    else:
        encoded["class_names"] = list(range(len(present_codes)))
    weights: Any = convert_series_to_dict(parameters.get("class_weights"), "class_weights")
    if weights is None:
        return encoded
    if not isinstance(weights, Mapping):
        if len(weights) != len(class_names):
            raise ValueError(
                f"class_weights lists {len(weights)} weights, but the classes are {format_classes(labels)}."
            )
        weights = dict(zip(class_names, weights, strict=True))
    encoded["class_weights"] = read_class_weights(weights, labels)[present_codes].tolist()
    return encoded
