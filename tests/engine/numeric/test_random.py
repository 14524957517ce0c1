import numpy as np

from bagboost.engine.numeric.random import derive_seed, hash_rows

N_ROWS = 50_000
SEED = derive_seed(0, 1)


def test_row_hashes_depend_on_global_row_index():
    np.testing.assert_array_equal(hash_rows(SEED, 100, first_row=777), hash_rows(SEED, N_ROWS)[777:877])


def test_row_hashes_are_unique():
    assert len(np.unique(hash_rows(SEED, N_ROWS))) == N_ROWS


def test_row_hashes_have_uniform_mean():
    assert abs(hash_rows(SEED, N_ROWS).mean() / 2**32 - 0.5) < 0.005


def test_row_hashes_are_uncorrelated_across_seeds():
    correlation = np.corrcoef(hash_rows(SEED, N_ROWS), hash_rows(derive_seed(0, 2), N_ROWS))[0, 1]
    assert abs(correlation) < 0.02


def test_row_hashes_are_uncorrelated_across_rows():
    hashes = hash_rows(SEED, N_ROWS)
    assert abs(np.corrcoef(hashes, np.roll(hashes, 1))[0, 1]) < 0.02
