"""Ensembles of small multilayer perceptrons for raw tables."""

from typing import ClassVar

from bagboost.data.dataset import Dataset
from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import make_integer_range
from bagboost.estimators.base.regressor import RegressionMixin
from bagboost.estimators.dense.base import BaseDenseEstimator
from bagboost.metrics import get_default_metric
from bagboost.parallel.fit_context import FitContext
from bagboost.training.dense.mlp import MLPParams, MLPTrainer
from bagboost.typing import CategoricalFeatures, RandomState


class BaseMLP(BaseDenseEstimator):
    """The parameters and the fit that `MLPClassifier` and `MLPRegressor` share."""

    _constraints: ClassVar = {
        "hidden_size": make_integer_range(1),
        "n_segments": make_integer_range(0),
        "max_steps": make_integer_range(1),
    }

    def __init__(
        self,
        *,
        hidden_size: int = 128,
        n_segments: int = 0,
        max_steps: int = 3000,
        n_bags: int = 5,
        categorical_features: CategoricalFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.hidden_size = hidden_size
        self.n_segments = n_segments
        self.max_steps = max_steps
        self.n_bags = n_bags
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, dataset: Dataset, context: FitContext) -> None:
        params = MLPParams(self.hidden_size, self.n_segments, self.max_steps, self.n_bags)
        self.model_, predictions = MLPTrainer(self._encode_dataset(dataset), params, context).train()
        metric = get_default_metric(dataset.task)
        self.held_out_score_ = metric.evaluate(dataset.y, predictions, dataset.n_classes, dataset.weights)
        if not dataset.task.has_class_codes:
            predictions = predictions[:, 0]
        self.held_out_predictions_ = dataset.expand_to_source_rows(predictions)


class MLPClassifier(ClassificationMixin, BaseMLP):
    """Ensemble of multilayer perceptrons that minimize the log loss.

    Each network has two ReLU layers with dropout. It is trained by AdamW without one cross-validation fold,
    and stopped early on that fold. The prediction is the mean over the networks.

    Parameters
    ----------
    hidden_size : int, default=128
        Number of units in each of the two hidden layers.
    n_segments : int, default=0
        Maximum number of segments in the piecewise-linear basis of each numeric feature, with knots at its
        quantiles. 0 adds no basis.
    max_steps : int, default=3000
        Maximum number of mini-batches for each network.
    n_bags : int, default=5
        Number of networks, and of cross-validation folds.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical. "auto" infers them from the column types.
    n_jobs : int or None, default=None
        Number of threads. None and -1 use all CPUs.
    random_state : int, Generator, RandomState or None, default=None
        Seed of the folds, the initial weights, the mini-batches and dropout.

    Attributes
    ----------
    model_ : MLPModel
        The fitted model.
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    held_out_predictions_ : ndarray of shape (n_rows, n_classes)
        Out-of-fold predictions; NaN for a row that has none.
    held_out_score_ : HeldOutScore
        Log loss of the out-of-fold predictions.
    n_features_in_ : int
        Number of columns seen in `fit`.

    References
    ----------
    Loshchilov and Hutter (2019). Decoupled weight decay regularization.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MLPClassifier(max_steps=100, n_bags=2, random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """


class MLPRegressor(RegressionMixin, BaseMLP):
    """Ensemble of multilayer perceptrons that minimize the squared error.

    Each network has two ReLU layers with dropout. It is trained by AdamW without one cross-validation fold,
    and stopped early on that fold. The prediction is the mean over the networks.

    Parameters
    ----------
    hidden_size : int, default=128
        Number of units in each of the two hidden layers.
    n_segments : int, default=0
        Maximum number of segments in the piecewise-linear basis of each numeric feature, with knots at its
        quantiles. 0 adds no basis.
    max_steps : int, default=3000
        Maximum number of mini-batches for each network.
    n_bags : int, default=5
        Number of networks, and of cross-validation folds.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical. "auto" infers them from the column types.
    n_jobs : int or None, default=None
        Number of threads. None and -1 use all CPUs.
    random_state : int, Generator, RandomState or None, default=None
        Seed of the folds, the initial weights, the mini-batches and dropout.

    Attributes
    ----------
    model_ : MLPModel
        The fitted model.
    held_out_predictions_ : ndarray of shape (n_rows,)
        Out-of-fold predictions; NaN for a row that has none.
    held_out_score_ : HeldOutScore
        RMSE of the out-of-fold predictions.
    n_features_in_ : int
        Number of columns seen in `fit`.

    References
    ----------
    Loshchilov and Hutter (2019). Decoupled weight decay regularization.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = MLPRegressor(max_steps=100, n_bags=2, random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.3
    True
    """
