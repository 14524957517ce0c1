"""AutoEnsemble: a weighted portfolio of different models, under an optional time limit."""

from contextlib import nullcontext
from time import perf_counter
from typing import ClassVar, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import NONE, make_integer_range, make_real_range
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import COMBINER_CONSTRAINTS, BaseHeterogeneousEnsemble, MetricLike
from bagboost.estimators.combiners.named_estimators import EstimatorPairs
from bagboost.estimators.combiners.portfolio import build_portfolio
from bagboost.meta.combining.portfolio_search import PortfolioSearch, PortfolioTrainer
from bagboost.meta.combining.runtime_estimation import PortfolioEntry
from bagboost.meta.combining.total_correction import find_inlier_rows, score_isolated_rows
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.parallel.fit_context import FitContext
from bagboost.training.series.drift import TimeDrift, warn_time_drift
from bagboost.typing import CategoricalFeatures, RandomState, TextFeatures
from bagboost.warmup import warm_up_kernels

_CUSTOM_ROW_EXPONENT = 1.2  # the assumed scaling of a user's estimator's training time with the row count
_CONSTRAINTS = {
    **COMBINER_CONSTRAINTS,
    "cv": make_integer_range(2),
    "time_limit": make_real_range(0, open_below=True) | NONE,
}


class AutoEnsembleClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Fit a portfolio of boosters, forests, neural networks and other models, and combine the best.

    The estimators are fitted in order, and weighted by 40 steps of ensemble selection. For log loss, the
    selected ones are then stacked by a logistic regression, which also calibrates them. After the time limit,
    an estimator's failure or Ctrl-C, `fit` returns the ensemble of the estimators that finished, and raises
    only if there are none.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means the default portfolio, whose size
        depends on the table's.
    time_limit : float, default=None
        Seconds for `fit`. Estimators get fewer iterations or are skipped to meet it, so the model depends on
        the machine's speed. The first estimator always finishes, if necessary on a sample of the rows, and
        one from another library is interrupted only between fits. None fits the whole portfolio, with the
        same result for any `n_jobs`.
    metric : {"log_loss", "brier", "accuracy", "balanced_accuracy", "roc_auc"} or callable, default=None
        The metric by which base estimators are selected and scored. It is reported as a loss. A callable
        takes (y, probabilities), and `sample_weight` if there are weights, and returns a loss. None means
        "log_loss".
    cv : int, default=5
        Number of folds, which respect `groups` and `time`. A base estimator that stores its own held-out
        predictions is fitted only once.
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
    text_features : "auto" or list of str or int, default="auto"
        Columns to treat as free text, in addition to those that are detected.

    Attributes
    ----------
    skipped_ : dict of str to str
        The reason why each unfinished estimator was skipped, by name.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The mean weight of each of `estimators_` in a prediction.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out.
    time_drift_ : TimeDrift
        Only after a `TimeDriftWarning`: the date `column`, and the `forward_loss` and `random_loss` of a
        short fit on the newest rows.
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
    >>> model = AutoEnsembleClassifier(estimators, random_state=0).fit(X, y)
    >>> model.leaderboard_.members[0].name
    'bayes'
    >>> model.skipped_
    {}
    """

    _constraints: ClassVar = _CONSTRAINTS

    skipped_: dict[str, str]
    time_drift_: TimeDrift

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        time_limit: float | None = None,
        metric: MetricLike = None,
        cv: int = 5,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
        text_features: TextFeatures = "auto",
    ) -> None:
        self.estimators = estimators
        self.time_limit = time_limit
        self.metric = metric
        self.cv = cv
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.text_features = text_features

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> PortfolioTrainer:
        return PortfolioTrainer(params, context, is_default_portfolio=self.estimators is None)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_portfolio(self, dataset, context)


class AutoEnsembleRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Fit a portfolio of boosters, forests, neural networks and other models, and combine the best.

    The estimators are fitted in order, and weighted by 40 steps of ensemble selection. After the time limit,
    an estimator's failure or Ctrl-C, `fit` returns the ensemble of the estimators that finished, and raises
    only if there are none.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means the default portfolio, whose size depends
        on the table's.
    time_limit : float, default=None
        Seconds for `fit`. Estimators get fewer iterations or are skipped to meet it, so the model depends on
        the machine's speed. The first estimator always finishes, if necessary on a sample of the rows, and
        one from another library is interrupted only between fits. None fits the whole portfolio, with the
        same result for any `n_jobs`.
    metric : str or callable, default=None
        A name is "rmse", "mae", "poisson_deviance", "gamma_deviance" or "tweedie_deviance".
        The metric by which base estimators are selected and scored. It is reported as a loss. A callable
        takes (y, predictions), and `sample_weight` if there are weights, and returns a loss. None means
        "rmse".
    cv : int, default=5
        Number of folds, which respect `groups` and `time`. A base estimator that stores its own held-out
        predictions is fitted only once.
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
    text_features : "auto" or list of str or int, default="auto"
        Columns to treat as free text, in addition to those that are detected.

    Attributes
    ----------
    skipped_ : dict of str to str
        The reason why each unfinished estimator was skipped, by name.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The mean weight of each of `estimators_` in a prediction.
    held_out_predictions_ : ndarray of shape (n_rows,)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out.
    time_drift_ : TimeDrift
        Only after a `TimeDriftWarning`: the date `column`, and the `forward_loss` and `random_loss` of a
        short fit on the newest rows.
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
    >>> model = AutoEnsembleRegressor(estimators, random_state=0).fit(X, y)
    >>> model.leaderboard_.members[0].name
    'ridge'
    >>> model.skipped_
    {}
    """

    _constraints: ClassVar = _CONSTRAINTS

    skipped_: dict[str, str]
    time_drift_: TimeDrift

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        time_limit: float | None = None,
        metric: MetricLike = None,
        cv: int = 5,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
        text_features: TextFeatures = "auto",
    ) -> None:
        self.estimators = estimators
        self.time_limit = time_limit
        self.metric = metric
        self.cv = cv
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.text_features = text_features

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> PortfolioTrainer:
        return PortfolioTrainer(params, context, is_default_portfolio=self.estimators is None)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_portfolio(self, dataset, context)


_AutoEnsemble: TypeAlias = AutoEnsembleClassifier | AutoEnsembleRegressor


def _fit_portfolio(ensemble: _AutoEnsemble, dataset: Dataset, context: FitContext) -> None:
    start_time = _start_timer(ensemble.time_limit)
    dataset, inputs = ensemble._encode_training_inputs(dataset)
    trainer = ensemble._create_trainer(ensemble._freeze_params(), context)
    is_inlier = find_inlier_rows(dataset, inputs) if trainer.is_default_portfolio else None
    if is_inlier is None:
        search = PortfolioSearch(trainer, dataset, inputs, start_time, ensemble.time_limit)
    else:
        rows = np.flatnonzero(is_inlier)
        search = PortfolioSearch(
            trainer, dataset.take_rows(rows), inputs.take(rows), start_time, ensemble.time_limit
        )
    entries = _list_portfolio_entries(ensemble, dataset, context)
    # BLAS rounds differently with more threads, and the default portfolio must not depend on n_jobs.
    with threadpool_limits(1, "blas") if trainer.is_default_portfolio else nullcontext():
        search.fit_entries(entries)
    result = search.combine_finished()
    if is_inlier is not None:
        result = score_isolated_rows(result, dataset, inputs, is_inlier, trainer.metric)
    ensemble._set_result(result)
    ensemble.skipped_ = search.skip_reasons
    if (time_drift := search.find_time_drift()) is not None:
        ensemble.time_drift_ = time_drift
        warn_time_drift(time_drift)


def _start_timer(time_limit: float | None) -> float:
    """Return the time from which `time_limit` is measured. It excludes a slow compilation of the kernels."""
    start_time = perf_counter()
    if time_limit is None:
        return start_time
    warm_up_kernels()
    has_compiled = perf_counter() - start_time > time_limit / 2
    return perf_counter() if has_compiled else start_time


def _list_portfolio_entries(
    ensemble: _AutoEnsemble, dataset: Dataset, context: FitContext
) -> list[PortfolioEntry]:
    if ensemble.estimators is not None:
        return [
            PortfolioEntry(candidate.name, candidate.estimator, row_exponent=_CUSTOM_ROW_EXPONENT)
            for candidate in ensemble._make_candidates(context)
        ]
    n_features = len(ensemble.schema_.category_counts)
    is_extended = ensemble.time_limit is not None
    entries = build_portfolio(
        ensemble._estimator_factory, dataset.n_rows, n_features, dataset.n_classes, is_extended
    )
    for entry in entries:
        if "n_jobs" in entry.estimator.get_params(deep=False):
            entry.estimator.set_params(n_jobs=ensemble.n_jobs)
    return entries
