"""The upgrade of model format 1, which release 0.1 wrote, to format 2.

It rewrites the decoded document before any class is built, and imports no model class. All names here are
names in files, so none of them follows a rename in the code.
"""

from collections.abc import Iterable

from bagboost.persistence.format_1 import (
    base,
    boosting,
    classic,
    combiners,
    core,
    dense,
    federated,
    forest,
    online,
)
from bagboost.persistence.format_1.command_metadata import upgrade_metadata
from bagboost.persistence.format_1.skops_archive import upgrade_archive
from bagboost.persistence.format_1.upgrade import rename_keys
from bagboost.persistence.stored_objects import State, StoredEstimator, StoredExternal, StoredRecord

__all__ = ["UPGRADES", "upgrade_entry", "upgrade_metadata", "upgrade_objects"]

UPGRADES = {
    class_name: upgrade
    for family in (core, base, boosting, forest, classic, combiners, dense, online, federated)
    for class_name, upgrade in family.UPGRADES.items()
}
_RENAMED_ENTRY_KEYS = {
    "class": "tag",
    "params": "parameters",
    "fitted": "fields",
    "bytes": "n_bytes",
    "ours": "embedded",
}
_RENAMED_ENTRY_KINDS = {"labels": "object_array", "foreign": "external"}


def upgrade_entry(entry: State) -> State:
    """Return a JSON entry with the keys and the kind that the format 2 decoder reads."""
    kind = _RENAMED_ENTRY_KINDS.get(entry["kind"], entry["kind"])
    return rename_keys(entry, _RENAMED_ENTRY_KEYS) | {"kind": kind}


def upgrade_objects(objects: Iterable[object]) -> None:
    """Upgrade the decoded `objects` in place. In file order, each follows the objects that it contains."""
    for stored in objects:
        if isinstance(stored, StoredExternal) and stored.embedded:
            stored.archive = upgrade_archive(stored.archive)
        elif isinstance(stored, StoredRecord):
            _upgrade_record(stored)


def _upgrade_record(stored: StoredRecord) -> None:
    if stored.tag not in UPGRADES:
        raise ValueError(f"it names the class {stored.tag!r}, which model format 1 does not have")
    if isinstance(stored, StoredEstimator):
        stored.format_1_attribute_names = set(stored.fields)
        stored.fields = {name.removesuffix("_"): value for name, value in stored.fields.items()}
        base.COMMON_ESTIMATOR_UPGRADE.upgrade_record(stored)
    UPGRADES[stored.tag].upgrade_record(stored)
