"""Format 1 upgrades of the online classifiers."""

from bagboost.persistence.format_1.upgrade import Upgrade

_RENAMED_STREAM_FIELDS = {"columns": "incremental_schema", "n_weighed": "n_rows_with_weights"}
_RENAMED_ENSEMBLE_FIELDS = _RENAMED_STREAM_FIELDS | {
    "seats": "slots",
    "rare_rows": "minority_rows",
    "design": "dense_encoder",
}

UPGRADES = {
    "StreamColumns": Upgrade(
        "IncrementalSchema",
        renamed_fields={
            "owners": "slot_columns",
            "categorical": "categorical_columns",
            "all_numbers": "is_all_numeric",
        },
    ),
    "Design": Upgrade("OnlineDenseEncoder"),
    "Seat": Upgrade(
        "EnsembleSlot",
        renamed_fields={
            "key": "seed",
            "challenger": "background_learner",
            "n_challengers": "n_background_learners",
            "n_replaced": "n_replacements",
            "watch": "drift_statistics",
        },
    ),
    "SparseMembers": Upgrade(
        "SparseLinearEnsemble",
        renamed_fields={"totals": "outcome_weights", "keys": "seeds", "budget": "max_features"},
    ),
    "ForeignLearner": Upgrade(
        "ExternalOnlineLearner", renamed_fields={"has_learned": "is_fitted", "waiting": "pending_batches"}
    ),
    "RareRows": Upgrade("MinorityRowBuffer", renamed_fields={"store": "rows", "n_stored": "n_rows_seen"}),
    "HoeffdingRules": Upgrade("HoeffdingTreeParams"),
    "HoeffdingTree": Upgrade(
        renamed_fields={
            "rules": "params",
            "bells": "gaussian_params",
            "levels": "category_counts",
            "classes": "class_statistics",
            "left_slots": "slot_goes_left",
            "majority": "majority_classes",
            "books": "leaf_counters",
        }
    ),
    "HoeffdingTreeClassifier": Upgrade(renamed_fields=_RENAMED_STREAM_FIELDS),
    "OnlineBaggingClassifier": Upgrade(renamed_fields=_RENAMED_ENSEMBLE_FIELDS),
    "OnlineBoostingClassifier": Upgrade(
        renamed_fields=_RENAMED_ENSEMBLE_FIELDS | {"totals": "outcome_weights"}
    ),
    "OnlineFeatureSelectionClassifier": Upgrade(
        renamed_fields=_RENAMED_STREAM_FIELDS | {"members": "linear_ensemble", "design": "dense_encoder"}
    ),
}
