"""The decoded content of a model file, before any class is built.

Arrays and plain values are already NumPy arrays and Python values. Records, estimators and external objects
are the neutral types below, which name their class and fields as the file does.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, TypeAlias

# Values by their name in the file. Their types are checked by the constructors that receive them.
State: TypeAlias = dict[str, Any]


@dataclass(eq=False)
class StoredRecord:
    """The tag and the fields of a record: a fitted model, or a part of one."""

    tag: str
    fields: State


@dataclass(eq=False)
class StoredEstimator(StoredRecord):
    """An estimator. `fields` holds its fitted attributes, and is empty if it is not fitted."""

    parameters: State = field(default_factory=dict)
    # Format 1 does not distinguish the attributes that a user added. These are its names of all of them.
    format_1_attribute_names: Collection[str] = ()


@dataclass(eq=False)
class StoredExternal:
    """Another library's object as a skops archive, and the bagboost objects that were embedded in it."""

    archive: bytes
    embedded: list[object]
