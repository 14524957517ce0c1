"""The scikit-learn interface that all estimators share.

A method subclasses `BaseEnsemble` and implements `_fit`, which assigns `model_`. Its classifier and its
regressor add a task mixin, listed first: `ClassificationMixin`, `MultiLabelMixin` or `RegressionMixin`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import as_table, count_rows
from bagboost.data.dataset import Dataset, Metadata
from bagboost.data.fingerprint.hashing import compute_feature_hashes
from bagboost.data.fingerprint.matching import RowMatch, check_unseen_rows, match_training_rows
from bagboost.data.fingerprint.record import RowFingerprint
from bagboost.data.groups import encode_groups, encode_time_ranks
from bagboost.data.partitioned import PartitionedData
from bagboost.data.repeats.copies import group_copied_rows
from bagboost.data.sample_weights import check_weights
from bagboost.data.schema.schema import Schema, encode_partition
from bagboost.data.targets import compute_target_checksum
from bagboost.data.task import Task
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.collective import LocalCollective, PartitionedMatrix
from bagboost.estimators.base.param_validation import ParameterConstraint, check_parameters
from bagboost.estimators.base.snapshots import create_draft, isolate_predictions
from bagboost.meta.base_learners.cloning import make_clonable
from bagboost.meta.calibration.conformal import CalibrationData
from bagboost.models.fitted_model import FittedModel
from bagboost.parallel.executor import resolve_thread_count
from bagboost.parallel.fit_context import FitContext, resolve_seed
from bagboost.training.text_features import avoid_in_sample_scores, fit_text_scores, remove_text_scores
from bagboost.typing import ArrayLike, RandomState, Row, TableLike, TargetLike

_MIN_ROWS_FOR_THREADS = 256  # counting the CPUs takes longer than predicting fewer rows

# Fitted attributes with these prefixes describe one model's performance, and do not apply to another model.
_SCORE_PREFIXES = ("held_out_", "oob_", "train_", "validation_")
_INPUT_ATTRIBUTES = (
    "schema_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "target_shape_",
    "target_names_",
)


class EncodedTarget(NamedTuple):
    """What a task mixin makes of `y` and `sample_weight`."""

    y: np.ndarray
    weights: np.ndarray | None  # sample weights times class weights
    task: Task
    classes: np.ndarray | None = None


class BaseEnsemble(BaseEstimator):
    """Base class of all estimators.

    `fit` validates its arguments, builds a `Dataset` and a `FitContext`, and calls `_fit` on a draft of the
    estimator. The draft replaces the estimator's state only if the fit succeeds. Prediction calls
    `model_.predict_values` on the result of `_prepare_features`.

    All fitted state is in attributes whose names end in an underscore.
    """

    supports_partitioned_data: ClassVar[bool] = False  # whether X and y may be `PartitionedData`
    _constraints: ClassVar[Mapping[str, ParameterConstraint]] = {}  # these override `PARAMETER_CONSTRAINTS`

    n_jobs: int | None
    random_state: RandomState

    model_: FittedModel
    schema_: Schema
    n_features_in_: int
    feature_names_in_: np.ndarray
    fitted_with_: list[str]  # the optional per-row arguments that `fit` received
    row_fingerprints_: list[RowFingerprint]  # one per distinct training table, across warm starts
    held_out_outcomes_: CalibrationData  # the source of thresholds, intervals and prediction sets

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        isolate_predictions(cls)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_clone__(self) -> Self:
        clonable = copy(self)
        for name, value in self.get_params(deep=False).items():
            setattr(clonable, name, make_clonable(value))
        return BaseEstimator.__sklearn_clone__(clonable)

    # Fitting

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If the fit fails, the estimator is unchanged.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Training rows: an array, a data frame, a sparse matrix, a dict of columns or a list of rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Class labels or target values.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights. Rows of weight 0 are dropped.
        groups : array-like of shape (n_rows,), default=None
            Group labels. The rows of a group stay on one side of every internal split.
        time : array-like of shape (n_rows,), default=None
            Timestamps or ranks. Base estimators are validated only on rows later than their training rows.

        Returns
        -------
        self : estimator
            The fitted estimator.
        """
        with self._begin_fit(X, y, sample_weight, groups, time) as (draft, dataset, context):
            draft._fit(dataset, context)
        return self

    def _fit(self, dataset: Dataset, context: FitContext, /) -> None:
        """Train on `dataset` and assign `model_`. Earlier fitted state is present only in a warm start."""
        raise NotImplementedError

    @contextmanager
    def _begin_fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        time: ArrayLike | None,
    ) -> Iterator[tuple[Self, Dataset, FitContext]]:
        """Yield the draft to train, its dataset and its context; then calibrate and publish the draft.

        An estimator whose `fit` has more arguments uses this as `BaseEnsemble.fit` does.
        """
        with self._atomic_update() as draft:
            draft._reset_fitted_state()
            dataset = draft._build_dataset(X, y, sample_weight, groups, time)
            yield draft, dataset, draft._create_context()
            draft._calibrate_on_training_rows(X, dataset, sample_weight)

    @contextmanager
    def _atomic_update(self) -> Iterator[Self]:
        """Yield a draft to modify, and publish its attributes in one assignment unless the block raises."""
        draft = create_draft(self)
        yield draft
        self.__dict__ = draft.__dict__

    def _reset_fitted_state(self) -> None:
        """Delete the fitted attributes, unless this fit is a warm start."""
        if self._is_warm_start():
            return
        for name in list(self.__dict__):
            if name.endswith("_") and not name.startswith("_"):
                del self.__dict__[name]

    def _is_warm_start(self) -> bool:
        """Whether this fit continues an earlier one. Valid until `_fit` assigns `model_`."""
        return "model_" in self.__dict__ and bool(self._get_optional_param("warm_start", False))

    def _get_optional_param(self, name: str, default: object = None) -> Any:
        """Return a constructor parameter that only some estimators have."""
        return self.__dict__.get(name, default)

    def _check_params(self) -> None:
        check_parameters(type(self).__name__, self.get_params(deep=False), self._constraints)

    def _create_context(self) -> FitContext:
        verbose = bool(self._get_optional_param("verbose", False))
        seed = resolve_seed(self._get_optional_param("random_state", 0))  # deterministic methods have none
        return FitContext.from_current_scope(seed, self.count_threads(), verbose)

    def build_dataset(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Dataset:
        """Return the validated rows on which `fit` would train, without changing the estimator.

        Parameters
        ----------
        X, y, sample_weight, groups, time
            As in `fit`.

        Returns
        -------
        dataset : Dataset
            The rows of positive weight, with encoded targets.
        """
        draft = create_draft(self)
        draft._reset_fitted_state()
        return draft._build_dataset(X, y, sample_weight, groups, time)

    def _build_dataset(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        time: ArrayLike | None,
    ) -> Dataset:
        """Validate the parameters and the arguments of `fit`, and record the classes or the target shape."""
        self._check_params()
        check_row_alignment(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time)
        if isinstance(X, PartitionedData):
            if not self.supports_partitioned_data:
                raise ValueError(f"{type(self).__name__} needs all rows on one machine.")
            collective = X.collective
        else:
            X = as_table(X)
            collective = LocalCollective(count_rows(X))
        if not collective.n_rows:
            raise ValueError("Found 0 sample(s) in X, while a minimum of 1 is required.")

        sample_weights = check_weights(sample_weight, collective)
        target = self._encode_target(y, collective.n_rows, sample_weights)
        n_classes = 0 if target.classes is None else len(target.classes)
        # Identifies the training targets of a model without a fingerprint.
        self.target_checksum_ = compute_target_checksum(target.y, collective, n_classes)
        for name in ("held_out_outcomes_", "decision_"):  # a warm start invalidates the calibration
            self.__dict__.pop(name, None)
        # Diagnostics must split the training rows as the fit did.
        optional_arguments = {"sample_weight": sample_weight, "groups": groups, "time": time}
        self.fitted_with_ = [name for name, value in optional_arguments.items() if value is not None]
        metadata = Metadata(
            y=target.y,
            weights=target.weights,
            groups=None if groups is None else encode_groups(groups, collective),
            time=None if time is None else encode_time_ranks(time, collective),
            sample_weights=sample_weights,
        )
        return Dataset(X, metadata, collective, target.task, target.classes).drop_zero_weight_rows()

    def _encode_target(self, y: TargetLike, n_rows: int, weights: np.ndarray | None) -> EncodedTarget:
        """Encode the training targets and record their classes or shape. The task mixin implements this."""
        raise NotImplementedError

    def _encode_new_target(
        self, y: TargetLike, n_rows: int, weights: np.ndarray | None, name: str = "y_val"
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Encode validation targets and weights like those of the fit. The task mixin implements this."""
        raise NotImplementedError

    def _check_single_target(self, method_name: str) -> None:
        """Reject a model of several label columns. Only `MultiLabelMixin` can fit one."""

    # The schema and the fingerprint of the training rows

    def _encode_training_features(self, dataset: Dataset) -> Dataset[PartitionedMatrix]:
        """Encode the rows and call `_record_training_rows`. The schema is inferred unless there is one."""
        table = PartitionedData.from_argument(dataset.X, dataset.n_rows)
        is_warm_start = self._is_warm_start()
        if table.shared_schema is not None and not is_warm_start:
            self.set_schema(table.shared_schema)
        if table.shared_schema is not None or is_warm_start:
            matrix = dataset.collective.map(encode_partition, self.schema_, table.handle, type(self).__name__)
        else:
            matrix = self._adapt_schema(dataset, self._infer_schema(dataset.X))
        earlier_rows = self.__dict__.get("row_fingerprints_", [])
        dataset = self._record_training_rows(dataset, matrix, self.schema_)
        if is_warm_start:
            matrix = avoid_in_sample_scores(self.schema_, matrix, dataset, earlier_rows)
        else:
            self.schema_, matrix = fit_text_scores(self.schema_, matrix, dataset)
        return dataset.with_features(
            PartitionedMatrix(dataset.collective, matrix, self.schema_.category_counts)
        )

    def _infer_schema(self, X: TableLike) -> FeatureMatrix:
        """Set the schema from the training rows, and return their features."""
        categorical_features = self._get_optional_param("categorical_features", "auto")
        schema, matrix = Schema.infer(
            X, categorical_features, self._get_optional_param("text_features", "auto")
        )
        self.set_schema(schema)
        return matrix

    def _adapt_schema(self, dataset: Dataset, matrix: FeatureMatrix) -> FeatureMatrix:
        """Change the inferred schema for this estimator and `dataset`, and return the new features."""
        return matrix

    def set_schema(self, schema: Schema) -> None:
        """Set `schema_`, `n_features_in_` and `feature_names_in_`, for a model built without `fit`.

        Parameters
        ----------
        schema : Schema
            The encoding of the input columns.
        """
        self.schema_ = schema
        self.n_features_in_ = schema.n_columns
        if schema.column_names is not None and all(isinstance(name, str) for name in schema.column_names):
            self.feature_names_in_ = np.array(schema.column_names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _copy_input_attributes_to(self, estimator: "BaseEnsemble") -> None:
        """Give a base estimator that was trained without `fit` this estimator's schema and classes."""
        estimator.__dict__.update(
            {name: self.__dict__[name] for name in _INPUT_ATTRIBUTES if name in self.__dict__}
        )

    def _record_training_rows(self, dataset: Dataset, matrix: FeatureMatrix, schema: Schema) -> Dataset:
        """Add the rows to `row_fingerprints_`, and return them with any copies grouped.

        `matrix` is their partitioned encoding by `schema`.
        """
        # Federated parties disclose no row hashes, and targets without features do not identify rows.
        if dataset.collective.is_private or not len(schema.category_counts):
            return dataset
        matrix = remove_text_scores(dataset.collective, schema, matrix)
        feature_hashes = dataset.collective.map(compute_feature_hashes, matrix)
        latest = RowFingerprint.from_partitions(dataset.collective, feature_hashes, dataset.y)
        earlier = self.__dict__.get("row_fingerprints_", [])
        distinct = [other for other in earlier if other.unordered_digest != latest.unordered_digest]
        self.row_fingerprints_ = [*distinct, latest]
        return group_copied_rows(dataset, matrix, feature_hashes)

    def match_training_rows(self, X: TableLike, y: np.ndarray, weights: np.ndarray | None = None) -> RowMatch:
        """Compare rows with all those that the model was trained on.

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
        return match_training_rows(self, X, y, weights)

    def encode_for_fingerprint(self, X: TableLike) -> FeatureMatrix:
        """Encode rows as they were encoded for `row_fingerprints_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows to encode.

        Returns
        -------
        matrix : FeatureMatrix
            The features to hash.
        """
        matrix = self.encode_features(X)
        return remove_text_scores(LocalCollective(matrix.n_rows), self.schema_, matrix)

    # Calibration

    def calibrate(self, X: TableLike, y: TargetLike, sample_weight: ArrayLike | None = None) -> Self:
        """Base the decision threshold, intervals and prediction sets on rows that `fit` did not see.

        A model with `held_out_predictions_` is already calibrated. The predicted probabilities and values do
        not change.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Calibration rows. Training rows raise a `ValueError`.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their labels or target values.
        sample_weight : array-like of shape (n_rows,), default=None
            Row weights.

        Returns
        -------
        self : estimator
            The calibrated estimator.
        """
        self._check_single_target("calibrate")
        check_row_alignment(X=X, y=y, sample_weight=sample_weight)
        X = as_table(X)
        with self._atomic_update() as draft:
            predictions = draft._predict_values(X)
            targets, _ = draft._encode_new_target(y, len(predictions), None, "y")
            weights = check_weights(sample_weight, len(targets))
            check_unseen_rows(draft.match_training_rows(X, targets, weights), targets, "calibrate")
            draft.set_calibration_data(X, predictions, targets, weights)
        return self

    def set_calibration_data(
        self, X: TableLike, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        """Calibrate on out-of-sample predictions that the caller made, such as by cross-validation.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The predicted rows.
        predictions : ndarray of shape (n_rows, ...)
            Probabilities or values; NaN for a row without a prediction.
        y : ndarray of shape (n_rows, ...)
            Indices into `classes_`, or float64 targets.
        weights : ndarray of shape (n_rows,) or None
            Row weights.
        """
        self._set_calibration_data(X, predictions, y, weights)

    def _set_calibration_data(
        self, X: TableLike, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> None:
        """Set `held_out_outcomes_`. The task mixin implements this."""
        raise NotImplementedError

    def _calibrate_on_training_rows(
        self, X: TableLike, dataset: Dataset, sample_weight: ArrayLike | None
    ) -> None:
        """Calibrate on the out-of-fold or out-of-bag predictions of the fit, if it made any."""
        predictions = self.__dict__.get("held_out_predictions_")
        if predictions is None:
            return
        y = dataset.y
        if dataset.source_indices is not None:
            y = np.nan_to_num(dataset.expand_to_source_rows(y))
        self._set_calibration_data(X, predictions, y, check_weights(sample_weight, dataset.n_source_rows))

    def _get_calibration_data(self, purpose: str) -> CalibrationData:
        self._check_fitted()
        if "held_out_outcomes_" in self.__dict__:
            return self.held_out_outcomes_
        remedy = "call calibrate(X, y) with rows that it was not fitted on"
        if self._get_optional_param("oob_score") is not None:
            remedy = f"fit it with oob_score=True, or {remedy}"
        raise ValueError(
            f"{purpose} needs held-out predictions, and this {type(self).__name__} has none; {remedy}."
        )

    # Prediction

    def predict_values(self, X: TableLike) -> np.ndarray:
        """Predict in one layout for every task.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        values : ndarray of shape (n_rows, n_classes) or (n_rows, n_outputs)
            Class probabilities, or predicted values.
        """
        return self._predict_values(X)

    def prepare_features(self, X: TableLike) -> Any:
        """Convert rows to the input of `model_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows with the training columns.

        Returns
        -------
        features : object
            What the methods of `model_` take: a `FeatureMatrix`, unless base estimators read the table.
        """
        self._check_fitted()
        return self._prepare_features(X)

    def encode_features(self, X: TableLike) -> FeatureMatrix:
        """Encode rows by `schema_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows with the training columns.

        Returns
        -------
        matrix : FeatureMatrix
            Numeric features and category codes.
        """
        return self._encode_features(X)

    @property
    def predicts_from_matrix(self) -> bool:
        """Whether `model_` takes the result of `encode_features`, so that `predict_encoded` is available."""
        has_default_features = type(self)._prepare_features is BaseEnsemble._prepare_features
        return has_default_features and type(self)._predict_values is BaseEnsemble._predict_values

    def predict_encoded(self, matrix: FeatureMatrix) -> np.ndarray:
        """Return `predict_values` for rows that are already encoded, if `predicts_from_matrix`.

        Parameters
        ----------
        matrix : FeatureMatrix
            The rows, encoded by `schema_`.

        Returns
        -------
        values : ndarray of shape (n_rows, n_classes) or (n_rows, n_outputs)
            Class probabilities, or predicted values.
        """
        return self._predict_prepared(matrix)

    def count_threads(self, n_rows: int | None = None) -> int:
        """Resolve `n_jobs` to a number of threads.

        Parameters
        ----------
        n_rows : int, default=None
            Number of rows to predict; a small batch gets one thread. None means a fit.

        Returns
        -------
        n_threads : int
            At least 1.
        """
        if n_rows is not None and n_rows < _MIN_ROWS_FOR_THREADS:
            return 1
        return resolve_thread_count(self._get_optional_param("n_jobs", 1))

    def copy_with_model(self, model: FittedModel) -> Self:
        """Return a shallow copy that predicts with another model, such as a pruned one.

        Parameters
        ----------
        model : FittedModel
            The copy's `model_`. It must take the same features and predict the same targets.

        Returns
        -------
        estimator : estimator
            The copy, without the scores and the calibration of the original model.
        """
        estimator = create_draft(self)
        for name in list(estimator.__dict__):
            if name.startswith(_SCORE_PREFIXES) and name.endswith("_"):
                del estimator.__dict__[name]
        estimator.model_ = model
        return estimator

    def _check_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:  # scikit-learn's check takes longer than predicting a row
            check_is_fitted(self)

    def _encode_features(self, X: TableLike) -> FeatureMatrix:
        self._check_fitted()
        return self.schema_.encode(X, type(self).__name__)

    def _prepare_features(self, X: TableLike) -> Any:
        """Return the input of `model_`. Override this, and `_prepare_row`, if it is no `FeatureMatrix`."""
        return self._encode_features(X)

    def _prepare_row(self, row: Row) -> Any:
        """`_prepare_features` for one row."""
        return FeatureMatrix.from_array(self.schema_.encode_one(row)[None])

    def _count_prediction_threads(self, features: Any) -> int:
        """Return the number of threads for a result of `_prepare_features`: a matrix or a table."""
        n_rows = features.n_rows if isinstance(features, FeatureMatrix) else count_rows(features)
        return self.count_threads(n_rows)

    def _predict_values(self, X: TableLike) -> np.ndarray:
        """Return probabilities as [row, class], or values as [row, output]."""
        return self._predict_prepared(self.prepare_features(X))

    def _predict_row(self, row: Row) -> np.ndarray:
        """`_predict_values` for one row. Override this if the model has a faster path."""
        self._check_fitted()
        return self._predict_prepared(self._prepare_row(row))

    def _predict_prepared(self, features: Any) -> np.ndarray:
        return self.model_.predict_values(features, self._count_prediction_threads(features))


# At run time the task mixins have no base of ours. Type checkers must see the methods that they call.
if TYPE_CHECKING:
    MixinBase = BaseEnsemble
else:
    MixinBase = object
