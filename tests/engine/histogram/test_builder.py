"""Histograms against direct sums over rows."""

import numpy as np
import pytest
from support.tree_growing import GrowerHarness, make_derivatives, make_mixed_matrix

from bagboost.engine.histogram.layout import TILE_WIDTH
from bagboost.engine.splitting.tree_params import TreeParams


@pytest.mark.parametrize("n_outputs", [1, 2, 5])
def test_root_histogram_equals_row_sums_by_bin(n_outputs):
    rng = np.random.default_rng(0)
    n_rows = 20_000
    matrix = make_mixed_matrix(rng, n_rows)
    harness = GrowerHarness(matrix, *make_derivatives(rng, n_rows, n_outputs), TreeParams(max_depth=1))
    layout = harness.dataset.layout
    state = harness.grower.state
    assert len(layout.bundle_mappings), "some features should be bundled"
    assert (layout.features["default_bin"] >= 0).any(), "one feature should be sparse"
    harness.grow_tree()
    row_statistics = harness.shards[0].partition.row_statistics.reshape(-1, state.layout.n_channels)[:n_rows]
    planes = state.histogram_pool[: state.layout.size].reshape(state.layout.n_channels // 2, -1, 2)
    for feature, column in zip(layout.features, harness.bins.T, strict=True):
        for bin_index in range(feature["n_bins"]):
            actual = planes[:, feature["first_cell"] + TILE_WIDTH * bin_index].ravel()
            np.testing.assert_array_equal(actual, row_statistics[column == bin_index].sum(axis=0))
