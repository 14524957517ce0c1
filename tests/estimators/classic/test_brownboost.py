"""BrownBoost under label noise."""

import numpy as np
import pytest

import bagboost as bb


def make_long_servedio(n_rows, rng, flip_probability=0.0):
    """Return 21 votes whose majority is always right, and noisy labels (Long and Servedio 2010)."""
    y = rng.choice([-1, 1], n_rows)
    row_type = rng.random((n_rows, 1))
    random_blocks = [
        rng.permuted(np.tile(np.arange(n_votes) < n_correct, (n_rows, 1)), axis=1)
        for n_votes, n_correct in ((11, 5), (10, 6))
    ]
    is_correct = np.where(row_type < 0.5, np.arange(21) < 11, np.hstack(random_blocks)) | (row_type < 0.25)
    X = np.where(is_correct, y[:, None], -y[:, None])
    return X, np.where(rng.random(n_rows) < flip_probability, -y, y)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_brownboost_tolerates_noise_on_which_adaboost_fails(seed):
    rng = np.random.default_rng(seed)
    noisy_rows = make_long_servedio(4000, rng, flip_probability=0.1)
    clean_rows = make_long_servedio(4000, rng)
    assert bb.AdaBoostClassifier(n_estimators=100, random_state=0).fit(*noisy_rows).score(*clean_rows) < 0.75
    assert bb.BrownBoostClassifier(random_state=0).fit(*noisy_rows).score(*clean_rows) > 0.95
