"""Online bagging, and its variants for imbalanced streams."""

from typing import ClassVar, Literal

import numpy as np

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import NONE, make_real_range, make_string_options
from bagboost.online.base import BaseOnlineClassifier
from bagboost.online.ensemble.model import ENSEMBLE_CONSTRAINTS, OnlineEnsemble, TrainingParams
from bagboost.online.stream.batch import EncodedBatch
from bagboost.parallel.fit_context import resolve_seed
from bagboost.typing import CategoricalFeatures, EstimatorLike, Label, RandomState


class OnlineBaggingClassifier(ClassificationMixin, BaseOnlineClassifier):
    """Online bagging: each base estimator learns each row a Poisson-distributed number of times.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator: a `HoeffdingTreeClassifier`, which None creates with its defaults, or any
        classifier with `partial_fit`. Another library's classifier receives dense numeric features.
    n_estimators : int, default=10
        Number of base estimators.
    subsample : float, default=1.0
        The rate of the Poisson distribution, in (0, 100].
    imbalance : {"under_over", "smote"} or None, default=None
        Resampling for imbalanced classes, where a = m / M for base estimator m of M. "under_over" learns
        minority rows at rate aC and others at rate a. "smote" learns minority rows at rate aC, synthetic ones
        at rate (1 - a)C and others at rate 1. Both bias the probabilities toward the minority class.
    imbalance_ratio : float or "auto", default="auto"
        The ratio C, at least 1. With "auto", each class has its own: the count of the most frequent class
        divided by its count, at most 1000.
    minority : label, default=None
        The minority class. None means the rarest class so far.
    rule : {"soft", "hard", "median", "product", "min", "max"}, default="soft"
        How the base estimators' probabilities are combined.
    replace_on_drift : bool, default=True
        Monitor each base estimator's errors with ADWIN. A detection starts a background learner, which
        replaces the base estimator if it leads by 3.5 standard deviations within 10,000 rows.
    standardize : bool, default=True
        Scale numeric features by their running mean and variance. Hoeffding trees ignore this.
    categorical_features : "auto", list of str or int, or None, default="auto"
        Columns to treat as categorical, in addition to text columns. Each keeps its first 255 categories.
    random_state : int, RandomState, Generator or None, default=None
        Seed of all random draws.

    Attributes
    ----------
    n_replaced_ : int
        Number of times that a base estimator was replaced after a drift.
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
    .. [1] N. Oza and S. Russell, "Online Bagging and Boosting", AISTATS, 2001.
    .. [2] B. Wang and J. Pineau, "Online Bagging and Boosting for Imbalanced Data Streams", IEEE Transactions
           on Knowledge and Data Engineering, 2016.
    .. [3] A. Bifet and R. Gavaldà, "Learning from Time-Changing Data with Adaptive Windowing", SDM, 2007.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from bagboost.online import OnlineBaggingClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = OnlineBaggingClassifier(random_state=0).partial_fit(X[:200], y[:200], classes=[0, 1])
    >>> model.partial_fit(X[200:400], y[200:400]).score(X[400:], y[400:]) > 0.9
    True
    """

    _constraints: ClassVar = ENSEMBLE_CONSTRAINTS | {
        "imbalance": make_string_options("under_over", "smote") | NONE,
        "subsample": make_real_range(0, 100, open_below=True),
    }

    ensemble_: OnlineEnsemble

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 10,
        *,
        subsample: float = 1.0,
        imbalance: Literal["under_over", "smote"] | None = None,
        imbalance_ratio: float | Literal["auto"] = "auto",
        minority: Label | None = None,
        rule: Literal["soft", "hard", "median", "product", "min", "max"] = "soft",
        replace_on_drift: bool = True,
        standardize: bool = True,
        categorical_features: CategoricalFeatures = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.imbalance = imbalance
        self.imbalance_ratio = imbalance_ratio
        self.minority = minority
        self.rule = rule
        self.replace_on_drift = replace_on_drift
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.random_state = random_state

    @property
    def n_replaced_(self) -> int:
        """Number of times that a base estimator was replaced after a drift."""
        return self.ensemble_.n_replacements

    def _initialize_state(self) -> None:
        seed = resolve_seed(self.random_state)
        self.ensemble_ = OnlineEnsemble.from_estimator(
            self.estimator, self.n_estimators, self.standardize, seed, self._get_stream_summary()
        )

    def _learn_batch(self, batch: EncodedBatch, weights: np.ndarray) -> None:
        params = TrainingParams(self.imbalance, self.imbalance_ratio, self.minority, self.replace_on_drift)
        trainer = self.ensemble_.begin_batch(batch, self._get_stream_summary(), params)
        slots = self.ensemble_.slots
        rates = weights * self.subsample
        ratios = trainer.row_imbalance.ratios
        for index, slot in enumerate(slots):
            fraction = (index + 1) / len(slots)
            if self.imbalance == "under_over":
                trainer.train_slot(slot, rates * fraction * ratios)
            elif self.imbalance == "smote":
                is_minority = ratios > 1
                real_rates = rates * np.where(is_minority, fraction * ratios, 1)
                synthetic_rates = np.where(is_minority, rates * (1 - fraction) * ratios, 0.0)
                trainer.train_slot(slot, real_rates, synthetic_rates)
            else:
                trainer.train_slot(slot, rates)

    def _predict_batch(self, batch: EncodedBatch) -> np.ndarray:
        vote_weights = [1.0] * len(self.ensemble_.slots)
        return self.ensemble_.predict_proba(batch, self._get_stream_summary(), vote_weights, self.rule)
