import numpy as np

from bagboost.data.schema.schema import Schema
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.features.dense_preprocessor import DensePreprocessor


def make_mixed_matrix():
    _, matrix = Schema.infer({"size": [1.0, 2, 3, None, 6], "kind": ["a", "b", "a", "b", "c"]})
    return matrix


def test_columns_are_standardized_values_then_missing_indicators_then_one_hot_codes():
    matrix = make_mixed_matrix()
    features = DensePreprocessor.fit(matrix, soft_clip=False).transform(matrix)
    standardized = np.array([-2, -1, 0, 0, 3]) / np.sqrt(3.5)
    expected = [standardized, [0, 0, 0, 1, 0], [1, 0, 1, 0, 0], [0, 1, 0, 1, 0]]
    np.testing.assert_allclose(features.T, expected, atol=1e-12)


def test_basis_columns_rise_between_quantiles():
    matrix = FeatureMatrix.from_array(np.arange(5.0)[:, None])
    basis = DensePreprocessor.fit(matrix, n_segments=2).transform(matrix)[:, 1:]
    np.testing.assert_allclose(basis.T, [[-0.5, 0, 0.5, 0.5, 0.5], [-0.5, -0.5, -0.5, 0, 0.5]], atol=1e-12)


def test_typical_values_are_the_mean_and_the_most_frequent_category():
    matrix = make_mixed_matrix()
    feature_indices, values = DensePreprocessor.fit(matrix).get_typical_values()
    assert feature_indices.tolist() == [0, 1]
    np.testing.assert_allclose(values, [3, matrix.get_column(1)[0]])
