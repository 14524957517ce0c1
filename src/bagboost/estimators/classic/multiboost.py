"""MultiBoost: a vote of several AdaBoost runs."""

import math
from functools import partial
from typing import ClassVar, Literal

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    make_integer_range,
)
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble, make_model_property
from bagboost.meta.boosting.multiboost import MultiBoostParams, train_multiboost
from bagboost.meta.boosting.reweighting import Resample, StopReason
from bagboost.meta.boosting.temperature_scaling import scale_margins
from bagboost.meta.fitted_models.boosted import AdaBoostModel
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
)


class MultiBoostClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """MultiBoost classifier: several committees of AdaBoost, each started from random weights.

    Boosting lowers the bias, and restarting lowers the variance.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=100
        Total number of boosting rounds.
    n_committees : int or "auto", default="auto"
        Number of AdaBoost runs. "auto" is the square root of `n_estimators`.
    resample : bool or "auto", default="auto"
        Whether to fit on rows drawn by their weights, instead of passing the weights. "auto" resamples if the
        `fit` of `estimator` takes no `sample_weight`.
    margin_scale : float or "auto", default="auto"
        Factor on the margins before they become probabilities. "auto" selects the value up to 1 with the
        lowest out-of-fold log loss, which takes up to three more fits; it is 1 for fewer than 50 rows. 1
        gives the published formula.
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
    n_committees_ : int
        The value of `n_committees` in use.
    estimator_errors_ : ndarray of shape (n_members,)
        Weighted training error of each base estimator.
    estimator_weights_ : ndarray of shape (n_members,)
        scikit-learn's name for `member_weights_`.
    margin_scale_ : float
        The value of `margin_scale` in use.
    stop_reason_ : str
        Why boosting stopped: "n_estimators" or "no_better_than_chance".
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
    G. Webb, "MultiBoosting: a technique for combining boosting and wagging", 2000.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MultiBoostClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    _constraints: ClassVar = BaseHomogeneousEnsemble._constraints | {
        "n_committees": make_integer_range(1) | AUTO,
        "resample": BOOLEAN | AUTO,
    }

    model_: AdaBoostModel
    stop_reason_: StopReason
    n_committees_ = make_model_property("n_committees", "The value of `n_committees` in use.")
    estimator_weights_ = make_model_property("ensemble.weights", "scikit-learn's name for `member_weights_`.")
    estimator_errors_ = make_model_property("errors", "The weighted training error of each base estimator.")
    margin_scale_ = make_model_property("margin_scale", "The value of `margin_scale` in use.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        n_committees: int | Literal["auto"] = "auto",
        resample: Resample = "auto",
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
        self.n_committees = n_committees
        self.resample = resample
        self.margin_scale = margin_scale
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return max(2, round(math.log2(dataset.n_rows * dataset.n_classes)) - 6)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset)
        params = MultiBoostParams(self.n_estimators, self.n_committees, self.resample)
        train = partial(train_multiboost, learner=self._make_learner(dataset), params=params)
        result = train(dataset, context=context)
        # The default trees deepen with the table, so they fit noise at any number of rows.
        self.model_ = scale_margins(
            result.model, self.margin_scale, train, dataset, context, max_rows=math.inf
        )
        self.stop_reason_ = result.stop_reason
