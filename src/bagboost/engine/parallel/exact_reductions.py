"""Sums of partitioned floats that do not depend on how the rows are partitioned.

Each value is rounded to a grid whose spacing is a power of two, and the resulting integers are added exactly.
`values` has shape (n_series, n_rows), or (n_rows,) for one series.
"""

import numpy as np

from bagboost.engine.parallel.collective import Collective, Partitioned, partition_op

_FLOAT64_SUM_BITS = 53  # integers up to this size add exactly as float64
_INT64_SUM_BITS = 62


def compute_grid_exponents(
    collective: Collective, values: Partitioned[np.ndarray], n_bits: int = _FLOAT64_SUM_BITS
) -> np.ndarray:
    """For each series, return an exponent e such that any sum of its values is below 2**(n_bits + e)."""
    _, max_exponents = np.frexp(collective.reduce_max(compute_max_magnitude, values))
    return max_exponents + (collective.n_rows.bit_length() - n_bits)


def compute_exact_sums(collective: Collective, values: Partitioned[np.ndarray]) -> np.ndarray:
    """Return the sum of each series; float64, shape (n_series,)."""
    exponents = compute_grid_exponents(collective, values, _INT64_SUM_BITS)
    return np.ldexp(collective.reduce_sum(sum_quantized_values, values, exponents), exponents)


def sum_by_code(
    collective: Collective, codes: Partitioned[np.ndarray], values: Partitioned[np.ndarray], n_codes: int
) -> np.ndarray:
    """Return the sum of one series over the rows of each code; float64, shape (n_codes,)."""
    exponents = compute_grid_exponents(collective, values)
    sums = collective.reduce_sum(sum_quantized_by_code, codes, values, exponents, n_codes)
    return np.ldexp(sums, exponents)


@partition_op
def round_to_grid(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Return `values / 2**exponents` rounded to integers; float64, shape (n_series, n_rows)."""
    return np.rint(np.ldexp(values, -exponents[:, None], dtype=np.float64))


@partition_op
def compute_max_magnitude(values: np.ndarray) -> np.ndarray:
    return np.maximum(values.max(axis=-1, initial=0), -values.min(axis=-1, initial=0))


@partition_op
def sum_quantized_values(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    return round_to_grid(values, exponents).astype(np.int64).sum(axis=1)


@partition_op
def sum_quantized_by_code(
    codes: np.ndarray, values: np.ndarray, exponents: np.ndarray, n_codes: int
) -> np.ndarray:
    return np.bincount(codes, round_to_grid(values, exponents)[0], n_codes).astype(np.int64)
