"""Format tables of bagging, the AdaBoost family and the other ensembles of one base estimator."""

from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    map_fields,
    map_optional_fields,
)
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS, OUT_OF_BAG_FIELDS, REGRESSOR_FIELDS

ENSEMBLE_FIELDS = map_fields("model_") | map_optional_fields("fingerprint_schema_", input_signature="input_")
_REWEIGHTING_FIELDS = ENSEMBLE_FIELDS | map_optional_fields("stop_reason_")

_BAGGING_FIELDS = ENSEMBLE_FIELDS | OUT_OF_BAG_FIELDS
_BAGGING_PARAMETERS = map_fields(
    "estimator n_estimators subsample max_features bootstrap rule oob_score max_depth "
    "categorical_features n_jobs random_state verbose"
)

_ADABOOST_PARAMETERS = map_fields(
    "estimator n_estimators learning_rate resample max_depth categorical_features n_jobs random_state verbose"
)


_BROWNBOOST_FIELDS = _REWEIGHTING_FIELDS | map_optional_fields("target_error_", remaining_time="time_left_")

_STAGEWISE_FIELDS = ENSEMBLE_FIELDS | map_optional_fields("train_loss_ validation_loss_")
_STAGEWISE_PARAMETERS = map_fields(
    "estimator n_estimators learning_rate line_search subsample early_stopping "
    "validation_fraction n_iter_no_change max_depth categorical_features n_jobs random_state "
    "verbose"
)

_CBB_FIELDS = ENSEMBLE_FIELDS | OUT_OF_BAG_FIELDS | map_optional_fields("admitted_ chain_errors_")
_CBB_PARAMETERS = map_fields(
    "estimator n_estimators n_rounds reducer max_error within_chain weigh_chains bootstrap "
    "resample oob_score max_depth categorical_features n_jobs random_state verbose"
)

_ROTATION_FOREST_PARAMETERS = map_fields(
    "estimator n_estimators group_size subsample max_depth categorical_features n_jobs random_state verbose"
)

_DECORATE_FIELDS = ENSEMBLE_FIELDS | map_optional_fields("train_errors_ n_trials_")


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "WeightedEnsemble",
        "meta.aggregation.weighted_ensemble:WeightedEnsemble",
        map_fields("estimators weights rule n_outputs output_indices", is_classifier="is_classification"),
    ),
    RecordTable(
        "FittedEstimator",
        "meta.base_learners.fitted_estimator:FittedEstimator",
        map_fields("name estimator n_classes", class_indices="classes", column_indices="columns"),
    ),
    RecordTable(
        "AveragedModel", "meta.fitted_models.homogeneous:AveragedModel", map_fields("ensemble column_indices")
    ),
    RecordTable(
        "AdaBoostModel",
        "meta.fitted_models.boosted:AdaBoostModel",
        map_fields("ensemble margin_scale errors n_committees"),
    ),
    RecordTable(
        "AdaBoostR2Model", "meta.fitted_models.boosted:AdaBoostR2Model", map_fields("ensemble errors")
    ),
    RecordTable(
        "BrownBoostModel",
        "meta.fitted_models.boosted:BrownBoostModel",
        map_fields("ensemble margin_scale errors slopes"),
    ),
    RecordTable(
        "StagewiseModel",
        "meta.fitted_models.boosted:StagewiseModel",
        map_fields("ensemble margin_scale init_score", step_sizes="steps", link="link_name"),
    ),
    RecordTable(
        "CBBModel",
        "meta.fitted_models.cbb:CBBModel",
        map_fields("ensemble chain_weights has_chain_votes reducer", chain_offsets="chain_starts"),
    ),
    RecordTable(
        "FeatureReducer",
        "meta.fitted_models.cbb:FeatureReducer",
        map_fields("transformer schema selected_columns"),
    ),
    RecordTable(
        "RotationForestModel",
        "meta.fitted_models.rotation:RotationForestModel",
        map_fields("ensemble standardizer sources loadings"),
    ),
    EstimatorTable(
        "BaggingClassifier",
        "estimators.classic.bagging:BaggingClassifier",
        parameters=_BAGGING_PARAMETERS | map_fields("balanced class_weight"),
        fields=CLASSIFIER_FIELDS | _BAGGING_FIELDS,
    ),
    EstimatorTable(
        "BaggingRegressor",
        "estimators.classic.bagging:BaggingRegressor",
        parameters=_BAGGING_PARAMETERS,
        fields=REGRESSOR_FIELDS | _BAGGING_FIELDS,
    ),
    EstimatorTable(
        "AdaBoostClassifier",
        "estimators.classic.adaboost:AdaBoostClassifier",
        parameters=_ADABOOST_PARAMETERS | map_fields("balanced margin_scale class_weight"),
        fields=CLASSIFIER_FIELDS | _REWEIGHTING_FIELDS,
    ),
    EstimatorTable(
        "AdaBoostRegressor",
        "estimators.classic.adaboost:AdaBoostRegressor",
        parameters=_ADABOOST_PARAMETERS | map_fields("loss"),
        fields=REGRESSOR_FIELDS | _REWEIGHTING_FIELDS,
    ),
    EstimatorTable(
        "MultiBoostClassifier",
        "estimators.classic.multiboost:MultiBoostClassifier",
        parameters=map_fields(
            "estimator n_estimators n_committees resample margin_scale max_depth categorical_features "
            "class_weight n_jobs random_state verbose"
        ),
        fields=CLASSIFIER_FIELDS | _REWEIGHTING_FIELDS,
    ),
    EstimatorTable(
        "BrownBoostClassifier",
        "estimators.classic.brownboost:BrownBoostClassifier",
        parameters=map_fields(
            "estimator n_estimators target_error resample margin_scale max_depth categorical_features "
            "class_weight n_jobs random_state verbose"
        ),
        fields=CLASSIFIER_FIELDS | _BROWNBOOST_FIELDS,
    ),
    EstimatorTable(
        "StagewiseBoostingClassifier",
        "estimators.classic.stagewise:StagewiseBoostingClassifier",
        parameters=_STAGEWISE_PARAMETERS | map_fields("margin_scale class_weight"),
        fields=CLASSIFIER_FIELDS | _STAGEWISE_FIELDS,
    ),
    EstimatorTable(
        "StagewiseBoostingRegressor",
        "estimators.classic.stagewise:StagewiseBoostingRegressor",
        parameters=_STAGEWISE_PARAMETERS | map_fields("loss quantile"),
        fields=REGRESSOR_FIELDS | _STAGEWISE_FIELDS,
    ),
    EstimatorTable(
        "CBBClassifier",
        "estimators.classic.cbb:CBBClassifier",
        parameters=_CBB_PARAMETERS | map_fields("rule class_weight"),
        fields=CLASSIFIER_FIELDS | _CBB_FIELDS,
    ),
    EstimatorTable(
        "CBBRegressor",
        "estimators.classic.cbb:CBBRegressor",
        parameters=_CBB_PARAMETERS,
        fields=REGRESSOR_FIELDS | _CBB_FIELDS,
    ),
    EstimatorTable(
        "RotationForestClassifier",
        "estimators.classic.rotation_forest:RotationForestClassifier",
        parameters=_ROTATION_FOREST_PARAMETERS | map_fields("class_weight"),
        fields=CLASSIFIER_FIELDS | ENSEMBLE_FIELDS,
    ),
    EstimatorTable(
        "RotationForestRegressor",
        "estimators.classic.rotation_forest:RotationForestRegressor",
        parameters=_ROTATION_FOREST_PARAMETERS,
        fields=REGRESSOR_FIELDS | ENSEMBLE_FIELDS,
    ),
    EstimatorTable(
        "DecorateClassifier",
        "estimators.classic.decorate:DecorateClassifier",
        parameters=map_fields(
            "estimator n_estimators max_trials artificial_size max_depth categorical_features "
            "class_weight n_jobs random_state verbose"
        ),
        fields=CLASSIFIER_FIELDS | _DECORATE_FIELDS,
    ),
]
