"""Second-order gradient boosting of histogram-based trees."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.utils import Tags

from bagboost.data.alignment import check_row_alignment
from bagboost.data.dataset import Dataset, Metadata, make_local_dataset
from bagboost.data.repeats.counts import expand_counts
from bagboost.data.sample_weights import check_weights
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.estimators.base.new_categories import add_new_categories
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.base.warm_start import warn_no_new_trees, warn_unusable_columns
from bagboost.estimators.boosting.options import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    Auto,
    adapt_boosting_schema,
    create_boosting_options,
    open_checkpoint_file,
)
from bagboost.estimators.boosting.prediction import predict_class_code, to_decision_scores
from bagboost.models.booster import Booster
from bagboost.models.booster_importance import compute_booster_importances
from bagboost.objectives import GradientFunction
from bagboost.parallel.fit_context import FitContext
from bagboost.training.boosting.gradient_boosting import GradientBoostingTrainer
from bagboost.training.boosting.params import BoostingOptions
from bagboost.training.boosting.presets import MultiStrategy
from bagboost.training.constraint_checks import check_tree_constraints
from bagboost.training.constraints import (
    InteractionConstraints,
    MonotonicConstraints,
    retain_constrained_duplicates,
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


class BaseGradientBoosting(BaseEnsemble):
    """Base class of `GradientBoostingClassifier` and `GradientBoostingRegressor`."""

    supports_partitioned_data = True

    monotonic_cst: MonotonicConstraints
    interaction_cst: InteractionConstraints
    early_stopping: bool | Auto
    validation_fraction: float

    model_: Booster
    held_out_curve_: np.ndarray | None
    time_drift_: TimeDrift

    def fit(
        self,
        X: TableLike,
        y: TargetLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        X_val: TableLike | None = None,
        y_val: TargetLike | None = None,
        sample_weight_val: ArrayLike | None = None,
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
            Group labels. The rows of a group stay on one side of the validation split.
        time : array-like of shape (n_rows,), default=None
            Timestamps or ranks. Early stopping holds out the newest rows. If a column of `X` increases with
            `time`, the level, trend and seasonality of each series are also fitted, and extrapolated.
        X_val : table of shape (n_validation_rows, n_columns), default=None
            Validation rows, to use instead of a split of `X`.
        y_val : array-like, default=None
            Their labels or target values. The columns of a frame are matched to those of `y` by name.
        sample_weight_val : array-like of shape (n_validation_rows,), default=None
            Their weights.
        checkpoint : str or path, default=None
            File in which the trees are saved every 10 seconds. After an interruption, the same call resumes
            from it and gives the same model.

        Returns
        -------
        self : estimator
            The fitted estimator.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        check_row_alignment(X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val)
        validation = None if X_val is None or y_val is None else (X_val, y_val, sample_weight_val)
        with self._begin_fit(X, y, sample_weight, groups, time) as (draft, dataset, context):
            draft._fit(dataset, context, validation, checkpoint)
        return self

    def _fit(
        self,
        dataset: Dataset,
        context: FitContext,
        validation: tuple[TableLike, TargetLike, ArrayLike | None] | None = None,
        checkpoint: FilePath | None = None,
    ) -> None:
        checkpoint_file, context = open_checkpoint_file(self, checkpoint, context)
        init_model = None
        if self._is_warm_start():
            self.schema_, self.model_ = add_new_categories(
                self.schema_, self.model_, dataset, type(self).__name__
            )
            init_model = self.model_.undo_intercept_shift()
        encoded = self._encode_training_features(dataset)
        encoded = expand_counts(encoded, encoded.X.handle)
        options = create_boosting_options(self, dataset)
        validation_dataset = (
            None if validation is None else self._build_validation_dataset(*validation, dataset.classes)
        )
        if init_model is not None:
            self._check_warm_start(dataset, options)

        trainer = GradientBoostingTrainer(
            options, context, self.early_stopping, self.validation_fraction, init_model, checkpoint_file
        )
        result = trainer.train(encoded, validation_dataset)
        if init_model is not None and result.booster.n_iterations == init_model.n_iterations:
            self._warn_model_unchanged(result.max_iterations)
        else:
            self.model_ = result.booster
        self.held_out_curve_ = result.validation_curve
        if result.time_drift is not None:
            self.time_drift_ = result.time_drift
            warn_time_drift(result.time_drift)

    def _build_validation_dataset(
        self, X: TableLike, y: TargetLike, sample_weight: ArrayLike | None, classes: np.ndarray | None
    ) -> Dataset[FeatureMatrix]:
        matrix = self.encode_features(X)
        y, weights = self._encode_new_target(y, matrix.n_rows, check_weights(sample_weight, matrix.n_rows))
        return make_local_dataset(matrix, Metadata(y, weights), classes)

    def _check_warm_start(self, dataset: Dataset, options: BoostingOptions) -> None:
        """Raise ValueError if the fitted model violates a constraint, and warn about unusable columns."""
        schema = retain_constrained_duplicates(self.schema_, self.monotonic_cst, self.interaction_cst)
        for name, reason in self.schema_.set_aside.items():
            if name not in schema.set_aside:
                raise ValueError(
                    f"monotonic_cst or interaction_cst names column {name!r}, which the earlier fit dropped "
                    f"as a {reason}. Set warm_start=False."
                )
        check_tree_constraints(self.model_.trees, options.monotonic, options.interactions, self.schema_)
        warn_unusable_columns(self.schema_, dataset.X)

    def _warn_model_unchanged(self, max_iterations: int) -> None:
        if self.n_estimators_ >= max_iterations:
            warn_no_new_trees(f"it already has {self.n_estimators_} rounds. Increase n_estimators")
        else:
            warn_no_new_trees("no new round lowered the validation loss. Set early_stopping=False")

    def _adapt_schema(self, dataset: Dataset, matrix: FeatureMatrix) -> FeatureMatrix:
        return adapt_boosting_schema(self, dataset, matrix)

    def _predict_row(self, row: Row) -> np.ndarray:
        self._check_fitted()
        return self.model_.apply_link(self.model_.predict_raw_row(self.schema_.encode_one(row)))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total split gain. It favors columns with many distinct values."""
        self._check_fitted()
        return compute_booster_importances(self.model_, self.schema_.source_columns, self.schema_.n_columns)

    @property
    def n_estimators_(self) -> int:
        """The number of boosting rounds in the model."""
        return self.model_.n_iterations

    def _iterate_staged_scores(self, X: TableLike) -> Iterator[np.ndarray]:
        matrix = self.encode_features(X)
        return self.model_.iterate_staged_scores(matrix, self.count_threads(matrix.n_rows))

    def _iterate_staged_values(self, X: TableLike) -> Iterator[np.ndarray]:
        matrix = self.encode_features(X)
        return self.model_.iterate_staged_values(matrix, self.count_threads(matrix.n_rows))


class GradientBoostingClassifier(ClassificationMixin, BaseGradientBoosting):
    """Gradient boosting classifier.

    Each round fits a histogram-based tree to the gradients and Hessians of the loss. In *automatic mode*, the
    default, `n_estimators` is None and early stopping chooses the number of rounds.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        Loss to minimize. A function `loss(y, raw)` receives class codes and raw scores, and returns
        `(gradient, hessian)` in the shape of `raw`. It may be called on any subset of the rows, and from
        several threads.
    n_estimators : int or None, default=None
        Number of boosting rounds; with early stopping, their maximum. None means up to 2,000 rounds with
        early stopping, and 100 without it.
    learning_rate : float or "auto", default="auto"
        Factor applied to the leaf values. "auto" is 0.1; in automatic mode it grows with the rows and
        outputs, from 0.016.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of a tree. "auto" is 6, or no limit if `max_leaf_nodes` is set.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. If set, trees grow best-first.
    min_samples_leaf : int or "auto", default="auto"
        Minimum number of sampled rows in a leaf. "auto" is 10, or 3 in automatic mode; less for tiny
        datasets.
    max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
        Number of features evaluated at each split. A float is a fraction, and None means all. "auto" is all,
        or half in automatic mode.
    subsample : float or "auto", default="auto"
        Fraction of the rows on which a tree's splits are chosen. Rows with larger gradients are more likely
        to be sampled, and leaf values always use all rows. "auto" is at most sqrt(100,000 / n_rows); in
        automatic mode, at most 0.3 and sqrt(10,000 / n_rows).
    l1_regularization : float, default=0.0
        Amount by which a leaf's gradient sum G is shrunk towards 0.
    l2_regularization : float or "auto", default="auto"
        Added to a leaf's Hessian sum H; the leaf value is -G / (H + l2). "auto" is 1. In automatic mode it is
        larger below 400 rows, and smaller for more than 4 classes.
    min_split_gain : float, default=0.0
        Minimum increase in the sum of G**2 / (H + l2) for a split.
    max_bins : int or "auto", default="auto"
        Maximum number of bins per feature, from 2 to 255. "auto" is sqrt(n_rows), from 64 to 255, and less if
        there would be more than 65,536 bins in total.
    random_thresholds : bool or "auto", default="auto"
        Whether to evaluate one random threshold per feature instead of all. "auto" is False.
    projections : bool or "auto", default="auto"
        Whether to also split on linear combinations of features. Incompatible with `monotonic_cst` and
        `interaction_cst`. "auto" is False.
    multi_strategy : {"auto", "multi_output_tree", "one_output_per_tree"}, default="auto"
        Whether a round grows one tree with a vector in each leaf, or one tree per class. "auto" is the latter
        for up to 32 outputs, except in automatic mode.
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
    early_stopping : bool or "auto", default="auto"
        Whether to keep the round with the lowest validation loss. "auto" is True if `n_estimators` is None or
        `fit` receives `X_val`.
    validation_fraction : float, default=0.1
        Fraction of the rows that early stopping holds out if there is no `X_val`. With `time`, or below
        50,000 rows, the model is then refitted on all rows. Early stopping is skipped if fewer than 10 rows
        can be held out.
    n_iter_no_change : int, default=80
        Number of rounds without a new lowest validation loss after which training stops.
    warm_start : bool, default=False
        Whether `fit` continues the fitted model, up to `n_estimators` rounds in total. The features of the
        first fit are kept.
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
    model_ : Booster
        The fitted trees.
    n_estimators_ : int
        Number of boosting rounds in the model.
    time_drift_ : TimeDrift
        Only after a `TimeDriftWarning`: the date `column`, and the `forward_loss` and `random_loss` of a
        short fit on the newest rows.
    held_out_curve_ : ndarray or None
        Validation loss after 0, 1, ... rounds, minus its initial value. None if there were no validation
        rows.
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
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals of Statistics
       29(5), 2001.
    .. [2] T. Chen and C. Guestrin, "XGBoost: A Scalable Tree Boosting System", KDD, 2016.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = GradientBoostingClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _constraints: ClassVar = CLASSIFIER_CONSTRAINTS

    def __init__(
        self,
        *,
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
        early_stopping: bool | Auto = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 80,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
        text_features: TextFeatures = "auto",
    ) -> None:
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
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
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
        return self.classes_.item(predict_class_code(self.model_, self.schema_.encode_one(row)))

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

    def staged_decision_function(self, X: TableLike) -> Iterator[np.ndarray]:
        """Compute the raw scores after each boosting round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            For two classes, the log-odds of `classes_[1]`; otherwise one score per class.
        """
        return map(to_decision_scores, self._iterate_staged_scores(X))

    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """Predict the class probabilities after each boosting round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        probabilities : ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        return self._iterate_staged_values(X)

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """Predict the classes after each boosting round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        labels : ndarray of shape (n_rows,)
            Entries of `classes_`.
        """
        return map(self.decide_labels, self._iterate_staged_values(X))


class GradientBoostingRegressor(RegressionMixin, BaseGradientBoosting):
    """Gradient boosting regressor, for one or several target columns.

    Each round fits a histogram-based tree to the gradients and Hessians of the loss. In *automatic mode*, the
    default, `n_estimators` is None and early stopping chooses the number of rounds.

    Parameters
    ----------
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
        Number of boosting rounds; with early stopping, their maximum. None means up to 2,000 rounds with
        early stopping, and 100 without it.
    learning_rate : float or "auto", default="auto"
        Factor applied to the leaf values. "auto" is 0.1; in automatic mode it grows with the rows and
        outputs, from 0.016.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of a tree. "auto" is 6, or no limit if `max_leaf_nodes` is set.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves of a tree. If set, trees grow best-first.
    min_samples_leaf : int or "auto", default="auto"
        Minimum number of sampled rows in a leaf. "auto" is 10, or 3 in automatic mode; less for tiny
        datasets, and more for extreme quantiles.
    max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
        Number of features evaluated at each split. A float is a fraction, and None means all. "auto" is all,
        or half in automatic mode.
    subsample : float or "auto", default="auto"
        Fraction of the rows on which a tree's splits are chosen. Rows with larger gradients are more likely
        to be sampled, and leaf values always use all rows. "auto" is at most sqrt(100,000 / n_rows); in
        automatic mode, at most 0.3 and sqrt(10,000 / n_rows).
    l1_regularization : float, default=0.0
        Amount by which a leaf's gradient sum G is shrunk towards 0.
    l2_regularization : float or "auto", default="auto"
        Added to a leaf's Hessian sum H; the leaf value is -G / (H + l2). "auto" is 1. In automatic mode it is
        larger below 400 rows.
    min_split_gain : float, default=0.0
        Minimum increase in the sum of G**2 / (H + l2) for a split. Like `l1_regularization`, it applies to
        targets in units of their mean distance from their median.
    max_bins : int or "auto", default="auto"
        Maximum number of bins per feature, from 2 to 255. "auto" is sqrt(n_rows), from 64 to 255, and less if
        there would be more than 65,536 bins in total.
    random_thresholds : bool or "auto", default="auto"
        Whether to evaluate one random threshold per feature instead of all. "auto" is False.
    projections : bool or "auto", default="auto"
        Whether to also split on linear combinations of features. Incompatible with `monotonic_cst` and
        `interaction_cst`. "auto" is False.
    multi_strategy : {"auto", "multi_output_tree", "one_output_per_tree"}, default="auto"
        Whether a round grows one tree with a vector in each leaf, or one tree per output. "auto" is the
        latter for up to 32 outputs, except in automatic mode and for absolute and quantile losses.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical, in addition to those of a text or categorical type.
    monotonic_cst : dict, Series, list or None, default=None
        Direction by column name or index, or a list with one entry per column: 1 if the prediction must
        increase with the column, -1 if it must decrease, and 0 for no constraint. Requires numeric columns
        and a single output.
    interaction_cst : list of lists, "no_interactions" or None, default=None
        Sets of columns that may appear together on a path from the root to a leaf. Unlisted columns form one
        more set.
    early_stopping : bool or "auto", default="auto"
        Whether to keep the round with the lowest validation loss. "auto" is True if `n_estimators` is None or
        `fit` receives `X_val`.
    validation_fraction : float, default=0.1
        Fraction of the rows that early stopping holds out if there is no `X_val`. With `time`, or below
        50,000 rows, the model is then refitted on all rows. Early stopping is skipped if fewer than 10 rows
        can be held out.
    n_iter_no_change : int, default=80
        Number of rounds without a new lowest validation loss after which training stops.
    warm_start : bool, default=False
        Whether `fit` continues the fitted model, up to `n_estimators` rounds in total. The features of the
        first fit are kept.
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
    model_ : Booster
        The fitted trees.
    n_estimators_ : int
        Number of boosting rounds in the model.
    time_drift_ : TimeDrift
        Only after a `TimeDriftWarning`: the date `column`, and the `forward_loss` and `random_loss` of a
        short fit on the newest rows.
    held_out_curve_ : ndarray or None
        Validation loss after 0, 1, ... rounds, minus its initial value. None if there were no validation
        rows.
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
    .. [1] J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals of Statistics
       29(5), 2001.
    .. [2] T. Chen and C. Guestrin, "XGBoost: A Scalable Tree Boosting System", KDD, 2016.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, noise=1, random_state=0)
    >>> model = GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], n_estimators=20).fit(X, y)
    >>> model.predict(X).shape
    (300, 2)
    """

    _constraints: ClassVar = REGRESSOR_CONSTRAINTS

    def __init__(
        self,
        *,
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
        early_stopping: bool | Auto = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 80,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
        text_features: TextFeatures = "auto",
    ) -> None:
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
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.text_features = text_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """Predict after each boosting round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        predictions : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            In the shape of the result of `predict`.
        """
        return map(self._reshape_predictions, self._iterate_staged_values(X))
