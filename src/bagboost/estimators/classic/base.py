"""The base class of the estimators that fit many copies of one base learner."""

from collections.abc import Hashable
from dataclasses import replace
from operator import attrgetter
from typing import ClassVar

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from bagboost.data.containers.adapters import count_rows
from bagboost.data.dataset import Dataset
from bagboost.data.sample_weights import apply_class_weights
from bagboost.data.schema.input_signature import InputSignature
from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.out_of_bag import store_oob_results
from bagboost.estimators.base.param_validation import AUTO, PARAMETER_CONSTRAINTS, check_parameters
from bagboost.estimators.forest.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from bagboost.meta.aggregation.voting_rules import smooth_probabilities
from bagboost.meta.aggregation.weighted_ensemble import EnsembleInput
from bagboost.meta.averaging.out_of_bag import OutOfBagPredictions
from bagboost.meta.base_learners.base import BaseLearner
from bagboost.meta.base_learners.builtin_trees import BuiltinTreeLearner
from bagboost.meta.base_learners.external import ExternalLearner
from bagboost.meta.fitted_models.homogeneous import HomogeneousModel
from bagboost.training.text_features import fit_text_scores
from bagboost.typing import CategoricalFeatures, EstimatorLike, Row, TableLike

_BUILTIN_TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
_MIN_RELATIVE_WEIGHT = 1e-12  # rows of weight 0 have already been dropped, so all others must stay positive


def make_model_property(path: str, doc: str) -> property:
    """Return a read-only fitted attribute for `model_.<path>`. It follows the model when that is pruned."""
    return property(attrgetter(f"model_.{path}"), doc=doc)


class BaseHomogeneousEnsemble(BaseEnsemble):
    """Base class of the methods whose parameter `estimator` is their one base learner.

    A method's `_fit` calls `_encode_dataset` and `_make_learner`, runs its trainer, and passes the model to
    `_set_model`. It may override `_count_learner_classes`, `_get_auto_depth` and `_get_min_samples_leaf`.

    Built-in trees read rows that `schema_` has encoded. External estimators read the user's table; then
    `input_` describes its columns, and there is no `schema_`.
    """

    _constraints: ClassVar = {"max_depth": PARAMETER_CONSTRAINTS["max_depth"] | AUTO}

    estimator: EstimatorLike | None
    n_estimators: int
    max_depth: int | str | None
    categorical_features: CategoricalFeatures

    model_: HomogeneousModel
    input_: InputSignature | None = None
    fingerprint_schema_: Schema  # with `input_`; used only to recognize the training rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            input_tags = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan = input_tags.allow_nan
            tags.input_tags.sparse = input_tags.sparse
        return tags

    # The base learner

    def _count_learner_classes(self, dataset: Dataset) -> int:
        """Return the number of classes of one base estimator; 0 if base estimators are regressors."""
        return dataset.n_classes

    def _get_auto_depth(self, dataset: Dataset) -> int | None:
        """Return the default tree's depth for `max_depth="auto"`."""
        return None

    def _get_min_samples_leaf(self, dataset: Dataset) -> int:
        """Return the default tree's `min_samples_leaf`."""
        return 1

    @property
    def _uses_builtin_trees(self) -> bool:
        # A subclass may override `fit`, so it counts as an external estimator.
        return self.estimator is None or type(self.estimator) in _BUILTIN_TREES

    def _check_base_estimator(self, dataset: Dataset) -> None:
        estimator = self.estimator
        if estimator is None:
            return
        needs_classifier = self._count_learner_classes(dataset) > 0
        is_other_kind = is_regressor if needs_classifier else is_classifier
        if (
            not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params"))
            or isinstance(estimator, type)
            or (hasattr(estimator, "__sklearn_tags__") and is_other_kind(estimator))
        ):
            raise ValueError(
                f"The 'estimator' parameter of {type(self).__name__} must be a "
                f"{'classifier' if needs_classifier else 'regressor'} or None; got {estimator!r}."
            )
        if self._uses_builtin_trees:
            check_parameters(type(estimator).__name__, estimator.get_params(), {})

    def _make_learner(self, dataset: Dataset) -> BaseLearner:
        """Return the base learner for the result of `_encode_dataset`."""
        n_classes = self._count_learner_classes(dataset)
        tree = self.estimator
        if tree is None:
            tree_class = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
            max_depth = self._get_auto_depth(dataset) if isinstance(self.max_depth, str) else self.max_depth
            tree = tree_class(max_depth=max_depth, min_samples_leaf=self._get_min_samples_leaf(dataset))
        elif not self._uses_builtin_trees:
            column_names: list[Hashable] | None = vars(self).get("feature_names_in_")
            return ExternalLearner(n_classes, tree, column_names)
        feature_sources = self.schema_.source_columns if self.input_ is None else None
        return BuiltinTreeLearner(n_classes, tree.get_tree_params, tree.max_bins, feature_sources)

    # Fitting

    def _encode_dataset(self, dataset: Dataset, *, use_schema: bool | None = None) -> Dataset:
        """Validate `estimator`, record the columns and the fingerprint, and return the trainer's dataset.

        Its features are a `FeatureMatrix` if `use_schema`, which defaults to whether the base estimators are
        built-in trees, and otherwise the user's table.
        """
        self._check_base_estimator(dataset)
        dataset = self._apply_tree_class_weight(dataset)
        if use_schema is None:
            use_schema = self._uses_builtin_trees
        if not use_schema:
            return self._record_external_input(dataset)
        schema, matrix = Schema.infer(dataset.X, self._resolve_categorical_features())
        self.set_schema(schema)
        dataset = self._record_training_rows(dataset, matrix, schema)
        self.schema_, matrix = fit_text_scores(schema, matrix, dataset)
        return dataset.with_features(matrix)

    def _apply_tree_class_weight(self, dataset: Dataset) -> Dataset:
        """A built-in tree's `fit` is never called, so its `class_weight` is applied once to all rows."""
        tree = self.estimator
        if type(tree) is not DecisionTreeClassifier or tree.class_weight is None or dataset.classes is None:
            return dataset
        weights = apply_class_weights(tree.class_weight, dataset.classes, dataset.y, dataset.weights)
        if weights is not None:
            weights = np.maximum(weights, weights.max() * _MIN_RELATIVE_WEIGHT)
        return dataset.with_metadata(weights=weights)

    def _resolve_categorical_features(self) -> CategoricalFeatures:
        """Return `categorical_features`, or the built-in tree's if that is "auto"."""
        is_auto = isinstance(self.categorical_features, str) and self.categorical_features == "auto"
        if is_auto and self.estimator is not None and self._uses_builtin_trees:
            return self.estimator.categorical_features
        return self.categorical_features

    def _record_external_input(self, dataset: Dataset) -> Dataset:
        signature = InputSignature.from_table(dataset.X)
        self.input_ = signature
        if not signature.n_columns:  # a list of objects such as documents
            return dataset
        self.n_features_in_ = signature.n_columns
        if signature.column_names is not None and all(
            isinstance(name, str) for name in signature.column_names
        ):
            self.feature_names_in_ = np.array(signature.column_names, object)
        try:
            self.fingerprint_schema_, matrix = Schema.infer(dataset.X)
        except (
            TypeError,
            ValueError,
        ):  # external estimators may read cells that no schema can, such as lists
            return dataset
        return self._record_training_rows(dataset, matrix, self.fingerprint_schema_)

    def _set_model(
        self, model: HomogeneousModel, dataset: Dataset, oob_predictions: OutOfBagPredictions | None = None
    ) -> None:
        """Assign `model_` and the out-of-bag attributes.

        The default trees' leaves are mostly pure, so their mean could give the true class probability 0.
        Their probabilities are therefore smoothed.
        """
        is_smoothed = self.estimator is None and model.ensemble.rule == "soft"
        if is_smoothed:
            model = replace(model, ensemble=model.ensemble.smooth_leaf_values(dataset.n_rows))
        self.model_ = model
        if oob_predictions is not None:
            values = oob_predictions.values
            if is_smoothed and oob_predictions.rule == "soft":
                values = smooth_probabilities(values, dataset.n_rows)
            store_oob_results(self, dataset, values, oob_predictions.counts)

    # Prediction

    def encode_for_fingerprint(self, X: TableLike) -> FeatureMatrix:
        """Encode rows as they were encoded for `row_fingerprints_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows to encode.

        Returns
        -------
        matrix : FeatureMatrix
            Numeric features and category codes.
        """
        if self.input_ is None:
            return super().encode_for_fingerprint(X)
        return self.fingerprint_schema_.encode(X, type(self).__name__)

    @property
    def predicts_from_matrix(self) -> bool:
        """Whether `model_` takes the result of `encode_features`, so that `predict_encoded` is available."""
        return self.input_ is None

    def _encode_features(self, X: TableLike) -> FeatureMatrix:
        if self.input_ is None:
            return super()._encode_features(X)
        # Only the base estimators can read this table. With no features, the width of a prediction interval
        # depends on the prediction alone.
        row_offsets = np.zeros(count_rows(X) + 1, np.int64)
        return FeatureMatrix.from_csr(row_offsets, np.empty(0, np.int32), np.empty(0), 0)

    def _prepare_features(self, X: TableLike) -> EnsembleInput:
        if self.input_ is None:
            return self._encode_features(X)
        return self.input_.convert_frame_library(self.input_.align(X, type(self).__name__))

    def _prepare_row(self, row: Row) -> EnsembleInput:
        if self.input_ is None:
            return super()._prepare_row(row)
        return self._prepare_features(self.input_.make_single_row_table(row, type(self).__name__))

    def member_predictions(self, X: TableLike) -> np.ndarray:
        """Return the predictions of every base estimator, before they are weighted.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        predictions : ndarray of shape (n_members, n_rows, n_classes or n_outputs)
            Probabilities, votes or values, in the order of `member_weights_`.
        """
        features = self.prepare_features(X)
        return self.model_.predict_by_estimator(features, self._count_prediction_threads(features))

    @property
    def member_weights_(self) -> np.ndarray:
        """The weight of each base estimator."""
        return self.model_.ensemble.weights

    @property
    def trees_(self) -> TreeEnsemble:
        """The base estimators if they are built-in trees. Their leaves hold `member_predictions`."""
        if not self.model_.ensemble.has_builtin_trees:
            raise AttributeError("The members are not this library's trees; they are in estimators_.")
        return self.model_.ensemble.trees

    @property
    def estimators_(self) -> list[EstimatorLike]:
        """The base estimators unless they are built-in trees. Each was fitted on classes 0, 1, ..."""
        estimators = self.model_.ensemble.estimators
        if isinstance(estimators, TreeEnsemble):
            raise AttributeError("The members are this library's trees; they are in trees_.")
        return [fitted.estimator for fitted in estimators]
