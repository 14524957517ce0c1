"""The base learners of online bagging and boosting: their creation, training and vote."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import get_tags

from bagboost.data.targets import find_class_indices, format_classes
from bagboost.engine.numeric.random import derive_seed
from bagboost.estimators.base.param_validation import AUTO, BOOLEAN, make_real_range, make_string_options
from bagboost.exceptions import find_stack_level
from bagboost.meta.aggregation.voting_rules import CLASSIFICATION_RULES, PredictionAccumulator, normalize_rows
from bagboost.online.base import StreamSummary
from bagboost.online.ensemble.drift import EnsembleSlot
from bagboost.online.ensemble.external_learner import ExternalOnlineLearner
from bagboost.online.ensemble.imbalance import (
    MinorityRowBuffer,
    RowImbalance,
    SmoteSampler,
    compute_row_imbalance,
)
from bagboost.online.ensemble.learner import OnlineLearner
from bagboost.online.hoeffding.estimator import HoeffdingTreeClassifier
from bagboost.online.hoeffding.tree import HoeffdingTree
from bagboost.online.stream.batch import EncodedBatch
from bagboost.online.stream.dense_encoder import OnlineDenseEncoder
from bagboost.online.stream.random import draw_poisson_counts
from bagboost.typing import EstimatorLike, Label

ENSEMBLE_CONSTRAINTS = {
    "imbalance_ratio": AUTO | make_real_range(1, 1e6),
    "rule": make_string_options(*CLASSIFICATION_RULES),
    "replace_on_drift": BOOLEAN,
    "standardize": BOOLEAN,
}

# Streams of a slot's seed. Its background learners use the streams from 1 on.
_FIRST_LEARNER_SEED_STREAM = 0
_SMOTE_SEED_STREAM = (0, 0)


class TrainingParams(NamedTuple):
    """The estimator's parameters that apply to each batch."""

    imbalance: str | None
    imbalance_ratio: float | str
    minority: Label | None
    replace_on_drift: bool


class BatchTrainer(NamedTuple):
    """Trains the slots of an ensemble on one batch, each at the rates that the method chooses."""

    batch: EncodedBatch
    first_row: int  # the batch's offset in the stream
    row_imbalance: RowImbalance
    smote_sampler: SmoteSampler | None
    params: TrainingParams

    def train_slot(
        self,
        slot: EnsembleSlot,
        rates: np.ndarray,
        synthetic_rates: np.ndarray | None = None,
        error_costs: np.ndarray | None = None,
    ) -> tuple[np.ndarray, list[int]]:
        """Learn each row Poisson(rate) times, followed by Poisson(synthetic rate) SMOTE rows.

        Return the result of `EnsembleSlot.learn_batch` for the real rows.
        """
        counts = draw_poisson_counts(slot.seed, self.first_row, rates)
        detect_drift = self.params.replace_on_drift
        if error_costs is None:
            error_costs = self._compute_default_costs(counts)
        if self.smote_sampler is None or synthetic_rates is None:
            return slot.learn_batch(self.batch, counts, error_costs, detect_drift)
        batch, counts, real_rows = self.smote_sampler.insert_synthetic_rows(
            self.batch, counts, synthetic_rates, derive_seed(slot.seed, *_SMOTE_SEED_STREAM), self.first_row
        )
        error_costs = np.bincount(real_rows, error_costs, len(batch))  # 0 for the synthetic rows
        predictions, replacement_rows = slot.learn_batch(batch, counts, error_costs, detect_drift)
        return predictions[real_rows], np.searchsorted(real_rows, replacement_rows).tolist()

    def _compute_default_costs(self, counts: np.ndarray) -> np.ndarray:
        if not self.params.replace_on_drift:
            return np.zeros(len(counts))
        if self.params.imbalance is None:  # the rows that the learner trains on are then an unbiased sample
            return np.minimum(counts, 1)
        return self.row_imbalance.costs


@dataclass(eq=False)
class OnlineEnsemble:
    """The learning state of online bagging and boosting."""

    slots: list[EnsembleSlot]
    minority_rows: MinorityRowBuffer
    dense_encoder: OnlineDenseEncoder | None  # None if the learners are Hoeffding trees

    @classmethod
    def from_estimator(
        cls,
        estimator: EstimatorLike | None,
        n_estimators: int,
        standardize: bool,
        seed: int,
        stream: StreamSummary,
    ) -> Self:
        """Return an untrained ensemble of clones of `estimator`; None means a default Hoeffding tree."""
        prototype = _create_learner(HoeffdingTreeClassifier() if estimator is None else estimator, stream)
        slots = []
        for index in range(n_estimators):
            slot_seed = derive_seed(seed, index)
            learner = prototype.clone_unfitted(derive_seed(slot_seed, _FIRST_LEARNER_SEED_STREAM))
            slots.append(EnsembleSlot(learner, slot_seed))
        dense_encoder = None
        if isinstance(prototype, ExternalOnlineLearner):
            is_positive_only = get_tags(estimator).input_tags.positive_only
            dense_encoder = OnlineDenseEncoder.create_empty(bool(standardize and not is_positive_only))
        return cls(slots, MinorityRowBuffer.create_empty(len(stream.classes)), dense_encoder)

    @property
    def n_replacements(self) -> int:
        return sum(slot.n_replacements for slot in self.slots)

    def begin_batch(self, batch: EncodedBatch, stream: StreamSummary, params: TrainingParams) -> BatchTrainer:
        """Update the state that the slots share with `batch`, and return its trainer."""
        if params.imbalance is None:
            ones = np.ones(len(batch))
            row_imbalance = RowImbalance(ones, ones)
        else:
            minority_class = _find_minority_class(params.minority, stream.classes)
            row_imbalance = compute_row_imbalance(
                batch.y, stream.class_counts, params.imbalance_ratio, minority_class
            )
        if self.dense_encoder is not None:
            batch = self.dense_encoder.encode_batch(batch, stream.schema, update=True)
        smote_sampler = None
        if params.imbalance == "smote":
            smote_sampler = self.minority_rows.add_batch(batch, row_imbalance.ratios)
        return BatchTrainer(batch, stream.n_rows, row_imbalance, smote_sampler, params)

    def predict_proba(
        self, batch: EncodedBatch, stream: StreamSummary, vote_weights: list[float], rule: str
    ) -> np.ndarray:
        """Combine the fitted learners by `rule`. A row without a vote gets the class frequencies."""
        voters = [
            (slot.learner, weight)
            for slot, weight in zip(self.slots, vote_weights, strict=True)
            if weight and slot.learner.is_fitted
        ]
        if self.dense_encoder is not None:
            batch = self.dense_encoder.encode_batch(batch, stream.schema, update=False)
        elif rule == "soft" and voters:
            return _average_trees(cast("list[tuple[HoeffdingTree, float]]", voters), batch)

        accumulator = PredictionAccumulator(rule, len(batch), batch.n_classes, is_classification=True)
        for learner, weight in voters:
            probabilities = learner.predict_proba(batch)
            if self.dense_encoder is None:
                accumulator.add_predictions(probabilities, weight)
            else:
                finite_rows = np.flatnonzero(np.isfinite(probabilities).all(axis=1))
                accumulator.add_predictions(probabilities[finite_rows], weight, finite_rows)
        probabilities = accumulator.compute_result()
        if not accumulator.counts.all():
            probabilities[accumulator.counts == 0] = normalize_rows(stream.class_counts[None])
            if voters:
                warnings.warn(
                    "Every base estimator predicted NaN for some rows, which get the class frequencies. If "
                    "this persists, the estimator cannot learn these features from small batches.",
                    RuntimeWarning,
                    stacklevel=find_stack_level(),
                )
        return probabilities


def _create_learner(
    estimator: EstimatorLike | HoeffdingTreeClassifier, stream: StreamSummary
) -> OnlineLearner:
    if isinstance(estimator, HoeffdingTreeClassifier):
        categorical_features = estimator.categorical_features
        if not (isinstance(categorical_features, str) and categorical_features == "auto"):
            raise ValueError(
                "Set categorical_features on the ensemble, not on its estimator; the estimator has "
                f"categorical_features={categorical_features!r}."
            )
        return estimator.sprout(len(stream.classes))
    if isinstance(estimator, type) or not hasattr(estimator, "partial_fit") or not is_classifier(estimator):
        raise ValueError(
            f"estimator must be a classifier with partial_fit, like SGDClassifier(); got {estimator!r}."
        )
    if isinstance(estimator, GaussianNB) and not stream.schema.is_all_numeric:
        raise ValueError(
            "GaussianNB needs a stream of numbers with a complete first row: it cannot learn the constant "
            "features that are reserved for future categories. Use estimator=None, whose leaves are naive "
            "Bayes models."
        )
    return ExternalOnlineLearner(estimator)


def _find_minority_class(minority: Label | None, classes: np.ndarray) -> int | None:
    if minority is None:
        return None
    class_index = int(find_class_indices([minority], classes)[0])
    if class_index < 0:
        raise ValueError(f"minority is {minority!r}, but the classes are {format_classes(classes)}.")
    return class_index


def _average_trees(voters: list[tuple[HoeffdingTree, float]], batch: EncodedBatch) -> np.ndarray:
    """Return the weighted mean of the probabilities, accumulated in place without an array per tree."""
    probabilities = np.zeros((len(batch), batch.n_classes))
    for tree, weight in voters:
        tree.add_probabilities(batch, weight, probabilities.ravel())
    probabilities /= sum(weight for _, weight in voters)
    return probabilities
