"""Selection of one estimator by cross-validation."""

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import BaseHeterogeneousEnsemble, MetricLike
from bagboost.estimators.combiners.named_estimators import EstimatorPairs
from bagboost.meta.combining.selection import BucketOfModelsTrainer
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, EstimatorLike, RandomState


class BucketOfModelsClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Select the classifier with the lowest out-of-fold loss, and refit it on all rows.

    The selected estimator's own loss in `leaderboard_` is optimistically biased. `held_out_score_` is not: it
    scores the selection on rows that did not take part in it.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an
        additive model.
    cv : int, splitter or iterable, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once.
    metric : {"log_loss", "brier", "accuracy", "balanced_accuracy", "roc_auc"} or callable, default=None
        The metric by which base estimators are selected and scored. It is reported as a loss. A callable
        takes (y, probabilities), and `sample_weight` if there are weights, and returns a loss. None means
        "log_loss".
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
    best_name_ : str
        The name of the selected estimator.
    best_estimator_ : estimator
        The selected estimator, fitted on all rows.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        Always `[1.0]`.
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
    M. Stone, "Cross-validatory choice and assessment of statistical predictions", Journal of the Royal
    Statistical Society, Series B, 1974.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> estimators = [("baseline", DummyClassifier()), ("bayes", GaussianNB())]
    >>> model = BucketOfModelsClassifier(estimators, random_state=0).fit(X, y)
    >>> model.best_name_
    'bayes'
    """

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> BucketOfModelsTrainer:
        return BucketOfModelsTrainer(params, context)

    @property
    def best_name_(self) -> str:
        """The name of the selected estimator."""
        return self.model_.estimators[0].name

    @property
    def best_estimator_(self) -> EstimatorLike:
        """The selected estimator, fitted on all rows."""
        return self.model_.estimators[0].estimator


class BucketOfModelsRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Select the regressor with the lowest out-of-fold loss, and refit it on all rows.

    The selected estimator's own loss in `leaderboard_` is optimistically biased. `held_out_score_` is not: it
    scores the selection on rows that did not take part in it.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an additive
        model.
    cv : int, splitter or iterable, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once.
    metric : {"rmse", "mae"} or callable, default=None
        The metric by which base estimators are selected and scored. It is reported as a loss. A callable
        takes (y, predictions), and `sample_weight` if there are weights, and returns a loss. None means
        "rmse".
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
    best_name_ : str
        The name of the selected estimator.
    best_estimator_ : estimator
        The selected estimator, fitted on all rows.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        Always `[1.0]`.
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
    M. Stone, "Cross-validatory choice and assessment of statistical predictions", Journal of the Royal
    Statistical Society, Series B, 1974.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> X, y = make_regression(300, 3, noise=2, random_state=0)
    >>> estimators = [("baseline", DummyRegressor()), ("ridge", Ridge())]
    >>> model = BucketOfModelsRegressor(estimators, random_state=0).fit(X, y)
    >>> model.best_name_
    'ridge'
    """

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> BucketOfModelsTrainer:
        return BucketOfModelsTrainer(params, context)

    @property
    def best_name_(self) -> str:
        """The name of the selected estimator."""
        return self.model_.estimators[0].name

    @property
    def best_estimator_(self) -> EstimatorLike:
        """The selected estimator, fitted on all rows."""
        return self.model_.estimators[0].estimator
