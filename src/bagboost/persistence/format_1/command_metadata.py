"""The upgrade of the metadata that `bagboost fit` stores with a model."""

from bagboost.persistence.format_1.upgrade import rename_keys
from bagboost.persistence.stored_objects import State, StoredRecord

_IDENTIFYING_KEYS = {"target", "ids", "conventions"}
_RENAMED_KEYS = {
    "ids": "id_columns",
    "protected": "protected_columns",
    "roles": "fit_argument_columns",
    "conventions": "dialect",
}
_RENAMED_DIALECT_FIELDS = {"decimal": "decimal_mark", "date_marks": "date_separators"}


def upgrade_metadata(metadata: State) -> State:
    """Return the command's metadata in format 2, and a user's metadata unchanged."""
    if not metadata.keys() >= _IDENTIFYING_KEYS:
        return metadata
    defaults: State = {"missing_markers": (), "text_formats": {}, "has_all_units": False}
    dialect_fields = defaults | rename_keys(metadata["conventions"], _RENAMED_DIALECT_FIELDS)
    return rename_keys(metadata, _RENAMED_KEYS) | {"dialect": StoredRecord("FileDialect", dialect_fields)}
