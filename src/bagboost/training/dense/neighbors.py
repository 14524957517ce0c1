"""Nearest neighbors, with each feature scaled by its relevance to the target."""

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.numeric.random import sample_rows
from bagboost.models.dense import KNeighborsModel
from bagboost.training.dense.training_set import DenseTrainingSet

_MAX_STORED_ROWS = 20_000  # prediction time is proportional to their number
_MAX_FEATURES = 64
_MIN_STANDARD_DEVIATION = 1e-6
_RELEVANCE_OFFSET = 0.05  # retains features that matter only through interactions


def train_neighbors_model(dataset: Dataset[FeatureMatrix], n_neighbors: int, seed: int) -> KNeighborsModel:
    """Return a model that stores the most relevant features of a sample of the rows."""
    rows = DenseTrainingSet.from_dataset(dataset, n_segments=0, soft_clip=True)
    sample = sample_rows(seed, dataset.n_rows, _MAX_STORED_ROWS)
    stored_rows = slice(None) if sample is None else sample
    features = rows.features[stored_rows]
    targets = rows.targets[stored_rows]
    counts = rows.counts[stored_rows]

    relevance = _compute_relevance(features, targets)
    feature_indices = np.argsort(-relevance, kind="stable")[:_MAX_FEATURES]
    feature_scales = np.sqrt(relevance[feature_indices] / (relevance.max() or 1) + _RELEVANCE_OFFSET)
    return KNeighborsModel(
        preprocessor=rows.preprocessor,
        target_center=rows.target_center,
        target_scale=rows.target_scale,
        n_neighbors=n_neighbors,
        feature_indices=feature_indices,
        feature_scales=feature_scales,
        points=features[:, feature_indices] * feature_scales,
        targets=targets,
        counts=counts.astype(np.float32),
        mean_target=counts @ targets / counts.sum(),
    )


def _compute_relevance(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the norm of each standardized feature's covariances with the targets."""
    covariances = (features - features.mean(axis=0)).T @ (targets - targets.mean(axis=0)) / len(features)
    return np.linalg.norm(covariances, axis=1) / np.maximum(features.std(axis=0), _MIN_STANDARD_DEVIATION)
