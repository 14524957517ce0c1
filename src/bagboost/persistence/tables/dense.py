"""Format tables of linear models, nearest neighbors, multilayer perceptrons and feature preprocessing."""

from bagboost.persistence.format_table import EstimatorTable, Field, RecordTable, map_fields
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS, REGRESSOR_FIELDS

_MODEL_FIELDS = map_fields("preprocessor target_center target_scale")


def _make_estimator_tables(
    class_prefix: str, module: str, parameters: dict[str, Field]
) -> list[EstimatorTable]:
    """Return the tables of the classifier and the regressor whose names start with `class_prefix`."""
    return [
        EstimatorTable(
            class_prefix + suffix,
            f"estimators.dense.{module}:{class_prefix}{suffix}",
            parameters=parameters,
            fields=task_fields | map_fields("model_"),
        )
        for suffix, task_fields in (("Classifier", CLASSIFIER_FIELDS), ("Regressor", REGRESSOR_FIELDS))
    ]


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "DensePreprocessor",
        "features.dense_preprocessor:DensePreprocessor",
        map_fields(
            "numeric_features bounds missing_indicators segment_sources segment_spans categorical_features "
            "one_hot_codes frequencies soft_clip"
        ),
    ),
    RecordTable(
        "Standardizer",
        "features.pca_rotation:Standardizer",
        map_fields("n_categories centers scales extremes missing_indicators one_hot_codes"),
    ),
    RecordTable(
        "LinearModel", "models.dense:LinearModel", _MODEL_FIELDS | map_fields("coefficients is_classifier")
    ),
    RecordTable(
        "KNeighborsModel",
        "models.dense:KNeighborsModel",
        _MODEL_FIELDS
        | map_fields("n_neighbors feature_indices feature_scales points targets counts mean_target"),
    ),
    RecordTable("MLPModel", "models.dense:MLPModel", _MODEL_FIELDS | map_fields("networks is_classifier")),
    *_make_estimator_tables("Linear", "linear", map_fields("n_segments categorical_features")),
    *_make_estimator_tables(
        "KNeighbors", "neighbors", map_fields("n_neighbors categorical_features random_state")
    ),
    *_make_estimator_tables(
        "MLP",
        "mlp",
        map_fields("hidden_size n_segments max_steps n_bags categorical_features n_jobs random_state"),
    ),
]
