"""Format tables of the fitted attributes that all estimators share, and the calibration records."""

from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    map_fields,
    map_optional_fields,
)

_COMMON_FIELDS = map_optional_fields(
    "schema_ n_features_in_ feature_names_in_ target_checksum_ row_fingerprints_ target_names_",
    fit_arguments="fitted_with_",
    oof_predictions="held_out_predictions_",
    oof_score="held_out_score_",
    time_drift="time_drift_",
    calibration_data="held_out_outcomes_",
)
CLASSIFIER_FIELDS = (
    _COMMON_FIELDS | map_fields("classes_") | map_optional_fields(decision_threshold="decision_")
)
REGRESSOR_FIELDS = _COMMON_FIELDS | map_fields("target_shape_")
OUT_OF_BAG_FIELDS = map_optional_fields("oob_counts_ oob_score_")

TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable("HeldOutScore", "metrics.base:HeldOutScore", map_fields("metric value baseline n_rows")),
    RecordTable(
        "TimeDrift", "training.series.drift:TimeDrift", map_fields("column metric random_loss forward_loss")
    ),
    RecordTable(
        "CalibrationData",
        "meta.calibration.conformal:CalibrationData",
        map_fields("predictions y", sample_weights="weights", residual_scale_model="residual_scale")
        | map_optional_fields("is_nonnegative"),
    ),
    RecordTable(
        "ResidualScaleModel",
        "meta.calibration.residual_scale:ResidualScaleModel",
        map_fields("trees mean_root row_indices scaled_residuals uses_features")
        | map_optional_fields("series"),
    ),
    RecordTable(
        "DecisionThreshold",
        "meta.calibration.decision_threshold:DecisionThreshold",
        map_fields(
            "threshold", positive_class_index="positive", false_negative_cost="fn", false_positive_cost="fp"
        ),
    ),
]
