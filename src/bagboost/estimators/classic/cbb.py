"""Combined Bagging and Boosting (CBB)."""

import math
from typing import ClassVar, Literal

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.out_of_bag import check_out_of_bag
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    FRACTION,
    NONE,
    ParameterConstraint,
    make_integer_range,
    make_string_options,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble, make_model_property
from bagboost.meta.averaging.cbb import CBBParams, train_cbb
from bagboost.meta.boosting.reweighting import Resample
from bagboost.meta.fitted_models.cbb import CBBModel
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
)

_TRANSFORMER = ParameterConstraint(
    lambda value: hasattr(value, "transform") and not isinstance(value, type), "a transformer"
)
_CONSTRAINTS = BaseHomogeneousEnsemble._constraints | {
    "n_rounds": make_integer_range(1),
    "reducer": make_string_options("auto", "select") | _TRANSFORMER | NONE,
    "max_error": FRACTION | AUTO | NONE,
    "within_chain": make_string_options("mean", "alpha", "last"),
    "weigh_chains": BOOLEAN,
    "bootstrap": BOOLEAN,
    "resample": BOOLEAN | AUTO,
    "oob_score": BOOLEAN,
}


class CBBClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """Combined Bagging and Boosting classifier: the mean of short SAMME chains on bootstrap samples.

    The features are reduced once. Each chain is then boosted by itself, and only chains whose out-of-bag
    error passes a gate are kept. The out-of-bag score is slightly optimistic, because the reducer and the
    gate have seen those rows.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=50
        Number of chains.
    n_rounds : int, default=2
        Number of boosting rounds in each chain.
    reducer : {"auto", "select"}, transformer or None, default="auto"
        Feature reduction, fitted once on all training rows. "select" drops near-duplicate columns and those
        that are no more useful to a small forest than a shuffled copy. "auto" is "select" with built-in trees
        and None otherwise.
    max_error : float, "auto" or None, default="auto"
        A chain is admitted if its out-of-bag error rate is below this. "auto" is `1 - 1 / n_classes`; None
        admits all. If no chain is admitted, `fit` raises a ValueError.
    within_chain : {"mean", "alpha", "last"}, default="mean"
        Prediction of one chain: the mean of its rounds, their combination weighted by AdaBoost's alpha, or
        its last round.
    rule : {"soft", "hard"}, default="soft"
        Whether to average the probabilities of the chains, or their votes.
    weigh_chains : bool, default=False
        Whether to weight each chain by one minus its out-of-bag error.
    bootstrap : bool, default=True
        Whether each chain starts from a bootstrap sample, instead of all rows.
    resample : bool or "auto", default="auto"
        Whether to fit on rows drawn by their weights, instead of passing the weights. "auto" resamples if the
        `fit` of `estimator` takes no `sample_weight`.
    oob_score : bool, default=False
        Whether to predict each training row with the members that were not fitted on it. Not available with
        `time`.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" grows with the logarithm of the numbers
        of rows and classes, from 2. Ignored if `estimator` is given.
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
    selected_columns_ : ndarray or None
        Indices of the columns that the "select" reducer kept.
    reducer_ : transformer or None
        The fitted copy of `reducer`, if that is a transformer.
    chain_errors_ : ndarray of shape (n_estimators,)
        Out-of-bag error of every chain.
    admitted_ : ndarray of shape (n_estimators,)
        Whether each chain passed the error gate.
    chain_starts_ : ndarray of shape (n_admitted + 1,)
        Offsets that divide the members, which are the admitted rounds, into chains.
    chain_weights_ : ndarray of shape (n_admitted,)
        Weight of each admitted chain.
    estimator_weights_ : ndarray of shape (n_members,)
        scikit-learn's name for `member_weights_`.
    oob_score_ : float
        Out-of-bag accuracy. Available only if `oob_score=True`.
    held_out_predictions_ : ndarray of shape (n_rows, ...)
        Out-of-bag predictions; NaN for a row that was never out of bag. Available only if `oob_score=True`.
    held_out_score_ : HeldOutScore
        Their loss, beside that of a constant prediction. Available only if `oob_score=True`.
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
    Ezeora et al., 2022. The paper gives no formulas, so the details are this library's.

    Examples
    --------
    >>> from sklearn.datasets import make_hastie_10_2
    >>> X, y = make_hastie_10_2(1000, random_state=0)
    >>> int(CBBClassifier(random_state=0).fit(X, y).admitted_.sum())
    50
    """

    _constraints: ClassVar = _CONSTRAINTS | {"rule": make_string_options("soft", "hard")}

    model_: CBBModel
    admitted_: np.ndarray
    chain_errors_: np.ndarray
    chain_starts_ = make_model_property("chain_starts", "The offsets that divide the members into chains.")
    chain_weights_ = make_model_property("chain_weights", "The weight of each admitted chain.")
    reducer_ = make_model_property("reducer.transformer", "The fitted transformer, or None.")
    selected_columns_ = make_model_property("reducer.selected_columns", "The selected columns, or None.")
    estimator_weights_ = make_model_property("ensemble.weights", "scikit-learn's name for `member_weights_`.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 50,
        *,
        n_rounds: int = 2,
        reducer: EstimatorLike | Literal["auto", "select"] | None = "auto",
        max_error: float | Literal["auto"] | None = "auto",
        within_chain: Literal["mean", "alpha", "last"] = "mean",
        rule: Literal["soft", "hard"] = "soft",
        weigh_chains: bool = False,
        bootstrap: bool = True,
        resample: Resample = "auto",
        oob_score: bool = False,
        max_depth: int | Literal["auto"] | None = "auto",
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.n_rounds = n_rounds
        self.reducer = reducer
        self.max_error = max_error
        self.within_chain = within_chain
        self.rule = rule
        self.weigh_chains = weigh_chains
        self.bootstrap = bootstrap
        self.resample = resample
        self.oob_score = oob_score
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return max(2, round(math.log2(dataset.n_rows * dataset.n_classes)) - 5)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_cbb(self, dataset, context, rule=self.rule)


class CBBRegressor(RegressionMixin, BaseHomogeneousEnsemble):
    """Combined Bagging and Boosting regressor: the mean of short AdaBoost.R2 chains on bootstrap samples.

    The paper has no regression variant.

    Parameters
    ----------
    estimator : estimator, default=None
        The regressor to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=50
        Number of chains.
    n_rounds : int, default=2
        Number of boosting rounds in each chain.
    reducer : {"auto", "select"}, transformer or None, default="auto"
        Feature reduction, fitted once on all training rows. "select" drops near-duplicate columns and those
        that are no more useful to a small forest than a shuffled copy. "auto" is "select" with built-in trees
        and None otherwise.
    max_error : float, "auto" or None, default=None
        A chain is admitted if its mean out-of-bag absolute error, divided by its largest error, is below
        this. "auto" is 0.5; None admits all. If no chain is admitted, `fit` raises a ValueError.
    within_chain : {"mean", "alpha", "last"}, default="mean"
        Prediction of one chain: the mean of its rounds, their combination weighted by AdaBoost's alpha, or
        its last round.
    weigh_chains : bool, default=False
        Whether to weight each chain by one minus its out-of-bag error.
    bootstrap : bool, default=True
        Whether each chain starts from a bootstrap sample, instead of all rows.
    resample : bool or "auto", default="auto"
        Whether to fit on rows drawn by their weights, instead of passing the weights. "auto" resamples if the
        `fit` of `estimator` takes no `sample_weight`.
    oob_score : bool, default=False
        Whether to predict each training row with the members that were not fitted on it. Not available with
        `time`.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" grows with the logarithm of the number of
        rows, from 2. Ignored if `estimator` is given.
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
    selected_columns_ : ndarray or None
        Indices of the columns that the "select" reducer kept.
    reducer_ : transformer or None
        The fitted copy of `reducer`, if that is a transformer.
    chain_errors_ : ndarray of shape (n_estimators,)
        Out-of-bag error of every chain.
    admitted_ : ndarray of shape (n_estimators,)
        Whether each chain passed the error gate.
    chain_starts_ : ndarray of shape (n_admitted + 1,)
        Offsets that divide the members, which are the admitted rounds, into chains.
    chain_weights_ : ndarray of shape (n_admitted,)
        Weight of each admitted chain.
    estimator_weights_ : ndarray of shape (n_members,)
        scikit-learn's name for `member_weights_`.
    oob_score_ : float
        Out-of-bag R². Available only if `oob_score=True`.
    held_out_predictions_ : ndarray of shape (n_rows, ...)
        Out-of-bag predictions; NaN for a row that was never out of bag. Available only if `oob_score=True`.
    held_out_score_ : HeldOutScore
        Their loss, beside that of a constant prediction. Available only if `oob_score=True`.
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
    Ezeora et al., 2022. The paper gives no formulas, so the details are this library's.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, noise=1, random_state=0)
    >>> set(CBBRegressor(random_state=0).fit(X, y).selected_columns_.tolist()) >= {0, 1, 2, 3, 4}
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    model_: CBBModel
    admitted_: np.ndarray
    chain_errors_: np.ndarray
    chain_starts_ = make_model_property("chain_starts", "The offsets that divide the members into chains.")
    chain_weights_ = make_model_property("chain_weights", "The weight of each admitted chain.")
    reducer_ = make_model_property("reducer.transformer", "The fitted transformer, or None.")
    selected_columns_ = make_model_property("reducer.selected_columns", "The selected columns, or None.")
    estimator_weights_ = make_model_property("ensemble.weights", "scikit-learn's name for `member_weights_`.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 50,
        *,
        n_rounds: int = 2,
        reducer: EstimatorLike | Literal["auto", "select"] | None = "auto",
        max_error: float | Literal["auto"] | None = None,
        within_chain: Literal["mean", "alpha", "last"] = "mean",
        weigh_chains: bool = False,
        bootstrap: bool = True,
        resample: Resample = "auto",
        oob_score: bool = False,
        max_depth: int | Literal["auto"] | None = "auto",
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.n_rounds = n_rounds
        self.reducer = reducer
        self.max_error = max_error
        self.within_chain = within_chain
        self.weigh_chains = weigh_chains
        self.bootstrap = bootstrap
        self.resample = resample
        self.oob_score = oob_score
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return max(2, round(math.log2(dataset.n_rows)) - 2)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_cbb(self, dataset, context, rule="mean")


def _fit_cbb(cbb: CBBClassifier | CBBRegressor, dataset: Dataset, context: FitContext, *, rule: str) -> None:
    has_transformer = _TRANSFORMER.accepts(cbb.reducer)  # which reads the user's own table
    dataset = cbb._encode_dataset(dataset, use_schema=cbb._uses_builtin_trees and not has_transformer)
    if cbb.oob_score:
        check_out_of_bag(dataset, cbb.bootstrap)
    params = CBBParams(
        n_chains=cbb.n_estimators,
        n_rounds=cbb.n_rounds,
        reducer=cbb.reducer,
        categorical_features=cbb._resolve_categorical_features(),
        max_error=cbb.max_error,
        within_chain=cbb.within_chain,
        rule=rule,
        weigh_chains=cbb.weigh_chains,
        bootstrap=cbb.bootstrap,
        resample=cbb.resample,
        oob_score=cbb.oob_score,
    )
    result = train_cbb(dataset, cbb._make_learner(dataset), params, context)
    cbb._set_model(result.model, dataset, result.oob_predictions)
    cbb.chain_errors_ = result.chain_errors
    cbb.admitted_ = result.is_admitted
