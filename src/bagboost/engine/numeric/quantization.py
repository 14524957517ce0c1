"""Scales that turn gradients and Hessians into integers, whose sums are exact in any order.

A quantized gradient is one int64. A quantized Hessian shares another int64 with the row count, which occupies
the bits from `count_shift` up.
"""

import math
from typing import NamedTuple

from bagboost.engine.jit.decorators import inline

_MAX_COUNT_SHIFT = 51  # `fixed_point.to_float` converts integers below 2**51


class QuantizationScales(NamedTuple):
    """The factors for gradients and Hessians, both powers of two, and the bit offset of the row count."""

    gradient_scale: float
    hessian_scale: float
    count_shift: int

    @classmethod
    def from_bounds(cls, gradient_bound: float, hessian_bound: float, n_rows: int) -> "QuantizationScales":
        """Return the result of `compute_quantization_scales` with named fields."""
        return cls(*compute_quantization_scales(gradient_bound, hessian_bound, n_rows))


@inline
def compute_exact_scale(bound: float, n_bits: int = 50) -> float:
    """Return the largest power of two that scales `bound`, a sum of magnitudes, to below 2**n_bits."""
    return math.ldexp(1.0, n_bits - math.frexp(bound)[1])


@inline
def compute_quantization_scales(
    gradient_bound: float, hessian_bound: float, n_rows: int
) -> tuple[float, float, int]:
    """Return the finest scales at which sums of |gradient| and Hessian up to the bounds are exact floats."""
    count_bits = math.frexp(float(n_rows))[1]
    count_shift = min(_MAX_COUNT_SHIFT, 63 - count_bits)
    hessian_bits = count_shift - 1  # one spare bit, in case every row rounds up
    return compute_exact_scale(gradient_bound), compute_exact_scale(hessian_bound, hessian_bits), count_shift
