"""Pooling recovers probabilities from their conditionals on subsets of the classes."""

import numpy as np
import pytest

from bagboost.federated.probability_pooling import pool_probabilities


@pytest.mark.parametrize("use_median", [False, True])
def test_conditional_probabilities_are_pooled_to_the_true_ones(use_median):
    expected = np.random.default_rng(0).dirichlet(np.full(4, 3.0), 50)
    has_class = np.array([[1, 1, 1, 0], [1, 1, 0, 1], [1, 0, 1, 1], [0, 1, 1, 1], [0, 0, 1, 0]], bool)
    conditionals = np.where(has_class[:, None], expected, 0)
    conditionals /= conditionals.sum(axis=2, keepdims=True)
    actual = pool_probabilities(conditionals, has_class, np.ones(5), use_median)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
