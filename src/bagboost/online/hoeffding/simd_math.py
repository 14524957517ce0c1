"""The logarithm and the normal CDF for SIMD vectors of float32, accurate to about seven digits."""

from typing import Any

import numpy as np

from bagboost.engine.jit.decorators import inline
from bagboost.engine.jit.simd import convert, reinterpret, where

_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_ONE_BITS = 0x3F800000
_MANTISSA_MASK = 0x7FFFFF
_N_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_LOG_2 = 0.6931471805599453


@inline
def compute_log(x: Any) -> Any:
    """Valid for x > 1e-37. Splits x into a power of two and a mantissa within a factor of √2 of 1."""
    bits = reinterpret(x, np.int32) + (_ONE_BITS - _SQRT_HALF_BITS)
    mantissa = reinterpret((bits & _MANTISSA_MASK) + _SQRT_HALF_BITS, np.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    return convert((bits >> _N_MANTISSA_BITS) - _EXPONENT_BIAS, np.float32) * _LOG_2 + series


@inline
def compute_xlogx(x: Any) -> Any:
    return where(x > 1e-30, x * compute_log(x), 0)


@inline
def compute_normal_cdf(z: Any) -> Any:
    """Abramowitz and Stegun, formula 26.2.19."""
    x = where(z < 0, 0 - z, z)
    high_terms = 0.0032776263 + x * (0.0000380036 + x * (0.0000488906 + x * 0.000005383))
    power = 1 / (1 + x * (0.049867347 + x * (0.0211410061 + x * high_terms)))
    for _ in range(4):
        power = where(power > 1e-9, power * power, 0)  # subnormal numbers are slow on some processors
    return where(z < 0, 0.5 * power, 1 - 0.5 * power)
