"""The base class of random forests and extremely randomized trees."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from bagboost.data.dataset import Dataset
from bagboost.engine.model.feature_importance import compute_feature_importances
from bagboost.engine.model.tree_ensemble import TreeEnsemble
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.multi_label import split_by_target
from bagboost.estimators.base.new_categories import add_new_categories
from bagboost.estimators.base.out_of_bag import (
    check_out_of_bag,
    check_same_rows,
    delete_oob_results,
    store_oob_results,
)
from bagboost.estimators.base.param_validation import BOOLEAN
from bagboost.estimators.base.snapshots import create_draft, run_on_snapshot
from bagboost.estimators.base.warm_start import warn_no_new_trees, warn_unusable_columns
from bagboost.estimators.forest.tree_params import MaxFeatures, resolve_tree_params
from bagboost.models.fitted_model import FittedModel
from bagboost.models.forest import ForestModel
from bagboost.parallel.fit_context import FitContext
from bagboost.training.forest.histogram_tree_learner import (
    MAX_DISTRIBUTED_DEPTH,
    MAX_DISTRIBUTED_LEAVES,
    HistogramTreeLearner,
    has_bounded_size,
)
from bagboost.training.forest.trainer import ForestParams, ForestResult, ForestTrainer, OutOfBagPredictions
from bagboost.training.forest.tree_learner import TreeLearner
from bagboost.typing import ArrayLike, TableLike, TargetLike


class BaseForest(BaseEnsemble):
    """Base class of forests. A subclass sets `random_thresholds` and its parameters' defaults."""

    supports_partitioned_data = True
    _constraints: ClassVar = {"bootstrap": BOOLEAN, "oob_score": BOOLEAN}

    n_estimators: int
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: int
    max_features: MaxFeatures
    max_bins: int
    random_thresholds: bool
    bootstrap: bool | Literal["balanced"]
    subsample: float
    oob_score: bool

    model_: ForestModel
    classes_: np.ndarray | list[np.ndarray]  # of a classifier
    target_shape_: tuple[int, ...]  # of a regressor
    held_out_predictions_: np.ndarray
    oob_counts_: np.ndarray

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _build_dataset(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        time: ArrayLike | None,
    ) -> Dataset:
        earlier = create_draft(self)  # the base method replaces the attributes that identify the earlier rows
        dataset = super()._build_dataset(X, y, sample_weight, groups, time)
        if self._is_warm_start() and self.oob_score and dataset.collective.is_local:
            check_same_rows(earlier, dataset)
        return dataset

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        self._check_options(dataset)
        if self._is_warm_start():
            self.schema_, self.model_ = add_new_categories(
                self.schema_, self.model_, dataset, type(self).__name__
            )
        encoded = self._encode_training_features(dataset)
        earlier = self._prepare_warm_start(dataset) if self._is_warm_start() else None
        trainer = ForestTrainer(self._resolve_params(encoded.X.n_features), context)
        self.model_, oob = trainer.train(encoded, earlier)
        if oob is None:
            delete_oob_results(self)
        else:
            store_oob_results(self, dataset, oob.predictions, oob.counts)

    def _check_options(self, dataset: Dataset) -> None:
        """Reject combinations of parameters and arguments that are each valid."""
        if self._is_warm_start() and self.n_estimators < len(self.model_.trees):
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least the "
                f"{len(self.model_.trees)} trees already fitted."
            )
        if self.oob_score:
            check_out_of_bag(dataset, bool(self.bootstrap))
        if not self.bootstrap and self.subsample < 1:
            raise ValueError(
                f"subsample={self.subsample} needs bootstrap=True; otherwise trees use all rows."
            )
        if self.bootstrap == "balanced" and not dataset.task.has_class_codes:
            raise ValueError("bootstrap='balanced' needs one column in y; use class_weight='balanced'.")
        if dataset.collective.is_local:
            return
        if not has_bounded_size(self.max_depth, self.max_leaf_nodes):
            raise ValueError(
                f"Distributed forest training requires max_depth <= {MAX_DISTRIBUTED_DEPTH} or "
                f"max_leaf_nodes <= {MAX_DISTRIBUTED_LEAVES}; got max_depth={self.max_depth} and "
                f"max_leaf_nodes={self.max_leaf_nodes}."
            )
        if self.oob_score:
            raise ValueError("oob_score keeps a result for every row, so it needs all rows on one machine.")

    def _prepare_warm_start(self, dataset: Dataset) -> ForestResult:
        """Warn about what the warm start cannot do, and return the result of the earlier fit."""
        warn_unusable_columns(self.schema_, dataset.X)
        if self.n_estimators == len(self.model_.trees):
            warn_no_new_trees(f"it already has n_estimators={self.n_estimators} trees. Increase n_estimators")
        if not self.oob_score:
            return ForestResult(self.model_, None)
        # The stored predictions are also NaN for rows of weight 0, which may have moved since that fit.
        stored = self.held_out_predictions_.reshape(len(self.held_out_predictions_), -1)
        predictions = np.full((dataset.n_rows, stored.shape[1]), np.nan)
        predictions[self.oob_counts_ > 0] = stored[~np.isnan(stored[:, 0])]
        return ForestResult(self.model_, OutOfBagPredictions(predictions, self.oob_counts_))

    def _resolve_params(self, n_features: int) -> ForestParams:
        # Bounded trees use histograms in memory too, so that partitioning does not change the model.
        is_bounded = has_bounded_size(self.max_depth, self.max_leaf_nodes)
        return ForestParams(
            tree_params=resolve_tree_params(self, n_features),
            n_estimators=self.n_estimators,
            max_bins=self.max_bins,
            bootstrap=self.bootstrap,
            subsample=self.subsample,
            compute_oob=self.oob_score,
            learner_class=HistogramTreeLearner if is_bounded else TreeLearner,
        )

    def copy_with_model(self, model: FittedModel) -> Self:
        forest = super().copy_with_model(model)
        forest.n_estimators = len(forest.model_.trees)
        return forest

    def member_predictions(self, X: TableLike) -> np.ndarray:
        """Predict with each tree separately.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        predictions : ndarray of shape (n_estimators, n_rows, n_classes or n_outputs)
            Probabilities or values. The probabilities of several targets are side by side.
        """
        matrix = self.encode_features(X)
        return self.model_.predict_by_estimator(matrix, self.count_threads(matrix.n_rows))

    def apply(self, X: TableLike) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to pass through the trees.

        Returns
        -------
        leaves : ndarray of shape (n_rows, n_estimators)
            The index of the leaf among the nodes of its tree.
        """
        matrix = self.encode_features(X)
        return self.model_.predict_leaves(matrix, self.count_threads(matrix.n_rows))

    @available_if(is_regressor)
    @run_on_snapshot
    def predict_quantiles(self, X: TableLike, quantiles: float | Sequence[float]) -> np.ndarray:
        """Predict conditional quantiles of the target. Only regressors have this method.

        Every leaf keeps one of its training targets, drawn by weight. The quantiles are taken over the trees.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.
        quantiles : float or list of float
            Probabilities from 0 to 1.

        Returns
        -------
        values : ndarray
            The shape is that of `predict`, with a last axis of `len(quantiles)` for a list.

        References
        ----------
        Meinshausen (2006). Quantile regression forests. Journal of Machine Learning Research 7.
        """
        probabilities = np.asarray(quantiles, np.float64)
        if probabilities.ndim > 1 or not ((probabilities >= 0) & (probabilities <= 1)).all():
            raise ValueError(
                f"quantiles must be a number or a list of numbers from 0 to 1; got {quantiles!r}."
            )
        matrix = self.encode_features(X)
        n_threads = self.count_threads(matrix.n_rows)
        values = self.model_.predict_quantiles(matrix, probabilities.reshape(-1), n_threads)
        return values.reshape(matrix.n_rows, *self.target_shape_, *probabilities.shape)

    @property
    def trees_(self) -> TreeEnsemble:
        """The nodes and leaf values of `model_`."""
        self._check_fitted()
        return self.model_.trees

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total split gain in training. It favors columns with many values."""
        return compute_feature_importances(self.trees_, self.schema_.source_columns, self.schema_.n_columns)

    @property
    def member_weights_(self) -> np.ndarray:
        """The weight of each tree in a prediction, which is the same for all."""
        return np.full(len(self.trees_), 1 / len(self.trees_))

    @property
    def targets_(self) -> np.ndarray:
        """A regressor's training targets that `predict_quantiles` uses, as [sample, output]."""
        self._check_fitted()
        if self.model_.leaf_samples is None:
            raise AttributeError(f"This {type(self).__name__} stores no training targets.")
        return self.model_.leaf_samples.targets

    @property
    def oob_decision_function_(self) -> np.ndarray | list[np.ndarray]:
        """A classifier's `held_out_predictions_`, in the layout of `predict_proba`."""
        if not is_classifier(self):
            raise AttributeError("A regressor has oob_prediction_ instead of oob_decision_function_.")
        if isinstance(self.classes_, list):
            return split_by_target(self.held_out_predictions_, self.classes_)
        return self.held_out_predictions_

    @property
    def oob_prediction_(self) -> np.ndarray:
        """scikit-learn's name for a regressor's `held_out_predictions_`."""
        if not is_regressor(self):
            raise AttributeError("A classifier has oob_decision_function_ instead of oob_prediction_.")
        return self.held_out_predictions_
