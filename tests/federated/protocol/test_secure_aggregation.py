"""Masks look random, and cancel only in the complete sum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from bagboost.exceptions import FederationError
from bagboost.federated.protocol.secure_aggregation import Masker, sum_masked_words


def make_maskers(n_parties, secrets=None):
    maskers = [Masker() for _ in range(n_parties)]
    public_keys = [masker.public_key for masker in maskers]
    for masker, secret in zip(maskers, secrets or [None] * n_parties, strict=True):
        masker.exchange_keys(public_keys, secret)
    return maskers


@settings(max_examples=25)
@given(arrays(np.int64, st.tuples(st.integers(2, 5), st.integers(0, 40))))
def test_masked_sum_equals_the_sum(values_by_party):
    pairs = zip(make_maskers(len(values_by_party)), values_by_party, strict=True)
    words = [masker.mask_values(values, b"request") for masker, values in pairs]
    np.testing.assert_array_equal(sum_masked_words(words), values_by_party.sum(axis=0))


def test_masks_for_identical_requests_are_distinct_and_uniform():
    zeros = np.zeros(5000, np.int64)
    first_fit = make_maskers(2)[0]
    second_fit = make_maskers(2)[0]
    words = np.concatenate(
        [masker.mask_values(zeros, b"request") for masker in (first_fit, first_fit, second_fit)]
    )
    assert len(np.unique(words)) == len(words)
    assert stats.chisquare(np.bincount(words.view(np.uint8))).pvalue > 1e-9


@pytest.mark.parametrize(
    ("summed_parties", "last_request", "last_secret"),
    [
        pytest.param([0, 1], b"request", b"secret", id="missing_party"),
        pytest.param([0, 1, 2, 0], b"request", b"secret", id="repeated_party"),
        pytest.param([0, 1, 2], b"other", b"secret", id="other_request"),
        pytest.param([0, 1, 2], b"request", b"other", id="other_secret"),
    ],
)
def test_sum_with_a_remaining_mask_is_rejected(summed_parties, last_request, last_secret):
    pairs = zip(
        make_maskers(3, [b"secret", b"secret", last_secret]),
        [b"request", b"request", last_request],
        strict=True,
    )
    words = [masker.mask_values(np.arange(4), request) for masker, request in pairs]
    with pytest.raises(FederationError, match="do not cancel"):
        sum_masked_words([words[index] for index in summed_parties])


@pytest.mark.parametrize("fault", ["low_order_key", "repeated_key", "own_key_missing"])
def test_invalid_key_list_is_rejected(fault):
    masker = Masker()
    public_keys = {
        "low_order_key": [masker.public_key, bytes(32)],
        "repeated_key": [masker.public_key] * 2,
        "own_key_missing": [Masker().public_key],
    }[fault]
    with pytest.raises(FederationError, match="key"):
        masker.exchange_keys(public_keys, None)
