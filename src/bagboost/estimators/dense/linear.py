"""Ridge and logistic regression on raw tables."""

from typing import ClassVar

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import make_integer_range
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.dense.base import BaseDenseEstimator
from bagboost.parallel.fit_context import FitContext
from bagboost.training.dense.linear import train_linear_model
from bagboost.typing import CategoricalFeatures


class BaseLinearEstimator(BaseDenseEstimator):
    """The parameters and the fit that `LinearClassifier` and `LinearRegressor` share."""

    _constraints: ClassVar = {"n_segments": make_integer_range(0)}

    def __init__(self, *, n_segments: int = 0, categorical_features: CategoricalFeatures = "auto") -> None:
        self.n_segments = n_segments
        self.categorical_features = categorical_features

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        self.model_ = train_linear_model(self._encode_dataset(dataset), self.n_segments)


class LinearClassifier(ClassificationMixin, BaseLinearEstimator):
    """Multinomial logistic regression with an automatic L2 penalty.

    The penalty is derived from a ridge regression of the one-hot targets, tuned by generalized
    cross-validation.

    Parameters
    ----------
    n_segments : int, default=0
        Maximum number of segments in the piecewise-linear basis of each numeric feature, with knots at its
        quantiles. 0 adds no basis.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical. "auto" infers them from the column types.

    Attributes
    ----------
    model_ : LinearModel
        The fitted model.
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    n_features_in_ : int
        Number of columns seen in `fit`.

    References
    ----------
    Golub, Heath and Wahba (1979). Generalized cross-validation as a method for choosing a good ridge
    parameter.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LinearClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """


class LinearRegressor(RegressionMixin, BaseLinearEstimator):
    """Ridge regression with the penalty chosen by generalized cross-validation.

    Parameters
    ----------
    n_segments : int, default=0
        Maximum number of segments in the piecewise-linear basis of each numeric feature, with knots at its
        quantiles. 0 adds no basis.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical. "auto" infers them from the column types.

    Attributes
    ----------
    model_ : LinearModel
        The fitted model.
    n_features_in_ : int
        Number of columns seen in `fit`.

    References
    ----------
    Golub, Heath and Wahba (1979). Generalized cross-validation as a method for choosing a good ridge
    parameter.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> LinearRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.3
    True
    """
