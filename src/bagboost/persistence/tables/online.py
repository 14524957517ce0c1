"""Format tables of the online classifiers."""

from copy import copy

from sklearn.base import BaseEstimator

from bagboost.persistence.format_table import EstimatorTable, RecordTable, import_object, map_fields
from bagboost.persistence.stored_objects import State
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS

_STREAM_FIELDS = map_fields(
    "class_count_ n_samples_seen_ total_weight_ incremental_schema_ n_rows_with_weights_"
)
_ENSEMBLE_FIELDS = map_fields("slots minority_rows dense_encoder")  # of `OnlineEnsemble`

_HOEFFDING_TREE_FIELDS = _STREAM_FIELDS | map_fields("tree_")
_BAGGING_FIELDS = _STREAM_FIELDS | _ENSEMBLE_FIELDS
_BOOSTING_FIELDS = _STREAM_FIELDS | map_fields("outcome_weights_") | _ENSEMBLE_FIELDS
_FEATURE_SELECTION_FIELDS = _STREAM_FIELDS | map_fields("linear_ensemble_ dense_encoder_")


class _EnsembleTable(EstimatorTable):
    """Stores the fields of `ensemble_` as fields of the estimator."""

    def to_state(self, estimator: BaseEstimator) -> State:
        flattened = copy(estimator)
        if "ensemble_" in vars(flattened):
            ensemble = vars(flattened).pop("ensemble_")
            vars(flattened).update(vars(ensemble))
        return super().to_state(flattened)

    def from_state(self, parameters: State, state: State) -> BaseEstimator:
        estimator = super().from_state(parameters, state)
        if state:
            fields = {name: vars(estimator).pop(name) for name, _ in _ENSEMBLE_FIELDS.values()}
            estimator.ensemble_ = import_object("online.ensemble.model:OnlineEnsemble")(**fields)
        return estimator


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "IncrementalSchema",
        "online.stream.incremental_schema:IncrementalSchema",
        map_fields("schema slot_columns categorical_columns is_all_numeric"),
    ),
    RecordTable(
        "OnlineDenseEncoder",
        "online.stream.dense_encoder:OnlineDenseEncoder",
        map_fields("moments standardize"),
    ),
    RecordTable(
        "EnsembleSlot",
        "online.ensemble.drift:EnsembleSlot",
        map_fields("learner seed background_learner n_background_learners n_replacements drift_statistics"),
    ),
    RecordTable(
        "SparseLinearEnsemble",
        "online.sparse_linear:SparseLinearEnsemble",
        map_fields("weights total_weight outcome_weights seeds max_features"),
    ),
    RecordTable(
        "ExternalOnlineLearner",
        "online.ensemble.external_learner:ExternalOnlineLearner",
        map_fields("estimator n_rows block_end is_fitted pending_batches"),
    ),
    RecordTable(
        "MinorityRowBuffer", "online.ensemble.imbalance:MinorityRowBuffer", map_fields("rows n_rows_seen")
    ),
    RecordTable(
        "HoeffdingTreeParams",
        "online.hoeffding.tree:HoeffdingTreeParams",
        map_fields("max_leaves max_depth grace_period log_confidence tie_threshold naive_bayes"),
    ),
    RecordTable(
        "HoeffdingTree",
        "online.hoeffding.tree:HoeffdingTree",
        map_fields(
            "n_leaves nodes thresholds moments slot_goes_left majority_classes params gaussian_params "
            "category_counts class_statistics leaf_counters"
        ),
    ),
    EstimatorTable(
        "HoeffdingTreeClassifier",
        "online.hoeffding.estimator:HoeffdingTreeClassifier",
        parameters=map_fields(
            "max_leaf_nodes max_depth grace_period delta tie_threshold naive_bayes categorical_features"
        ),
        fields=CLASSIFIER_FIELDS | _HOEFFDING_TREE_FIELDS,
    ),
    _EnsembleTable(
        "OnlineBaggingClassifier",
        "online.bagging:OnlineBaggingClassifier",
        parameters=map_fields(
            "estimator n_estimators subsample imbalance imbalance_ratio minority rule replace_on_drift "
            "standardize categorical_features random_state"
        ),
        fields=CLASSIFIER_FIELDS | _BAGGING_FIELDS,
    ),
    _EnsembleTable(
        "OnlineBoostingClassifier",
        "online.boosting:OnlineBoostingClassifier",
        parameters=map_fields(
            "estimator n_estimators imbalance imbalance_ratio minority rule replace_on_drift standardize "
            "categorical_features random_state"
        ),
        fields=CLASSIFIER_FIELDS | _BOOSTING_FIELDS,
    ),
    EstimatorTable(
        "OnlineFeatureSelectionClassifier",
        "online.feature_selection:OnlineFeatureSelectionClassifier",
        parameters=map_fields(
            "n_estimators max_features method learning_rate radius exploration fit_intercept standardize "
            "categorical_features random_state"
        ),
        fields=CLASSIFIER_FIELDS | _FEATURE_SELECTION_FIELDS,
    ),
]
