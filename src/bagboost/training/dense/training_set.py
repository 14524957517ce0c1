"""The preprocessed rows that the dense trainers share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagboost.data.dataset import Dataset
from bagboost.data.repeats.originals import drop_copies
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.features.dense_preprocessor import DensePreprocessor
from bagboost.metrics import RMSE, compute_baseline_predictions
from bagboost.metrics.likelihood import compute_observation_counts


@dataclass(frozen=True)
class DenseTrainingSet:
    """Dense features, standardized targets, and the transformations that produced them."""

    features: np.ndarray  # float32 [row, feature]
    targets: np.ndarray  # float32: one-hot [row, class], or standardized [row, 1]
    counts: np.ndarray  # sample weights with a mean of 1
    is_classifier: bool
    preprocessor: DensePreprocessor
    target_center: float
    target_scale: float

    @classmethod
    def from_dataset(cls, dataset: Dataset[FeatureMatrix], n_segments: int, soft_clip: bool) -> Self:
        """Preprocess `dataset`. `n_segments` and `soft_clip` are passed to `DensePreprocessor.fit`."""
        originals = drop_copies(dataset.X, dataset.copy_groups).handle
        preprocessor = DensePreprocessor.fit(originals, n_segments, soft_clip)
        if dataset.task.has_class_codes:
            center = 0.0
            scale = 1.0
            targets = np.eye(dataset.n_classes, dtype=np.float32)[dataset.y]
        else:
            center = float(compute_baseline_predictions(dataset.y, 0)[0])
            scale = RMSE.compute_score(dataset.y, np.full(dataset.n_rows, center)) or 1.0
            targets = ((dataset.y - center) / scale).astype(np.float32)[:, None]
        return cls(
            features=preprocessor.transform(dataset.X, np.float32),
            targets=targets,
            counts=compute_observation_counts(dataset.weights, dataset.n_rows),
            is_classifier=dataset.task.has_class_codes,
            preprocessor=preprocessor,
            target_center=center,
            target_scale=scale,
        )
