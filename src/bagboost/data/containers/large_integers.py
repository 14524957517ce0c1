"""Integers that float64 would round. Subtracting an origin first preserves their differences."""

from itertools import chain
from typing import TypeVar

import numpy as np

from bagboost.engine.parallel.collective import Collective, partition_op

MAX_EXACT_INTEGER = 2**53
_SAMPLE_SIZE = 1024
# Any 64-bit multiple of this is exact as a float64, in case the column has floats at prediction.
_ORIGIN_ALIGNMENT = 2048
_FIBONACCI_HASH_MULTIPLIER = 0x9E3779B97F4A7C15

Integers = TypeVar("Integers", int, np.ndarray)


@partition_op
def has_large_integers(array: np.ndarray) -> bool:
    """Return whether `array` has integers beyond the range in which float64 is exact."""
    if array.dtype.kind not in "iu" or array.itemsize != 8 or not array.size:
        return False
    return max(int(array.max()), -int(array.min())) > MAX_EXACT_INTEGER


def find_integer_origin(array: np.ndarray, collective: Collective | None = None) -> int:
    """Return the origin for a column, or 0 if it needs none.

    The origin is near the median of the distinct values, so that a frequent sentinel does not cost the
    other values their precision.
    """
    collective = collective or Collective.from_rows(len(array))
    if not any(collective.gather(has_large_integers, array)) or any(collective.gather(_has_floats, array)):
        return 0
    candidates = set(chain.from_iterable(collective.gather(_sample_integers, array)))
    sample = sorted(sorted(candidates, key=_hash_integers)[:_SAMPLE_SIZE])
    median = sample[len(sample) // 2]
    if abs(median) <= MAX_EXACT_INTEGER // 2:
        return 0
    return median // _ORIGIN_ALIGNMENT * _ORIGIN_ALIGNMENT


def subtract_origin(array: np.ndarray, origin: int) -> np.ndarray:
    """Return `array - origin` as float64."""
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return array.astype(np.float64) - float(origin)
    # Subtracting the 32-bit halves separately cannot overflow, and rounds only once.
    high = (array >> 32).astype(np.int64) - (origin >> 32)
    low = (array & 0xFFFFFFFF).astype(np.int64) - (origin & 0xFFFFFFFF)
    return high * 2.0**32 + low


def _hash_integers(integers: Integers) -> Integers:
    return (integers * _FIBONACCI_HASH_MULTIPLIER) & (2**64 - 1)


@partition_op
def _has_floats(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and not np.isnan(array).all()


@partition_op
def _sample_integers(array: np.ndarray) -> list[int]:
    """Sample the distinct values by smallest hash, so that the result does not depend on partitioning."""
    ordered = np.sort(array[~np.isnan(array)])
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
    order = np.argpartition(_hash_integers(distinct.astype(np.uint64)), min(_SAMPLE_SIZE, len(distinct) - 1))
    return distinct[order[:_SAMPLE_SIZE]].tolist()
