from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagboost.diagnostics import least_variance_weights, majority_vote_error, variance_of_average

ERROR_RATES = st.floats(0, 1).map(lambda rate: round(rate, 6))


@pytest.mark.parametrize(
    ("arguments", "expected", "tolerance"),
    [
        ((0.35, 25), 0.060444913567021, 1e-14),
        ((0.5, 3), 0.5, 1e-14),
        ((0.66, 3), 0.731808, 1e-14),
        ((0.34, 3), 0.268192, 1e-14),
        ((0.35, 3), 0.28175, 1e-14),
        (([0.1, 0.2, 0.3],), 0.098, 1e-14),
        ((0.35, 25, 0.1), 0.203698, 1e-6),
        ((0.35, 25, 0.3), 0.295475, 1e-6),
        ((0.35, 25, 1), 0.35, 0),
    ],
)
def test_vote_error_matches_known_values(arguments, expected, tolerance):
    assert majority_vote_error(*arguments) == pytest.approx(expected, abs=tolerance)


@given(ERROR_RATES, st.integers(1, 30), st.sampled_from([0, 0.2]))
def test_vote_error_is_symmetric_and_equal_with_one_voter_less(rate, n_pairs, correlation):
    error = majority_vote_error(rate, 2 * n_pairs, correlation)
    assert error + majority_vote_error(1 - rate, 2 * n_pairs, correlation) == pytest.approx(1)
    assert error == pytest.approx(majority_vote_error(rate, 2 * n_pairs - 1, correlation))


@given(st.lists(ERROR_RATES, min_size=1, max_size=6))
def test_vote_error_of_unequal_voters_matches_enumeration(rates):
    expected = sum(
        np.prod(np.where(is_wrong, rates, 1 - np.array(rates))) * np.heaviside(np.mean(is_wrong) - 0.5, 0.5)
        for is_wrong in product([False, True], repeat=len(rates))
    )
    assert majority_vote_error(rates) == pytest.approx(expected)


@pytest.fixture
def correlated_errors():
    """Errors of four estimators: shared noise plus independent noise with the variances 1, 1, 4 and 9."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(4, 5000)) * [[1], [1], [2], [3]] + rng.normal(size=5000)


def test_variance_of_equally_correlated_average():
    assert variance_of_average(1, 10, correlation=0.5) == pytest.approx(0.55)


@pytest.mark.parametrize("weights", [None, [1, 2, 3, 4]])
def test_variance_of_average_matches_sample_variance(correlated_errors, weights):
    expected = np.average(correlated_errors, axis=0, weights=weights).var(ddof=1)
    assert variance_of_average(np.cov(correlated_errors), weights=weights) == pytest.approx(expected)


def test_least_variance_weights_are_proportional_to_precision(correlated_errors):
    precisions = np.array([1, 1, 1 / 4, 1 / 9])
    expected = precisions / precisions.sum()
    np.testing.assert_allclose(least_variance_weights(correlated_errors), expected, atol=0.02)


@pytest.mark.parametrize(
    ("function", "arguments", "parameter"),
    [
        (majority_vote_error, (35, 3), "error"),
        (majority_vote_error, (0.3,), "n_voters"),
        (majority_vote_error, ([0.3, 0.2], None, 0.1), "correlation"),
        (variance_of_average, (1, 10, -0.5), "correlation"),
    ],
)
def test_error_message_names_parameter(function, arguments, parameter):
    with pytest.raises(ValueError, match=f"^{parameter} must"):
        function(*arguments)
