import numpy as np
import pytest
from scipy import stats

from bagboost.engine.growing.weighted_targets import draw_poisson_counts
from bagboost.engine.numeric.random import hash_rows


@pytest.mark.parametrize("rate", [0.2, 1.0, 30.0])
def test_poisson_counts_match_inverse_cdf(rate):
    hashes = hash_rows(5, 5000)
    counts = np.empty(5000)
    draw_poisson_counts(hashes, np.array([rate]), counts)
    np.testing.assert_array_equal(counts, stats.poisson.ppf((hashes + 0.5) / 2**32, rate))
