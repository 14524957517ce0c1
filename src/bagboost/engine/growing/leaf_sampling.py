"""Sampling one row per leaf, such that the samples of different shards can be merged."""

import numpy as np

from bagboost.engine.jit.decorators import F64, I32, kernel
from bagboost.engine.numeric.random import mix_seed


@kernel
def sample_leaf_rows(
    row_leaves: I32, weights: F64, seed: int, first_row: int, min_keys: F64, sampled_rows: I32
) -> None:
    """Sample one row per leaf with probability proportional to its weight.

    Each row draws an exponential key whose rate is its weight, and the smallest key of a leaf is selected
    (Efraimidis and Spirakis). `min_keys[leaf]` must start at infinity. `first_row` is the index of row 0 in
    the whole dataset.
    """
    for row in range(len(weights)):
        leaf = row_leaves[row]
        uniform = (mix_seed(seed, first_row + row) >> 10) * 2.0**-53
        # The key is at least uniform / weight, so most rows are rejected without a logarithm.
        if weights[row] > 0 and uniform < 2 * min_keys[leaf] * weights[row]:
            key = -np.log1p(-uniform) / weights[row]
            if key < min_keys[leaf]:
                min_keys[leaf] = key
                sampled_rows[leaf] = row
