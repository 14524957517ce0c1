"""The types of the tables that map Python classes to the tags and field names of a model file.

A table separates the two vocabularies: renaming or moving a class or a field changes the Python side of its
table, and no file. A class whose state does not map one to one gets a subclass of its table that overrides
`to_state` and `from_state`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from bagboost.persistence.stored_objects import State


class Field(NamedTuple):
    """The Python side of a stored field."""

    python_name: str
    is_optional: bool = False


def map_fields(names: str = "", /, **python_names: str) -> dict[str, Field]:
    """Return required fields, keyed by their name in the file.

    `names` lists, separated by spaces, the Python names that the file uses too, apart from a trailing
    underscore. Each keyword is a name in the file, and its value is the Python name.
    """
    same_names = {name.removesuffix("_"): name for name in names.split()}
    return {name: Field(python_name) for name, python_name in (same_names | python_names).items()}


def map_optional_fields(names: str = "", /, **python_names: str) -> dict[str, Field]:
    """Return fields that a file may lack. The arguments are those of `map_fields`."""
    fields = map_fields(names, **python_names)
    return {name: Field(python_name, is_optional=True) for name, (python_name, _) in fields.items()}


def import_object(path: str) -> Any:
    """Import `path`, which is "module:name" with the module relative to `bagboost`."""
    module_name, name = path.split(":")
    return getattr(import_module(f"bagboost.{module_name}"), name)


def check_field_names(owner: str, names: Collection[str], fields: Mapping[str, Field]) -> None:
    """Raise `ValueError` if `names` has a name that `fields` lacks, or lacks a required one."""
    unknown_names = [name for name in names if name not in fields]
    if unknown_names:
        raise ValueError(f"{owner} has the unknown fields {unknown_names}")
    missing_names = [
        name for name, (_, is_optional) in fields.items() if not is_optional and name not in names
    ]
    if missing_names:
        raise ValueError(f"{owner} lacks the required fields {missing_names}")


@dataclass(frozen=True)
class StructuredArrayTable:
    """Maps the structured dtype at `dtype_path` to `stored_dtype`, whose names and layout the format owns."""

    dtype_path: str
    stored_dtype: np.dtype
    fields: Mapping[str, Field]

    def to_state(self, array: np.ndarray) -> np.ndarray:
        stored_array = np.zeros(array.shape, self.stored_dtype)
        for name, (python_name, _) in self.fields.items():
            stored_array[name] = array[python_name]
        return stored_array

    def from_state(self, stored_array: object) -> np.ndarray:
        if not isinstance(stored_array, np.ndarray) or stored_array.dtype != self.stored_dtype:
            raise ValueError(f"a structured array does not have the dtype {self.stored_dtype}")
        array = np.zeros(stored_array.shape, import_object(self.dtype_path))
        for name, (python_name, _) in self.fields.items():
            array[python_name] = stored_array[name]
        return array


@dataclass(frozen=True)
class RecordTable:
    """Maps a dataclass or a named tuple to a tag and fields.

    The class at `class_path` is imported only when a file names `tag`. It is rebuilt by its constructor,
    which must check every index that a kernel will use.
    """

    tag: str
    class_path: str
    fields: Mapping[str, Field]
    structured_arrays: Mapping[str, StructuredArrayTable] = field(default_factory=dict)

    def to_state(self, record: Any) -> State:
        """Return the fields of `record`, keyed by their names in the file."""
        state = {name: getattr(record, python_name) for name, (python_name, _) in self.fields.items()}
        for name, array_table in self.structured_arrays.items():
            state[name] = array_table.to_state(state[name])
        return state

    def from_state(self, state: State) -> object:
        """Build the record from `state`, whose names have been checked against `fields`."""
        arrays = {name: table.from_state(state[name]) for name, table in self.structured_arrays.items()}
        return import_object(self.class_path)(**_to_python_names(state | arrays, self.fields))


@dataclass(frozen=True)
class EstimatorTable:
    """Maps an estimator to a tag, its constructor parameters and its fitted attributes (`fields`).

    `fields` lists the attributes that `fit` assigns, not the properties that are derived from them. Any other
    attribute whose name ends in an underscore is a *custom attribute*, which is stored under that name.
    """

    tag: str
    class_path: str
    parameters: Mapping[str, Field]
    fields: Mapping[str, Field]

    def get_parameters(self, estimator: BaseEstimator) -> State:
        """Return the constructor parameters of `estimator`, keyed by their names in the file."""
        parameters = estimator.get_params(deep=False)
        return {name: parameters[python_name] for name, (python_name, _) in self.parameters.items()}

    def to_state(self, estimator: BaseEstimator) -> State:
        """Return the fitted attributes, keyed by their names in the file; empty if there are none."""
        attributes = vars(estimator)
        state = {
            name: attributes[python_name]
            for name, (python_name, _) in self.fields.items()
            if python_name in attributes
        }
        return state | {name: attributes[name] for name in filter(self.is_custom_attribute, attributes)}

    def is_custom_attribute(self, name: str) -> bool:
        if not name.endswith("_") or name.startswith("__"):
            return False
        return all(name != python_name for python_name, _ in self.fields.values())

    def check_state(self, state: State) -> None:
        """Raise `ValueError` unless `state` is empty or has the names of a fitted estimator."""
        names = [name for name in state if not self.is_custom_attribute(name)]
        if names:
            check_field_names(self.tag, names, self.fields)

    def from_state(self, parameters: State, state: State) -> BaseEstimator:
        """Build the estimator from `parameters` and `state`, whose names have been checked."""
        estimator = import_object(self.class_path)(**_to_python_names(parameters, self.parameters))
        for name, value in state.items():
            vars(estimator)[self.fields[name].python_name if name in self.fields else name] = value
        return estimator


def _to_python_names(state: State, fields: Mapping[str, Field]) -> State:
    return {fields[name].python_name: value for name, value in state.items()}
