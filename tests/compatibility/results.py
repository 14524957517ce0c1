"""Everything that is recorded for a fixture, computed through the documented public API only.

`generate_format_1.py` evaluates these functions with the released code, and the tests with the current code.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from operator import attrgetter
from typing import Any

import numpy as np
from compatibility.datasets import Dataset
from sklearn.base import is_classifier

import bagboost

ResultFunction = Callable[[Any, Dataset], Any]

ONLINE_CLASS_NAMES = [
    "HoeffdingTreeClassifier",
    "OnlineBaggingClassifier",
    "OnlineBoostingClassifier",
    "OnlineFeatureSelectionClassifier",
]
ATTRIBUTES = """
    admitted_ alphas_ best_name_ chain_errors_ chain_starts_ classes_ decision_.threshold estimator_errors_
    estimator_weights_ feature_importances_ feature_names_in_ held_out_curve_ held_out_predictions_
    held_out_score_.baseline held_out_score_.metric held_out_score_.n_rows held_out_score_.value
    leaderboard_.gain leaderboard_.is_better margin_scale_ member_columns_ member_weights_ n_estimators_
    n_features_in_ n_replaced_ oob_counts_ oob_decision_function_ oob_prediction_ oob_score_ positive_class_
    reach_ rejected_ selected_columns_ selected_features_ skipped_ steps_ stop_reason_ target_error_ targets_
    thresholds_ train_errors_
"""
PREDICTION_METHODS = """
    answering_stage apply decision_function gate_weights member_predictions predict predict_positive_proba
    predict_proba predict_std staged_decision_function staged_predict staged_predict_proba
"""
_LEADERBOARD_FIELDS = attrgetter("name", "loss", "low", "high", "weight")


def to_json_value(value: Any) -> Any:
    """Convert a result to nested lists, dicts and scalars."""
    if hasattr(value, "fit"):
        return _describe_estimator(value)
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator):
        return [to_json_value(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.9g}")
    if isinstance(value, str | int | None):
        return value
    return {"class": type(value).__name__}


def _describe_estimator(estimator: Any) -> dict[str, Any]:
    """Omit what may change: the names in undocumented classes, and other libraries' parameters."""
    class_name = type(estimator).__name__
    if not type(estimator).__module__.startswith("bagboost."):
        return {"class": class_name}
    if class_name not in (*bagboost.__all__, *ONLINE_CLASS_NAMES):
        return {"is_classifier": is_classifier(estimator)}
    return {"class": class_name, "params": to_json_value(estimator.get_params(deep=False))}


def run_command(*arguments: Any) -> str:
    """Run `bagboost` with `arguments`, and return its standard output."""
    command = [sys.executable, "-m", "bagboost", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout


def _predict_values(model: Any, X: Any) -> Any:
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def _get_first_row(X: Any) -> Any:
    return X[0].tolist() if isinstance(X, np.ndarray) else X.row(0, named=True)


def _decide_by_cost(model: Any, dataset: Dataset) -> Any:
    model = deepcopy(model).decide(model.classes_[-1], cost={"fn": 3, "fp": 1})
    return [model.decision_.threshold, model.predict(dataset.X_test)]


def _continue_learning(model: Any, dataset: Dataset) -> Any:
    # Weights below 1 are divided by the stored mean weight.
    sample_weight = np.full(len(dataset.y_train), 0.5)
    model = deepcopy(model).partial_fit(dataset.X_train, dataset.y_train, sample_weight=sample_weight)
    return model.predict_proba(dataset.X_test)


def _prune_combiner(model: Any, dataset: Dataset) -> Any:
    """Prune on the training rows, which needs the stored out-of-fold predictions of each base estimator."""
    assert model.leaderboard_.n_rows
    pruned = bagboost.prune(model, dataset.X_train, dataset.y_train, n_members=1)
    return [list(pruned.named_estimators_), pruned.member_predictions(dataset.X_test)]


def _explain_trees(model: Any, dataset: Dataset) -> Any:
    """Compute exact SHAP values, which need the stored cover of each node."""
    assert len(model.feature_importances_)
    return bagboost.explain(model, dataset.X_test[:2]).values


def _create_attribute_getter(name: str) -> ResultFunction:
    return lambda model, dataset: attrgetter(name)(model)


def _create_method_caller(name: str, *arguments: Any, **keywords: Any) -> ResultFunction:
    return lambda model, dataset: getattr(model, name)(dataset.X_test, *arguments, **keywords)


RESULT_FUNCTIONS: dict[str, ResultFunction] = {
    "estimator": lambda model, dataset: model,
    **{name: _create_attribute_getter(name) for name in ATTRIBUTES.split()},
    **{name: _create_method_caller(name) for name in PREDICTION_METHODS.split()},
    "predict_interval": _create_method_caller("predict_interval", coverage=0.8),
    "predict_set": _create_method_caller("predict_set", coverage=0.8),
    "predict_quantiles": _create_method_caller("predict_quantiles", [0.2, 0.8]),
    "predict_one": lambda model, dataset: model.predict_one(_get_first_row(dataset.X_test)),
    "estimator_count": lambda model, dataset: len(model.estimators_),
    "first_estimator": lambda model, dataset: _predict_values(model.estimators_[0], dataset.X_test),
    "estimator_names": lambda model, dataset: list(model.named_estimators_),
    "best_estimator_": lambda model, dataset: _predict_values(model.best_estimator_, dataset.X_test),
    "leaderboard_.members": lambda model, dataset: map(_LEADERBOARD_FIELDS, model.leaderboard_.members),
    "leaderboard_.ensemble": lambda model, dataset: _LEADERBOARD_FIELDS(model.leaderboard_.ensemble),
    "rotation": lambda model, dataset: model.rotation(0),
    "row_weights": lambda model, dataset: model.row_weights(dataset.X_train, dataset.y_train, after=2),
    "decide": _decide_by_cost,
    "partial_fit": _continue_learning,
    "prune": _prune_combiner,
    "explain": _explain_trees,
}
