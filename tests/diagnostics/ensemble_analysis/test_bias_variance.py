import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor
from support.diagnostics_data import X, Y

from bagboost.diagnostics import bias_variance, decompose

SEEDS = st.integers(0, 999)
LOSSES = st.sampled_from(["squared_error", "log_loss", "error_rate"])


def draw_probabilities_and_codes(seed):
    """Return probabilities of 3 classes for 4 trials, 5 estimators and 20 rows, and the rows' classes."""
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(3), (4, 5, 20)), rng.integers(3, size=20)


@given(SEEDS, LOSSES)
def test_terms_sum_to_expected_loss(seed, loss):
    probabilities, y = draw_probabilities_and_codes(seed)
    geometric_means = stats.gmean(probabilities, axis=1)
    expected = {
        "squared_error": np.square(probabilities.mean(axis=1) - np.eye(3)[y]).sum(axis=2).mean(),
        "log_loss": -np.log(geometric_means[:, np.arange(20), y] / geometric_means.sum(axis=2)).mean(),
        "error_rate": (stats.mode(probabilities.argmax(axis=3), axis=1).mode != y).mean(),
    }
    terms = decompose(probabilities, y, loss)
    assert terms.expected_loss == pytest.approx(expected[loss], rel=1e-12)
    assert terms.bias + terms.variance - terms.diversity == pytest.approx(terms.expected_loss, rel=1e-12)


@given(SEEDS, LOSSES)
def test_identical_estimators_have_no_diversity(seed, loss):
    probabilities, y = draw_probabilities_and_codes(seed)
    assert decompose(probabilities[:, [0, 0, 0]], y, loss).diversity == pytest.approx(0, abs=1e-14)


@pytest.fixture(scope="module")
def deep_tree_terms():
    return bias_variance(DecisionTreeRegressor(), X, Y, n_trials=5)


def test_depth_decreases_bias_and_increases_variance(deep_tree_terms):
    stump_terms = bias_variance(DecisionTreeRegressor(max_depth=1), X, Y, n_trials=5)
    assert deep_tree_terms.bias < stump_terms.bias
    assert deep_tree_terms.variance > 2 * stump_terms.variance


def test_diversity_of_forest_offsets_variance(deep_tree_terms):
    forest_terms = bias_variance(RandomForestRegressor(8), X, Y, n_trials=5)
    assert deep_tree_terms.diversity == 0
    assert forest_terms.diversity > 0.6 * forest_terms.variance
    assert forest_terms.expected_loss < deep_tree_terms.expected_loss
