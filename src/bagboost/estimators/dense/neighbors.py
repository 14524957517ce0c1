"""Nearest-neighbor estimators for raw tables."""

from typing import ClassVar

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import make_integer_range
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.dense.base import BaseDenseEstimator
from bagboost.parallel.fit_context import FitContext
from bagboost.training.dense.neighbors import train_neighbors_model
from bagboost.typing import CategoricalFeatures, RandomState


class BaseKNeighbors(BaseDenseEstimator):
    """The parameters and the fit that `KNeighborsClassifier` and `KNeighborsRegressor` share."""

    _constraints: ClassVar = {"n_neighbors": make_integer_range(1)}

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        categorical_features: CategoricalFeatures = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        self.model_ = train_neighbors_model(self._encode_dataset(dataset), self.n_neighbors, context.seed)


class KNeighborsClassifier(ClassificationMixin, BaseKNeighbors):
    """Classifier that predicts the class frequencies of the nearest training rows.

    Each feature is scaled by its covariance with the target, and the 64 most relevant are used. Neighbors are
    weighted by inverse squared distance. The fitted model contains training rows.

    Parameters
    ----------
    n_neighbors : int, default=10
        Number of neighbors of each prediction.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical. "auto" infers them from the column types.
    random_state : int, Generator, RandomState or None, default=None
        Seed of the sample of rows that is stored if there are more than 20,000.

    Attributes
    ----------
    model_ : KNeighborsModel
        The fitted model.
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    n_features_in_ : int
        Number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> KNeighborsClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """


class KNeighborsRegressor(RegressionMixin, BaseKNeighbors):
    """Regressor that predicts the mean target of the nearest training rows.

    Each feature is scaled by its covariance with the target, and the 64 most relevant are used. Neighbors are
    weighted by inverse squared distance. The fitted model contains training rows.

    Parameters
    ----------
    n_neighbors : int, default=10
        Number of neighbors of each prediction.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical. "auto" infers them from the column types.
    random_state : int, Generator, RandomState or None, default=None
        Seed of the sample of rows that is stored if there are more than 20,000.

    Attributes
    ----------
    model_ : KNeighborsModel
        The fitted model.
    n_features_in_ : int
        Number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> KNeighborsRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.3
    True
    """
