import numpy as np

from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.features.pca_rotation import Standardizer, draw_rotation, rotate_features


def test_rotation_preserves_inner_products():
    values = np.random.default_rng(0).normal(size=(7, 40))
    rotation = draw_rotation(values, np.arange(40) % 3, group_size=3, sample_fraction=0.75, seed=0)
    rotated = rotate_features(values, *rotation)
    assert not np.allclose(np.abs(rotated), np.abs(values))
    np.testing.assert_allclose(rotated.T @ rotated, values.T @ values, atol=1e-12)


def test_standardizer_replaces_nonfinite_values():
    matrix = FeatureMatrix.from_array(np.array([[1.0], [3.0], [np.nan], [np.inf], [-np.inf]]))
    values, unrotated = Standardizer.fit(matrix, one_hot=False).split_features(matrix)
    np.testing.assert_allclose(values, [[-1, 1, 0, 1, -1]])
    np.testing.assert_array_equal(unrotated, [[False, False, True, False, False]])
