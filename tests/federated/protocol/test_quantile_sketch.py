"""The sketch from summed counts equals a reference that reads the values."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.federation import truncate_values

from bagboost.engine.parallel.collective import LocalCollective
from bagboost.federated.protocol.quantile_sketch import sketch_values


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(), st.integers(1, 12)), min_size=1, max_size=30))
def test_sketch_equals_the_truncated_values(values_and_counts):
    values = np.repeat(*zip(*values_and_counts, strict=True))
    with np.errstate(invalid="ignore"):
        actual = sketch_values(LocalCollective(len(values)), values)
        expected = truncate_values(values)
    np.testing.assert_array_equal(np.sort(actual), np.sort(expected))
