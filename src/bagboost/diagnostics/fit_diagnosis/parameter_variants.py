"""Parameter changes that decrease or increase an estimator's capacity, found by conventional names."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from bagboost.typing import EstimatorLike

Direction = Literal["simpler", "richer", "other"]  # "other" is the reference model
Params = dict[str, Any]

# Synonyms in scikit-learn, XGBoost, LightGBM and CatBoost.
_ITERATION_NAMES = ("n_estimators", "iterations", "max_iter")
_DEPTH_NAMES = ("max_depth", "depth")
_LEAF_COUNT_NAMES = ("max_leaf_nodes", "num_leaves")
_LEAF_SIZE_NAMES = ("min_samples_leaf", "min_child_samples", "min_child_weight")

# To grow larger trees, a penalty above its value here is lowered to it.
_WEAK_TREE_PENALTIES = {
    **dict.fromkeys(("l2_regularization", "reg_lambda"), 1.0),
    **dict.fromkeys(("l1_regularization", "reg_alpha", "gamma", "min_split_gain"), 0.0),
    **dict.fromkeys(("ccp_alpha", "min_impurity_decrease", "min_weight_fraction_leaf"), 0.0),
    "l2_leaf_reg": 3.0,
    "min_samples_split": 2,
}

# In these libraries, `get_params` omits an unset parameter or returns None for it.
_IMPLICIT_DEFAULTS: dict[str, Params] = {
    "xgboost": {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6, "min_child_weight": 1},
    "catboost": {"iterations": 1000, "learning_rate": "auto", "depth": 6},
}

_STANDARD_LEARNING_RATE = 0.1
_SMALL_ENSEMBLE_SIZE = 50


class ParameterVariant(NamedTuple):
    """Arguments for `set_params`, with their effect on the estimator's capacity."""

    direction: Direction
    description: str
    params: Params


def list_parameter_variants(estimator: EstimatorLike) -> list[ParameterVariant]:
    """Return distinct variants of the estimator and of those that it wraps, the most promising first."""
    variants: list[ParameterVariant] = []
    for prefix, nested_estimator in _iterate_nested_estimators(estimator, ""):
        params = _get_effective_params(nested_estimator)
        for variant in _propose_variants(nested_estimator, params):
            changes = {
                prefix + name: value for name, value in variant.params.items() if value != params[name]
            }
            if changes and all(changes != previous.params for previous in variants):
                variants.append(variant._replace(params=changes))
    return variants


def _iterate_nested_estimators(estimator: EstimatorLike, prefix: str) -> Iterator[tuple[str, EstimatorLike]]:
    """Yield each tunable estimator with its `set_params` prefix. A pipeline's last step comes first."""
    if isinstance(estimator, Pipeline):
        children = estimator.steps[::-1]
    elif isinstance(estimator, TransformedTargetRegressor):
        children = [("regressor", estimator.regressor)]
    else:
        yield prefix, estimator
        params = estimator.get_params(deep=False)
        # A hyperparameter search would override a change to its estimator.
        is_search = any(name.startswith("param_") for name in params)
        children = [] if is_search else [("estimator", params.get("estimator"))]
    for name, child in children:
        if hasattr(child, "get_params"):
            yield from _iterate_nested_estimators(child, f"{prefix}{name}__")


def _get_effective_params(estimator: EstimatorLike) -> Params:
    """Return the estimator's parameters, with its library's defaults for those that are unset."""
    explicit_params = estimator.get_params(deep=False)
    params = dict(explicit_params)
    library = type(estimator).__module__.partition(".")[0]
    for name, default in _IMPLICIT_DEFAULTS.get(library, {}).items():
        synonyms = next((names for names in (_ITERATION_NAMES, _DEPTH_NAMES) if name in names), (name,))
        if all(explicit_params.get(synonym) is None for synonym in synonyms):
            params[name] = default
    return params


def _propose_variants(estimator: EstimatorLike, params: Params) -> Iterator[ParameterVariant]:
    has_trees = bool(_find_name(params, _DEPTH_NAMES))
    if "learning_rate" in params and (has_trees or "n_estimators" in params):
        yield from _propose_boosting_variants(params)
    elif has_trees:
        yield from _propose_tree_variants(params)
    else:
        yield from _propose_other_variants(estimator, params)
    is_bagging = "learning_rate" not in params and "estimators" not in params
    if is_bagging and 0 < _get_number(params, "n_estimators") < _SMALL_ENSEMBLE_SIZE:
        yield ParameterVariant("simpler", "more members, to average out their noise", {"n_estimators": 100})


def _propose_boosting_variants(params: Params) -> Iterator[ParameterVariant]:
    yield ParameterVariant("richer", "more boosting", _increase_boosting(params))
    yield ParameterVariant("richer", "larger trees", _increase_tree_size(params))
    less_boosting = _decrease_boosting(params)
    if _find_name(params, _DEPTH_NAMES):
        description = "smaller trees and less boosting" if less_boosting else "smaller trees"
        yield ParameterVariant("simpler", description, _decrease_tree_size(params) | less_boosting)
    yield ParameterVariant("simpler", "less boosting", less_boosting)


def _increase_boosting(params: Params) -> Params:
    iterations_name = _find_name(params, _ITERATION_NAMES)
    n_iterations = int(_get_number(params, iterations_name))
    changes: Params = {}
    if 0 < n_iterations < 500:
        if "early_stopping" in params:  # which makes surplus iterations harmless
            changes = {iterations_name: max(300, 4 * n_iterations), "early_stopping": True}
        else:
            changes = {iterations_name: max(100, 4 * n_iterations)}
    if 0 < _get_number(params, "learning_rate") < _STANDARD_LEARNING_RATE:
        changes["learning_rate"] = _STANDARD_LEARNING_RATE
    return changes


def _decrease_boosting(params: Params) -> Params:
    iterations_name = _find_name(params, _ITERATION_NAMES)
    n_iterations = int(_get_number(params, iterations_name))
    if _get_number(params, "learning_rate") > _STANDARD_LEARNING_RATE and _find_name(params, _DEPTH_NAMES):
        changes: Params = {"learning_rate": _STANDARD_LEARNING_RATE if n_iterations else 0.05}
        if n_iterations > 100:
            changes[iterations_name] = 100
        return changes
    return {iterations_name: max(1, min(100, n_iterations // 3))} if n_iterations else {}


def _increase_tree_size(params: Params) -> Params:
    depth_name = _find_name(params, _DEPTH_NAMES)
    leaf_count_name = _find_name(params, _LEAF_COUNT_NAMES)
    leaf_size_name = _find_name(params, _LEAF_SIZE_NAMES)
    changes = {
        name: value for name, value in _WEAK_TREE_PENALTIES.items() if _get_number(params, name) > value
    }
    if 0 < _get_number(params, depth_name) < 16:
        changes[depth_name] = max(4, params[depth_name] + 2)
    elif params.get(depth_name) == "auto":
        changes[depth_name] = 9
    if _get_number(params, leaf_count_name) > 0:
        changes[leaf_count_name] = max(16, 4 * params[leaf_count_name])
    if _get_number(params, leaf_size_name) > 1:
        changes[leaf_size_name] = int(min(20, max(1, params[leaf_size_name] // 4)))
    elif isinstance(params.get("min_samples_leaf"), float):  # a fraction of the rows
        changes["min_samples_leaf"] = 10
    return changes


def _decrease_tree_size(params: Params) -> Params:
    depth_name = _find_name(params, _DEPTH_NAMES)
    leaf_count_name = _find_name(params, _LEAF_COUNT_NAMES)
    leaf_size_name = _find_name(params, _LEAF_SIZE_NAMES)
    is_shallow = 0 < _get_number(params, depth_name) <= 3
    changes = {depth_name: max(1, params[depth_name] - 1) if is_shallow else 3}
    if leaf_size_name and params[leaf_size_name] != "auto" and _get_number(params, leaf_size_name) < 20:
        changes[leaf_size_name] = 20
    if _get_number(params, leaf_count_name) > 8:
        changes[leaf_count_name] = 8
    return changes


def _propose_tree_variants(params: Params) -> Iterator[ParameterVariant]:
    yield ParameterVariant("richer", "larger trees", _increase_tree_size(params))
    limit_names = (_find_name(params, _DEPTH_NAMES), _find_name(params, _LEAF_COUNT_NAMES))
    removed_limits: Params = {name: None for name in limit_names if _get_number(params, name) > 0}
    if removed_limits and "min_samples_leaf" in params:
        changes = removed_limits | {"min_samples_leaf": 10}
        yield ParameterVariant("richer", "trees limited only by their leaves' size", changes)
    leaf_size_name = _find_name(params, _LEAF_SIZE_NAMES)
    leaf_size = params.get(leaf_size_name)
    if isinstance(leaf_size, Integral):
        for new_size in (max(20, 4 * int(leaf_size)), max(5, 2 * int(leaf_size))):
            description = f"at least {new_size} rows in each leaf"
            yield ParameterVariant("simpler", description, {leaf_size_name: new_size})


def _propose_other_variants(estimator: EstimatorLike, params: Params) -> Iterator[ParameterVariant]:
    """Propose variants of nearest-neighbor, kernel and linear models, MLPs and polynomial features."""
    if n_neighbors := int(_get_number(params, "n_neighbors")):
        yield ParameterVariant("simpler", "more neighbours", {"n_neighbors": max(15, 4 * n_neighbors)})
        yield ParameterVariant(
            "richer", "fewer neighbours", {"n_neighbors": max(1, min(15, n_neighbors // 4))}
        )
    if "kernel" in params and "C" in params and _get_number(params, "gamma"):
        is_narrow = params["gamma"] > 1 / getattr(estimator, "n_features_in_", 1)
        direction: Direction = "simpler" if is_narrow else "richer"
        yield ParameterVariant(direction, "a kernel as wide as the data", {"gamma": "scale"})
    if inverse_penalty := _get_number(params, "C"):
        yield ParameterVariant("simpler", "a stronger penalty", {"C": min(1.0, inverse_penalty / 10)})
        yield ParameterVariant("richer", "a weaker penalty", {"C": max(1.0, inverse_penalty * 10)})
    if isinstance(alpha := params.get("alpha"), Real):
        yield ParameterVariant("simpler", "a stronger penalty", {"alpha": max(1.0, float(alpha) * 100)})
        yield ParameterVariant("richer", "a weaker penalty", {"alpha": min(1.0, float(alpha) / 100)})
    if "hidden_layer_sizes" in params and params["max_iter"] < 200:
        yield ParameterVariant("richer", "longer training", {"max_iter": 500})
    if "interaction_only" in params and (degree := int(_get_number(params, "degree"))):
        yield ParameterVariant("simpler", "a lower degree", {"degree": max(1, degree // 2)})


def _find_name(params: Params, synonyms: tuple[str, ...]) -> str:
    """Return the first of `synonyms` that is in `params`, or the empty string."""
    return next((name for name in synonyms if name in params), "")


def _get_number(params: Params, name: str) -> float:
    """Return the parameter's value, or 0 if it is absent or not a number."""
    value = params.get(name)
    return float(value) if isinstance(value, Real) else 0.0
