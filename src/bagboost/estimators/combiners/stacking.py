"""Stacked generalization."""

from typing import ClassVar

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import BOOLEAN
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import COMBINER_CONSTRAINTS, BaseHeterogeneousEnsemble, MetricLike
from bagboost.estimators.combiners.named_estimators import EstimatorPairs, check_base_estimator
from bagboost.estimators.dense.linear import LinearClassifier, LinearRegressor
from bagboost.meta.aggregation.aggregators import Aggregator, StackingAggregator
from bagboost.meta.combining.stacking import StackingTrainer
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, EstimatorLike, RandomState

_CONSTRAINTS = {**COMBINER_CONSTRAINTS, "passthrough": BOOLEAN}


class StackingClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Fit a final classifier on the out-of-fold probabilities of base classifiers.

    The default final estimator is a logistic regression with one non-negative slope for each base estimator's
    log probabilities, which also calibrates them. A base estimator whose slope is 0 is dropped.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an
        additive model.
    final_estimator : estimator, default=None
        A classifier, fitted on a column per base estimator and class (only the second of two classes). None
        means the non-negative linear model or, with `passthrough`, a linear model that accepts a raw table.
    passthrough : bool, default=False
        Whether the final estimator also receives the columns of X.
    cv : int, splitter or iterable, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once.
    metric : {"log_loss", "brier", "accuracy", "balanced_accuracy", "roc_auc"} or callable, default=None
        The metric of `held_out_score_` and `leaderboard_`. It is reported as a loss. A callable takes (y,
        probabilities), and `sample_weight` if there are weights, and returns a loss. None means "log_loss".
    unseen_rows : bool, default=False
        Asserts that no `FrozenEstimator` in `estimators` was fitted on the rows passed to `fit`, so that it
        can be scored on them.
    categorical_features : "auto", list of str or int, boolean mask or None, default="auto"
        The categorical columns, for the default base estimators. "auto" infers them from the column types.
    n_jobs : int, default=None
        Number of concurrent fits, on threads unless `joblib.parallel_config` selects another backend. None
        and -1 mean all CPUs.
    random_state : int, RandomState or Generator, default=None
        Seeds the folds, and each base estimator whose own seed is None.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    final_estimator_ : estimator or LinearAggregator
        The fitted final estimator. The default one has `slopes` and `intercepts`.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The normalized slopes. Undefined with `final_estimator` or `passthrough`.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    D. Wolpert, "Stacked generalization", Neural Networks, 1992.

    L. Breiman, "Stacked regressions", Machine Learning, 1996.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> estimators = [("baseline", DummyClassifier()), ("bayes", GaussianNB())]
    >>> model = StackingClassifier(estimators, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        final_estimator: EstimatorLike | None = None,
        passthrough: bool = False,
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.passthrough = passthrough
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> StackingTrainer:
        if self.final_estimator is not None:
            check_base_estimator("final_estimator", self.final_estimator, type(self).__name__, "classifier")
        elif self.passthrough:
            return StackingTrainer(
                params, context, LinearClassifier(), passthrough=True, uses_log_probabilities=True
            )
        return StackingTrainer(params, context, self.final_estimator, bool(self.passthrough))

    @property
    def final_estimator_(self) -> EstimatorLike | Aggregator:
        """The fitted final estimator. The default one has `slopes` and `intercepts`."""
        return _get_final_estimator(self.model_.aggregator)


class StackingRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Fit a final regressor on the out-of-fold predictions of base regressors.

    The default final estimator is least squares with one non-negative slope per base estimator. A base
    estimator whose slope is 0 is dropped.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an additive
        model.
    final_estimator : estimator, default=None
        A regressor, fitted on a column per base estimator. None means the non-negative linear model or, with
        `passthrough`, a linear model that accepts a raw table.
    passthrough : bool, default=False
        Whether the final estimator also receives the columns of X.
    cv : int, splitter or iterable, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once.
    metric : {"rmse", "mae"} or callable, default=None
        The metric of `held_out_score_` and `leaderboard_`. It is reported as a loss. A callable takes (y,
        predictions), and `sample_weight` if there are weights, and returns a loss. None means "rmse".
    unseen_rows : bool, default=False
        Asserts that no `FrozenEstimator` in `estimators` was fitted on the rows passed to `fit`, so that it
        can be scored on them.
    categorical_features : "auto", list of str or int, boolean mask or None, default="auto"
        The categorical columns, for the default base estimators. "auto" infers them from the column types.
    n_jobs : int, default=None
        Number of concurrent fits, on threads unless `joblib.parallel_config` selects another backend. None
        and -1 mean all CPUs.
    random_state : int, RandomState or Generator, default=None
        Seeds the folds, and each base estimator whose own seed is None.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    final_estimator_ : estimator or LinearAggregator
        The fitted final estimator. The default one has `slopes` and `intercepts`.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The normalized slopes. Undefined with `final_estimator` or `passthrough`.
    held_out_predictions_ : ndarray of shape (n_rows,)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    D. Wolpert, "Stacked generalization", Neural Networks, 1992.

    L. Breiman, "Stacked regressions", Machine Learning, 1996.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> X, y = make_regression(300, 3, noise=2, random_state=0)
    >>> estimators = [("baseline", DummyRegressor()), ("ridge", Ridge())]
    >>> model = StackingRegressor(estimators, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        final_estimator: EstimatorLike | None = None,
        passthrough: bool = False,
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.passthrough = passthrough
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> StackingTrainer:
        if self.final_estimator is not None:
            check_base_estimator("final_estimator", self.final_estimator, type(self).__name__, "regressor")
        elif self.passthrough:
            return StackingTrainer(params, context, LinearRegressor(), passthrough=True)
        return StackingTrainer(params, context, self.final_estimator, bool(self.passthrough))

    @property
    def final_estimator_(self) -> EstimatorLike | Aggregator:
        """The fitted final estimator. The default one has `slopes` and `intercepts`."""
        return _get_final_estimator(self.model_.aggregator)


def _get_final_estimator(aggregator: Aggregator) -> EstimatorLike | Aggregator:
    return aggregator.final_estimator.estimator if isinstance(aggregator, StackingAggregator) else aggregator
