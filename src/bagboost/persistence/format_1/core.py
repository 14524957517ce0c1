"""Format 1 upgrades of schemas, column encoders, trees and row fingerprints."""

from bagboost.persistence.format_1.upgrade import Upgrade
from bagboost.persistence.stored_objects import StoredRecord


def _rename_term_fields(derived_features: StoredRecord) -> None:
    terms = derived_features.fields["terms"]
    dtype = [("center" if name == "centre" else name, field_type) for name, field_type in terms.dtype.descr]
    derived_features.fields["terms"] = terms.view(dtype)


UPGRADES = {
    "Trees": Upgrade(
        "TreeEnsemble",
        renamed_fields={"roots": "tree_offsets", "values": "leaf_values", "inputs": "derived_features"},
    ),
    "Inputs": Upgrade(
        "DerivedFeatures",
        renamed_fields={"table_starts": "table_offsets", "term_starts": "term_offsets"},
        restructure=_rename_term_fields,
    ),
    "Schema": Upgrade(
        renamed_fields={
            "names": "column_names",
            "rules": "encoders",
            "rule_numbers": "encoder_indices",
            "fates": "column_status",
        },
        defaults={"has_missing": None},
    ),
    "NumberRule": Upgrade("NumericEncoder", defaults={"text_format": None}),
    "CategoryRule": Upgrade(
        "CategoricalEncoder",
        renamed_fields={"levels": "categories", "ordered": "is_ordered"},
        defaults={"truncates_fractions": False},
    ),
    "DateRule": Upgrade(
        "DatetimeEncoder",
        renamed_fields={"zone": "time_zone", "parts": "calendar_components"},
        defaults={"text_format": None},
    ),
    "Passthrough": Upgrade(
        "InputSignature", renamed_fields={"names": "column_names", "numbers": "numeric_columns"}
    ),
}
