"""Bagging, pasting, random subspaces and random patches."""

from typing import ClassVar, Literal

from sklearn.utils import Tags

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.out_of_bag import check_out_of_bag
from bagboost.estimators.base.param_validation import (
    BOOLEAN,
    make_string_options,
    resolve_max_features,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble, make_model_property
from bagboost.meta.aggregation.voting_rules import CLASSIFICATION_RULES, REGRESSION_RULES
from bagboost.meta.averaging.bagging import BaggingParams, train_bagging
from bagboost.meta.fitted_models.homogeneous import AveragedModel
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
)

_CONSTRAINTS = BaseHomogeneousEnsemble._constraints | {"bootstrap": BOOLEAN, "oob_score": BOOLEAN}


class BaggingClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """Bagging classifier: copies of any classifier, each fitted on a sample of the rows and columns.

    The probabilities of the default trees are smoothed under `rule="soft"`, so that no class gets 0.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=100
        Number of base estimators.
    subsample : float, default=1.0
        Number of rows drawn for each base estimator, as a fraction of all rows. With `groups`, complete
        groups are drawn.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Number of columns for each base estimator. A float is a fraction of all columns; None means all.
    bootstrap : bool, default=True
        Whether to draw with replacement, in proportion to `sample_weight`. False with `subsample` below 1 is
        pasting.
    balanced : bool, default=False
        Whether to draw as many rows from each class as the smallest class has. The probabilities then
        overstate rare classes.
    rule : {"soft", "hard", "median", "product", "min", "max"}, default="soft"
        How to combine the base estimators: the mean of their probabilities ("soft"), their votes ("hard"), or
        the named statistic of their probabilities.
    oob_score : bool, default=False
        Whether to predict each training row with the members that were not fitted on it. Not available with
        `time`.
    max_depth : int or None, default=None
        Maximum depth of the default tree; None for no limit. Ignored if `estimator` is given.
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
    member_columns_ : ndarray of shape (n_members, n_selected_columns) or None
        Indices of each base estimator's columns; None if all have all columns.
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
    L. Breiman, "Bagging predictors", 1996.

    T. K. Ho, "The random subspace method for constructing decision forests", 1998.

    G. Louppe and P. Geurts, "Ensembles on random patches", 2012.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> BaggingClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.9
    True
    """

    _constraints: ClassVar = _CONSTRAINTS | {
        "balanced": BOOLEAN,
        "rule": make_string_options(*CLASSIFICATION_RULES),
    }

    model_: AveragedModel
    member_columns_ = make_model_property("column_indices", "The column indices of each base estimator.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        subsample: float = 1.0,
        max_features: float | str | None = None,
        bootstrap: bool = True,
        balanced: bool = False,
        rule: Literal["soft", "hard", "median", "product", "min", "max"] = "soft",
        oob_score: bool = False,
        max_depth: int | None = None,
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.balanced = balanced
        self.rule = rule
        self.oob_score = oob_score
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_bagging(self, dataset, context, balanced=self.balanced)


class BaggingRegressor(RegressionMixin, BaseHomogeneousEnsemble):
    """Bagging regressor: copies of any regressor, each fitted on a sample of the rows and columns.

    Parameters
    ----------
    estimator : estimator, default=None
        The regressor to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=100
        Number of base estimators.
    subsample : float, default=1.0
        Number of rows drawn for each base estimator, as a fraction of all rows. With `groups`, complete
        groups are drawn.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Number of columns for each base estimator. A float is a fraction of all columns; None means all.
    bootstrap : bool, default=True
        Whether to draw with replacement, in proportion to `sample_weight`. False with `subsample` below 1 is
        pasting.
    rule : {"mean", "median", "weighted_median", "min", "max"}, default="mean"
        How to combine the base estimators. "median" averages the two middle values of an even number;
        "weighted_median" takes the lower one.
    oob_score : bool, default=False
        Whether to predict each training row with the members that were not fitted on it. Not available with
        `time`.
    max_depth : int or None, default=None
        Maximum depth of the default tree; None for no limit. Ignored if `estimator` is given.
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
    member_columns_ : ndarray of shape (n_members, n_selected_columns) or None
        Indices of each base estimator's columns; None if all have all columns.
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
    L. Breiman, "Bagging predictors", 1996.

    T. K. Ho, "The random subspace method for constructing decision forests", 1998.

    G. Louppe and P. Geurts, "Ensembles on random patches", 2012.

    Examples
    --------
    >>> model = BaggingRegressor(rule="median", random_state=0)
    >>> model.fit([[1], [2], [3]], [4, 5, 7]).predict([[3]]).tolist()
    [7.0]
    """

    _constraints: ClassVar = _CONSTRAINTS | {"rule": make_string_options(*REGRESSION_RULES)}

    model_: AveragedModel
    member_columns_ = make_model_property("column_indices", "The column indices of each base estimator.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        subsample: float = 1.0,
        max_features: float | str | None = None,
        bootstrap: bool = True,
        rule: Literal["mean", "median", "weighted_median", "min", "max"] = "mean",
        oob_score: bool = False,
        max_depth: int | None = None,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.rule = rule
        self.oob_score = oob_score
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        _fit_bagging(self, dataset, context, balanced=False)


def _fit_bagging(
    bagging: BaggingClassifier | BaggingRegressor, dataset: Dataset, context: FitContext, *, balanced: bool
) -> None:
    dataset = bagging._encode_dataset(dataset)
    if bagging.oob_score:
        has_oob_rows = bagging.bootstrap or balanced or bagging.subsample < 1
        check_out_of_bag(dataset, has_oob_rows, "bootstrap=True or a subsample below 1")
    learner = bagging._make_learner(dataset)
    n_columns = None
    if bagging.max_features is not None:
        n_columns = resolve_max_features(bagging.max_features, len(learner.list_usable_columns(dataset)))
    params = BaggingParams(
        n_estimators=bagging.n_estimators,
        subsample=bagging.subsample,
        n_columns=n_columns,
        bootstrap=bagging.bootstrap,
        balanced=balanced,
        rule=bagging.rule,
        oob_score=bagging.oob_score,
    )
    result = train_bagging(dataset, learner, params, context)
    bagging._set_model(result.model, dataset, result.oob_predictions)
