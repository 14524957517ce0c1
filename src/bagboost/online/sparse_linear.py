"""An ensemble of linear models with few nonzero weights, trained by OFS (Wang, Zhao, Hoi and Jin 2014)."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bagboost.engine.jit.decorators import F64, I32, I64, helper, inline, kernel
from bagboost.engine.jit.struct import Struct
from bagboost.engine.numeric.random import derive_seed, draw_integer, mix_seed
from bagboost.online.ensemble.reweighting import compute_vote_weights
from bagboost.online.stream.batch import BatchView, EncodedBatch
from bagboost.online.stream.mutable_record import MutableRecord
from bagboost.online.stream.random import draw_poisson, draw_uniform

_MAX_ROW_REPEATS = 1000
_INITIAL_NORM = 0.01
_CORRECT, _WRONG, _N_OUTCOMES = range(3)


class SparseLinearParams(NamedTuple):
    learning_rate: float
    radius: float
    exploration: float  # 0 if every feature is observed
    fit_intercept: bool
    is_boosting: bool


class SparseLinearView(Struct):
    """A `SparseLinearEnsemble`, its `SparseLinearParams` and scratch space, as kernels read them."""

    weights: F64
    outcome_weights: F64
    seeds: I64
    row_estimate: F64  # [feature]: scratch
    permutation: I32  # [feature]: scratch
    top_magnitudes: F64  # [max_features + 1]: scratch
    n_estimators: int
    n_features: int
    max_features: int
    learning_rate: float
    radius: float
    exploration: float
    fit_intercept: int
    is_boosting: int


@inline
def _compute_margin(ensemble: SparseLinearView, start: int, batch: BatchView, row: int) -> float:
    """`start` is the offset of a model in `ensemble.weights`, here and below."""
    margin = ensemble.weights[start + ensemble.n_features]
    for feature in range(ensemble.n_features):
        margin += ensemble.weights[start + feature] * batch.values[row * ensemble.n_features + feature]
    return margin


@helper
def observe_row(ensemble: SparseLinearView, start: int, batch: BatchView, row: int, seed: int) -> float:
    """Write an unbiased `row_estimate` from the observed features, and return the margin on them."""
    n_features = ensemble.n_features
    max_features = ensemble.max_features
    exploration = ensemble.exploration
    is_exploring = exploration > 0 and draw_uniform(seed, 0) < exploration
    # `row_estimate` first holds the mask of the observed features.
    for feature in range(n_features):
        is_observed = exploration == 0 or (not is_exploring and ensemble.weights[start + feature] != 0)
        ensemble.row_estimate[feature] = is_observed
        ensemble.permutation[feature] = feature
    if is_exploring:  # a partial Fisher-Yates shuffle
        for draw in range(max_features):
            index = draw + draw_integer(mix_seed(seed, 1 + draw), n_features - draw)
            ensemble.row_estimate[ensemble.permutation[index]] = 1.0
            ensemble.permutation[index] = ensemble.permutation[draw]
    margin = ensemble.weights[start + n_features]
    for feature in range(n_features):
        if ensemble.row_estimate[feature]:
            value = batch.values[row * n_features + feature]
            weight = ensemble.weights[start + feature]
            margin += weight * value
            if exploration:  # divide by the probability of observing the feature
                value /= max_features / n_features * exploration + (1 - exploration if weight != 0 else 0.0)
            ensemble.row_estimate[feature] = value
    return margin


@helper
def _update_weights(ensemble: SparseLinearView, start: int, sign: float) -> None:
    """Take a hinge-loss step, project onto the L2 ball, and truncate; a tie keeps the earlier feature."""
    weights = ensemble.weights
    top_magnitudes = ensemble.top_magnitudes
    max_features = ensemble.max_features
    if ensemble.fit_intercept:
        weights[start + ensemble.n_features] += ensemble.learning_rate * sign
    squared_norm = 0.0
    n_top = 0
    for feature in range(ensemble.n_features):
        weights[start + feature] += ensemble.learning_rate * sign * ensemble.row_estimate[feature]
        magnitude = abs(weights[start + feature])
        squared_norm += magnitude * magnitude
        rank = n_top
        while rank and top_magnitudes[rank - 1] < magnitude:
            top_magnitudes[rank] = top_magnitudes[rank - 1]
            rank -= 1
        top_magnitudes[rank] = magnitude
        n_top = min(n_top + 1, max_features)
    cutoff = top_magnitudes[max_features - 1]
    n_ties_left = 0  # the number of weights equal to `cutoff` that may stay; counted branch-free
    for rank in range(max_features):
        n_ties_left += top_magnitudes[rank] == cutoff
    shrinkage = min(1.0, ensemble.radius / math.sqrt(squared_norm))
    for index in range(start, start + ensemble.n_features):
        magnitude = abs(weights[index])
        n_ties_left -= magnitude == cutoff
        is_retained = magnitude > cutoff or (magnitude == cutoff and n_ties_left >= 0)
        weights[index] = weights[index] * shrinkage if is_retained else 0.0


@kernel
def _learn_rows(
    ensemble: SparseLinearView, batch: BatchView, first_row: int, row_weights: F64, total_weight: float
) -> float:
    """Learn rows of the classes 0 and 1, and return `total_weight` plus their weights."""
    for row in range(batch.n_rows):
        rate = row_weights[row]
        sign = 2.0 * batch.y[row] - 1
        total_weight += rate
        for estimator in range(ensemble.n_estimators):
            start = estimator * (ensemble.n_features + 1)
            seed = mix_seed(ensemble.seeds[estimator], first_row + row)
            for repeat in range(int(min(_MAX_ROW_REPEATS, draw_poisson(seed, 0, rate, math.exp(-rate))))):
                if sign * observe_row(ensemble, start, batch, row, mix_seed(seed, 1 + repeat)) <= 1:
                    _update_weights(ensemble, start, sign)
                elif ensemble.exploration == 0:  # further repeats would have the same margin
                    break
            if ensemble.is_boosting and rate > 0:
                outcome = _WRONG if sign * _compute_margin(ensemble, start, batch, row) <= 0 else _CORRECT
                index = estimator * _N_OUTCOMES + outcome
                ensemble.outcome_weights[index] += rate
                rate *= total_weight / (2 * ensemble.outcome_weights[index])
    return total_weight


def truncate_weights(weights: np.ndarray, max_features: int) -> np.ndarray:
    """Zero all but the `max_features` largest magnitudes of each row; a tie keeps the earlier feature."""
    truncated = weights.copy()
    order = np.argsort(-np.abs(weights), axis=1, kind="stable")
    np.put_along_axis(truncated, order[:, max_features:], 0, axis=1)
    return truncated


@dataclass(eq=False)
class SparseLinearEnsemble(MutableRecord):
    """The learning state of online feature selection."""

    weights: np.ndarray  # [estimator, each feature and then the intercept]
    outcome_weights: np.ndarray  # [estimator, outcome]; zero in bagging
    seeds: np.ndarray  # [estimator]
    max_features: int
    total_weight: float = 0.0

    def __post_init__(self) -> None:
        n_estimators, n_weights = self.weights.shape
        self._copy_checked_array("weights", np.float64, n_estimators, n_weights)
        self._copy_checked_array("outcome_weights", np.float64, n_estimators, _N_OUTCOMES)
        self._copy_checked_array("seeds", np.int64, n_estimators)
        self._check_consistency(
            type(self.max_features) is int and 0 < self.max_features < n_weights, "max_features"
        )

    @classmethod
    def create_random(
        cls, n_estimators: int, n_columns: int, n_features: int, max_features: int, radius: float, seed: int
    ) -> Self:
        """Return models with small random weights among the first `n_columns` of the `n_features`."""
        normals = np.random.default_rng(seed).normal(size=(n_estimators, n_columns))
        directions = truncate_weights(normals, max_features)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        weights = np.zeros((n_estimators, n_features + 1))
        weights[:, :n_columns] = directions * min(_INITIAL_NORM, radius)
        seeds = np.array([derive_seed(seed, index) for index in range(n_estimators)], np.int64)
        return cls(weights, np.zeros((n_estimators, _N_OUTCOMES)), seeds, max_features)

    def learn_batch(
        self, batch: EncodedBatch, first_row: int, row_weights: np.ndarray, params: SparseLinearParams
    ) -> None:
        """Learn a dense batch that starts at `first_row` of the stream."""
        n_features = batch.values.shape[1]
        self._check_consistency(self.weights.shape[1] == n_features + 1, "features")
        view = SparseLinearView(
            weights=self.weights,
            outcome_weights=self.outcome_weights,
            seeds=self.seeds,
            row_estimate=np.empty(n_features),
            permutation=np.empty(n_features, np.int32),
            top_magnitudes=np.empty(self.max_features + 1),
            n_estimators=len(self.seeds),
            n_features=n_features,
            max_features=self.max_features,
            **params._asdict(),
        )
        self.total_weight = _learn_rows(view, batch.view, first_row, row_weights, self.total_weight)

    def average_weights(self) -> np.ndarray:
        """Return the mean of `weights` under the models' vote weights, before truncation."""
        correct, wrong = self.outcome_weights.T
        return np.average(self.weights, axis=0, weights=compute_vote_weights(correct, wrong, n_classes=2))
