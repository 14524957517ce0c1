"""Online feature selection by bagging or boosting sparse linear models."""

from typing import ClassVar, Literal

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    FRACTION,
    NONE,
    make_real_range,
    make_string_options,
    resolve_max_features,
)
from bagboost.online.base import BaseOnlineClassifier
from bagboost.online.sparse_linear import SparseLinearEnsemble, SparseLinearParams, truncate_weights
from bagboost.online.stream.batch import EncodedBatch
from bagboost.online.stream.dense_encoder import OnlineDenseEncoder, count_dense_features
from bagboost.parallel.fit_context import resolve_seed
from bagboost.typing import CategoricalFeatures, RandomState, TableLike

_AUTO_LEARNING_RATE = 0.1


class OnlineFeatureSelectionClassifier(ClassificationMixin, BaseOnlineClassifier):
    """Binary linear classifier of at most `max_features` features, averaged from an online ensemble.

    Each base model takes hinge-loss steps and keeps only its largest weights. `predict_proba` is the logistic
    function of the margin, and is not calibrated.

    Parameters
    ----------
    n_estimators : int, default=25
        Number of sparse linear models.
    max_features : int, float, {"sqrt", "log2"} or None, default=10
        Maximum number of nonzero weights. A float is a fraction of the columns, and None is their number.
    method : {"bagging", "boosting"}, default="bagging"
        How the Poisson rate of a row is chosen for each base model.
    learning_rate : float or "auto", default="auto"
        Step size. "auto" is 0.1, or less with `exploration`.
    radius : float, default=10.0
        Maximum L2 norm of a base model's weights.
    exploration : float or None, default=None
        If set, a base model observes only `max_features` values of a row: random ones with this probability,
        and otherwise those of its nonzero weights.
    fit_intercept : bool, default=True
        Whether to learn an intercept.
    standardize : bool, default=True
        Scale numeric features by their running mean and variance.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical, in addition to text columns. Each keeps its first 255 categories.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random draws.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
        Weights of the scaled features: one per column, then 256 for categories and calendar parts unless the
        stream is all numeric.
    intercept_ : ndarray of shape (1,)
        The intercept.
    selected_features_ : list of str
        Names of the features with a nonzero weight.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    class_count_ : ndarray of shape (n_classes,)
        Number of rows learned of each class.
    n_samples_seen_ : int
        Number of rows learned.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if they are all strings.

    References
    ----------
    .. [1] G. Ditzler, J. LaBarck, J. Ritchie, G. Rosen and R. Polikar, "Extensions to Online Feature
           Selection Using Bagging and Boosting", IEEE Transactions on Neural Networks and Learning Systems,
           2018.
    .. [2] J. Wang, P. Zhao, S. Hoi and R. Jin, "Online Feature Selection and Its Applications", IEEE
           Transactions on Knowledge and Data Engineering, 2014.

    Examples
    --------
    >>> import numpy as np
    >>> from bagboost.online import OnlineFeatureSelectionClassifier
    >>> X = np.random.default_rng(0).normal(size=(5000, 30))
    >>> model = OnlineFeatureSelectionClassifier(max_features=2, random_state=0)
    >>> model.partial_fit(X, X[:, 3] > X[:, 17]).selected_features_
    ['x3', 'x17']
    """

    _constraints: ClassVar = {
        "method": make_string_options("bagging", "boosting"),
        "learning_rate": AUTO | make_real_range(0, open_below=True),
        "radius": make_real_range(0, open_below=True),
        "exploration": FRACTION | NONE,
        "fit_intercept": BOOLEAN,
        "standardize": BOOLEAN,
    }

    linear_ensemble_: SparseLinearEnsemble
    dense_encoder_: OnlineDenseEncoder

    def __init__(
        self,
        n_estimators: int = 25,
        *,
        max_features: float | Literal["sqrt", "log2"] | None = 10,
        method: Literal["bagging", "boosting"] = "bagging",
        learning_rate: float | Literal["auto"] = "auto",
        radius: float = 10.0,
        exploration: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        categorical_features: CategoricalFeatures = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.method = method
        self.learning_rate = learning_rate
        self.radius = radius
        self.exploration = exploration
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def coef_(self) -> np.ndarray:
        """Weights of the scaled features, of shape (1, n_features): the columns, then any categories."""
        ensemble = self.linear_ensemble_
        return truncate_weights(ensemble.average_weights()[None, :-1], ensemble.max_features)

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept, of shape (1,)."""
        return self.linear_ensemble_.average_weights()[-1:]

    @property
    def selected_features_(self) -> list[str]:
        """Names of the features with a nonzero weight: `column`, `column=category` or `column.month`."""
        names = self.incremental_schema_.feature_names
        return [names[feature] for feature in np.flatnonzero(self.coef_[0, : len(names)])]

    def decision_function(self, X: TableLike) -> np.ndarray:
        """Compute the margins.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows to predict.

        Returns
        -------
        margins : ndarray of shape (n_rows,)
            Positive for `classes_[1]`.
        """
        return self._compute_margins(self._encode_batch(X))

    def _initialize_state(self) -> None:
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, but there are {len(self.classes_)} class(es). For "
                "more, wrap the model in scikit-learn's OneVsRestClassifier."
            )
        seed = resolve_seed(self.random_state)
        n_columns = self.n_features_in_
        n_features = count_dense_features(self.incremental_schema_)
        # A fraction refers to the columns, because most of the reserved features may never be used.
        is_count = isinstance(self.max_features, int | np.integer)
        max_features = resolve_max_features(self.max_features, n_features if is_count else n_columns)
        self.linear_ensemble_ = SparseLinearEnsemble.create_random(
            self.n_estimators, n_columns, n_features, max_features, self.radius, seed
        )
        self.dense_encoder_ = OnlineDenseEncoder.create_empty(bool(self.standardize))

    def _learn_batch(self, batch: EncodedBatch, weights: np.ndarray) -> None:
        params = SparseLinearParams(
            learning_rate=self._resolve_learning_rate(),
            radius=self.radius,
            exploration=self.exploration or 0,
            fit_intercept=self.fit_intercept,
            is_boosting=self.method == "boosting",
        )
        batch = self.dense_encoder_.encode_batch(batch, self.incremental_schema_, update=True)
        self.linear_ensemble_.learn_batch(batch, self.n_samples_seen_, weights, params)

    def _resolve_learning_rate(self) -> float:
        if not isinstance(self.learning_rate, str):
            return self.learning_rate
        if self.exploration is None:
            return _AUTO_LEARNING_RATE
        # An explored value is divided by this probability, and its step must not dominate the other weights.
        n_features = count_dense_features(self.incremental_schema_)
        observation_probability = self.exploration * self.linear_ensemble_.max_features / n_features
        return min(_AUTO_LEARNING_RATE, observation_probability / 4)

    def _compute_margins(self, batch: EncodedBatch) -> np.ndarray:
        coefficients = self.coef_[0]
        is_selected = coefficients != 0
        features = self.dense_encoder_.encode_batch(batch, self.incremental_schema_, update=False).values
        return (features[:, is_selected] * coefficients[is_selected]).sum(axis=1) + self.intercept_

    def _predict_batch(self, batch: EncodedBatch) -> np.ndarray:
        return expit(self._compute_margins(batch)[:, None] * [-1, 1])
