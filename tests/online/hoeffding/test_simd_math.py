"""The SIMD logarithm and normal CDF."""

import numpy as np
from scipy import stats

from bagboost.engine.jit.decorators import F32, kernel
from bagboost.engine.jit.simd import load, store
from bagboost.online.hoeffding.simd_math import compute_log, compute_normal_cdf


@kernel
def evaluate_simd_functions(x: F32, logs: F32, cdf_values: F32) -> None:
    for offset in range(0, len(x), 8):
        store(logs, offset, compute_log(load(x, offset, 8)))
        store(cdf_values, offset, compute_normal_cdf(load(x, offset, 8) - 8))


def test_simd_functions_match_scipy():
    x = np.append(np.geomspace(1e-30, 1e30, 400), np.linspace(0.01, 16, 400)).astype(np.float32)
    logs = np.empty_like(x)
    cdf_values = np.empty_like(x)
    evaluate_simd_functions(x, logs, cdf_values)
    np.testing.assert_allclose(logs, np.log(x), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(cdf_values, stats.norm.cdf(x - 8), atol=2e-6)
