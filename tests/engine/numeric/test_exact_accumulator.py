import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bagboost.engine.numeric.exact_accumulator import accumulate_exact, compute_exact_sum

FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False, width=32)
FINITE_ARRAYS = arrays(np.float32, st.integers(0, 60), elements=FINITE_FLOATS)


@given(FINITE_ARRAYS, st.integers(0, 60))
def test_accumulators_merge_in_any_order(values, split_index):
    merged = accumulate_exact(values[:split_index]) + accumulate_exact(values[split_index:])
    np.testing.assert_array_equal(merged, accumulate_exact(values[::-1]))


@given(FINITE_ARRAYS)
def test_sum_matches_fsum(values):
    tolerance = 1e-15 * math.fsum(np.abs(values).tolist())
    expected = math.fsum(values.tolist())
    assert compute_exact_sum(accumulate_exact(values)) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("extremes", "is_trimmed"), [([1e9], True), ([1e9, -1e5, 1e3], True), ([9], False), ([1e9] * 4, False)]
)
def test_sum_trims_at_most_max_trimmed_outliers(extremes, is_trimmed):
    values = np.float32([*np.linspace(0.5, 2, 100), *extremes]).astype(float)
    expected = values[:100].sum() if is_trimmed else values.sum()
    assert compute_exact_sum(accumulate_exact(values), max_trimmed=3) == pytest.approx(expected)
