"""The combination rules against their definitions."""

import numpy as np
import pytest

from bagboost.meta.aggregation.voting_rules import combine_predictions

PROBABILITIES = np.array([[[0.1, 0.9]], [[0.6, 0.4]], [[0.6, 0.4]]])
VALUES = np.random.default_rng(0).random((6, 20, 3))


def test_hard_rule_follows_majority():
    assert combine_predictions(PROBABILITIES, "hard", is_classification=True).argmax() == 0


def test_soft_rule_averages_probabilities():
    assert combine_predictions(PROBABILITIES, "soft", is_classification=True)[0, 1] == pytest.approx(
        0.5667, abs=1e-4
    )


def test_weighted_median_follows_weights():
    predictions = np.reshape([1.0, 2, 10], (3, 1, 1))
    assert combine_predictions(predictions, "weighted_median", [1, 1, 3], is_classification=False) == 10


@pytest.mark.parametrize("rule", ["mean", "median", "min", "max"])
def test_regression_rule_equals_numpy(rule):
    expected = getattr(np, rule)(VALUES, axis=0)
    np.testing.assert_allclose(combine_predictions(VALUES, rule, is_classification=False), expected)


def test_product_rule_is_normalized_product():
    product = VALUES.prod(axis=0)
    expected = product / product.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(combine_predictions(VALUES, "product", is_classification=True), expected)
