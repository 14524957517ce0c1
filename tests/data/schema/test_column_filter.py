"""Constant, empty and duplicate columns are dropped."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from support.schemas import DETERMINISTIC, to_dense

from bagboost.data.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


def find_drop_reasons_naively(X):
    reasons = {}
    for index, column in enumerate(X.T):
        equal_columns = [
            earlier for earlier in range(index) if np.array_equal(X[:, earlier], column, equal_nan=True)
        ]
        if np.isnan(column).all():
            reasons[index] = "empty"
        elif (column == column[0]).all():
            reasons[index] = "constant"
        elif equal_columns:
            reasons[index] = f"duplicate of column {equal_columns[0]}"
    return reasons


@pytest.mark.slow
@DETERMINISTIC
@given(
    arrays(
        float,
        st.tuples(st.sampled_from([1, 2, 5, 3000]), st.integers(1, 9)),
        elements=st.sampled_from([0.0, -0.0, 1.0, np.nan, np.inf]),
    ),
    st.sampled_from(["csr", "csc", "coo", "lil", "bsr"]),
)
def test_dropped_columns_match_naive_reference(X, sparse_format):
    X = np.hstack([X, X[:, ::3]])
    reasons = find_drop_reasons_naively(X)
    for table in (X, pd.DataFrame(X), sparse.coo_array(X).asformat(sparse_format), sparse.csr_matrix(X)):
        schema, matrix = Schema.infer(table)
        assert schema.set_aside == reasons
        for result in (matrix, schema.encode(table), schema.encode(X)):
            assert_array_equal(to_dense(result), np.delete(X, list(reasons), axis=1))
