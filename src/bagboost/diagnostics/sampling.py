"""The fixed seed, row subsampling and confidence level that all diagnostics share."""

import numpy as np

from bagboost.engine.numeric.random import derive_seed, sample_rows

SEED = derive_seed(1, 0)  # fixed, so that a diagnostic is reproducible without a `random_state`
Z_95 = 1.959963984540054  # the half-width of a 95% normal interval, in standard errors


def subsample_rows(rows: np.ndarray, max_rows: int) -> np.ndarray:
    """Return a deterministic sample of about `max_rows` of the indices in `rows`, or all of them."""
    sample = sample_rows(SEED, len(rows), max_rows)
    return rows if sample is None else rows[sample]


def sample_row_mask(
    rows: np.ndarray, fraction: float, seed: int, n_rows: int, groups: np.ndarray | None
) -> np.ndarray:
    """Return a mask of shape (n_rows,) that selects a random `fraction` of `rows`, or of their groups.

    For one `seed` the samples are nested: each contains those of all smaller fractions.
    """
    unit_codes = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    unit_ranks = np.random.default_rng(seed).permutation(unit_codes.max() + 1)
    mask = np.zeros(n_rows, bool)
    mask[rows[unit_ranks[unit_codes] < fraction * len(unit_ranks)]] = True
    return mask
