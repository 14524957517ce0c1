"""The description of one class's upgrade from format 1, and helpers that restructure stored objects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bagboost.persistence.stored_objects import State, StoredEstimator, StoredRecord


@dataclass(frozen=True)
class Upgrade:
    """How the stored objects of one format 1 class become format 2 objects.

    The steps run in the order of the attributes. The last three are skipped for an unfitted estimator. Fitted
    attributes have already lost their trailing underscore, and contained objects are already upgraded.

    Attributes
    ----------
    tag : str or None
        The format 2 tag; None if it equals the format 1 class name.
    renamed_parameters : mapping
        Format 2 names of an estimator's parameters, by format 1 name.
    renamed_fields : mapping
        Format 2 names of fields, by format 1 name. Absent fields are ignored.
    defaults : mapping
        Immutable values for the fields that the file lacks, by format 2 name.
    restructure : callable or None
        Edits the stored object in place. It must not edit contained objects, which may be shared.
    """

    tag: str | None = None
    renamed_parameters: Mapping[str, str] = field(default_factory=dict)
    renamed_fields: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, object] = field(default_factory=dict)
    restructure: Callable[[StoredRecord], None] | None = None

    def upgrade_record(self, stored: StoredRecord) -> None:
        """Upgrade `stored` in place."""
        stored.tag = self.tag or stored.tag
        if isinstance(stored, StoredEstimator):
            stored.parameters = rename_keys(stored.parameters, self.renamed_parameters)
            if not stored.fields:
                return
        stored.fields = {**self.defaults, **rename_keys(stored.fields, self.renamed_fields)}
        if self.restructure is not None:
            self.restructure(stored)


def rename_keys(state: State, new_names: Mapping[str, str]) -> State:
    """Return a copy of `state` in which the keys of `new_names` are replaced by its values."""
    return {new_names.get(name, name): value for name, value in state.items()}


def extract_record(stored: StoredRecord, tag: str, names: str = "", /, **source_names: str) -> StoredRecord:
    """Move fields out of `stored` into a new format 2 record, and return that record.

    `names` lists, separated by spaces, the fields that keep their name. Each keyword is a field of the new
    record, and its value is the field of `stored`. A field that `stored` lacks becomes None.
    """
    source_names = {name: name for name in names.split()} | source_names
    return StoredRecord(tag, {name: stored.fields.pop(source, None) for name, source in source_names.items()})


def drop_fields(stored: StoredRecord, names: str) -> None:
    """Remove the fields in `names`, separated by spaces, that `stored` has."""
    for name in names.split():
        stored.fields.pop(name, None)


def get_parameter(stored: StoredRecord, name: str) -> Any:
    """Return a constructor parameter of a stored estimator."""
    if not isinstance(stored, StoredEstimator):
        raise ValueError(f"{stored.tag} is stored as a record, not as an estimator")
    return stored.parameters[name]
