"""Format 1 upgrades of the fitted attributes that all estimators share, and the calibration records."""

from bagboost.persistence.format_1.upgrade import Upgrade

# Applied to every estimator, before the upgrade of its class.
COMMON_ESTIMATOR_UPGRADE = Upgrade(
    renamed_fields={
        "fitted_with": "fit_arguments",
        "held_out_predictions": "oof_predictions",
        "held_out_score": "oof_score",
        "held_out_outcomes": "calibration_data",
        "decision": "decision_threshold",
    }
)

UPGRADES = {
    "HeldOutScore": Upgrade(),
    "Outcomes": Upgrade(
        "CalibrationData", renamed_fields={"weights": "sample_weights", "spread": "residual_scale_model"}
    ),
    "Spread": Upgrade(
        "ResidualScaleModel",
        renamed_fields={
            "unit": "mean_root",
            "rows": "row_indices",
            "scores": "scaled_residuals",
            "reads_columns": "uses_features",
        },
    ),
    "Decision": Upgrade(
        "DecisionThreshold",
        renamed_fields={
            "positive": "positive_class_index",
            "fn": "false_negative_cost",
            "fp": "false_positive_cost",
        },
    ),
}
