"""Fitted rules that combine base estimators' predictions, given as [estimator, row, class or 1]."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from scipy.special import softmax

from bagboost.data.schema.lazy_inputs import LazyInputs
from bagboost.features.dense_preprocessor import DensePreprocessor
from bagboost.meta.aggregation.meta_features import build_meta_features, to_log_probabilities
from bagboost.meta.aggregation.voting_rules import combine_predictions
from bagboost.meta.base_learners.fitted_estimator import FittedEstimator
from bagboost.models.dense import compute_log_probabilities

Predictor: TypeAlias = Callable[[LazyInputs], np.ndarray]
"""One base estimator's prediction function, which returns [row, class or 1]."""


class Aggregator(ABC):
    """Base class of the combination rules. Subclasses are frozen dataclasses."""

    weights: np.ndarray  # each base estimator's mean weight; they sum to 1, or are NaN if undefined

    @abstractmethod
    def aggregate(self, predictions: np.ndarray, inputs: LazyInputs) -> np.ndarray:
        """Return the combined prediction, as [row, class or 1], for the rows of `inputs`."""

    def predict_values(self, predictors: Sequence[Predictor], inputs: LazyInputs) -> np.ndarray:
        """Run the base estimators on `inputs`, and aggregate their predictions."""
        return self.aggregate(np.array([predict(inputs) for predict in predictors]), inputs)

    @property
    def is_used(self) -> np.ndarray:
        """The mask of the base estimators that affect the result."""
        return np.ones(len(self.weights), bool)

    def drop_unused_estimators(self) -> Self:
        """Return the equivalent aggregator of only the base estimators in `is_used`."""
        return self

    @property
    def evaluated_fractions(self) -> np.ndarray:
        """The expected fraction of the rows on which `predict_values` runs each base estimator."""
        return np.ones(len(self.weights))


@dataclass(frozen=True, eq=False)
class VotingAggregator(Aggregator):
    """A voting rule with fixed weights."""

    weights: np.ndarray
    has_classes: bool
    rule: str = "mean"  # a key of `VOTING_RULES`

    def aggregate(self, predictions: np.ndarray, inputs: LazyInputs) -> np.ndarray:
        return combine_predictions(predictions, self.rule, self.weights, is_classification=self.has_classes)

    @property
    def is_used(self) -> np.ndarray:
        return self.weights > 0

    def drop_unused_estimators(self) -> Self:
        return replace(self, weights=self.weights[self.is_used])


@dataclass(frozen=True, eq=False)
class LinearAggregator(Aggregator):
    """A linear model of the predicted values, or a softmax model of the log probabilities."""

    slopes: np.ndarray  # [estimator], non-negative
    intercepts: np.ndarray  # [class or 1]
    has_classes: bool

    def aggregate(self, predictions: np.ndarray, inputs: LazyInputs) -> np.ndarray:
        terms = to_log_probabilities(predictions) if self.has_classes else predictions
        scores = self.intercepts + np.einsum("m,mrk->rk", self.slopes, terms)
        return softmax(scores, axis=1) if self.has_classes else scores

    @property
    def weights(self) -> np.ndarray:  # type: ignore[override]
        if not self.slopes.any():
            return self.is_used.astype(np.float64)
        return self.slopes / self.slopes.sum()

    @property
    def is_used(self) -> np.ndarray:
        is_used = self.slopes > 0
        is_used[self.slopes.argmax()] = True  # a model keeps one estimator even if all slopes are 0
        return is_used

    def drop_unused_estimators(self) -> Self:
        return replace(self, slopes=self.slopes[self.is_used])


@dataclass(frozen=True, eq=False)
class StackingAggregator(Aggregator):
    """Any estimator, fitted on the result of `build_meta_features`."""

    weights: np.ndarray  # all NaN
    final_estimator: FittedEstimator
    passthrough: bool
    uses_log_probabilities: bool

    def aggregate(self, predictions: np.ndarray, inputs: LazyInputs) -> np.ndarray:
        features = build_meta_features(predictions, inputs, self.passthrough, self.uses_log_probabilities)
        return self.final_estimator.predict(features)


@dataclass(frozen=True, eq=False)
class GatingAggregator(Aggregator):
    """A weighted mean whose weights a softmax gate computes for each row."""

    weights: np.ndarray
    preprocessor: DensePreprocessor
    gate: np.ndarray  # [expert, preprocessed feature], with the intercepts in one more column

    def aggregate(self, predictions: np.ndarray, inputs: LazyInputs) -> np.ndarray:
        return np.einsum("mr,mrk->rk", self.compute_gate_weights(inputs), predictions)

    def compute_gate_weights(self, inputs: LazyInputs) -> np.ndarray:
        """Return the weights as [expert, row]."""
        return np.exp(compute_log_probabilities(self.gate, self.preprocessor.transform(inputs.matrix)))


@dataclass(frozen=True, eq=False)
class CascadeAggregator(Aggregator):
    """The prediction of the first stage whose highest probability reaches its threshold."""

    weights: np.ndarray  # the fraction of the out-of-fold rows that each stage answered
    thresholds: np.ndarray  # of every stage but the last, which answers all remaining rows

    def aggregate(self, predictions: np.ndarray, inputs: LazyInputs) -> np.ndarray:
        return predictions[self.find_answering_stages(predictions), np.arange(predictions.shape[1])]

    def find_answering_stages(self, predictions: np.ndarray) -> np.ndarray:
        """Return the index of the stage that answers each row, given the predictions of all stages."""
        is_confident = predictions.max(axis=2) >= np.append(self.thresholds, -np.inf)[:, None]
        return is_confident.argmax(axis=0)

    def predict_values(self, predictors: Sequence[Predictor], inputs: LazyInputs) -> np.ndarray:
        probabilities, _ = self.run_stages(predictors, inputs)
        return probabilities

    def run_stages(
        self, predictors: Sequence[Predictor], inputs: LazyInputs
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and the answering stages. A stage runs only on the rows deferred to it."""
        probabilities = predictors[0](inputs)
        stage_indices = np.zeros(len(probabilities), np.intp)
        deferred_rows = np.arange(len(probabilities))
        stage_probabilities = probabilities
        for predict, previous_threshold in zip(predictors[1:], self.thresholds, strict=True):
            deferred_rows = deferred_rows[stage_probabilities.max(axis=1) < previous_threshold]
            if not len(deferred_rows):
                break
            stage_probabilities = predict(inputs.take(deferred_rows))
            probabilities[deferred_rows] = stage_probabilities
            stage_indices[deferred_rows] += 1
        return probabilities, stage_indices

    @property
    def evaluated_fractions(self) -> np.ndarray:
        reaching_weights = np.cumsum(self.weights[::-1])[::-1]
        return reaching_weights / reaching_weights[0]
