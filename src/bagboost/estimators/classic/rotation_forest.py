"""Rotation Forest: trees on the principal axes of random feature groups."""

from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    make_integer_range,
)
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.classic.base import BaseHomogeneousEnsemble
from bagboost.meta.averaging.rotation_forest import RotationForestParams, train_rotation_forest
from bagboost.meta.fitted_models.rotation import RotationForestModel
from bagboost.parallel.fit_context import FitContext
from bagboost.typing import (
    CategoricalFeatures,
    ClassWeight,
    EstimatorLike,
    RandomState,
)

_CONSTRAINTS = BaseHomogeneousEnsemble._constraints | {"group_size": make_integer_range(1)}
_MIN_ROWS_FOR_LARGER_LEAVES = 50


class RotationForestClassifier(ClassificationMixin, BaseHomogeneousEnsemble):
    """Rotation Forest classifier: each base estimator sees all rows, on its own principal axes.

    Numeric features are standardized and rotated; categorical features are not. A missing number becomes the
    mean, and gets an indicator feature. With fewer than two numeric features, each base estimator gets a
    bootstrap sample instead. A sparse table is made dense.

    Parameters
    ----------
    estimator : estimator, default=None
        The classifier to copy. None is a tree of depth `max_depth` with at least 2 rows in a leaf, or 1 for
        fewer than 50 rows. Any estimator but a built-in tree gets an array of the rotated features and one-
        hot categories.
    n_estimators : int, default=100
        Number of base estimators.
    group_size : int, default=3
        Number of numeric features that are rotated together.
    subsample : float, default=0.75
        Size of the bootstrap sample from which a group's axes are computed, as a fraction of the rows of a
        random subset of the classes.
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
    J. Rodríguez, L. Kuncheva and C. Alonso, "Rotation forest: a new classifier ensemble method", 2006.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = RotationForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    model_: RotationForestModel

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        group_size: int = 3,
        subsample: float = 0.75,
        max_depth: int | None = None,
        categorical_features: CategoricalFeatures = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.group_size = group_size
        self.subsample = subsample
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        return _set_input_tags(super().__sklearn_tags__())

    def _get_min_samples_leaf(self, dataset: Dataset) -> int:
        # As in the paper's C4.5. Categories are not rotated, so on them all trees with pure leaves agree.
        return 2 if dataset.n_rows >= _MIN_ROWS_FOR_LARGER_LEAVES else 1

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset, use_schema=True)
        params = RotationForestParams(self.n_estimators, self.group_size, self.subsample)
        self._set_model(train_rotation_forest(dataset, self._make_learner(dataset), params, context), dataset)

    def rotation(self, member: int) -> np.ndarray:
        """Return the rotation of one base estimator.

        Parameters
        ----------
        member : int
            Index of the base estimator.

        Returns
        -------
        rotation : ndarray of shape (n_numeric_features, n_numeric_features)
            The orthogonal matrix R. The estimator reads `X @ R`, where X is the standardized features.
        """
        return self.model_.compute_rotation_matrix(member)


class RotationForestRegressor(RegressionMixin, BaseHomogeneousEnsemble):
    """Rotation Forest regressor: each base estimator sees all rows, on its own principal axes.

    Numeric features are standardized and rotated; categorical features are not. A missing number becomes the
    mean, and gets an indicator feature. With fewer than two numeric features, each base estimator gets a
    bootstrap sample instead. A sparse table is made dense.

    Parameters
    ----------
    estimator : estimator, default=None
        The regressor to copy. None is a tree of depth `max_depth`. Any estimator but a built-in tree gets an
        array of the rotated features and one-hot categories.
    n_estimators : int, default=100
        Number of base estimators.
    group_size : int, default=3
        Number of numeric features that are rotated together.
    subsample : float, default=0.75
        Size of the bootstrap sample from which a group's axes are computed, as a fraction of all rows.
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
    J. Rodríguez, L. Kuncheva and C. Alonso, "Rotation forest: a new classifier ensemble method", 2006.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(400, 3))
    >>> y = X.sum(axis=1)
    >>> RotationForestRegressor(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9
    True
    """

    _constraints: ClassVar = _CONSTRAINTS

    model_: RotationForestModel

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 100,
        *,
        group_size: int = 3,
        subsample: float = 0.75,
        max_depth: int | None = None,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.group_size = group_size
        self.subsample = subsample
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        return _set_input_tags(super().__sklearn_tags__())

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        dataset = self._encode_dataset(dataset, use_schema=True)
        params = RotationForestParams(self.n_estimators, self.group_size, self.subsample)
        self._set_model(train_rotation_forest(dataset, self._make_learner(dataset), params, context), dataset)

    def rotation(self, member: int) -> np.ndarray:
        """Return the rotation of one base estimator.

        Parameters
        ----------
        member : int
            Index of the base estimator.

        Returns
        -------
        rotation : ndarray of shape (n_numeric_features, n_numeric_features)
            The orthogonal matrix R. The estimator reads `X @ R`, where X is the standardized features.
        """
        return self.model_.compute_rotation_matrix(member)


def _set_input_tags(tags: Tags) -> Tags:
    """The base estimators receive dense, imputed features, whatever they accept themselves."""
    tags.input_tags.allow_nan = True
    tags.input_tags.sparse = True
    return tags
