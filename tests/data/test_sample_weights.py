"""Validation of sample weights, and class weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.class_weight import compute_sample_weight

from bagboost.data.sample_weights import apply_class_weights, check_weights
from bagboost.data.targets import encode_classes


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1, -1], "row 1 has -1"),
        ([0, 0], "weight is zero"),
        ([1, np.nan], "sample_weight contains NaN"),
        (np.ones((2, 2)), "sample_weight should be a 1d array"),
    ],
)
def test_invalid_sample_weight_is_rejected(sample_weight, message):
    with pytest.raises(ValueError, match=message):
        check_weights(sample_weight, 2)


def test_weights_are_copied():
    weights = np.ones(3)
    assert not np.shares_memory(check_weights(weights, 3), weights)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "c": 0.5}])
def test_class_weights_match_scikit_learn(class_weight):
    y = np.array(list("aabccccc"))
    result = apply_class_weights(class_weight, *encode_classes(y, 8), None)
    assert_allclose(result, compute_sample_weight(class_weight, y))


@pytest.mark.parametrize("scale", [1e-310, 1, 4e307])
def test_class_weights_do_not_overflow_or_underflow(scale):
    classes = np.array([0, 1])
    codes = np.array([0, 0, 1])
    weights = np.array([1, 4, 2]) * scale
    assert_allclose(apply_class_weights("balanced", classes, codes, weights), [0.3, 1.2, 1.5])
    product = apply_class_weights({0: scale, 1: 4 * scale}, classes, codes, weights)
    assert_allclose(product / product[0], [1, 4, 8])


@pytest.mark.parametrize("class_weight", ["equal", {0: -1}, {5: 1}, {0: 0, 1: 0}])
def test_invalid_class_weight_is_rejected(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        apply_class_weights(class_weight, np.array([0, 1]), np.array([0, 1]), None)
