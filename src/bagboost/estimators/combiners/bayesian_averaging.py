"""Bayesian model averaging and Bayesian model combination."""

from typing import ClassVar

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import make_integer_range, make_string_options
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import COMBINER_CONSTRAINTS, BaseHeterogeneousEnsemble, MetricLike
from bagboost.estimators.combiners.named_estimators import EstimatorPairs, PerEstimatorValues
from bagboost.meta.combining.bayesian_averaging import (
    BayesianAveragingTrainer,
    Weighting,
    count_parameters,
    estimate_residual_scales,
)
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, RandomState, TableLike

_CONSTRAINTS = {
    **COMBINER_CONSTRAINTS,
    "weighting": make_string_options("likelihood", "bic", "combination"),
    "n_draws": make_integer_range(1),
}


class BayesianAveragingClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Weight classifiers by their posterior probabilities.

    A base estimator whose weight is below 1e-9 is dropped.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an
        additive model.
    weighting : {"likelihood", "bic", "combination"}, default="likelihood"
        "likelihood" multiplies `prior` by the likelihood of the held-out rows; with many rows, one estimator
        gets all the weight. "bic" multiplies it by exp(-BIC / 2), from the likelihood of the training rows.
        "combination" is the posterior mean over `n_draws` mixtures, for when no single estimator is the true
        model.
    prior : array-like of shape (len(estimators),) or dict, default=None
        Non-negative prior weights, in the order of `estimators` or by name. None means a uniform prior.
    n_parameters : array-like of shape (len(estimators),) or dict, default=None
        Each base estimator's number of parameters, for `weighting="bic"`. None counts the coefficients, and
        requires linear models.
    n_draws : int, default=1000
        Number of mixtures drawn from the Dirichlet prior, for `weighting="combination"`.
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
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The posterior weight of each of `estimators_`.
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
    J. Hoeting, D. Madigan, A. Raftery and C. Volinsky, "Bayesian model averaging: a tutorial", Statistical
    Science, 1999.

    K. Monteith, J. Carroll, K. Seppi and T. Martinez, "Turning Bayesian model averaging into Bayesian model
    combination", IJCNN, 2011.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> estimators = [("baseline", DummyClassifier()), ("bayes", GaussianNB())]
    >>> model = BayesianAveragingClassifier(estimators, random_state=0).fit(X, y)
    >>> list(model.named_estimators_)
    ['bayes']
    """

    _constraints: ClassVar = _CONSTRAINTS

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        weighting: Weighting = "likelihood",
        prior: PerEstimatorValues | None = None,
        n_parameters: PerEstimatorValues | None = None,
        n_draws: int = 1000,
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.weighting = weighting
        self.prior = prior
        self.n_parameters = n_parameters
        self.n_draws = n_draws
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> BayesianAveragingTrainer:
        return _create_bayesian_trainer(self, params, context)


class BayesianAveragingRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Weight regressors by their posterior probabilities.

    The likelihoods assume normal errors. A base estimator whose weight is below 1e-9 is dropped.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means BagBoost, a random forest and an additive
        model.
    weighting : {"likelihood", "bic", "combination"}, default="likelihood"
        "likelihood" multiplies `prior` by the likelihood of the held-out rows; with many rows, one estimator
        gets all the weight. "bic" multiplies it by exp(-BIC / 2), from the likelihood of the training rows.
        "combination" is the posterior mean over `n_draws` mixtures, for when no single estimator is the true
        model.
    prior : array-like of shape (len(estimators),) or dict, default=None
        Non-negative prior weights, in the order of `estimators` or by name. None means a uniform prior.
    n_parameters : array-like of shape (len(estimators),) or dict, default=None
        Each base estimator's number of parameters, for `weighting="bic"`. None counts the coefficients, and
        requires linear models.
    n_draws : int, default=1000
        Number of mixtures drawn from the Dirichlet prior, for `weighting="combination"`.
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
    residual_scales_ : dict of str to float
        The out-of-fold root mean squared error of each of `named_estimators_`.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        The posterior weight of each of `estimators_`.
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
    J. Hoeting, D. Madigan, A. Raftery and C. Volinsky, "Bayesian model averaging: a tutorial", Statistical
    Science, 1999.

    K. Monteith, J. Carroll, K. Seppi and T. Martinez, "Turning Bayesian model averaging into Bayesian model
    combination", IJCNN, 2011.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import Ridge
    >>> X, y = make_regression(300, 3, noise=2, random_state=0)
    >>> estimators = [("baseline", DummyRegressor()), ("ridge", Ridge())]
    >>> model = BayesianAveragingRegressor(estimators, random_state=0).fit(X, y)
    >>> round(float(model.predict_std(X)[0]))
    2
    """

    _constraints: ClassVar = _CONSTRAINTS

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        weighting: Weighting = "likelihood",
        prior: PerEstimatorValues | None = None,
        n_parameters: PerEstimatorValues | None = None,
        n_draws: int = 1000,
        cv: CrossValidation = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.weighting = weighting
        self.prior = prior
        self.n_parameters = n_parameters
        self.n_draws = n_draws
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> BayesianAveragingTrainer:
        return _create_bayesian_trainer(self, params, context)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        super()._fit(dataset, context)
        scales = estimate_residual_scales(self.held_out_estimator_predictions_, dataset)
        self.residual_scales_ = dict(zip(self.model_.names, scales.tolist(), strict=True))

    def predict_std(self, X: TableLike) -> np.ndarray:
        """Return the standard deviation of the posterior predictive distribution.

        It combines the base estimators' out-of-fold errors with the disagreement of their predictions.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        std : ndarray of shape (n_rows,)
            The standard deviations, in the units of y.
        """
        means = self.member_predictions(X)[..., 0]
        weights = self.member_weights_
        scales = np.array([self.residual_scales_[name] for name in self.model_.names])
        return np.sqrt(weights @ (np.square(scales)[:, None] + np.square(means - weights @ means)))


def _create_bayesian_trainer(
    ensemble: BayesianAveragingClassifier | BayesianAveragingRegressor,
    params: CombinerParams,
    context: FitContext,
) -> BayesianAveragingTrainer:
    estimators = ensemble._resolve_estimators()
    prior = estimators.parse_values("prior", ensemble.prior)
    parameter_counts = estimators.parse_values("n_parameters", ensemble.n_parameters)
    is_refit = "model_" in vars(ensemble)
    if is_refit and ensemble.weighting == "bic" and parameter_counts is None:
        parameter_counts = count_parameters(ensemble.model_.estimators)
    return BayesianAveragingTrainer(
        params, context, ensemble.weighting, prior, ensemble.n_draws, parameter_counts
    )
