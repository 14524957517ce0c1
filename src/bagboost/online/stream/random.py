"""Random draws as hashes of a seed and a row's index in the stream, so that batch sizes do not matter."""

import math

import numpy as np

from bagboost.engine.jit.decorators import F64, I64, helper, inline, kernel
from bagboost.engine.numeric.random import mix_seed

_NORMAL_APPROXIMATION_RATE = 200.0  # Poisson counts of a higher rate are drawn from a normal distribution


@inline
def draw_uniform(seed: int, counter: int) -> float:
    """Draw a number strictly between 0 and 1."""
    return ((mix_seed(seed, counter) >> 11) + 0.5) * 2.0**-52


@inline
def draw_poisson(seed: int, counter: int, rate: float, pmf_0: float) -> float:
    """Draw a Poisson count by inversion. `pmf_0` is the probability of 0, `exp(-rate)`."""
    uniform = draw_uniform(seed, counter)
    pmf_1 = pmf_0 * rate
    pmf_2 = pmf_1 * rate * 0.5
    pmf_3 = pmf_2 * rate * (1 / 3)
    cdf_3 = pmf_0 + pmf_1 + pmf_2 + pmf_3
    if uniform < cdf_3:  # the usual case; branch-free, because the count is unpredictable
        return float(int(uniform > pmf_0) + int(uniform > pmf_0 + pmf_1) + int(uniform > cdf_3 - pmf_3))
    return _draw_poisson_tail(mix_seed(seed, counter), uniform, rate, pmf_3, cdf_3)


@helper
def _draw_poisson_tail(seed: int, uniform: float, rate: float, pmf: float, cdf: float) -> float:
    """Continue the inversion from a count of 3, at which `pmf` and `cdf` are evaluated."""
    if rate > _NORMAL_APPROXIMATION_RATE:
        normal = math.sqrt(-2 * math.log(uniform)) * math.cos(2 * math.pi * draw_uniform(seed, 0))
        return max(0.0, np.floor(rate + math.sqrt(rate) * normal + 0.5))
    count = 3.0
    while uniform > cdf and pmf > 0:
        count += 1
        pmf *= rate / count
        cdf += pmf
    return count


@kernel
def _fill_poisson_counts(seed: int, first_row: int, rates: F64, out: F64) -> None:
    rate = 0.0
    pmf_0 = 1.0
    for row in range(len(rates)):
        if rates[row] != rate:
            rate = rates[row]
            pmf_0 = math.exp(-rate)
        out[row] = draw_poisson(seed, first_row + row, rate, pmf_0)


@kernel
def _fill_uniforms(seed: int, counters: I64, out: F64) -> None:
    for index in range(len(counters)):
        out[index] = draw_uniform(seed, counters[index])


def draw_poisson_counts(seed: int, first_row: int, rates: np.ndarray) -> np.ndarray:
    """Draw a float64 count for each of the consecutive stream rows that start at `first_row`."""
    counts = np.empty(len(rates))
    _fill_poisson_counts(seed, first_row, rates, counts)
    return counts


def draw_uniforms(seed: int, counters: np.ndarray) -> np.ndarray:
    """Draw one number in (0, 1) for each counter."""
    uniforms = np.empty(len(counters))
    _fill_uniforms(seed, counters, uniforms)
    return uniforms
