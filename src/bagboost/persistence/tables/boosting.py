"""Format tables of gradient boosting, BagBoost and imported models."""

from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    map_fields,
    map_optional_fields,
)
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS, REGRESSOR_FIELDS

_GRADIENT_BOOSTING_FIELDS = map_fields("model_") | map_optional_fields(validation_curve="held_out_curve_")
_GRADIENT_BOOSTING_PARAMETERS = map_fields(
    "loss n_estimators learning_rate max_depth max_leaf_nodes min_samples_leaf max_features "
    "subsample l1_regularization l2_regularization min_split_gain max_bins random_thresholds "
    "projections multi_strategy categorical_features monotonic_cst interaction_cst early_stopping "
    "validation_fraction n_iter_no_change warm_start n_jobs random_state verbose"
) | map_optional_fields("text_features")

_BAGBOOST_FIELDS = map_fields("model_") | map_optional_fields("estimators_ rejected_")
_BAGBOOST_PARAMETERS = map_fields(
    "n_bags loss n_estimators learning_rate max_depth max_leaf_nodes min_samples_leaf "
    "max_features subsample l1_regularization l2_regularization min_split_gain max_bins "
    "random_thresholds projections multi_strategy categorical_features monotonic_cst "
    "interaction_cst n_iter_no_change n_jobs random_state verbose"
) | map_optional_fields("text_features")

_IMPORTED_FIELDS = map_fields("model_ source_", accepts_sparse="reads_sparse_")
_IMPORTED_PARAMETERS = map_fields("n_jobs")


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "Booster",
        "models.booster:Booster",
        map_fields("trees init_score link center scale trees_per_iteration")
        | map_optional_fields("series unshifted_init_score"),
    ),
    RecordTable(
        "SeriesModel",
        "models.series_model:SeriesModel",
        map_fields("axis terms damping error_growth tree_variance"),
    ),
    RecordTable(
        "SeriesTerm",
        "models.series_model:SeriesTerm",
        map_fields("id_feature basis table series_frequencies cell_means"),
    ),
    RecordTable("TimeAxis", "models.series_model:TimeAxis", map_fields("feature start end")),
    RecordTable("TimeBasis", "models.series_model:TimeBasis", map_fields("bins is_trend")),
    RecordTable("FeatureBins", "models.series_model:FeatureBins", map_fields("feature edges")),
    RecordTable(
        "AveragedBooster", "models.booster:AveragedBooster", map_fields("boosters fallback init_score")
    ),
    EstimatorTable(
        "GradientBoostingClassifier",
        "estimators.boosting.gradient_boosting:GradientBoostingClassifier",
        parameters=_GRADIENT_BOOSTING_PARAMETERS | map_fields("class_weight"),
        fields=CLASSIFIER_FIELDS | _GRADIENT_BOOSTING_FIELDS,
    ),
    EstimatorTable(
        "GradientBoostingRegressor",
        "estimators.boosting.gradient_boosting:GradientBoostingRegressor",
        parameters=_GRADIENT_BOOSTING_PARAMETERS | map_fields("quantile tweedie_power"),
        fields=REGRESSOR_FIELDS | _GRADIENT_BOOSTING_FIELDS,
    ),
    EstimatorTable(
        "BagBoostClassifier",
        "estimators.boosting.bagboost:BagBoostClassifier",
        parameters=_BAGBOOST_PARAMETERS | map_fields("class_weight"),
        fields=CLASSIFIER_FIELDS | _BAGBOOST_FIELDS,
    ),
    EstimatorTable(
        "BagBoostRegressor",
        "estimators.boosting.bagboost:BagBoostRegressor",
        parameters=_BAGBOOST_PARAMETERS | map_fields("quantile tweedie_power"),
        fields=REGRESSOR_FIELDS | _BAGBOOST_FIELDS,
    ),
    EstimatorTable(
        "ImportedClassifier",
        "estimators.boosting.imported:ImportedClassifier",
        parameters=_IMPORTED_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _IMPORTED_FIELDS,
    ),
    EstimatorTable(
        "ImportedRegressor",
        "estimators.boosting.imported:ImportedRegressor",
        parameters=_IMPORTED_PARAMETERS,
        fields=REGRESSOR_FIELDS | _IMPORTED_FIELDS,
    ),
]
