"""Consistent reads of an estimator that another thread refits.

A fit never changes the attribute dictionary of an estimator: it replaces the dictionary in one assignment.
A prediction reads several attributes, so it runs on a snapshot, an instance that keeps one dictionary.
"""

import re
from collections.abc import Callable
from functools import wraps
from inspect import signature
from types import FunctionType
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

Instance = TypeVar("Instance")
Row = TypeVar("Row")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_ONE_ROW_METHODS = ("predict_one", "predict_proba_one")
_PREDICTION_METHODS = re.compile(
    r"(staged_)?(predict(_\w+)?|decision_function)|member_predictions|apply|answering_stage|gate_weights"
    r"|score|row_weights"
)
_FITTED_PROPERTIES = re.compile(r"[a-z]\w*_")

_isolated_classes: WeakSet[type] = WeakSet()


def create_draft(instance: Instance) -> Instance:
    """Return an instance with a shallow copy of the attribute dictionary of `instance`."""
    draft = object.__new__(type(instance))
    draft.__dict__ = instance.__dict__.copy()
    return draft


def create_snapshot(instance: Instance) -> Instance:
    """Return an instance that shares the current attribute dictionary of `instance`."""
    snapshot = object.__new__(type(instance))
    snapshot.__dict__ = instance.__dict__
    return snapshot


def isolate_model(model: Instance) -> Instance:
    """Return a snapshot of one of this library's estimators, and any other object unchanged."""
    return create_snapshot(model) if type(model) in _isolated_classes else model


def isolate_predictions(cls: type[Instance]) -> type[Instance]:
    """Make each prediction method and fitted property of `cls` return the result of a single fit."""
    _isolated_classes.add(cls)
    for name, method in list(vars(cls).items()):
        if isinstance(method, property) and method.fget and _FITTED_PROPERTIES.fullmatch(name):
            setattr(cls, name, method.getter(run_on_snapshot(method.fget)))
        if not isinstance(method, FunctionType):
            continue
        if name in _ONE_ROW_METHODS and list(signature(method).parameters) == ["self", "row"]:
            setattr(cls, name, _retry_on_snapshot(method))
        elif _PREDICTION_METHODS.fullmatch(name):
            setattr(cls, name, run_on_snapshot(method))
    return cls


def run_on_snapshot(
    method: Callable[Concatenate[Instance, Arguments], Result],
) -> Callable[Concatenate[Instance, Arguments], Result]:
    """Decorate a method that `isolate_predictions` cannot find, such as one under `available_if`."""

    @wraps(method)
    def call_method(self: Instance, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return method(create_snapshot(self), *arguments, **keywords)

    return call_method


def _retry_on_snapshot(method: Callable[[Instance, Row], Result]) -> Callable[[Instance, Row], Result]:
    """A snapshot would add a tenth to the time for one row, so take one only if a fit was published.

    The first attempt can mix two fits, which is safe where kernels check the shapes of their arguments.
    """

    @wraps(method)
    def call_method(self: Instance, row: Row) -> Result:
        attributes = self.__dict__
        try:
            result = method(self, row)
            if self.__dict__ is attributes:
                return result
        except Exception:
            if self.__dict__ is attributes:
                raise
        return method(create_snapshot(self), row)

    return call_method
