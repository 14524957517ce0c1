"""Format tables of voting, stacking and the other ensembles of different estimators."""

from bagboost.persistence.format_table import (
    EstimatorTable,
    RecordTable,
    map_fields,
    map_optional_fields,
)
from bagboost.persistence.tables.base import CLASSIFIER_FIELDS, REGRESSOR_FIELDS

_COMBINER_FIELDS = map_fields("model_ input_signature_") | map_optional_fields(
    estimator_oof_predictions="held_out_estimator_predictions_", leaderboard="held_out_leaderboard_"
)

_VOTING_PARAMETERS = map_fields(
    "estimators voting weights cv metric unseen_rows categorical_features n_jobs random_state verbose"
)

_STACKING_PARAMETERS = map_fields(
    "estimators final_estimator passthrough cv metric unseen_rows categorical_features n_jobs "
    "random_state verbose"
)

_ENSEMBLE_SELECTION_PARAMETERS = map_fields(
    "estimators n_estimators n_bags cv metric unseen_rows categorical_features n_jobs random_state verbose"
)

_BUCKET_OF_MODELS_PARAMETERS = map_fields(
    "estimators cv metric unseen_rows categorical_features n_jobs random_state verbose"
)

_BAYESIAN_AVERAGING_PARAMETERS = map_fields(
    "estimators weighting prior n_parameters n_draws cv metric unseen_rows categorical_features "
    "n_jobs random_state verbose"
)

_MIXTURE_OF_EXPERTS_FIELDS = _COMBINER_FIELDS | map_optional_fields("n_iter_ log_likelihood_curve_")
_MIXTURE_OF_EXPERTS_PARAMETERS = map_fields(
    "estimators training n_experts n_init max_iter l2_regularization cv metric unseen_rows "
    "categorical_features n_jobs random_state verbose"
)

_AUTO_ENSEMBLE_FIELDS = _COMBINER_FIELDS | map_optional_fields("skipped_")
_AUTO_ENSEMBLE_PARAMETERS = map_fields(
    "estimators time_limit metric cv unseen_rows categorical_features n_jobs random_state verbose"
) | map_optional_fields("text_features")


TABLES: list[RecordTable | EstimatorTable] = [
    RecordTable(
        "CombinedModel",
        "meta.aggregation.combined_model:CombinedModel",
        map_fields("estimators aggregator schema"),
    ),
    RecordTable(
        "VotingAggregator",
        "meta.aggregation.aggregators:VotingAggregator",
        map_fields("weights rule", is_classifier="has_classes"),
    ),
    RecordTable(
        "LinearAggregator",
        "meta.aggregation.aggregators:LinearAggregator",
        map_fields("intercepts", coefficients="slopes", is_classifier="has_classes"),
    ),
    RecordTable(
        "StackingAggregator",
        "meta.aggregation.aggregators:StackingAggregator",
        map_fields("weights final_estimator passthrough uses_log_probabilities"),
    ),
    RecordTable(
        "GatingAggregator",
        "meta.aggregation.aggregators:GatingAggregator",
        map_fields("weights preprocessor", gate_coefficients="gate"),
    ),
    RecordTable(
        "CascadeAggregator",
        "meta.aggregation.aggregators:CascadeAggregator",
        map_fields("weights thresholds"),
    ),
    RecordTable(
        "Leaderboard",
        "meta.model_selection.leaderboard:Leaderboard",
        map_fields("metric n_rows gain", entries="members", ensemble_entry="ensemble"),
    ),
    RecordTable(
        "LeaderboardEntry",
        "meta.model_selection.leaderboard:LeaderboardEntry",
        map_fields("name loss weight fit_seconds predict_seconds", lower_bound="low", upper_bound="high"),
    ),
    EstimatorTable(
        "VotingClassifier",
        "estimators.combiners.voting:VotingClassifier",
        parameters=_VOTING_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "VotingRegressor",
        "estimators.combiners.voting:VotingRegressor",
        parameters=_VOTING_PARAMETERS,
        fields=REGRESSOR_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "StackingClassifier",
        "estimators.combiners.stacking:StackingClassifier",
        parameters=_STACKING_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "StackingRegressor",
        "estimators.combiners.stacking:StackingRegressor",
        parameters=_STACKING_PARAMETERS,
        fields=REGRESSOR_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "EnsembleSelectionClassifier",
        "estimators.combiners.ensemble_selection:EnsembleSelectionClassifier",
        parameters=_ENSEMBLE_SELECTION_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "EnsembleSelectionRegressor",
        "estimators.combiners.ensemble_selection:EnsembleSelectionRegressor",
        parameters=_ENSEMBLE_SELECTION_PARAMETERS,
        fields=REGRESSOR_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "BucketOfModelsClassifier",
        "estimators.combiners.bucket_of_models:BucketOfModelsClassifier",
        parameters=_BUCKET_OF_MODELS_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "BucketOfModelsRegressor",
        "estimators.combiners.bucket_of_models:BucketOfModelsRegressor",
        parameters=_BUCKET_OF_MODELS_PARAMETERS,
        fields=REGRESSOR_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "CascadeClassifier",
        "estimators.combiners.cascade:CascadeClassifier",
        parameters=map_fields(
            "estimators thresholds tolerance train_on cv metric unseen_rows categorical_features n_jobs "
            "random_state verbose"
        ),
        fields=CLASSIFIER_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "BayesianAveragingClassifier",
        "estimators.combiners.bayesian_averaging:BayesianAveragingClassifier",
        parameters=_BAYESIAN_AVERAGING_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _COMBINER_FIELDS,
    ),
    EstimatorTable(
        "BayesianAveragingRegressor",
        "estimators.combiners.bayesian_averaging:BayesianAveragingRegressor",
        parameters=_BAYESIAN_AVERAGING_PARAMETERS,
        fields=REGRESSOR_FIELDS | _COMBINER_FIELDS | map_fields("residual_scales_"),
    ),
    EstimatorTable(
        "MixtureOfExpertsClassifier",
        "estimators.combiners.mixture_of_experts:MixtureOfExpertsClassifier",
        parameters=_MIXTURE_OF_EXPERTS_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _MIXTURE_OF_EXPERTS_FIELDS,
    ),
    EstimatorTable(
        "MixtureOfExpertsRegressor",
        "estimators.combiners.mixture_of_experts:MixtureOfExpertsRegressor",
        parameters=_MIXTURE_OF_EXPERTS_PARAMETERS,
        fields=REGRESSOR_FIELDS | _MIXTURE_OF_EXPERTS_FIELDS,
    ),
    EstimatorTable(
        "AutoEnsembleClassifier",
        "estimators.combiners.auto_ensemble:AutoEnsembleClassifier",
        parameters=_AUTO_ENSEMBLE_PARAMETERS,
        fields=CLASSIFIER_FIELDS | _AUTO_ENSEMBLE_FIELDS,
    ),
    EstimatorTable(
        "AutoEnsembleRegressor",
        "estimators.combiners.auto_ensemble:AutoEnsembleRegressor",
        parameters=_AUTO_ENSEMBLE_PARAMETERS,
        fields=REGRESSOR_FIELDS | _AUTO_ENSEMBLE_FIELDS,
    ),
]
