"""Conversions between float64 and int64 vectors, for magnitudes below 2**51.

AVX2 has no instruction for either direction, so both add a constant and reinterpret the bits.
"""

import numpy as np

from bagboost.engine.jit.decorators import SimdVector, inline
from bagboost.engine.jit.simd import make_shuffle, reinterpret

# Around this value consecutive floats differ by 1, so the low mantissa bits hold an integer.
ROUNDING_OFFSET = 1.5 * 2**52
ROUNDING_OFFSET_BITS = int(np.float64(ROUNDING_OFFSET).view(np.int64))

# Two vectors of four lanes, a and b, become [a0, b0, a1, b1, a2, b2, a3, b3].
interleave_four = make_shuffle([0, 4, 1, 5, 2, 6, 3, 7])


@inline
def to_integer(values: SimdVector) -> SimdVector:
    """Round float64 lanes to the nearest int64, ties to even."""
    return reinterpret(values + ROUNDING_OFFSET, np.int64) - ROUNDING_OFFSET_BITS


@inline
def to_float(integers: SimdVector) -> SimdVector:
    """Convert int64 lanes to float64, exactly."""
    return reinterpret(integers + ROUNDING_OFFSET_BITS, np.float64) - ROUNDING_OFFSET
