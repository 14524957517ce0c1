"""Format tables of decision trees and forests."""

from bagboost.persistence.format_table import EstimatorTable, RecordTable, map_fields
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS, OUT_OF_BAG_FIELDS, REGRESSOR_FIELDS

_DECISION_TREE_FIELDS = map_fields("model_")
_DECISION_TREE_PARAMETERS = map_fields(
    "max_depth max_leaf_nodes min_samples_leaf max_features max_bins random_thresholds "
    "categorical_features n_jobs random_state"
)

_FOREST_FIELDS = OUT_OF_BAG_FIELDS | map_fields("model_")
_FOREST_PARAMETERS = map_fields(
    "n_estimators max_depth max_leaf_nodes min_samples_leaf max_features max_bins bootstrap "
    "subsample oob_score categorical_features warm_start n_jobs random_state verbose"
)


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable("ForestModel", "models.forest:ForestModel", map_fields("trees leaf_samples")),
    RecordTable("LeafSamples", "models.forest:LeafSamples", map_fields("targets indices")),
    EstimatorTable(
        "DecisionTreeClassifier",
        "estimators.forest.decision_tree:DecisionTreeClassifier",
        parameters=_DECISION_TREE_PARAMETERS | map_fields("class_weight"),
        fields=CLASSIFIER_FIELDS | _DECISION_TREE_FIELDS,
    ),
    EstimatorTable(
        "DecisionTreeRegressor",
        "estimators.forest.decision_tree:DecisionTreeRegressor",
        parameters=_DECISION_TREE_PARAMETERS,
        fields=REGRESSOR_FIELDS | _DECISION_TREE_FIELDS,
    ),
    EstimatorTable(
        "RandomForestClassifier",
        "estimators.forest.random_forest:RandomForestClassifier",
        parameters=_FOREST_PARAMETERS | map_fields("class_weight"),
        fields=CLASSIFIER_FIELDS | _FOREST_FIELDS,
    ),
    EstimatorTable(
        "RandomForestRegressor",
        "estimators.forest.random_forest:RandomForestRegressor",
        parameters=_FOREST_PARAMETERS,
        fields=REGRESSOR_FIELDS | _FOREST_FIELDS,
    ),
    EstimatorTable(
        "ExtraTreesClassifier",
        "estimators.forest.random_forest:ExtraTreesClassifier",
        parameters=_FOREST_PARAMETERS | map_fields("class_weight"),
        fields=CLASSIFIER_FIELDS | _FOREST_FIELDS,
    ),
    EstimatorTable(
        "ExtraTreesRegressor",
        "estimators.forest.random_forest:ExtraTreesRegressor",
        parameters=_FOREST_PARAMETERS,
        fields=REGRESSOR_FIELDS | _FOREST_FIELDS,
    ),
]
