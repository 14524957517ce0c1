"""Mixtures of experts."""

from typing import ClassVar, Literal, TypeAlias, cast

import numpy as np
from sklearn.base import clone

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    AUTO,
    NONE,
    PARAMETER_CONSTRAINTS,
    make_integer_range,
    make_string_options,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.combiners.base import (
    COMBINER_CONSTRAINTS,
    CV_CONSTRAINT,
    BaseHeterogeneousEnsemble,
    MetricLike,
)
from bagboost.estimators.combiners.named_estimators import EstimatorPairs
from bagboost.estimators.combiners.portfolio import make_default_estimators
from bagboost.meta.aggregation.aggregators import GatingAggregator
from bagboost.meta.combining.mixture_of_experts import EMTrainer, GatingTrainer, are_identical_experts
from bagboost.meta.combining.trainer import CombinerParams
from bagboost.meta.model_selection.cv import CrossValidation
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import CategoricalFeatures, RandomState, TableLike

_DEFAULT_N_EXPERTS = 3
_CONSTRAINTS = {
    **COMBINER_CONSTRAINTS,
    "cv": CV_CONSTRAINT | NONE,
    "training": make_string_options("auto", "em", "gate"),
    "n_experts": make_integer_range(1) | NONE,
    "n_init": make_integer_range(1),
    "max_iter": make_integer_range(1),
    "l2_regularization": PARAMETER_CONSTRAINTS["l2_regularization"] | AUTO,
}


class MixtureOfExpertsClassifier(ClassificationMixin, BaseHeterogeneousEnsemble):
    """Weight classifiers differently for each row, by a softmax gate.

    The gate is a linear function of the standardized features. It is either fitted to the out-of-fold
    likelihoods of independently trained experts, or trained jointly with the experts by expectation-
    maximization (EM).

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named classifiers of any library with scikit-learn's interface. "drop" in place of an estimator
        removes it, and `FrozenEstimator` prevents refitting it. None means linear experts if `n_experts` is
        set or `training="em"`, and otherwise BagBoost, a random forest and an additive model.
    training : {"auto", "em", "gate"}, default="auto"
        "gate" fits each expert on all rows, and then the gate. "em" trains both jointly; the experts must
        accept `sample_weight`, and should be simple. "auto" is "em" if the experts differ only in their
        seeds, and otherwise "gate".
    n_experts : int, default=None
        Number of default linear experts, which requires `estimators=None`. None means 3 for `training="em"`.
    n_init : int, default=3
        Number of random initializations of EM. The one with the highest likelihood is kept.
    max_iter : int, default=50
        Maximum number of EM iterations per initialization.
    l2_regularization : float or "auto", default="auto"
        The L2 penalty on the gate's slopes. "auto" is 0.1 under EM, and otherwise 3.
    cv : int, splitter, iterable or None, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once. None skips scoring, and is allowed only under EM.
    metric : {"log_loss", "brier", "accuracy", "balanced_accuracy", "roc_auc"} or callable, default=None
        The metric of `held_out_score_` and `leaderboard_`. It is reported as a loss. A callable takes (y,
        probabilities), and `sample_weight` if there are weights, and returns a loss. None means "log_loss".
    unseen_rows : bool, default=False
        Asserts that no `FrozenEstimator` in `estimators` was fitted on the rows passed to `fit`, so that it
        can be scored on them.
    categorical_features : "auto", list of str or int, boolean mask or None, default="auto"
        The categorical columns, for the default base estimators and the gate. "auto" infers them from the
        column types.
    n_jobs : int, default=None
        Number of concurrent fits, on threads unless `joblib.parallel_config` selects another backend. None
        and -1 mean all CPUs.
    random_state : int, RandomState or Generator, default=None
        Seeds the folds, and each base estimator whose own seed is None.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    n_iter_ : int
        Number of EM iterations of the best initialization; 1 without EM.
    log_likelihood_curve_ : ndarray
        The penalized log-likelihood per row after each of those iterations; empty without EM.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows. They know the classes as 0, 1, ...
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        Each expert's mean gate weight.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out. Undefined if `cv=None`.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline. Undefined if `cv=None`.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
        Undefined if `cv=None`.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    R. Jacobs, M. Jordan, S. Nowlan and G. Hinton, "Adaptive mixtures of local experts", Neural Computation,
    1991.

    M. Jordan and R. Jacobs, "Hierarchical mixtures of experts and the EM algorithm", Neural Computation,
    1994.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> model = MixtureOfExpertsClassifier(n_experts=2, max_iter=15, cv=None, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    n_iter_: int
    log_likelihood_curve_: np.ndarray

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        training: Literal["auto", "em", "gate"] = "auto",
        n_experts: int | None = None,
        n_init: int = 3,
        max_iter: int = 50,
        l2_regularization: float | Literal["auto"] = "auto",
        cv: CrossValidation | None = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.training = training
        self.n_experts = n_experts
        self.n_init = n_init
        self.max_iter = max_iter
        self.l2_regularization = l2_regularization
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_default_estimators(self) -> EstimatorPairs:
        return _make_default_experts(self)

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> GatingTrainer:
        return GatingTrainer(params, context, _resolve_l2_regularization(self))

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_mixture(self, dataset, context)

    def gate_weights(self, X: TableLike) -> np.ndarray:
        """Return the weight of each expert for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        weights : ndarray of shape (n_rows, n_experts)
            Each row sums to 1.
        """
        inputs = self.prepare_features(X)
        return cast(GatingAggregator, self.model_.aggregator).compute_gate_weights(inputs).T


class MixtureOfExpertsRegressor(RegressionMixin, BaseHeterogeneousEnsemble):
    """Weight regressors differently for each row, by a softmax gate.

    The gate is a linear function of the standardized features. It is either fitted to the out-of-fold
    likelihoods of independently trained experts, or trained jointly with the experts by expectation-
    maximization (EM).

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Named regressors of any library with scikit-learn's interface. "drop" in place of an estimator removes
        it, and `FrozenEstimator` prevents refitting it. None means linear experts if `n_experts` is set or
        `training="em"`, and otherwise BagBoost, a random forest and an additive model.
    training : {"auto", "em", "gate"}, default="auto"
        "gate" fits each expert on all rows, and then the gate. "em" trains both jointly; the experts must
        accept `sample_weight`, and should be simple. "auto" is "em" if the experts differ only in their
        seeds, and otherwise "gate".
    n_experts : int, default=None
        Number of default linear experts, which requires `estimators=None`. None means 3 for `training="em"`.
    n_init : int, default=3
        Number of random initializations of EM. The one with the highest likelihood is kept.
    max_iter : int, default=50
        Maximum number of EM iterations per initialization.
    l2_regularization : float or "auto", default="auto"
        The L2 penalty on the gate's slopes. "auto" is 0.1 under EM, and otherwise 3.
    cv : int, splitter, iterable or None, default=5
        Number of folds, a scikit-learn splitter, or pairs of training and validation row indices. With a
        number, the folds respect `groups` and `time`, and a base estimator that stores its own held-out
        predictions is fitted only once. None skips scoring, and is allowed only under EM.
    metric : {"rmse", "mae"} or callable, default=None
        The metric of `held_out_score_` and `leaderboard_`. It is reported as a loss. A callable takes (y,
        predictions), and `sample_weight` if there are weights, and returns a loss. None means "rmse".
    unseen_rows : bool, default=False
        Asserts that no `FrozenEstimator` in `estimators` was fitted on the rows passed to `fit`, so that it
        can be scored on them.
    categorical_features : "auto", list of str or int, boolean mask or None, default="auto"
        The categorical columns, for the default base estimators and the gate. "auto" infers them from the
        column types.
    n_jobs : int, default=None
        Number of concurrent fits, on threads unless `joblib.parallel_config` selects another backend. None
        and -1 mean all CPUs.
    random_state : int, RandomState or Generator, default=None
        Seeds the folds, and each base estimator whose own seed is None.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    n_iter_ : int
        Number of EM iterations of the best initialization; 1 without EM.
    log_likelihood_curve_ : ndarray
        The penalized log-likelihood per row after each of those iterations; empty without EM.
    estimators_ : list of estimators
        The base estimators that predictions use, fitted on all rows.
    named_estimators_ : Bunch
        `estimators_` by name.
    member_weights_ : ndarray of shape (len(estimators_),)
        Each expert's mean gate weight.
    held_out_predictions_ : ndarray of shape (n_rows,)
        Each training row's prediction by an ensemble that was fitted without it; NaN for a row that was never
        held out. Undefined if `cv=None`.
    held_out_score_ : HeldOutScore
        The loss of `held_out_predictions_`, and that of a constant baseline. Undefined if `cv=None`.
    leaderboard_ : Leaderboard
        The held-out loss, with a 95% interval, and the cost of the ensemble and of every base estimator.
        Undefined if `cv=None`.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names. Defined only if all of them are strings.

    References
    ----------
    R. Jacobs, M. Jordan, S. Nowlan and G. Hinton, "Adaptive mixtures of local experts", Neural Computation,
    1991.

    M. Jordan and R. Jacobs, "Hierarchical mixtures of experts and the EM algorithm", Neural Computation,
    1994.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.abs(X[:, 0])
    >>> model = MixtureOfExpertsRegressor(n_experts=2, cv=None, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.99
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    n_iter_: int
    log_likelihood_curve_: np.ndarray

    def __init__(
        self,
        estimators: EstimatorPairs | None = None,
        *,
        training: Literal["auto", "em", "gate"] = "auto",
        n_experts: int | None = None,
        n_init: int = 3,
        max_iter: int = 50,
        l2_regularization: float | Literal["auto"] = "auto",
        cv: CrossValidation | None = 5,
        metric: MetricLike = None,
        unseen_rows: bool = False,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.training = training
        self.n_experts = n_experts
        self.n_init = n_init
        self.max_iter = max_iter
        self.l2_regularization = l2_regularization
        self.cv = cv
        self.metric = metric
        self.unseen_rows = unseen_rows
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_default_estimators(self) -> EstimatorPairs:
        return _make_default_experts(self)

    def _create_trainer(self, params: CombinerParams, context: FitContext) -> GatingTrainer:
        return GatingTrainer(params, context, _resolve_l2_regularization(self))

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_mixture(self, dataset, context)

    def gate_weights(self, X: TableLike) -> np.ndarray:
        """Return the weight of each expert for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        weights : ndarray of shape (n_rows, n_experts)
            Each row sums to 1.
        """
        inputs = self.prepare_features(X)
        return cast(GatingAggregator, self.model_.aggregator).compute_gate_weights(inputs).T


_Mixture: TypeAlias = MixtureOfExpertsClassifier | MixtureOfExpertsRegressor


def _make_default_experts(mixture: _Mixture) -> EstimatorPairs:
    if mixture.n_experts is None and mixture.training != "em":
        return make_default_estimators(mixture._estimator_factory)
    expert = mixture._estimator_factory.create_estimator("Linear")
    return [(f"expert_{index}", expert) for index in range(mixture.n_experts or _DEFAULT_N_EXPERTS)]


def _resolve_l2_regularization(mixture: _Mixture) -> float | None:
    return None if mixture.l2_regularization == "auto" else mixture.l2_regularization


def _fit_mixture(mixture: _Mixture, dataset: Dataset, context: FitContext) -> None:
    if mixture.estimators is not None and mixture.n_experts is not None:
        raise ValueError(
            f"n_experts counts the default linear experts, so it requires estimators=None; got "
            f"n_experts={mixture.n_experts} and a list of estimators."
        )
    experts = mixture._make_candidates(context)
    # A gate alone cannot distinguish identical experts.
    uses_em = mixture.training == "em" or (mixture.training == "auto" and are_identical_experts(experts))
    if not uses_em and mixture.cv is None:
        raise ValueError("Without EM the gate is fitted on held-out predictions, so cv cannot be None.")
    dataset, inputs = mixture._encode_training_inputs(dataset)
    params = mixture._freeze_params()
    if uses_em:
        unscored_mixture = clone(mixture).set_params(cv=None, verbose=False, n_jobs=1)
        l2_regularization = _resolve_l2_regularization(mixture)
        trainer = EMTrainer(
            params, context, l2_regularization, mixture.n_init, mixture.max_iter, unscored_mixture
        )
        result = trainer.train(experts, dataset, inputs)
        mixture._set_result(result)
        mixture.n_iter_ = len(result.log_likelihood_curve)
        mixture.log_likelihood_curve_ = result.log_likelihood_curve
    else:
        mixture._set_result(mixture._create_trainer(params, context).train(experts, dataset, inputs))
        mixture.n_iter_ = 1
        mixture.log_likelihood_curve_ = np.empty(0)
