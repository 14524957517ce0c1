"""Exact sums of float32 values, without a scale chosen in advance.

An accumulator is int64[512]. Entry e counts the nonzero values whose biased exponent is e, and entry 256 + e
is the sum of their signed mantissas. Accumulators of different rows are merged by addition, in any order, and
the counts reveal outliers.
"""

import numpy as np

from bagboost.engine.jit.decorators import F32, I64, inline, int64, kernel
from bagboost.engine.jit.simd import reinterpret

MAX_TRIMMED_ROWS = 3

_N_EXPONENTS = 256
_MAX_EXPONENT = _N_EXPONENTS - 1
_EXPONENT_BIAS = 127
_MANTISSA_BITS = 23
_MANTISSA_MASK = (1 << _MANTISSA_BITS) - 1
# The value of a mantissa's lowest bit, by exponent. Subnormal values (exponent 0) scale like exponent 1.
_MANTISSA_SCALES = 2.0 ** (np.maximum(np.arange(_N_EXPONENTS), 1) - float(_EXPONENT_BIAS + _MANTISSA_BITS))
_MIN_OUTLIER_GAP = 5  # the difference in exponents that separates outliers from all other values


def accumulate_exact(values: np.ndarray) -> np.ndarray:
    """Return the accumulator of `values`, which are first rounded to float32."""
    accumulator = np.zeros(2 * _N_EXPONENTS, np.int64)
    _accumulate_values(np.ascontiguousarray(values, np.float32), accumulator)
    return accumulator


def compute_exact_sum(accumulator: np.ndarray, max_trimmed: int = 0) -> float:
    """Return the sum of the accumulated values, without up to `max_trimmed` outliers of large magnitude."""
    return sum_accumulator(accumulator, max_trimmed)


@inline
def add_to_accumulator(accumulator: I64, value: np.float32) -> None:
    """Add one value to `accumulator`."""
    word = int64(reinterpret(value, np.int32))
    exponent = word >> _MANTISSA_BITS & _MAX_EXPONENT
    implicit_bit = int64(exponent > 0) << _MANTISSA_BITS
    mantissa = word & _MANTISSA_MASK | implicit_bit
    accumulator[exponent] += mantissa != 0
    accumulator[_N_EXPONENTS + exponent] += -mantissa if word < 0 else mantissa


@kernel
def _accumulate_values(values: F32, accumulator: I64) -> None:
    for value in values:
        add_to_accumulator(accumulator, value)


@kernel
def sum_accumulator(accumulator: I64, max_trimmed: int) -> float:
    """Compute `compute_exact_sum`; callable from other kernels."""
    max_exponent = _MAX_EXPONENT
    n_larger = 0
    previous_exponent = 0
    for exponent in range(_MAX_EXPONENT, -1, -1):
        if accumulator[exponent] and n_larger <= max_trimmed:
            if n_larger and previous_exponent - exponent >= _MIN_OUTLIER_GAP:
                max_exponent = exponent
            n_larger += accumulator[exponent]
            previous_exponent = exponent
    total = 0.0
    for exponent in range(max_exponent + 1):
        total += accumulator[_N_EXPONENTS + exponent] * _MANTISSA_SCALES[exponent]
    return total
