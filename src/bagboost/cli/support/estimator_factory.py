"""Building an estimator from `--method` and `--set`. --help imports this module, so its imports are light."""

import ast
import inspect
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

import bagboost
from bagboost.cli.arguments import TaskName

if TYPE_CHECKING:
    from bagboost.typing import EstimatorLike

_CLASS_SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}
_SHORT_METHOD_NAMES = {"auto-ensemble": "auto"}
_KEYWORD_VALUES = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def _to_method_name(class_prefix: str) -> str:
    """Convert "RandomForest" to "random-forest". A final "Boost" gets no hyphen: "adaboost"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])(?!Boost$)", "-", class_prefix).lower()
    return _SHORT_METHOD_NAMES.get(name, name)


# The class name prefix of every exported estimator, by method name.
METHODS = {
    _to_method_name(match[1]): match[1]
    for name in bagboost.__all__
    if (match := re.fullmatch(r"(\w+)(?:Classifier|Regressor)", name))
}


def check_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"--method must be one of {', '.join(METHODS)}; got {method!r}.")


def parse_assignments(assignments: Sequence[str]) -> dict[str, object]:
    """Return the estimator parameters in the NAME=VALUE arguments of --set."""
    params = {}
    for assignment in assignments:
        name, separator, value_text = map(str.strip, assignment.partition("="))
        if not (name and separator):
            raise ValueError(f"--set takes NAME=VALUE, as in --set learning_rate=0.05; got {assignment!r}.")
        params[name.replace("-", "_")] = _parse_value(value_text)
    return params


def _parse_value(text: str) -> object:
    """Parse a Python or JSON literal. Return any other text unchanged."""
    if text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def build_estimator(
    method: str, task: TaskName, params: Mapping[str, object], defaults: Mapping[str, object]
) -> "EstimatorLike":
    """Return the method's estimator with `params`, and with those `defaults` that it accepts."""
    class_name = METHODS[method] + _CLASS_SUFFIXES[task]
    if class_name not in bagboost.__all__:
        raise ValueError(f"--method {method} does not support {task}; choose another --method or --task.")
    estimator_class = getattr(bagboost, class_name)
    accepted = inspect.signature(estimator_class).parameters
    if "estimators" in accepted and accepted["estimators"].default is inspect.Parameter.empty:
        raise ValueError(
            f"--method {method} requires a list of estimators; use bagboost.{class_name} in Python."
        )
    for name in params:
        if name not in accepted:
            suggestions = get_close_matches(name, accepted, n=1)
            hint = f"did you mean {suggestions[0]!r}?" if suggestions else f"it has {', '.join(accepted)}."
            raise ValueError(f"{class_name} has no parameter {name!r}; {hint}")
    accepted_defaults = {name: value for name, value in defaults.items() if name in accepted}
    return estimator_class(**{**accepted_defaults, **params})


def replace_parameter_value(model: "EstimatorLike", name: str, old_value: object, new_value: object) -> None:
    """Replace `old_value` of a parameter in a fitted model and in the base estimators that inherited it.

    The command uses this to make the model file independent of how the fit was run.
    """
    for estimator in (model, *getattr(model, "estimators_", ())):
        value = getattr(estimator, name, None)
        if type(value) is type(old_value) and value == old_value:
            setattr(estimator, name, new_value)
