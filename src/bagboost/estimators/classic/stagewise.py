"""Gradient boosting of any regressor, with a line search."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.task import Task
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    BOOLEAN,
    NONE,
    OPEN_FRACTION,
    check_parameters,
    make_string_options,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble, make_model_property
from bagboost.meta.boosting.stagewise import StagewiseParams, train_stagewise
from bagboost.meta.boosting.temperature_scaling import scale_margins
from bagboost.meta.fitted_models.boosted import StagewiseModel
from bagboost.objectives import Objective, get_objective, list_objective_names
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
    TableLike,
)

_CONSTRAINTS = BaseHomogeneousEnsemble._constraints | {
    "line_search": make_string_options("member", "leaf"),
    "early_stopping": BOOLEAN,
}
_DEFAULT_QUANTILE = 0.5


class StagewiseBoostingClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """Gradient boosting classifier that fits any regressor to the gradient of the log loss.

    Parameters
    ----------
    estimator : estimator, default=None
        The regressor to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=100
        Maximum number of boosting rounds. With more than two classes, a round fits one regressor per class.
    learning_rate : float, default=0.1
        Factor on the step that the line search finds.
    line_search : {"member", "leaf"}, default="member"
        Whether to search one step size for each round, or one for each leaf. "leaf" needs built-in trees.
    subsample : float, default=1.0
        Fraction of the rows, drawn without replacement, on which each round is fitted.
    early_stopping : bool, default=False
        Whether to set validation rows aside and keep the rounds up to their lowest loss.
    validation_fraction : float, default=0.15
        Fraction of the rows that `early_stopping` sets aside.
    n_iter_no_change : int, default=20
        Number of rounds without a lower validation loss after which `early_stopping` stops.
    margin_scale : float or "auto", default="auto"
        Factor on the scores, other than the initial score, before they become probabilities. "auto" selects
        the value up to 1 with the lowest out-of-fold log loss, which takes up to three more fits; it is 1
        with `early_stopping`, for fewer than 50 rows and from 5,000 rows on.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" is 3 for fewer than 2,000 rows, 4 for
        fewer than 10,000, and otherwise 6. Ignored if `estimator` is given.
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
    steps_ : ndarray of shape (n_rounds,)
        Each round's step size before `learning_rate`.
    train_loss_ : ndarray
        Training loss after each round, including the rounds that early stopping discarded.
    validation_loss_ : ndarray or None
        Validation loss after each round; None without early stopping.
    margin_scale_ : float
        The value of `margin_scale` in use.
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
    J. Friedman, "Greedy function approximation: a gradient boosting machine", 2001.

    J. Friedman, "Stochastic gradient boosting", 2002.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = StagewiseBoostingClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    model_: StagewiseModel
    train_loss_: np.ndarray
    validation_loss_: np.ndarray | None
    steps_ = make_model_property("steps", "Each round's step size before `learning_rate`.")
    margin_scale_ = make_model_property("margin_scale", "The value of `margin_scale` in use.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        learning_rate: float = 0.1,
        line_search: Literal["member", "leaf"] = "member",
        subsample: float = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.15,
        n_iter_no_change: int = 20,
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
        self.line_search = line_search
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.margin_scale = margin_scale
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _count_learner_classes(self, dataset: Dataset) -> int:
        return 0

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return _choose_depth(dataset.n_rows)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset)
        params = _make_params(self, get_objective("log_loss", dataset.task, n_classes=dataset.n_classes))
        train = partial(train_stagewise, learner=self._make_learner(dataset), params=params)
        result = train(dataset, context=context)
        # Early stopping has already limited the margins.
        margin_scale = 1.0 if self.early_stopping and self.margin_scale == "auto" else self.margin_scale
        self.model_ = scale_margins(result.model, margin_scale, train, dataset, context)
        self.train_loss_ = result.train_losses
        self.validation_loss_ = result.validation_losses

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


class StagewiseBoostingRegressor(RegressionMixin, BaseHomogeneousEnsemble):
    """Gradient boosting regressor that fits any regressor to the gradient of a loss.

    Parameters
    ----------
    estimator : estimator, default=None
        The regressor to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=100
        Maximum number of boosting rounds.
    loss : {"squared_error", "absolute_error", "huber", "quantile"}, default="squared_error"
        The loss to minimize. Huber's delta is the 90% quantile of each round's absolute residuals.
    quantile : float or None, default=None
        The quantile to predict with `loss="quantile"`; None is the median.
    learning_rate : float, default=0.1
        Factor on the step that the line search finds.
    line_search : {"member", "leaf"}, default="member"
        Whether to search one step size for each round, or one for each leaf. "leaf" needs built-in trees.
    subsample : float, default=1.0
        Fraction of the rows, drawn without replacement, on which each round is fitted.
    early_stopping : bool, default=False
        Whether to set validation rows aside and keep the rounds up to their lowest loss.
    validation_fraction : float, default=0.15
        Fraction of the rows that `early_stopping` sets aside.
    n_iter_no_change : int, default=20
        Number of rounds without a lower validation loss after which `early_stopping` stops.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" is 3 for fewer than 2,000 rows, 4 for
        fewer than 10,000, and otherwise 6. Ignored if `estimator` is given.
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
    steps_ : ndarray of shape (n_rounds,)
        Each round's step size before `learning_rate`.
    train_loss_ : ndarray
        Training loss after each round, including the rounds that early stopping discarded.
    validation_loss_ : ndarray or None
        Validation loss after each round; None without early stopping.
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
    J. Friedman, "Greedy function approximation: a gradient boosting machine", 2001.

    J. Friedman, "Stochastic gradient boosting", 2002.

    Examples
    --------
    >>> model = StagewiseBoostingRegressor(n_estimators=1, learning_rate=1, max_depth=1)
    >>> model.fit([[1], [2], [3], [4]], [1, 2, 6, 7]).predict([[0], [9]]).tolist()
    [1.5, 6.5]
    """

    _constraints: ClassVar = _CONSTRAINTS | {"quantile": OPEN_FRACTION | NONE}

    model_: StagewiseModel
    train_loss_: np.ndarray
    validation_loss_: np.ndarray | None
    steps_ = make_model_property("steps", "Each round's step size before `learning_rate`.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        learning_rate: float = 0.1,
        line_search: Literal["member", "leaf"] = "member",
        subsample: float = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.15,
        n_iter_no_change: int = 20,
        max_depth: int | Literal["auto"] | None = "auto",
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.loss = loss
        self.quantile = quantile
        self.learning_rate = learning_rate
        self.line_search = line_search
        self.subsample = subsample
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return _choose_depth(dataset.n_rows)

    def _make_objective(self) -> Objective:
        # The names are looked up now, so that objectives registered after the import are accepted.
        loss_options = make_string_options(*list_objective_names(Task.REGRESSION, line_search=True))
        check_parameters(type(self).__name__, {"loss": self.loss}, {"loss": loss_options})
        if self.loss == "quantile":
            return get_objective(self.loss, Task.REGRESSION, quantile=self.quantile or _DEFAULT_QUANTILE)
        if self.quantile is not None:
            raise ValueError(f"quantile needs loss='quantile'; got loss={self.loss!r}. Set quantile=None.")
        return get_objective(self.loss, Task.REGRESSION)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        objective = self._make_objective()
        dataset = self._encode_dataset(dataset)
        result = train_stagewise(dataset, self._make_learner(dataset), _make_params(self, objective), context)
        self.model_ = result.model
        self.train_loss_ = result.train_losses
        self.validation_loss_ = result.validation_losses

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
        stages = self.model_.iterate_staged_values(features)
        return map(self._reshape_predictions, stages)


def _choose_depth(n_rows: int) -> int:
    if n_rows < 2000:
        return 3
    return 4 if n_rows < 10_000 else 6


def _make_params(
    booster: StagewiseBoostingClassifier | StagewiseBoostingRegressor, objective: Objective
) -> StagewiseParams:
    if booster.line_search == "leaf" and not booster._uses_builtin_trees:
        raise ValueError(
            "line_search='leaf' needs estimator to be None or this library's DecisionTreeRegressor, not "
            f"{type(booster.estimator).__name__}. Set line_search='member'."
        )
    return StagewiseParams(
        objective=objective,
        n_estimators=booster.n_estimators,
        learning_rate=booster.learning_rate,
        line_search=booster.line_search,
        subsample=booster.subsample,
        early_stopping=booster.early_stopping,
        validation_fraction=booster.validation_fraction,
        n_iter_no_change=booster.n_iter_no_change,
    )
