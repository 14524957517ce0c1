"""Weighting, bounding and sampling gradients."""

import numpy as np
import pytest
from support.tree_growing import GrowerHarness, make_derivatives

from bagboost.engine.boosting.gradients import (
    EXPONENT_COUNTS_SIZE,
    EXPONENT_UPPER_BOUNDS,
    Gradients,
    apply_sample_weights,
)
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.splitting.tree_params import TreeParams


def test_sampled_sums_are_unbiased():
    rng = np.random.default_rng(0)
    matrix = FeatureMatrix.from_array(rng.normal(size=(2000, 1)))
    gradients, hessians = make_derivatives(rng, 2000, 1)
    gradients += 0.5
    sampling = {"min_probability": 0.1, "probability_slope": 0.3}
    harnesses = [
        GrowerHarness(matrix, gradients, hessians, TreeParams(max_depth=1), **sampling, seed=index * 7919)
        for index in range(60)
    ]
    gradient_scale, hessian_scale, count_shift = harnesses[0].scales
    root_sums = np.array([harness.root_sums for harness in harnesses])
    counts, sum_hessians = np.divmod(root_sums[:, 0], 2**count_shift)
    assert counts.mean() == pytest.approx(np.minimum(1, 0.1 + 0.3 * np.abs(gradients)).sum(), rel=0.02)
    assert sum_hessians.mean() / hessian_scale == pytest.approx(hessians.sum(), rel=0.02)
    assert root_sums[:, 1].mean() / gradient_scale == pytest.approx(gradients.sum(), rel=0.03)


def test_exponent_counts_bound_weighted_sums_within_factor_of_two():
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, 1000)
    values = rng.standard_cauchy((3, 1000))
    hessians = rng.random((3, 1000))
    gradients = Gradients(weights, 3, 0)
    gradients.values[:, :1000] = values
    gradients.hessians[:, :1000] = hessians
    exponent_counts = np.empty(EXPONENT_COUNTS_SIZE, np.int64)
    apply_sample_weights(gradients, exponent_counts)
    gradient_counts, hessian_flags = np.split(exponent_counts, 2)
    np.testing.assert_allclose(gradients.values[:, :1000], values * weights, rtol=1e-6)
    assert 1 <= gradient_counts @ EXPONENT_UPPER_BOUNDS / np.abs(values * weights).sum() <= 2
    assert 1 <= EXPONENT_UPPER_BOUNDS[np.flatnonzero(hessian_flags)[-1]] / hessians[:, weights > 0].max() <= 2
