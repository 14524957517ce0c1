"""Ensemble selection from a library of models."""

from typing import ClassVar, Literal

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import AUTO, make_integer_range
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import COMBINER_CONSTRAINTS, BaseHeterogeneousEnsemble, MetricLike
from bagboost.estimators.combiners.named_estimators import EstimatorPairs
from bagboost.meta.combining.selection import EnsembleSelectionTrainer
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, RandomState

_CONSTRAINTS = {**COMBINER_CONSTRAINTS, "n_bags": make_integer_range(1) | AUTO}


class EnsembleSelectionClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Build a sparse weighted mean of classifiers by greedy forward selection.

    Each step adds, with replacement, the base estimator that most lowers the out-of-fold loss of the mean.
    The best prefix of the steps is kept, and only its estimators are refitted.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an
        additive model.
    n_estimators : int, default=25
        Number of selection steps.
    n_bags : int or "auto", default="auto"
        Number of selection runs to average. With more than 1, each run sees a random half of the base
        estimators, and about 5,000 rows or `1 / n_bags` of them, whichever is more. "auto" is 20 for at least
        20 base estimators, and otherwise 1.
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
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The mean weight of each of `estimators_` in a prediction.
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
    R. Caruana, A. Niculescu-Mizil, G. Crew and A. Ksikes, "Ensemble selection from libraries of models",
    ICML, 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> estimators = [("baseline", DummyClassifier()), ("bayes", GaussianNB())]
    >>> model = EnsembleSelectionClassifier(estimators, random_state=0).fit(X, y)
    >>> model.leaderboard_["bayes"].weight > 0.9
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        n_estimators: int = 25,
        n_bags: int | Literal["auto"] = "auto",
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.n_estimators = n_estimators
        self.n_bags = n_bags
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> EnsembleSelectionTrainer:
        return EnsembleSelectionTrainer(params, context, n_steps=self.n_estimators, n_bags=self.n_bags)


class EnsembleSelectionRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Build a sparse weighted mean of regressors by greedy forward selection.

    Each step adds, with replacement, the base estimator that most lowers the out-of-fold loss of the mean.
    The best prefix of the steps is kept, and only its estimators are refitted.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an additive
        model.
    n_estimators : int, default=25
        Number of selection steps.
    n_bags : int or "auto", default="auto"
        Number of selection runs to average. With more than 1, each run sees a random half of the base
        estimators, and about 5,000 rows or `1 / n_bags` of them, whichever is more. "auto" is 20 for at least
        20 base estimators, and otherwise 1.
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
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The mean weight of each of `estimators_` in a prediction.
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
    R. Caruana, A. Niculescu-Mizil, G. Crew and A. Ksikes, "Ensemble selection from libraries of models",
    ICML, 2004.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> X, y = make_regression(300, 3, noise=2, random_state=0)
    >>> estimators = [("baseline", DummyRegressor()), ("ridge", Ridge())]
    >>> model = EnsembleSelectionRegressor(estimators, random_state=0).fit(X, y)
    >>> model.leaderboard_["ridge"].weight > 0.9
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        n_estimators: int = 25,
        n_bags: int | Literal["auto"] = "auto",
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.n_estimators = n_estimators
        self.n_bags = n_bags
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> EnsembleSelectionTrainer:
        return EnsembleSelectionTrainer(params, context, n_steps=self.n_estimators, n_bags=self.n_bags)
