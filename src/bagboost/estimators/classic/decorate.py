"""DECORATE: an ensemble that is made diverse with synthetic rows."""

from typing import ClassVar, Literal

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    AUTO,
    make_integer_range,
    make_real_range,
)
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble
from bagboost.meta.averaging.decorate import DecorateParams, train_decorate
from bagboost.meta.fitted_models.homogeneous import AveragedModel
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
)

_TRIALS_PER_ESTIMATOR = 3


class DecorateClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """DECORATE classifier: each new base estimator also learns synthetic rows that contradict the ensemble.

    A candidate is kept unless it raises the ensemble's training error. A sparse table is made dense.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth` with up to 5 as its `min_samples_leaf`.
    n_estimators : int, default=50
        Maximum number of base estimators.
    max_trials : int or "auto", default="auto"
        Maximum number of candidates. "auto" is three times `n_estimators`.
    artificial_size : float, default=1.0
        Number of synthetic rows in each trial, as a multiple of the number of training rows.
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
    train_errors_ : ndarray of shape (n_members,)
        Training error of the ensemble after each accepted candidate.
    n_trials_ : int
        Number of candidates that were fitted.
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
    P. Melville and R. Mooney, "Constructing diverse classifier ensembles using artificial training examples",
    2003.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DecorateClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    _constraints: ClassVar = BaseHomogeneousEnsemble._constraints | {
        "max_trials": make_integer_range(1) | AUTO,
        "artificial_size": make_real_range(0, 100, open_below=True),
    }

    model_: AveragedModel
    train_errors_: np.ndarray
    n_trials_: int

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 50,
        *,
        max_trials: int | Literal["auto"] = "auto",
        artificial_size: float = 1.0,
        max_depth: int | None = None,
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_trials = max_trials
        self.artificial_size = artificial_size
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_min_samples_leaf(self, dataset: Dataset) -> int:
        # Trees with pure leaves make no training errors, so every candidate would be accepted.
        return min(5, 1 + dataset.n_rows // 100)

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset)
        max_trials = (
            _TRIALS_PER_ESTIMATOR * self.n_estimators if self.max_trials == "auto" else self.max_trials
        )
        n_synthetic_rows = max(1, round(self.artificial_size * dataset.n_rows))
        params = DecorateParams(self.n_estimators, max_trials, n_synthetic_rows)
        result = train_decorate(dataset, self._make_learner, params, context)
        self._set_model(result.model, dataset)
        self.train_errors_ = result.train_errors
        self.n_trials_ = result.n_trials
