"""AdaBoost, SAMME, RUSBoost and AdaBoost.R2."""

import math
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from bagboost.data.alignment import check_row_alignment
from bagboost.data.containers.adapters import count_rows
from bagboost.data.dataset import Dataset
from bagboost.data.sample_weights import check_weights
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    check_parameters,
    make_integer_range,
    make_string_options,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble, make_model_property
from bagboost.meta.boosting.adaboost import (
    REGRESSION_LOSSES,
    AdaBoostParams,
    replay_sample_weights,
    train_adaboost_r2,
    train_samme,
)
from bagboost.meta.boosting.reweighting import Resample, StopReason
from bagboost.meta.boosting.temperature_scaling import scale_margins
from bagboost.meta.fitted_models.boosted import AdaBoostModel, AdaBoostR2Model
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    ArrayLike,
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
    TableLike,
    TargetLike,
)

_CONSTRAINTS = BaseHomogeneousEnsemble._constraints | {"resample": BOOLEAN | AUTO}


class AdaBoostClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """AdaBoost classifier: discrete AdaBoost for two classes, and SAMME for more.

    Each base estimator is fitted with more weight on the rows that the previous one misclassified, and all
    of them cast a weighted vote.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=200
        Maximum number of boosting rounds.
    learning_rate : float, default=1.0
        Factor on the weight of every base estimator.
    resample : bool or "auto", default="auto"
        Whether to fit on rows drawn by their weights, instead of passing the weights. "auto" resamples if the
        `fit` of `estimator` takes no `sample_weight`.
    balanced : bool, default=False
        Whether to fit each round on the same number of rows from every class, which is RUSBoost.
    margin_scale : float or "auto", default="auto"
        Factor on the margins before they become probabilities. "auto" selects the value up to 1 with the
        lowest out-of-fold log loss, which takes up to three more fits; it is 1 for fewer than 50 rows and
        from 5,000 rows on. 1 gives the published formula.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" is 1 for two classes, and `2 *
        ceil(log2(n_classes)) + 1` for more. Ignored if `estimator` is given.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns that built-in trees treat as categorical, by name or index. "auto" infers them from the column
        types, or uses the setting of a built-in tree passed as `estimator`.
    class_weight : "balanced", dict or None, default=None
        Weight of each class label, multiplied into `sample_weight`. "balanced" gives every class the same
        total weight.
    n_jobs : int or None, default=None
        Number of threads; None and -1 use all CPUs. With built-in trees it never changes the result.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices, including the `random_state` of every base estimator.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.

    Attributes
    ----------
    alphas_ : ndarray of shape (n_members,)
        Each round's alpha as the algorithm's paper defines it.
    estimator_errors_ : ndarray of shape (n_members,)
        Weighted training error of each base estimator.
    estimator_weights_ : ndarray of shape (n_members,)
        scikit-learn's name for `member_weights_`.
    margin_scale_ : float
        The value of `margin_scale` in use.
    stop_reason_ : str
        Why boosting stopped: "n_estimators", "perfect_fit", "no_better_than_chance", or "weight_underflow" if
        an estimator erred only on rows whose weights had underflowed to 0.
    trees_ : TreeEnsemble
        The base estimators, if they are built-in trees.
    estimators_ : list of estimators
        The base estimators, if they are not built-in trees.
    member_weights_ : ndarray of shape (n_members,)
        Weight of each base estimator.
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names seen in `fit`. Available only if all are strings.

    References
    ----------
    Y. Freund and R. Schapire, "A decision-theoretic generalization of on-line learning and an application to
    boosting", 1997.

    J. Zhu, H. Zou, S. Rosset and T. Hastie, "Multi-class AdaBoost", 2009.

    C. Seiffert, T. Khoshgoftaar, J. Van Hulse and A. Napolitano, "RUSBoost: a hybrid approach to alleviating
    class imbalance", 2010.

    Examples
    --------
    >>> X = [[x] for x in range(10)]
    >>> y = list("+++---+++-")
    >>> AdaBoostClassifier(n_estimators=3).fit(X, y).alphas_.round(6).tolist()
    [0.423649, 0.649641, 0.752039]
    """

    _constraints: ClassVar = _CONSTRAINTS | {"balanced": BOOLEAN}

    model_: AdaBoostModel
    stop_reason_: StopReason
    estimator_weights_ = make_model_property("ensemble.weights", "scikit-learn's name for `member_weights_`.")
    estimator_errors_ = make_model_property("errors", "The weighted training error of each base estimator.")
    margin_scale_ = make_model_property("margin_scale", "The value of `margin_scale` in use.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 200,
        *,
        learning_rate: float = 1.0,
        resample: Resample = "auto",
        balanced: bool = False,
        margin_scale: float | Literal["auto"] = "auto",
        max_depth: int | Literal["auto"] | None = "auto",
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.resample = resample
        self.balanced = balanced
        self.margin_scale = margin_scale
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return 1 if dataset.n_classes <= 2 else 2 * math.ceil(math.log2(dataset.n_classes)) + 1

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset)
        params = AdaBoostParams(self.n_estimators, self.learning_rate, self.resample, balanced=self.balanced)
        train = partial(train_samme, learner=self._make_learner(dataset), params=params)
        result = train(dataset, context=context)
        self.model_ = scale_margins(result.model, self.margin_scale, train, dataset, context)
        self.stop_reason_ = result.stop_reason

    @property
    def alphas_(self) -> np.ndarray:
        """Each round's alpha as its paper defines it. With two classes that is half of `member_weights_`."""
        ensemble = self.model_.ensemble
        return ensemble.weights / (2 if ensemble.n_outputs == 2 else 1)

    def decision_function(self, X: TableLike) -> np.ndarray:
        """Return the weighted votes, without `margin_scale_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        scores : ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the sum of alpha times each vote of -1 or 1. With more, each class's sum of
            alphas.
        """
        features = self.prepare_features(X)
        votes = self.model_.ensemble.sum_predictions(features, self._count_prediction_threads(features))
        return (votes[:, 1] - votes[:, 0]) / 2 if votes.shape[1] == 2 else votes

    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """Yield the class probabilities after each round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        probabilities : ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        features = self.prepare_features(X)
        return self.model_.iterate_staged_values(features)

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """Yield the predicted classes after each round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        labels : ndarray of shape (n_rows,)
            The class labels.
        """
        return map(self.decide_labels, self.staged_predict_proba(X))

    def row_weights(
        self, X: TableLike, y: TargetLike, after: int | None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Recompute the weights that boosting gave to the training rows.

        The result is approximate if the table has a categorical column of more than 32 categories, because
        training encodes such a column out of fold.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,)
            Their targets.
        after : int, default=None
            Number of finished rounds; None for all.
        sample_weight : array-like of shape (n_rows,), default=None
            The weights that were passed to `fit`.

        Returns
        -------
        weights : ndarray of shape (n_rows,)
            The weights, which sum to 1.
        """
        return _compute_row_weights(self, X, y, after, sample_weight)


class AdaBoostRegressor(RegressionMixin, BaseHomogeneousEnsemble):
    """AdaBoost.R2 regressor: the weighted median of estimators that are fitted on reweighted rows.

    Parameters
    ----------
    estimator : estimator, default=None
        The regressor to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=100
        Maximum number of boosting rounds.
    learning_rate : float, default=1.0
        Factor on the weight of every base estimator.
    loss : {"linear", "square", "exponential"}, default="linear"
        A row's loss as a function of its absolute error divided by the largest one.
    resample : bool or "auto", default=True
        Whether to fit on rows drawn by their weights, instead of passing the weights. "auto" resamples if the
        `fit` of `estimator` takes no `sample_weight`.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" is None. Ignored if `estimator` is given.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns that built-in trees treat as categorical, by name or index. "auto" infers them from the column
        types, or uses the setting of a built-in tree passed as `estimator`.
    n_jobs : int or None, default=None
        Number of threads; None and -1 use all CPUs. With built-in trees it never changes the result.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random choices, including the `random_state` of every base estimator.
    verbose : bool, default=False
        Whether to draw a progress bar on standard error.

    Attributes
    ----------
    alphas_ : ndarray of shape (n_members,)
        Each round's alpha as the algorithm's paper defines it.
    estimator_errors_ : ndarray of shape (n_members,)
        Weighted training error of each base estimator.
    estimator_weights_ : ndarray of shape (n_members,)
        scikit-learn's name for `member_weights_`.
    stop_reason_ : str
        Why boosting stopped: "n_estimators", "perfect_fit", "no_better_than_chance", or "weight_underflow" if
        an estimator erred only on rows whose weights had underflowed to 0.
    trees_ : TreeEnsemble
        The base estimators, if they are built-in trees.
    estimators_ : list of estimators
        The base estimators, if they are not built-in trees.
    member_weights_ : ndarray of shape (n_members,)
        Weight of each base estimator.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names seen in `fit`. Available only if all are strings.

    References
    ----------
    H. Drucker, "Improving regressors using boosting techniques", 1997.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(500, noise=1, random_state=0)
    >>> AdaBoostRegressor(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.7
    True
    """

    _constraints: ClassVar = _CONSTRAINTS | {"loss": make_string_options(*REGRESSION_LOSSES)}

    model_: AdaBoostR2Model
    stop_reason_: StopReason
    alphas_ = make_model_property("ensemble.weights", "Each round's alpha, which equals `member_weights_`.")
    estimator_weights_ = make_model_property("ensemble.weights", "scikit-learn's name for `member_weights_`.")
    estimator_errors_ = make_model_property("errors", "The weighted training error of each base estimator.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        learning_rate: float = 1.0,
        loss: Literal["linear", "square", "exponential"] = "linear",
        resample: Resample = True,
        max_depth: int | Literal["auto"] | None = "auto",
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.resample = resample
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset)
        params = AdaBoostParams(self.n_estimators, self.learning_rate, self.resample, loss=self.loss)
        result = train_adaboost_r2(dataset, self._make_learner(dataset), params, context)
        self.model_ = result.model
        self.stop_reason_ = result.stop_reason

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """Yield the predicted values after each round.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Yields
        ------
        values : ndarray of shape (n_rows,)
            The predictions.
        """
        features = self.prepare_features(X)
        stages = self.model_.iterate_staged_values(features, self._count_prediction_threads(features))
        return map(self._reshape_predictions, stages)

    def row_weights(
        self, X: TableLike, y: TargetLike, after: int | None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Recompute the weights that boosting gave to the training rows.

        The result is approximate if the table has a categorical column of more than 32 categories, because
        training encodes such a column out of fold.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,)
            Their targets.
        after : int, default=None
            Number of finished rounds; None for all.
        sample_weight : array-like of shape (n_rows,), default=None
            The weights that were passed to `fit`.

        Returns
        -------
        weights : ndarray of shape (n_rows,)
            The weights, which sum to 1.
        """
        return _compute_row_weights(self, X, y, after, sample_weight, self.loss)


def _compute_row_weights(
    adaboost: AdaBoostClassifier | AdaBoostRegressor,
    X: TableLike,
    y: TargetLike,
    after: int | None,
    sample_weight: ArrayLike | None,
    loss: str = "linear",
) -> np.ndarray:
    """The weights are recomputed rather than stored, so that a model holds nothing about its rows."""
    check_row_alignment(X=X, y=y, sample_weight=sample_weight)
    features = adaboost.prepare_features(X)
    ensemble = adaboost.model_.ensemble
    n_iterations = len(ensemble) if after is None else after
    check_parameters("row_weights", {"after": n_iterations}, {"after": make_integer_range(0, len(ensemble))})
    n_rows = count_rows(X)
    targets, weights = adaboost._encode_new_target(y, n_rows, check_weights(sample_weight, n_rows), "y")
    return replay_sample_weights(ensemble, features, targets, weights, n_iterations, loss)
