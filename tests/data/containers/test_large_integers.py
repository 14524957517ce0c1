"""Integers that float64 would round stay distinct."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from support.schemas import DETERMINISTIC, infer_features, to_dense

from bagboost.data.schema.schema import Schema
from bagboost.data.targets import encode_classes

pytestmark = pytest.mark.filterwarnings("error")


@DETERMINISTIC
@given(st.integers(-(2**63), 2**64 - 100), st.booleans())
def test_integer_offset_preserves_differences(offset, has_sentinel):
    dtype = np.uint64 if offset > 2**62 else np.int64
    values = [offset + step for step in range(20)]
    if has_sentinel:
        values += [0 if abs(offset) > 99 else 2**62] * 30
    X = np.array(values, dtype)[:, None]
    schema, matrix = Schema.infer(X)
    result = to_dense(matrix)
    assert_array_equal(np.diff(result[:20, 0]), 1)
    assert_array_equal(infer_features(sparse.csr_array(X)), result)
    assert_array_equal(to_dense(schema.encode(sparse.csc_array(X))), result)
    assert_array_equal([schema.encode_one(row) for row in X], result)
    extremes = to_dense(schema.encode(np.array([[-(2**63)], [2**63 - 1]])))[:, 0]
    assert extremes.tolist() == [
        float(extreme - schema.encoders[0].origin) for extreme in (-(2**63), 2**63 - 1)
    ]


WIDE_INTEGERS = [2**70, 2**70 + 1, None, 2**70]


@pytest.mark.parametrize(
    "X", [{"id": WIDE_INTEGERS}, pl.DataFrame({"id": pl.Series(WIDE_INTEGERS, dtype=pl.Int128)})]
)
def test_integers_beyond_64_bits_are_never_merged(X):
    with pytest.raises(ValueError, match=f"column 'id', {2**70} and {2**70 + 1}.*categorical_features"):
        Schema.infer(X)
    schema, matrix = Schema.infer(X, ["id"])
    assert matrix.get_column(0).tolist() == [1, 2, 0, 1]
    assert schema.encode({"id": [2**70 + 1]}).get_column(0) == schema.encode_one([str(2**70 + 1)]) == 2
    assert Schema.infer({"id": [10**30, 3 * 10**30]})[1].get_column(0).tolist() == [1e30, 3e30]
    assert encode_classes([2**70 + 1, 2**70], 2)[0].tolist() == [2**70, 2**70 + 1]
