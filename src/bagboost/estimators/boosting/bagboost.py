"""BagBoost: the average of gradient boosters that are trained on different folds."""

import warnings
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.utils import Tags

from bagboost.data.dataset import Dataset
from bagboost.data.repeats.counts import expand_counts
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.boosting.gradient_boosting import (
    BaseGradientBoosting,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.estimators.boosting.options import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    Auto,
    adapt_boosting_schema,
    create_boosting_options,
    open_checkpoint_file,
)
from bagboost.estimators.boosting.prediction import predict_class_code, to_decision_scores
from bagboost.exceptions import NoSignalWarning, find_stack_level
from bagboost.metrics import HeldOutScore
from bagboost.models.booster import AveragedBooster, Booster
from bagboost.models.booster_importance import compute_booster_importances
from bagboost.models.fitted_model import FittedModel
from bagboost.objectives import GradientFunction
from bagboost.parallel.fit_context import FitContext
from bagboost.training.boosting.bagboost import BagBoostTrainer
from bagboost.training.boosting.presets import AutoParams, MultiStrategy
from bagboost.training.constraints import (
    InteractionConstraints,
    MonotonicConstraints,
)
from bagboost.training.series.drift import TimeDrift, warn_time_drift
from bagboost.typing import (
    ArrayLike,
    CategoricalFeatures,
    ClassWeight,
    FilePath,
    Label,
    RandomState,
    Row,
    TableLike,
    TargetLike,
    TextFeatures,
)

_NO_SIGNAL_MESSAGE = (
    "No booster did better than a constant on its validation fold, so the model predicts the same for every "
    "row. The columns may carry no information about the target, or the rows may be too few."
)


class BaseBagBoost(BaseEnsemble):
    """Base class of `BagBoostClassifier` and `BagBoostRegressor`."""

    supports_partitioned_data = True
    _booster_class: ClassVar[type[BaseGradientBoosting]]

    n_bags: int | Auto

    model_: AveragedBooster
    estimators_: list[BaseGradientBoosting]  # their `model_` are the objects in `model_.boosters`
    rejected_: list[int]
    held_out_score_: HeldOutScore
    time_drift_: TimeDrift

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        checkpoint: FilePath | None = None,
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
            Group labels. The rows of a group stay in one fold.
        time : array-like of shape (n_rows,), default=None
            Timestamps or ranks. Boosters are validated on rows later than their training rows, and then
            refitted on folds of all rows. If a column of `X` increases with `time`, the level, trend and
            seasonality of each series are also fitted, and extrapolated to later rows.
        checkpoint : str or path, default=None
            File in which the trees are saved every 10 seconds. After an interruption, the same call resumes
            from it and gives the same model.

        Returns
        -------
        self : estimator
            The fitted estimator.
        """
        with self._begin_fit(X, y, sample_weight, groups, time) as (draft, dataset, context):
            draft._fit(dataset, context, checkpoint)
        return self

    def _fit(self, dataset: Dataset, context: FitContext, checkpoint: FilePath | None = None) -> None:
        checkpoint_file, context = open_checkpoint_file(self, checkpoint, context)
        dataset = self._encode_training_features(dataset)
        dataset = expand_counts(dataset, dataset.X.handle)
        trainer = BagBoostTrainer(
            create_boosting_options(self, dataset), context, self.n_bags, checkpoint_file
        )
        result = trainer.train(dataset)
        if result.lacks_signal:
            warnings.warn(_NO_SIGNAL_MESSAGE, NoSignalWarning, stacklevel=find_stack_level())
        if result.time_drift is not None:
            self.time_drift_ = result.time_drift
            warn_time_drift(result.time_drift)

        self.model_ = result.model
        self.estimators_ = list(
            map(self._wrap_booster, result.model.boosters, result.auto_params, result.validation_curves)
        )
        self.rejected_ = result.rejected_indices
        self.held_out_score_ = result.oof_score
        if dataset.collective.is_local:  # otherwise the predictions stay with their partitions
            predictions = self._reshape_predictions(result.oof_predictions)
            self.held_out_predictions_ = dataset.expand_to_source_rows(predictions)

    def _reshape_predictions(self, values: np.ndarray) -> np.ndarray:
        """Return `values[row, class or output]` in their public shape. `RegressionMixin` overrides this."""
        return values

    def _wrap_booster(
        self, booster: Booster, auto_params: AutoParams, validation_curve: np.ndarray
    ) -> BaseGradientBoosting:
        """Return a fitted estimator for `booster`, with the parameter values that it was trained with."""
        params = self.get_params(deep=False) | vars(auto_params)
        params["projections"] = auto_params.projections is not None
        del params["n_bags"]
        estimator = self._booster_class(**params)
        self._copy_input_attributes_to(estimator)
        estimator.model_ = booster
        estimator.held_out_curve_ = validation_curve
        return estimator

    def _adapt_schema(self, dataset: Dataset, matrix: FeatureMatrix) -> FeatureMatrix:
        return adapt_boosting_schema(self, dataset, matrix)

    def _predict_row(self, row: Row) -> np.ndarray:
        self._check_fitted()
        booster = self.model_.merged
        return booster.apply_link(booster.predict_raw_row(self.schema_.encode_one(row)))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total split gain. It favors columns with many distinct values."""
        self._check_fitted()
        return compute_booster_importances(
            self.model_.merged, self.schema_.source_columns, self.schema_.n_columns
        )

    @property
    def member_weights_(self) -> np.ndarray:
        """The weight of each accepted booster."""
        return np.ones(len(self.estimators_)) / len(self.estimators_)

    def member_predictions(self, X: TableLike) -> np.ndarray:
        """Predict with each accepted booster.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        predictions : ndarray of shape (n_estimators, n_rows, n_classes or n_outputs)
            Probabilities or values, in the order of `estimators_`.
        """
        matrix = self.encode_features(X)
        return self.model_.predict_by_estimator(matrix, self.count_threads(matrix.n_rows))

    def copy_with_model(self, model: FittedModel) -> Self:
        """Return a shallow copy that predicts with a subset of the boosters.

        Parameters
        ----------
        model : AveragedBooster
            A result of `model_.select_estimators`, or `model_` itself.

        Returns
        -------
        estimator : estimator
            The copy, with the matching `estimators_`, and without scores and calibration.
        """
        subset = super().copy_with_model(model)
        boosters = subset.model_.boosters
        subset.estimators_ = [estimator for estimator in self.estimators_ if estimator.model_ in boosters]
        return subset


class BagBoostClassifier(ClassificationMixin, BaseBagBoost):
    """Classifier that averages early-stopped gradient boosters.

    Each of `n_bags` boosters is trained without one fold, and stops early on that fold. Boosters that do no
    better than a constant are rejected, and the raw scores of the rest are averaged. If all are rejected, the
    model predicts that constant and `fit` issues a `NoSignalWarning`.

    Parameters
    ----------
    n_bags : int or "auto", default="auto"
        Number of folds, and of boosters; at least 2. "auto" is 12 up to about 60,000 rows, and falls to 6 at
        about 600,000. With `time` it is 6.
    loss : "log_loss" or callable, default="log_loss"
        Loss to minimize. A function `loss(y, raw)` receives class codes and raw scores, and returns
        `(gradient, hessian)` in the shape of `raw`. It may be called on any subset of the rows, and from
        several threads.
    n_estimators : int or None, default=None
        Maximum number of boosting rounds of each booster. None means 2,000.
    learning_rate : float or "auto", default="auto"
        Factor applied to the leaf values. "auto" depends on the booster and grows with the rows and outputs,
        up to 0.4.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of a tree. "auto" is 4 to 8, depending on the booster, or no limit if `max_leaf_nodes`
        is set.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. If set, trees grow best-first.
    min_samples_leaf : int or "auto", default="auto"
        Minimum number of sampled rows in a leaf. "auto" is 3 to 10, depending on the booster; less for tiny
        datasets.
    max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
        Number of features evaluated at each split. A float is a fraction, and None means all. "auto" depends
        on the booster.
    subsample : float or "auto", default="auto"
        Fraction of the rows on which a tree's splits are chosen. Rows with larger gradients are more likely
        to be sampled, and leaf values always use all rows. "auto" depends on the booster, and is at most
        sqrt(10,000 / n_rows).
    l1_regularization : float, default=0.0
        Amount by which a leaf's gradient sum G is shrunk towards 0.
    l2_regularization : float or "auto", default="auto"
        Added to a leaf's Hessian sum H; the leaf value is -G / (H + l2). "auto" is 0.1 to 1, depending on the
        booster; it is larger below 400 rows, and smaller for more than 4 classes.
    min_split_gain : float, default=0.0
        Minimum increase in the sum of G**2 / (H + l2) for a split.
    max_bins : int or "auto", default="auto"
        Maximum number of bins per feature, from 2 to 255. "auto" is sqrt(n_rows), from 64 to 255, and less if
        there would be more than 65,536 bins in total.
    random_thresholds : bool or "auto", default="auto"
        Whether to evaluate one random threshold per feature instead of all. "auto" depends on the booster.
    projections : bool or "auto", default="auto"
        Whether to also split on linear combinations of features. Incompatible with `monotonic_cst` and
        `interaction_cst`. "auto" depends on the booster, and is False under constraints.
    multi_strategy : {"auto", "multi_output_tree", "one_output_per_tree"}, default="auto"
        Whether a round grows one tree with a vector in each leaf, or one tree per class. "auto" is the
        former.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical, in addition to those of a text or categorical type.
    monotonic_cst : dict, Series, list or None, default=None
        Direction by column name or index, or a list with one entry per column: 1 if the probability of
        `classes_[1]` must increase with the column, -1 if it must decrease, and 0 for no constraint. Requires
        numeric columns and two classes.
    interaction_cst : list of lists, "no_interactions" or None, default=None
        Sets of columns that may appear together on a path from the root to a leaf. Unlisted columns form one
        more set.
    class_weight : dict, Series, "balanced" or None, default=None
        Weight of each class by label, multiplied by `sample_weight`. "balanced" gives all classes the same
        total weight.
    n_iter_no_change : int, default=30
        Number of rounds without a new lowest validation loss after which a booster stops.
    n_jobs : int or None, default=None
        Number of threads. None means all usable CPUs. It does not affect the model.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.
    text_features : "auto" or list of str or int, default="auto"
        Columns to treat as free text, in addition to those that are detected.

    Attributes
    ----------
    model_ : AveragedBooster
        The fitted trees.
    estimators_ : list of GradientBoostingClassifier
        The accepted boosters.
    rejected_ : list of int
        Fold indices of the rejected boosters.
    member_weights_ : ndarray of shape (n_estimators,)
        Weight of each accepted booster; all are equal.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Out-of-fold probabilities of the training rows; NaN for a row in no validation fold. Absent after a
        distributed fit.
    time_drift_ : TimeDrift
        Only after a `TimeDriftWarning`: the date `column`, and the `forward_loss` and `random_loss` of a
        short fit on the newest rows.
    held_out_score_ : HeldOutScore
        Log loss of the out-of-fold predictions, and of the best constant. Each prediction comes from one
        booster, so the average usually does better on new rows.
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the total split gain.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Available only if they are all strings.
    schema_ : Schema
        The encoding of the input columns.

    References
    ----------
    .. [1] L. Breiman, "Bagging Predictors", Machine Learning 24, 1996.
    .. [2] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals of Statistics
       29(5), 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = BagBoostClassifier(n_bags=3, random_state=0).fit(X[:, :10], y)
    >>> model.held_out_score_.value < model.held_out_score_.baseline / 3
    True
    """

    _constraints: ClassVar = CLASSIFIER_CONSTRAINTS
    _booster_class = GradientBoostingClassifier

    def __init__(
        self,
        *,
        n_bags: int | Auto = "auto",
        loss: str | GradientFunction = "log_loss",
        n_estimators: int | None = None,
        learning_rate: float | Auto = "auto",
        max_depth: int | Auto | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | Auto = "auto",
        max_features: float | Literal["auto", "sqrt", "log2"] | None = "auto",
        subsample: float | Auto = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float | Auto = "auto",
        min_split_gain: float = 0.0,
        max_bins: int | Auto = "auto",
        random_thresholds: bool | Auto = "auto",
        projections: bool | Auto = "auto",
        multi_strategy: MultiStrategy | Auto = "auto",
        categorical_features: CategoricalFeatures = "auto",
        monotonic_cst: MonotonicConstraints = None,
        interaction_cst: InteractionConstraints = None,
        class_weight: ClassWeight = None,
        n_iter_no_change: int = 30,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
        text_features: TextFeatures = "auto",
    ) -> None:
        self.n_bags = n_bags
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.subsample = subsample
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.min_split_gain = min_split_gain
        self.max_bins = max_bins
        self.random_thresholds = random_thresholds
        self.projections = projections
        self.multi_strategy = multi_strategy
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.class_weight = class_weight
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.text_features = text_features

    def predict_one(self, row: Row) -> Label:
        """Predict the class of one row, with less overhead than `predict`.

        Parameters
        ----------
        row : dict or sequence
            Values by column name, or in the order of the training columns.

        Returns
        -------
        label : object
            An entry of `classes_`.
        """
        if "decision_" in self.__dict__ or "model_" not in self.__dict__:
            return super().predict_one(row)
        return self.classes_.item(predict_class_code(self.model_.merged, self.schema_.encode_one(row)))

    def decision_function(self, X: TableLike) -> np.ndarray:
        """Compute the raw scores.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            For two classes, the log-odds of `classes_[1]`; otherwise one score per class.
        """
        matrix = self.encode_features(X)
        return to_decision_scores(self.model_.predict_raw(matrix, self.count_threads(matrix.n_rows)))


class BagBoostRegressor(RegressionMixin, BaseBagBoost):
    """Regressor that averages early-stopped gradient boosters, for one or several target columns.

    Each of `n_bags` boosters is trained without one fold, and stops early on that fold. Boosters that do no
    better than a constant are rejected, and the raw scores of the rest are averaged. If all are rejected, the
    model predicts that constant and `fit` issues a `NoSignalWarning`.

    Parameters
    ----------
    n_bags : int or "auto", default="auto"
        Number of folds, and of boosters; at least 2. "auto" is 12 up to about 60,000 rows, and falls to 6 at
        about 600,000. With `time` it is 6.
    loss : str or callable, default="squared_error"
        Loss to minimize: "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or
        "tweedie". The last three use a log link. A function `loss(y, raw)` receives the unscaled targets and
        raw scores, and returns `(gradient, hessian)` in the shape of `raw`. It may be called on any subset of
        the rows, and from several threads.
    quantile : float, list of float or None, default=None
        For `loss="quantile"`, the quantile to predict (0.5 if None), or an increasing list, which gives one
        column each; the columns never cross. For `loss="huber"`, the quantile of the absolute residuals
        beyond which the loss is linear (0.9 if None).
    tweedie_power : float, default=1.5
        Variance power of `loss="tweedie"`, from 1 (Poisson) to 2 (gamma).
    n_estimators : int or None, default=None
        Maximum number of boosting rounds of each booster. None means 2,000.
    learning_rate : float or "auto", default="auto"
        Factor applied to the leaf values. "auto" depends on the booster and grows with the rows and outputs,
        up to 0.4.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of a tree. "auto" is 4 to 8, depending on the booster, or no limit if `max_leaf_nodes`
        is set.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. If set, trees grow best-first.
    min_samples_leaf : int or "auto", default="auto"
        Minimum number of sampled rows in a leaf. "auto" is 3 to 10, depending on the booster; less for tiny
        datasets, and more for extreme quantiles.
    max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
        Number of features evaluated at each split. A float is a fraction, and None means all. "auto" depends
        on the booster.
    subsample : float or "auto", default="auto"
        Fraction of the rows on which a tree's splits are chosen. Rows with larger gradients are more likely
        to be sampled, and leaf values always use all rows. "auto" depends on the booster, and is at most
        sqrt(10,000 / n_rows).
    l1_regularization : float, default=0.0
        Amount by which a leaf's gradient sum G is shrunk towards 0.
    l2_regularization : float or "auto", default="auto"
        Added to a leaf's Hessian sum H; the leaf value is -G / (H + l2). "auto" is 0.1 to 1, depending on the
        booster; it is larger below 400 rows.
    min_split_gain : float, default=0.0
        Minimum increase in the sum of G**2 / (H + l2) for a split. Like `l1_regularization`, it applies to
        targets in units of their mean distance from their median.
    max_bins : int or "auto", default="auto"
        Maximum number of bins per feature, from 2 to 255. "auto" is sqrt(n_rows), from 64 to 255, and less if
        there would be more than 65,536 bins in total.
    random_thresholds : bool or "auto", default="auto"
        Whether to evaluate one random threshold per feature instead of all. "auto" depends on the booster.
    projections : bool or "auto", default="auto"
        Whether to also split on linear combinations of features. Incompatible with `monotonic_cst` and
        `interaction_cst`. "auto" depends on the booster, and is False under constraints.
    multi_strategy : {"auto", "multi_output_tree", "one_output_per_tree"}, default="auto"
        Whether a round grows one tree with a vector in each leaf, or one tree per output. "auto" is the
        former.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical, in addition to those of a text or categorical type.
    monotonic_cst : dict, Series, list or None, default=None
        Direction by column name or index, or a list with one entry per column: 1 if the prediction must
        increase with the column, -1 if it must decrease, and 0 for no constraint. Requires numeric columns
        and a single output.
    interaction_cst : list of lists, "no_interactions" or None, default=None
        Sets of columns that may appear together on a path from the root to a leaf. Unlisted columns form one
        more set.
    n_iter_no_change : int, default=30
        Number of rounds without a new lowest validation loss after which a booster stops.
    n_jobs : int or None, default=None
        Number of threads. None means all usable CPUs. It does not affect the model.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.
    text_features : "auto" or list of str or int, default="auto"
        Columns to treat as free text, in addition to those that are detected.

    Attributes
    ----------
    model_ : AveragedBooster
        The fitted trees.
    estimators_ : list of GradientBoostingRegressor
        The accepted boosters.
    rejected_ : list of int
        Fold indices of the rejected boosters.
    member_weights_ : ndarray of shape (n_estimators,)
        Weight of each accepted booster; all are equal.
    held_out_predictions_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Out-of-fold predictions of the training rows; NaN for a row in no validation fold. Absent after a
        distributed fit.
    time_drift_ : TimeDrift
        Only after a `TimeDriftWarning`: the date `column`, and the `forward_loss` and `random_loss` of a
        short fit on the newest rows.
    held_out_score_ : HeldOutScore
        RMSE or pinball loss of the out-of-fold predictions, and of the best constant. Each prediction comes
        from one booster, so the average usually does better on new rows.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of the total split gain.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Available only if they are all strings.
    schema_ : Schema
        The encoding of the input columns.

    References
    ----------
    .. [1] L. Breiman, "Bagging Predictors", Machine Learning 24, 1996.
    .. [2] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals of Statistics
       29(5), 2001.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=1, random_state=0)
    >>> model = BagBoostRegressor(n_bags=3, random_state=0).fit(X, y)
    >>> model.held_out_score_.value < model.held_out_score_.baseline / 2
    True
    """

    _constraints: ClassVar = REGRESSOR_CONSTRAINTS
    _booster_class = GradientBoostingRegressor

    def __init__(
        self,
        *,
        n_bags: int | Auto = "auto",
        loss: str | GradientFunction = "squared_error",
        quantile: float | Sequence[float] | None = None,
        tweedie_power: float = 1.5,
        n_estimators: int | None = None,
        learning_rate: float | Auto = "auto",
        max_depth: int | Auto | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | Auto = "auto",
        max_features: float | Literal["auto", "sqrt", "log2"] | None = "auto",
        subsample: float | Auto = "auto",
        l1_regularization: float = 0.0,
        l2_regularization: float | Auto = "auto",
        min_split_gain: float = 0.0,
        max_bins: int | Auto = "auto",
        random_thresholds: bool | Auto = "auto",
        projections: bool | Auto = "auto",
        multi_strategy: MultiStrategy | Auto = "auto",
        categorical_features: CategoricalFeatures = "auto",
        monotonic_cst: MonotonicConstraints = None,
        interaction_cst: InteractionConstraints = None,
        n_iter_no_change: int = 30,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
        text_features: TextFeatures = "auto",
    ) -> None:
        self.n_bags = n_bags
        self.loss = loss
        self.quantile = quantile
        self.tweedie_power = tweedie_power
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.subsample = subsample
        self.l1_regularization = l1_regularization
        self.l2_regularization = l2_regularization
        self.min_split_gain = min_split_gain
        self.max_bins = max_bins
        self.random_thresholds = random_thresholds
        self.projections = projections
        self.multi_strategy = multi_strategy
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.text_features = text_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
