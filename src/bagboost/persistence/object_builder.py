"""Construction of models from the decoded content of a model file."""

from collections.abc import Collection
from typing import Any

import numpy as np

from bagboost.persistence.format_table import EstimatorTable, RecordTable, check_field_names
from bagboost.persistence.skops_adapter import load_external
from bagboost.persistence.stored_objects import State, StoredEstimator, StoredExternal, StoredRecord
from bagboost.persistence.tables import get_table

_PRIMITIVE_TYPES = frozenset({type(None), bool, int, float, str})


class ObjectBuilder:
    """Replaces stored objects by instances of their classes. A shared object is built once.

    `trusted` holds the full names of the external types that skops may build in addition to the safe ones.
    """

    def __init__(self, trusted: Collection[str] = ()) -> None:
        self.has_external_estimator = False
        self._trusted = trusted
        # By the id of the stored object, which is kept alive so that its id is not reused.
        self._instances: dict[int, tuple[object, object]] = {}

    def build(self, value: object) -> Any:
        """Return `value`, a result of `Decoder.decode`, with every stored object in it built."""
        if type(value) in _PRIMITIVE_TYPES:
            return value
        if isinstance(value, list) or type(value) is tuple or type(value) is set or type(value) is frozenset:
            return type(value)(map(self.build, value))
        if isinstance(value, dict):
            mapping = type(value)()
            mapping.update((self.build(key), self.build(item)) for key, item in value.items())
            return mapping
        if id(value) not in self._instances:
            self._instances[id(value)] = (value, self._build_instance(value))
        _, instance = self._instances[id(value)]
        return instance

    def _build_instance(self, value: object) -> object:
        if isinstance(value, StoredEstimator):
            return self._build_estimator(value)
        if isinstance(value, StoredRecord):
            table = get_table(value.tag, RecordTable)
            check_field_names(value.tag, value.fields, table.fields)
            return table.from_state(self._build_state(value.fields))
        if isinstance(value, StoredExternal):
            instance = load_external(value.archive, self.build(value.embedded), self._trusted)
            if hasattr(instance, "fit"):
                self.has_external_estimator = True
            return instance
        if isinstance(value, np.ndarray) and value.dtype == object:
            return np.fromiter(map(self.build, value.flat), object).reshape(value.shape)
        return value

    def _build_estimator(self, stored: StoredEstimator) -> object:
        table = get_table(stored.tag, EstimatorTable)
        check_field_names(f"the parameter list of {stored.tag}", stored.parameters, table.parameters)
        state = dict(stored.fields)
        for name in stored.fields:
            if name not in table.fields and f"{name}_" in stored.format_1_attribute_names:
                state[f"{name}_"] = state.pop(name)  # a custom attribute
        table.check_state(state)
        return table.from_state(self._build_state(stored.parameters), self._build_state(state))

    def _build_state(self, state: State) -> State:
        return {name: self.build(value) for name, value in state.items()}
