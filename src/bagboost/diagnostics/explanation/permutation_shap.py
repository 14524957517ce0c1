"""Shapley values of a linear model, an MLP or nearest neighbors, from a few permutations of the columns.

A column outside the coalition takes its typical training value: the mean, or the most frequent category. Each
permutation is also traversed in reverse, which makes the values exact if at most two columns interact.
"""

import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.diagnostics.explanation.attributions import Attributions
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.features.pca_rotation import to_dense_features
from bagboost.models.dense import DenseModel

_MAX_PREDICTIONS_PER_ROW = 64  # exceeded only if one pair of permutations needs more
_MAX_PERMUTATION_PAIRS = 4
_PERMUTATION_SEED = 0  # fixed, so that a row's values do not depend on the call


def sample_attributions(model: DenseModel, schema: Schema, matrix: FeatureMatrix) -> Attributions:
    """Estimate the Shapley values of `model.predict_values(matrix)`."""
    n_rows = matrix.n_rows
    feature_indices, typical_values = model.preprocessor.get_typical_values()
    background_features = [np.zeros(n_rows)] * matrix.n_features
    for feature_index, value in zip(feature_indices, typical_values, strict=True):
        background_features[feature_index] = np.full(n_rows, value, np.float64)

    def predict_values(features: list[np.ndarray]) -> np.ndarray:
        return model.predict_values(FeatureMatrix.from_columns(n_rows, features, matrix.n_categories))

    actual_features = to_dense_features(matrix, feature_indices, "explain")
    source_columns = schema.source_columns[feature_indices]
    permutations = _draw_permutations(np.unique(source_columns))
    base = predict_values(background_features)
    values = np.zeros((n_rows, schema.n_columns, base.shape[1]))
    for permutation in permutations:
        features = list(background_features)
        previous_predictions = base
        for column in permutation:
            for index in np.flatnonzero(source_columns == column):
                features[feature_indices[index]] = actual_features[index]
            predictions = predict_values(features)
            values[:, column] += (predictions - previous_predictions) / len(permutations)
            previous_predictions = predictions
    return Attributions(values, base, "identity", "sampled")


def _draw_permutations(columns: np.ndarray) -> list[np.ndarray]:
    """Return random permutations of `columns`, followed by their reverses."""
    generator = np.random.default_rng(_PERMUTATION_SEED)
    predictions_per_pair = 2 * len(columns) + 1
    n_pairs = np.clip(_MAX_PREDICTIONS_PER_ROW // predictions_per_pair, 1, _MAX_PERMUTATION_PAIRS)
    permutations = [generator.permutation(columns) for _ in range(n_pairs)]
    return permutations + [permutation[::-1] for permutation in permutations]
