"""Random draws for streams."""

import numpy as np
import pytest
from scipy import stats

from bagboost.online.stream.random import draw_poisson_counts


@pytest.mark.parametrize("rate", [0.1, 1.0, 6.0, 150.0, 5000.0])
def test_counts_follow_poisson_distribution(rate):
    counts = draw_poisson_counts(7, 0, np.full(100_000, rate))
    for count in np.unique(stats.poisson.ppf([0.05, 0.3, 0.5, 0.9, 0.99], rate)):
        assert np.mean(counts <= count) == pytest.approx(stats.poisson.cdf(count, rate), abs=0.005)
