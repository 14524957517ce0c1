"""Fitted linear models, nearest-neighbor models and multilayer perceptrons."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.features.dense_preprocessor import DensePreprocessor
from bagboost.models.fitted_model import FittedModel

_ROW_BATCH_SIZE = 4096

_DISTANCE_BATCH_SIZE = 1 << 20  # query rows times stored rows
_MAX_TIE_BREAK = 1e-6
_MIN_NEIGHBOR_COUNT = 1e-12
_MIN_SQUARED_DISTANCE = 1e-6
_DISTANCE_SMOOTHING_DIVISOR = 20
_PRIOR_NEIGHBORS = 0.25


@dataclass(frozen=True, eq=False)
class DenseModel(FittedModel[FeatureMatrix]):
    """A model of preprocessed dense features and a standardized target.

    For classification, `target_center` is 0 and `target_scale` is 1.
    """

    preprocessor: DensePreprocessor
    target_center: float
    target_scale: float

    def predict_values(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        batches = []
        for start in range(0, features.n_rows, _ROW_BATCH_SIZE):
            batch = features.slice_rows(start, min(start + _ROW_BATCH_SIZE, features.n_rows))
            batches.append(self._predict_standardized(self.preprocessor.transform(batch)))
        return self.target_center + self.target_scale * np.concatenate(batches)

    @abstractmethod
    def _predict_standardized(self, features: np.ndarray) -> np.ndarray:
        """Return probabilities [row, class] or standardized values [row, 1] for preprocessed `features`."""


@dataclass(frozen=True, eq=False)
class LinearModel(DenseModel):
    """A linear or multinomial logistic regression."""

    coefficients: np.ndarray  # [class or 1, feature], with the intercepts in one more column
    is_classifier: bool

    def _predict_standardized(self, features: np.ndarray) -> np.ndarray:
        if self.is_classifier:
            return np.exp(compute_log_probabilities(self.coefficients, features)).T
        return features @ self.coefficients[:, :-1].T + self.coefficients[:, -1]


def compute_log_probabilities(coefficients: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the log-probabilities [class, row] of a softmax regression.

    `coefficients` is [class, feature], with the intercepts in one more column. `features` is [row, feature].
    """
    slopes = coefficients[:, :-1].astype(features.dtype)
    return log_softmax(slopes @ features.T + coefficients[:, -1:], axis=0)


@dataclass(frozen=True, eq=False)
class KNeighborsModel(DenseModel):
    """The mean target of the nearest stored rows, weighted by inverse squared distance."""

    n_neighbors: int
    feature_indices: np.ndarray  # the preprocessed features that distances use
    feature_scales: np.ndarray  # their multipliers
    points: np.ndarray  # [stored row, selected feature], after scaling
    targets: np.ndarray  # [stored row, class or 1]
    counts: np.ndarray  # the sample weight of each stored row
    mean_target: np.ndarray  # [class or 1]

    def _predict_standardized(self, features: np.ndarray) -> np.ndarray:
        queries = features[:, self.feature_indices] * self.feature_scales
        points = self.points.astype(np.float64)
        n_neighbors = min(self.n_neighbors, len(points))
        # |q - p|^2 = |q|^2 - 2 q.p + |p|^2, and the first term does not affect the ranking.
        cross_factors = -2 * points.T
        squared_norms = np.square(points).sum(axis=1)
        # Ties are broken by row order. Otherwise rounding would break them, and it depends on the batch.
        squared_norms += np.linspace(0, _MAX_TIE_BREAK, len(points))
        batch_size = max(1, _DISTANCE_BATCH_SIZE // len(points))
        means = []
        for start in range(0, len(queries), batch_size):
            batch = queries[start : start + batch_size]
            partial_distances = batch @ cross_factors
            partial_distances += squared_norms
            neighbors = np.argpartition(partial_distances, n_neighbors - 1, axis=1)[:, :n_neighbors]
            query_norms = np.square(batch).sum(axis=1, keepdims=True)
            squared_distances = np.take_along_axis(partial_distances, neighbors, 1) + query_norms
            means.append(self._average_targets(neighbors, squared_distances))
        # Shrinking toward the mean target keeps probabilities away from 0 and 1.
        totals = n_neighbors * np.concatenate(means) + _PRIOR_NEIGHBORS * self.mean_target
        return totals / (n_neighbors + _PRIOR_NEIGHBORS)

    def _average_targets(self, neighbors: np.ndarray, squared_distances: np.ndarray) -> np.ndarray:
        """Return the weighted mean target of each row's `neighbors` [row, neighbor]."""
        # Smoothing bounds the weight of a neighbor at distance 0.
        smoothing = squared_distances.mean(axis=1, keepdims=True) / _DISTANCE_SMOOTHING_DIVISOR
        smoothed_distances = squared_distances + smoothing + _MIN_SQUARED_DISTANCE
        weights = (self.counts[neighbors] + _MIN_NEIGHBOR_COUNT) / smoothed_distances
        weights /= weights.sum(axis=1, keepdims=True)
        return np.einsum("rn,rnk->rk", weights, self.targets[neighbors])


@dataclass(frozen=True, eq=False)
class MLPModel(DenseModel):
    """The mean prediction of several ReLU networks.

    A network is a list of layers. A layer is [input, output], with the biases in one more row.
    """

    networks: list[list[np.ndarray]]
    is_classifier: bool

    def _predict_standardized(self, features: np.ndarray) -> np.ndarray:
        predictions = [predict_network(layers, features, self.is_classifier) for layers in self.networks]
        return np.mean(predictions, axis=0)


def compute_activations(
    layers: Sequence[np.ndarray], features: np.ndarray, dropout_masks: Sequence[np.ndarray] | None = None
) -> list[np.ndarray]:
    """Return the input of each layer, then the raw scores. `dropout_masks` multiply the hidden units."""
    activations = [features]
    for index, layer in enumerate(layers):
        outputs = activations[-1] @ layer[:-1]
        outputs += layer[-1]
        if index < len(layers) - 1:
            np.maximum(outputs, 0, out=outputs)
            if dropout_masks is not None:
                outputs *= dropout_masks[index]
        activations.append(outputs)
    return activations


def predict_network(layers: Sequence[np.ndarray], features: np.ndarray, is_classifier: bool) -> np.ndarray:
    """Return one network's probabilities or standardized values, as float64."""
    scores = compute_activations(layers, features)[-1].astype(np.float64)
    return softmax(scores, axis=1) if is_classifier else scores
