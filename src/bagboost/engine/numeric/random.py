"""Counter-based random numbers.

Every random choice is a hash of a seed and an index. There is no generator state to synchronize, so results
do not depend on the number of threads or partitions.
"""

import numpy as np

from bagboost.engine.jit.decorators import U32, SimdVector, inline, kernel
from bagboost.engine.jit.simd import load, store

_HASH_WIDTH = 8
_LANE_INDICES = np.arange(_HASH_WIDTH, dtype=np.uint32)
_UINT64_MASK = 2**64 - 1


def derive_seed(seed: int, *labels: int) -> int:
    """Return a 63-bit seed derived from `seed` and integer labels, such as an estimator index.

    Each label applies one step of SplitMix64.
    """
    for label in labels:
        seed = (seed + (label + 1) * 0x9E3779B97F4A7C15) & _UINT64_MASK
        seed = ((seed ^ seed >> 30) * 0xBF58476D1CE4E5B9) & _UINT64_MASK
        seed = ((seed ^ seed >> 27) * 0x94D049BB133111EB) & _UINT64_MASK
        seed ^= seed >> 31
    return seed >> 1


@inline
def mix_seed(seed: int, label: int) -> int:
    """Derive a non-negative seed inside a kernel. The values differ from those of `derive_seed`.

    The arithmetic is wrapping int64, so the constants have no sign bit and masks make the shifts logical.
    """
    seed += (label + 1) * 0x1E3779B97F4A7C15
    seed = (seed ^ (seed >> 30 & 0x3FFFFFFFF)) * 0x3F58476D1CE4E5B9
    seed = (seed ^ (seed >> 27 & 0x1FFFFFFFFF)) * 0x14D049BB133111EB
    return (seed ^ (seed >> 31 & 0x1FFFFFFFF)) & 0x7FFFFFFFFFFFFFFF


@inline
def draw_integer(seed: int, limit: int) -> int:
    """Return an integer in [0, limit) from the top 31 bits of a result of `mix_seed`."""
    return (seed >> 32) * limit >> 31


@inline
def hash_eight_rows(seed: int, first_row: int) -> SimdVector:
    """Return uint32 hashes of eight consecutive row indices.

    The hash is a seeded MurmurHash3 finalizer. It is a bijection, so indices below 2**32 never collide.
    """
    hashes = (load(_LANE_INDICES, 0, _HASH_WIDTH) + first_row) * 0x9E3779B1 + seed
    hashes = (hashes ^ (hashes >> 16)) * 0x85EBCA6B ^ (seed >> 31)
    hashes = (hashes ^ (hashes >> 13)) * 0xC2B2AE35
    return hashes ^ (hashes >> 16)


@kernel
def _fill_row_hashes(seed: int, first_row: int, out: U32) -> None:
    """Overwrite `out`, whose length is a multiple of eight."""
    for row in range(0, len(out), _HASH_WIDTH):
        store(out, row, hash_eight_rows(seed, first_row + row))


def hash_rows(seed: int, n_rows: int, first_row: int = 0) -> np.ndarray:
    """Return a uint32 hash for each of `n_rows` consecutive global row indices."""
    hashes = np.empty(-(-n_rows // _HASH_WIDTH) * _HASH_WIDTH, np.uint32)
    _fill_row_hashes(seed, first_row, hashes)
    return hashes[:n_rows]


def sample_rows(seed: int, n_rows: int, size: int, row_range: range | None = None) -> np.ndarray | None:
    """Return the sorted indices of a Bernoulli sample of about `size` rows; None if `n_rows <= size`.

    With `row_range`, return only the sampled rows in that range, as indices relative to its start.
    """
    if n_rows <= size:
        return None
    if row_range is None:
        row_range = range(n_rows)
    hash_limit = (size << 32) // n_rows
    return np.flatnonzero(hash_rows(seed, len(row_range), row_range.start) < hash_limit)
