"""Online boosting, and its variants for imbalanced streams."""

from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from bagboost.estimators.base.classifier import ClassificationMixin
from bagboost.estimators.base.param_validation import NONE, make_string_options
from bagboost.online.base import BaseOnlineClassifier
from bagboost.online.ensemble.model import ENSEMBLE_CONSTRAINTS, OnlineEnsemble, TrainingParams
from bagboost.online.ensemble.reweighting import (
    CORRECT,
    CORRECT_COST,
    N_OUTCOMES,
    WRONG,
    WRONG_COST,
    compute_vote_weights,
    update_rates,
)
from bagboost.online.stream.batch import EncodedBatch
from bagboost.parallel.fit_context import resolve_seed
from bagboost.typing import CategoricalFeatures, EstimatorLike, Label, RandomState

# The cost-sensitive variants, each with the sum over all learners of the exponents of automatic costs.
_TOTAL_COST_EXPONENTS: dict[str | None, int] = {"adac2": 2, "csb2": 5}


class OnlineBoostingClassifier(ClassificationMixin, BaseOnlineClassifier):
    """Online boosting: a row's Poisson rate rises after each base estimator that misclassifies it.

    Unlike in [1]_, a base estimator is evaluated on a row before it learns the row. It votes with the weight
    ln((1 - error) / error) + ln(n_classes - 1), or not at all if it is no better than chance.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator: a `HoeffdingTreeClassifier`, which None creates with its defaults, or any
        classifier with `partial_fit`. Another library's classifier receives dense numeric features.
    n_estimators : int, default=10
        Number of base estimators.
    imbalance : {"adac2", "csb2", "rus", "smote"} or None, default=None
        The variant for imbalanced classes. "adac2" and "csb2" give majority rows a cost of 1 / C, "rus"
        learns them C times less often, and "smote" adds C - 1 synthetic rows per minority row. All bias the
        probabilities toward the minority class.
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
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each base estimator's weighted error so far; NaN until it has been evaluated.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each base estimator's weight in the vote.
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
    >>> from bagboost.online import OnlineBoostingClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = OnlineBoostingClassifier(random_state=0).partial_fit(X[:400], y[:400], classes=[0, 1])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    """

    _constraints: ClassVar = ENSEMBLE_CONSTRAINTS | {
        "imbalance": make_string_options("adac2", "csb2", "rus", "smote") | NONE
    }

    ensemble_: OnlineEnsemble
    outcome_weights_: np.ndarray  # [base estimator, outcome]

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 10,
        *,
        imbalance: Literal["adac2", "csb2", "rus", "smote"] | None = None,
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
        self.imbalance = imbalance
        self.imbalance_ratio = imbalance_ratio
        self.minority = minority
        self.rule = rule
        self.replace_on_drift = replace_on_drift
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.random_state = random_state

    @property
    def estimator_errors_(self) -> np.ndarray:
        """Each base estimator's weighted error so far; NaN until it has been evaluated."""
        outcomes = self.outcome_weights_.T
        with np.errstate(invalid="ignore"):
            return outcomes[WRONG] / (outcomes[CORRECT] + outcomes[WRONG])

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each base estimator's weight in the vote."""
        outcomes = self.outcome_weights_.T
        if self.imbalance == "adac2":
            return compute_vote_weights(outcomes[CORRECT_COST], outcomes[WRONG_COST], len(self.classes_))
        return compute_vote_weights(outcomes[CORRECT], outcomes[WRONG], len(self.classes_))

    @property
    def n_replaced_(self) -> int:
        """Number of times that a base estimator was replaced after a drift."""
        return self.ensemble_.n_replacements

    def _initialize_state(self) -> None:
        seed = resolve_seed(self.random_state)
        self.ensemble_ = OnlineEnsemble.from_estimator(
            self.estimator, self.n_estimators, self.standardize, seed, self._get_stream_summary()
        )
        self.outcome_weights_ = np.zeros((self.n_estimators, N_OUTCOMES))

    def _learn_batch(self, batch: EncodedBatch, weights: np.ndarray) -> None:
        params = TrainingParams(self.imbalance, self.imbalance_ratio, self.minority, self.replace_on_drift)
        trainer = self.ensemble_.begin_batch(batch, self._get_stream_summary(), params)
        slots = self.ensemble_.slots
        ratios, class_costs = trainer.row_imbalance
        costs = self._compute_reweighting_costs(class_costs)
        is_csb2 = self.imbalance == "csb2"
        rates = weights.copy()
        # A loaded array may be read-only or of the wrong shape, which the kernel would not notice.
        self.outcome_weights_ = np.array(self.outcome_weights_, np.float64, order="C").reshape(
            len(slots), N_OUTCOMES
        )
        for slot, outcome_weights in zip(slots, self.outcome_weights_, strict=True):
            real_rates = rates * class_costs if self.imbalance == "rus" else rates
            synthetic_rates = rates * (ratios - 1) if self.imbalance == "smote" else None
            # A learner specializes in the rows of high rate, so those dominate its drift detection.
            error_costs = np.minimum(rates / 2, 1)
            if self.imbalance not in _TOTAL_COST_EXPONENTS:  # otherwise the rates include the costs
                error_costs = error_costs * class_costs
            predictions, replacement_rows = trainer.train_slot(slot, real_rates, synthetic_rates, error_costs)
            for index, (start, stop) in enumerate(pairwise([0, *replacement_rows, len(batch)])):
                if index > 0:  # a replacement does not inherit the errors of its predecessor
                    outcome_weights[:] = 0
                rows = slice(start, stop)
                update_rates(
                    outcome_weights, is_csb2, rates[rows], costs[rows], batch.y[rows], predictions[rows]
                )

    def _compute_reweighting_costs(self, class_costs: np.ndarray) -> np.ndarray:
        if self.imbalance not in _TOTAL_COST_EXPONENTS:
            return np.ones(len(class_costs))
        if self.imbalance_ratio != "auto":
            return class_costs
        # Costs compound from learner to learner; in full they would leave only the minority class.
        return class_costs ** min(1, _TOTAL_COST_EXPONENTS[self.imbalance] / len(self.ensemble_.slots))

    def _predict_batch(self, batch: EncodedBatch) -> np.ndarray:
        vote_weights = self.estimator_weights_.tolist()
        return self.ensemble_.predict_proba(batch, self._get_stream_summary(), vote_weights, self.rule)
