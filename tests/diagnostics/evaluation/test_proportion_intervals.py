import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bagboost.diagnostics.evaluation.proportion_intervals import Rate, compute_largest_gap


@given(st.integers(0, 30), st.integers(1, 30))
def test_rate_interval_matches_scipy_wilson_interval(n_successes, n_failures):
    n_rows = n_successes + n_failures
    rate = Rate.from_outcomes(np.arange(n_rows) < n_successes, np.ones(n_rows))
    expected = tuple(stats.binomtest(n_successes, n_rows).proportion_ci(method="wilson"))
    assert (rate.low, rate.high) == pytest.approx(expected)


def test_gap_between_equal_groups_is_rarely_significant():
    experiments = np.random.default_rng(0).random((300, 6, 80)) < 0.3  # [experiment, group, row]
    gaps = [
        compute_largest_gap([Rate.from_outcomes(outcomes, np.ones(80)) for outcomes in experiment])
        for experiment in experiments
    ]
    assert np.mean([gap.value for gap in gaps]) > 0.08
    assert np.mean([gap.low > 0 for gap in gaps]) < 0.08
