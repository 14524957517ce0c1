"""Format tables of fused models."""

from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    map_fields,
)
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS, REGRESSOR_FIELDS

_FUSED_FIELDS = map_fields("model_")
_FUSED_PARAMETERS = map_fields("method")


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "FusedModel",
        "federated.fused_model:FusedModel",
        map_fields("estimators weights use_median n_outputs"),
    ),
    EstimatorTable(
        "FusedClassifier",
        "federated.model_fusion:FusedClassifier",
        parameters=_FUSED_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _FUSED_FIELDS,
    ),
    EstimatorTable(
        "FusedRegressor",
        "federated.model_fusion:FusedRegressor",
        parameters=_FUSED_PARAMETERS,
        fields=REGRESSOR_FIELDS | _FUSED_FIELDS,
    ),
]
