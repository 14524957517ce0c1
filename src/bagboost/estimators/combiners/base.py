"""The base class of the ensembles of different base estimators, or combiners."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from bagboost.data.containers.adapters import as_table, count_rows
from bagboost.data.dataset import Dataset
from bagboost.data.fingerprint.matching import RowMatch, has_fingerprint
from bagboost.data.repeats.counts import expand_counts
from bagboost.data.schema.input_signature import InputSignature
from bagboost.data.schema.lazy_inputs import LazyInputs, align_columns, make_single_row_table
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.param_validation import BOOLEAN, ParameterConstraint, make_integer_range
from bagboost.estimators.combiners.named_estimators import EstimatorPairs, EstimatorType, NamedEstimators
from bagboost.estimators.combiners.portfolio import EstimatorFactory, make_default_estimators
from bagboost.meta.aggregation.combined_model import CombinedModel
from bagboost.meta.combining.trainer import CombinerParams, CombinerResult, CombinerTrainer
from bagboost.meta.model_selection.cv import CrossValidation, Splitter
from bagboost.meta.model_selection.estimator_checks import is_builtin, is_frozen
from bagboost.meta.model_selection.leaderboard import Leaderboard
from bagboost.meta.model_selection.out_of_fold import Candidate
from bagboost.meta.model_selection.stored_predictions import match_estimator_rows
from bagboost.metrics import HeldOutScore, Metric, get_metric
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import ArrayLike, CategoricalFeatures, EstimatorLike, Row, TableLike, TargetLike

MetricLike: TypeAlias = str | Callable[..., float] | None

CV_CONSTRAINT = make_integer_range(2) | ParameterConstraint(
    lambda value: isinstance(value, Splitter | Iterable) and not isinstance(value, str),
    "a splitter, or pairs of row indices (for fitted members, see unseen_rows)",
)
COMBINER_CONSTRAINTS = {"cv": CV_CONSTRAINT, "unseen_rows": BOOLEAN}

# The dtype kinds that base estimators receive unchanged. Others, such as times in text, arrive as codes.
_RAW_GROUP_KINDS = "iufMUO"
_RAW_TIME_KINDS = "iufM"


class BaseHeterogeneousEnsemble(BaseEnsemble):
    """Base class of the ensembles that take `estimators`, a list of (name, estimator).

    A method implements `_create_trainer`. The base estimators' parameters are nested parameters of the
    ensemble, and `model_` is a `CombinedModel`.
    """

    _constraints: ClassVar[Mapping[str, ParameterConstraint]] = COMBINER_CONSTRAINTS

    estimators: EstimatorPairs | None
    cv: CrossValidation | None
    metric: MetricLike
    unseen_rows: bool
    categorical_features: CategoricalFeatures
    verbose: bool

    model_: CombinedModel
    input_signature_: InputSignature
    held_out_predictions_: np.ndarray
    held_out_score_: HeldOutScore
    held_out_estimator_predictions_: np.ndarray  # out-of-fold, [estimator, row, output], for pruning
    held_out_leaderboard_: Leaderboard  # without timings, so that equal fits write equal files
    _timed_leaderboard: Leaderboard | None = None  # is not saved

    # Parameters

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include each base estimator under its name, and its parameters as `name__parameter`.

        Returns
        -------
        params : dict
            Parameter values by name.
        """
        params = super().get_params(deep)
        return NamedEstimators(self.estimators).get_nested_params() | params if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of the ensemble or of its base estimators.

        Parameters
        ----------
        **params : dict
            Besides the constructor's parameters: `name=estimator` replaces a base estimator, `name="drop"`
            removes it, and `name__parameter=value` sets one of its parameters.

        Returns
        -------
        self : estimator
            This estimator.
        """
        if "estimators" in params:
            self.estimators = params.pop("estimators")
        pairs = NamedEstimators(self.estimators).pairs
        if any(name in params for name, _ in pairs):
            self.estimators = [(name, params.pop(name, estimator)) for name, estimator in pairs]
        return super().set_params(**NamedEstimators(self.estimators).set_nested_params(params))

    @property
    def _is_classifier(self) -> bool:
        return isinstance(self, ClassificationMixin)

    @property
    def _base_estimator_type(self) -> EstimatorType:
        return "classifier" if self._is_classifier else "regressor"

    @property
    def _estimator_factory(self) -> EstimatorFactory:
        text_features = self._get_optional_param("text_features", "auto")
        return EstimatorFactory(self._is_classifier, self.categorical_features, text_features)

    def _make_default_estimators(self) -> EstimatorPairs:
        return make_default_estimators(self._estimator_factory)

    def _resolve_estimators(self) -> NamedEstimators:
        """Return the validated `estimators`, or the default ones."""
        if self.estimators is None:
            return NamedEstimators(self._make_default_estimators())
        estimators = NamedEstimators(self.estimators)
        estimators.check_pairs(type(self).__name__, self.get_params(deep=False), self._base_estimator_type)
        return estimators

    def _resolve_metric(self) -> Metric:
        return get_metric(self.metric, self.classes_ if isinstance(self, ClassificationMixin) else None)

    # Fitting

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> CombinerTrainer:
        """Return the method's trainer. Invalid parameters raise here, before any base estimator is fitted."""
        raise NotImplementedError

    def create_trainer(self) -> CombinerTrainer:
        """Return a trainer with which to refit the fitted ensemble's aggregator, as `prune` does.

        Returns
        -------
        trainer : CombinerTrainer
            It has the ensemble's `metric`, and `fit_aggregator`.
        """
        self._check_fitted()
        return self._create_trainer(self._freeze_params(), self._create_context())

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset, inputs = self._encode_training_inputs(dataset)
        trainer = self._create_trainer(self._freeze_params(), context)
        self._set_result(trainer.train(self._make_candidates(context), dataset, inputs))

    def _build_dataset(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        time: ArrayLike | None,
    ) -> Dataset:
        dataset = super()._build_dataset(X, y, sample_weight, groups, time)
        return dataset.with_metadata(
            raw_groups=_select_raw_values(groups, _RAW_GROUP_KINDS, dataset.source_indices),
            raw_time=_select_raw_values(time, _RAW_TIME_KINDS, dataset.source_indices),
        )

    def _encode_training_inputs(self, dataset: Dataset) -> tuple[Dataset, LazyInputs]:
        """Record the input signature, the schema and the row fingerprint, and return the training rows."""
        self.input_signature_ = InputSignature.from_table(dataset.X)
        matrix = self._infer_schema(self._to_encodable_table(dataset.X))
        recorded = self._record_training_rows(dataset, matrix, self.schema_)
        if self._chooses_own_folds():
            dataset = expand_counts(recorded, matrix)
            if dataset is not recorded:
                matrix = self._encode_features(dataset.X)
        return dataset, LazyInputs(lambda: matrix, lambda: dataset.X)

    def _chooses_own_folds(self) -> bool:
        """Whether no custom `cv` and no frozen estimator depends on the rows and groups as given."""
        estimators = self._resolve_estimators().active_estimators.values()
        return isinstance(self.cv, Integral | None) and not any(map(is_frozen, estimators))

    def _freeze_params(self) -> CombinerParams:
        return CombinerParams(self._resolve_metric(), self.cv, self.unseen_rows, self.schema_)

    def _make_candidates(self, context: FitContext) -> list[Candidate]:
        candidates = []
        for name, estimator in self._resolve_estimators().active_estimators.items():
            uses_all_cpus = (
                is_builtin(estimator) and estimator.get_params(deep=False).get("n_jobs", 1) is None
            )
            if uses_all_cpus and context.n_threads == 1:
                estimator = clone(estimator).set_params(n_jobs=1)
            candidates.append(Candidate(name, estimator))
        return candidates

    def _set_result(self, result: CombinerResult) -> None:
        self.model_ = result.model
        if result.estimator_predictions is not None:
            self.held_out_estimator_predictions_ = result.estimator_predictions
        if result.evaluation is not None:
            self.held_out_predictions_ = result.evaluation.predictions
            self.held_out_score_ = result.evaluation.score
            self.held_out_leaderboard_ = result.evaluation.leaderboard.drop_timings()
            self._timed_leaderboard = result.evaluation.leaderboard

    def match_training_rows(self, X: TableLike, y: np.ndarray, weights: np.ndarray | None = None) -> RowMatch:
        """Compare rows with the training rows of the ensemble, and with those of its frozen base estimators.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows to compare.
        y : ndarray
            Indices into `classes_`, or float64 targets.
        weights : ndarray of shape (n_rows,), default=None
            Rows of weight 0 are ignored.

        Returns
        -------
        match : RowMatch
            Whether the rows equal, overlap or differ from the training rows.
        """
        match = super().match_training_rows(X, y, weights)
        if match.is_seen or not self.unseen_rows:
            return match
        table = self.prepare_features(X).table
        for fitted in self.model_.estimators:
            is_comparable = fitted.columns is None and has_fingerprint(fitted.estimator)
            if is_comparable and match_estimator_rows(fitted, table, y, weights).is_certainly_seen:
                return RowMatch.OVERLAP
        return match

    # Fitted attributes

    @property
    def estimators_(self) -> list[EstimatorLike]:
        """The fitted base estimators that predictions use. Classifiers know the classes as 0, 1, ..."""
        return [fitted.estimator for fitted in self.model_.estimators]

    @property
    def named_estimators_(self) -> Bunch:
        """`estimators_` by name."""
        return Bunch(**{fitted.name: fitted.estimator for fitted in self.model_.estimators})

    @property
    def member_weights_(self) -> np.ndarray:
        """The mean weight of each of `estimators_` in a prediction."""
        weights = self.model_.aggregator.weights
        if np.isnan(weights).any():
            raise AttributeError("member_weights_ is undefined with a final_estimator or passthrough=True.")
        return weights

    @property
    def leaderboard_(self) -> Leaderboard:
        """The held-out loss and cost of the ensemble and of every base estimator, used or not."""
        if "held_out_leaderboard_" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no leaderboard_: it was not scored.")
        return self.held_out_leaderboard_ if self._timed_leaderboard is None else self._timed_leaderboard

    # Prediction

    def member_predictions(self, X: TableLike) -> np.ndarray:
        """Predict with each of `estimators_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        predictions : ndarray of shape (n_estimators, n_rows, n_classes) or (n_estimators, n_rows, 1)
            Class probabilities, or predicted values.
        """
        inputs = self.prepare_features(X)
        return self.model_.predict_by_estimator(inputs)

    def _to_encodable_table(self, X: TableLike) -> TableLike:
        """Replace a list of documents, which only the base estimators can read, by one constant column."""
        return X if self.input_signature_.n_columns else np.zeros((count_rows(as_table(X)), 1))

    def _encode_features(self, X: TableLike) -> FeatureMatrix:
        self._check_fitted()
        return super()._encode_features(self._to_encodable_table(X))

    def _align_columns(self, X: TableLike) -> TableLike:
        return align_columns(X, self.input_signature_, self.schema_, type(self).__name__)

    def _prepare_features(self, X: TableLike) -> LazyInputs:
        return LazyInputs(lambda: self._encode_features(X), lambda: self._align_columns(X))

    def _prepare_row(self, row: Row) -> LazyInputs:
        if not self.input_signature_.n_columns:
            return self._prepare_features([row])
        return LazyInputs(
            lambda: FeatureMatrix.from_array(self.schema_.encode_one(row)[None]),
            lambda: self._align_columns(make_single_row_table(row, self.schema_)),
        )

    def _count_prediction_threads(self, features: LazyInputs) -> int:
        return 1  # the base estimators use their own `n_jobs`


def _select_raw_values(
    values: ArrayLike | None, dtype_kinds: str, source_indices: np.ndarray | None
) -> np.ndarray | None:
    """Return the caller's `values` for the retained rows, or None unless they have one of `dtype_kinds`."""
    if values is None:
        return None
    array = np.asarray(values).reshape(-1)
    if array.dtype.kind not in dtype_kinds:
        return None
    return array if source_indices is None else array[source_indices]
