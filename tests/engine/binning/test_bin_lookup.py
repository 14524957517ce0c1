import numpy as np
import pytest

from bagboost.engine.binning.bin_encoder import BinEncoder, bin_rows
from bagboost.engine.matrix.derived_features import DerivedFeature, DerivedFeatures
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.matrix.matrix_reader import MatrixView, round_up_to_block

TRANSFORMS = {
    "normal": lambda z: z,
    "right_skewed": lambda z: np.exp(40 * z),
    "left_skewed": lambda z: -np.exp(5 * z),
    "many_edges_per_cell": lambda z: np.round(z) + 1e-12 * z,
    "large_offset": lambda z: 1e15 + np.round(50 * z),
    "subnormal": lambda z: 1e-310 * z,
    "infinite": lambda z: np.where(np.abs(z) > 2, np.sign(z) * np.inf, 1e307 * z),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("n_edges", [0, 1, 5, 254])
def test_grid_lookup_matches_binary_search(transform, n_edges):
    rng = np.random.default_rng(0)
    edges = np.unique(transform(rng.normal(size=n_edges)))
    neighbors = [np.nextafter(edges, direction) for direction in (-np.inf, np.inf)]
    extremes = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e308, -1e308]
    values = rng.permutation(np.concatenate([edges, *neighbors, extremes, transform(rng.normal(size=500))]))
    encoder = BinEncoder(DerivedFeatures.from_features([DerivedFeature(0)]), [0], [edges])
    matrix = MatrixView(FeatureMatrix.from_array(values[:, None]))
    bins = np.empty(round_up_to_block(len(values)), np.uint8)
    bin_rows(encoder, matrix, 0, len(values), encoder.evaluator.allocate_scratch(), bins, len(bins))
    expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
    np.testing.assert_array_equal(bins[: len(values)], expected)
