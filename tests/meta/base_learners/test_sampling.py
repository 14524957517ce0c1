"""The sizes and frequencies of row samples."""

import numpy as np
import pytest

from bagboost.meta.base_learners.sampling import RowSampler


@pytest.fixture(scope="module")
def bootstrap_counts():
    return np.array([RowSampler(10).draw_sample(seed).counts for seed in range(3000)])


def test_bootstrap_has_exactly_n_draws(bootstrap_counts):
    assert (bootstrap_counts.sum(axis=1) == 10).all()


def test_bootstrap_inclusion_probability(bootstrap_counts):
    assert (bootstrap_counts > 0).mean() == pytest.approx(1 - 0.9**10, abs=0.006)


@pytest.mark.parametrize("with_replacement", [True, False])
def test_balanced_sample_has_equal_class_counts(with_replacement):
    class_codes = (np.arange(100) < 7).astype(int)
    sample = RowSampler(100, with_replacement=with_replacement, class_codes=class_codes).draw_sample(0)
    assert np.bincount(class_codes, sample.counts).tolist() == [7, 7]
