"""BrownBoost: boosting for noisy labels."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    OPEN_FRACTION,
)
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble, make_model_property
from bagboost.meta.boosting.brownboost import BrownBoostParams, train_brownboost
from bagboost.meta.boosting.reweighting import Resample, StopReason
from bagboost.meta.boosting.temperature_scaling import scale_margins
from bagboost.meta.fitted_models.boosted import BrownBoostModel
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
)


class BrownBoostClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """BrownBoost classifier: boosting that down-weights the rows that stay misclassified.

    It tolerates label noise better than AdaBoost. With more than two classes, each class is boosted against
    the rest.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth`. The `DecisionTree*` estimators of this
        library grow on one shared binned table; any other estimator gets rows of the table that is passed to
        `fit`.
    n_estimators : int, default=500
        Maximum number of boosting rounds for each binary problem.
    target_error : float or "auto", default="auto"
        Fraction of the training rows that may stay misclassified; it determines the total time of the
        algorithm. "auto" bisects for the smallest value whose time is consumed within `n_estimators` rounds.
    resample : bool or "auto", default="auto"
        Whether to fit on rows drawn by their weights, instead of passing the weights. "auto" resamples if the
        `fit` of `estimator` takes no `sample_weight`.
    margin_scale : float or "auto", default="auto"
        Factor on the margins before they become probabilities. "auto" selects the value up to 1 with the
        lowest out-of-fold log loss, which takes up to three more fits; it is 1 for fewer than 50 rows and
        from 5,000 rows on. 1 gives the published formula.
    max_depth : int, "auto" or None, default="auto"
        Maximum depth of the default tree; None for no limit. "auto" is 1 for two classes, and 3 for more.
        Ignored if `estimator` is given.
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
    target_error_ : ndarray of shape (1,) or (n_classes,)
        The value of `target_error` for each binary problem.
    time_left_ : ndarray of shape (1,) or (n_classes,)
        Fraction of the time that each binary problem did not consume.
    estimator_errors_ : ndarray of shape (n_members,)
        Weighted training error of each base estimator.
    estimator_weights_ : ndarray of shape (n_members,)
        scikit-learn's name for `member_weights_`.
    margin_scale_ : float
        The value of `margin_scale` in use.
    stop_reason_ : str
        Why boosting stopped: "time_ran_out", which is the regular end, "n_estimators" or
        "no_better_than_chance".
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
    Y. Freund, "An adaptive version of the boost by majority algorithm", 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> BrownBoostClassifier(random_state=0).fit(X, y).stop_reason_
    'time_ran_out'
    """

    _constraints: ClassVar = BaseHomogeneousEnsemble._constraints | {
        "target_error": OPEN_FRACTION | AUTO,
        "resample": BOOLEAN | AUTO,
    }

    model_: BrownBoostModel
    stop_reason_: StopReason
    target_error_: np.ndarray
    time_left_: np.ndarray
    estimator_weights_ = make_model_property("ensemble.weights", "scikit-learn's name for `member_weights_`.")
    estimator_errors_ = make_model_property("errors", "The weighted training error of each base estimator.")
    margin_scale_ = make_model_property("margin_scale", "The value of `margin_scale` in use.")

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 500,
        *,
        target_error: float | Literal["auto"] = "auto",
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
        self.target_error = target_error
        self.resample = resample
        self.margin_scale = margin_scale
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _count_learner_classes(self, dataset: Dataset) -> int:
        return min(2, dataset.n_classes)

    def _get_auto_depth(self, dataset: Dataset) -> int:
        return 1 if dataset.n_classes <= 2 else 3

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset)
        params = BrownBoostParams(self.n_estimators, self.target_error, self.resample)
        train = partial(train_brownboost, learner=self._make_learner(dataset), params=params)
        result = train(dataset, context=context)
        self.model_ = scale_margins(result.model, self.margin_scale, train, dataset, context)
        self.stop_reason_ = result.stop_reason
        self.target_error_ = result.target_errors
        self.time_left_ = result.remaining_times
