"""Voting and averaging with fixed weights."""

from typing import ClassVar, Literal

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import NONE, make_string_options
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import (
    COMBINER_CONSTRAINTS,
    CV_CONSTRAINT,
    BaseHeterogeneousEnsemble,
    MetricLike,
)
from bagboost.estimators.combiners.named_estimators import EstimatorPairs, PerEstimatorValues
from bagboost.meta.aggregation.voting_rules import CLASSIFICATION_RULES, REGRESSION_RULES
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.combining.voting import VotingTrainer
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.metrics import ACCURACY, Metric
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, RandomState

_CONSTRAINTS = {**COMBINER_CONSTRAINTS, "cv": CV_CONSTRAINT | NONE}


class VotingClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Combine classifiers by a fixed voting rule.

    The rule learns nothing from the data, so cross-validation serves only to score the ensemble. With a
    frozen base estimator and `unseen_rows=False`, the ensemble is not scored.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an
        additive model.
    voting : {"soft", "hard", "median", "product", "min", "max"}, default="soft"
        "soft" averages the probabilities, and "hard" counts the predicted classes. The other rules apply that
        operation to each class's probabilities, and normalize the result. A tie goes to the first class.
    weights : array-like of shape (len(estimators),) or dict, default=None
        Non-negative weights, in the order of `estimators` or by name. An estimator of weight 0 is not fitted.
        None means equal weights.
    cv : int, splitter, iterable or None, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once. None skips scoring, and fits each base estimator once.
    metric : {"log_loss", "brier", "accuracy", "balanced_accuracy", "roc_auc"} or callable, default=None
        The metric of `held_out_score_` and `leaderboard_`. It is reported as a loss. A callable takes (y,
        probabilities), and `sample_weight` if there are weights, and returns a loss. None means "log_loss",
        or "accuracy" for `voting="hard"`.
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
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The normalized `weights`.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out. Defined only if the ensemble was scored.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline. Defined only if the ensemble was
        scored.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
        Defined only if the ensemble was scored.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    J. Kittler, M. Hatef, R. Duin and J. Matas, "On combining classifiers", IEEE Transactions on Pattern
    Analysis and Machine Intelligence, 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> estimators = [("baseline", DummyClassifier()), ("bayes", GaussianNB())]
    >>> model = VotingClassifier(estimators, weights=[1, 3], random_state=0).fit(X, y)
    >>> model.member_weights_.tolist()
    [0.25, 0.75]
    """

    _constraints: ClassVar = {**_CONSTRAINTS, "voting": make_string_options(*CLASSIFICATION_RULES)}

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        voting: Literal["soft", "hard", "median", "product", "min", "max"] = "soft",
        weights: PerEstimatorValues | None = None,
        cv: CrossValidation | None = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.voting = voting
        self.weights = weights
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> VotingTrainer:
        weights = self._resolve_estimators().parse_values("weights", self.weights)
        return VotingTrainer(params, context, self.voting, weights)

    def _resolve_metric(self) -> Metric:
        if self.voting == "hard" and self.metric is None:
            return ACCURACY  # vote fractions are too coarse to be scored as probabilities
        return super()._resolve_metric()


class VotingRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Combine regressors by a weighted mean, median or extreme.

    The rule learns nothing from the data, so cross-validation serves only to score the ensemble. With a
    frozen base estimator and `unseen_rows=False`, the ensemble is not scored.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an additive
        model.
    voting : {"mean", "median", "weighted_median", "min", "max"}, default="mean"
        The combination rule. Both medians use `weights`: "median" is midway between two values that split the
        weight evenly, and "weighted_median" is always one base estimator's prediction.
    weights : array-like of shape (len(estimators),) or dict, default=None
        Non-negative weights, in the order of `estimators` or by name. An estimator of weight 0 is not fitted.
        None means equal weights.
    cv : int, splitter, iterable or None, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once. None skips scoring, and fits each base estimator once.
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
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The normalized `weights`.
    held_out_predictions_ : ndarray of shape (n_rows,)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out. Defined only if the ensemble was scored.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline. Defined only if the ensemble was
        scored.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
        Defined only if the ensemble was scored.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    J. Kittler, M. Hatef, R. Duin and J. Matas, "On combining classifiers", IEEE Transactions on Pattern
    Analysis and Machine Intelligence, 1998.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> estimators = [(f"always {c}", DummyRegressor(strategy="constant", constant=c)) for c in (1, 2, 9)]
    >>> VotingRegressor(estimators, voting="median").fit([[0], [1]], [0, 1]).predict([[0]]).tolist()
    [2.0]
    """

    _constraints: ClassVar = {**_CONSTRAINTS, "voting": make_string_options(*REGRESSION_RULES)}

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        voting: Literal["mean", "median", "weighted_median", "min", "max"] = "mean",
        weights: PerEstimatorValues | None = None,
        cv: CrossValidation | None = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.voting = voting
        self.weights = weights
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> VotingTrainer:
        weights = self._resolve_estimators().parse_values("weights", self.weights)
        return VotingTrainer(params, context, self.voting, weights)
