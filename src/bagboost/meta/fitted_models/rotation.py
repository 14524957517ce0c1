"""The model of Rotation Forest: every base estimator reads its own rotation of the features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bagboost.engine.matrix.derived_features import OBLIQUE_SOURCE, TERM, DerivedFeature
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.thread_pool import ThreadPool
from bagboost.exceptions import UnsupportedModelError
from bagboost.features.pca_rotation import Standardizer, rotate_features
from bagboost.meta.aggregation.weighted_ensemble import EnsembleInput
from bagboost.meta.fitted_models.homogeneous import HomogeneousModel
from bagboost.models.additive_trees import AdditiveTreeModel

_BLOCK_CELLS = 1 << 16  # a block of rows stays in the cache while all rotations are applied to it
_MIN_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class RotationForestModel(HomogeneousModel):
    """A rotated feature is the sum of `loadings` times the standardized numeric features at `sources`."""

    _per_estimator_fields: ClassVar = {"sources": 3, "loadings": 3}

    standardizer: Standardizer
    sources: np.ndarray  # [estimator, numeric feature, term]
    loadings: np.ndarray  # [estimator, numeric feature, term]

    def predict_values(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        block_size = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // max(1, features.n_features))

        def predict_block(start: int) -> np.ndarray:
            block = features.slice_rows(start, min(start + block_size, features.n_rows))
            return self.ensemble.combine_predictions(self._iterate_predictions(block))

        with ThreadPool(n_threads) as thread_pool:
            return np.concatenate(thread_pool.map(predict_block, range(0, features.n_rows, block_size)))

    def predict_by_estimator(self, features: FeatureMatrix, n_threads: int = 1) -> np.ndarray:
        return np.array(list(self._iterate_predictions(features)))

    def to_additive_trees(self, *, allow_mean: bool = False) -> AdditiveTreeModel:
        if not self.ensemble.has_builtin_trees:
            return super().to_additive_trees()  # raises, naming the estimators' class
        raise UnsupportedModelError("transforms the columns before its trees read them")

    def compute_rotation_matrix(self, estimator_index: int) -> np.ndarray:
        """Return R such that the estimator reads `X @ R` for the standardized numeric features X."""
        identity = np.eye(self.sources.shape[1])
        return rotate_features(identity, self.sources[estimator_index], self.loadings[estimator_index]).T

    def iterate_rotated_features(self, matrix: FeatureMatrix) -> Iterator[EnsembleInput]:
        """Yield the input of each base estimator."""
        numeric_features, other_features = self.standardizer.split_features(matrix)
        for sources, loadings in zip(self.sources, self.loadings, strict=True):
            yield self.standardizer.join_features(
                rotate_features(numeric_features, sources, loadings), other_features
            )

    def get_derived_features(self, estimator_index: int) -> list[DerivedFeature]:
        """Return each input feature of a built-in tree in terms of the features before the rotation."""
        standardizer = self.standardizer
        numeric_indices = np.flatnonzero(standardizer.n_categories == 0)
        sources = self.sources[estimator_index]
        terms = np.zeros(sources.shape, TERM)
        terms["source"] = numeric_indices[sources]
        terms["weight"] = self.loadings[estimator_index]
        terms["center"] = standardizer.centers[sources]
        terms["scale"] = 1 / standardizer.scales[sources]
        rotated = [DerivedFeature(OBLIQUE_SOURCE, terms=row[row["weight"] != 0]) for row in terms]
        # The missing-value indicators and the categorical features follow the rotated ones.
        unrotated_indices = (
            *numeric_indices[standardizer.missing_indicators],
            *np.flatnonzero(standardizer.n_categories),
        )
        return rotated + [DerivedFeature(index) for index in unrotated_indices]

    def _iterate_predictions(self, matrix: FeatureMatrix) -> Iterator[np.ndarray]:
        for index, rotated_features in enumerate(self.iterate_rotated_features(matrix)):
            yield self.ensemble.predict_estimator(index, rotated_features)
