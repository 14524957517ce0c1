"""Format 1 upgrades of voting, stacking and the other ensembles of different estimators."""

from bagboost.persistence.format_1.upgrade import Upgrade, drop_fields, extract_record
from bagboost.persistence.stored_objects import StoredRecord

_RENAMED_FIELDS = {
    "input": "input_signature",
    "member_held_out": "estimator_oof_predictions",
    "held_out_standings": "leaderboard",
    "error_spreads": "residual_scales",
}


def _extract_combined_model(stored: StoredRecord) -> None:
    model = extract_record(stored, "CombinedModel", estimators="members", aggregator="blend")
    model.fields["estimators"] = tuple(model.fields["estimators"])
    model.fields["schema"] = stored.fields["schema"]
    stored.fields["model"] = model
    drop_fields(stored, "n_parameters")  # derived from the parameter of that name, or from the estimators


_COMBINER_UPGRADE = Upgrade(renamed_fields=_RENAMED_FIELDS, restructure=_extract_combined_model)

UPGRADES = {
    "Vote": Upgrade("VotingAggregator", renamed_fields={"shares": "weights", "has_classes": "is_classifier"}),
    "Pool": Upgrade(
        "LinearAggregator", renamed_fields={"slopes": "coefficients", "has_classes": "is_classifier"}
    ),
    "Stack": Upgrade(
        "StackingAggregator",
        renamed_fields={
            "shares": "weights",
            "final": "final_estimator",
            "takes_logs": "uses_log_probabilities",
        },
    ),
    "Gated": Upgrade(
        "GatingAggregator",
        renamed_fields={"shares": "weights", "preparation": "preprocessor", "gate": "gate_coefficients"},
    ),
    "Stages": Upgrade("CascadeAggregator", renamed_fields={"shares": "weights"}),
    "Leaderboard": Upgrade(renamed_fields={"members": "entries", "ensemble": "ensemble_entry"}),
    "Standing": Upgrade("LeaderboardEntry", renamed_fields={"low": "lower_bound", "high": "upper_bound"}),
    "VotingClassifier": _COMBINER_UPGRADE,
    "VotingRegressor": _COMBINER_UPGRADE,
    "StackingClassifier": _COMBINER_UPGRADE,
    "StackingRegressor": _COMBINER_UPGRADE,
    "EnsembleSelectionClassifier": _COMBINER_UPGRADE,
    "EnsembleSelectionRegressor": _COMBINER_UPGRADE,
    "BucketOfModelsClassifier": _COMBINER_UPGRADE,
    "BucketOfModelsRegressor": _COMBINER_UPGRADE,
    "CascadeClassifier": _COMBINER_UPGRADE,
    "BayesianAveragingClassifier": _COMBINER_UPGRADE,
    "BayesianAveragingRegressor": _COMBINER_UPGRADE,
    "MixtureOfExpertsClassifier": _COMBINER_UPGRADE,
    "MixtureOfExpertsRegressor": _COMBINER_UPGRADE,
    "AutoEnsembleClassifier": _COMBINER_UPGRADE,
    "AutoEnsembleRegressor": _COMBINER_UPGRADE,
}
