"""Selecting rows and columns of any container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from bagboost.data.containers.adapters import as_table, count_rows, take_columns, take_rows

X = np.arange(12.0).reshape(4, 3)
COLUMNS = dict(zip("abc", X.T, strict=True))


def to_array(table):
    return table.toarray() if sparse.issparse(table) else np.asarray(table)


@pytest.mark.parametrize(
    "table",
    [
        X,
        X.tolist(),
        pd.DataFrame(X, index=[3, 2, 1, 0]),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pa.table(COLUMNS),
        sparse.csc_matrix(X),
        sparse.coo_array(X),
        sparse.dia_matrix(X),
    ],
)
def test_selection_preserves_container_type(table):
    assert count_rows(table) == 4
    for rows in ([3, 0, 0], X[:, 0] > 4, slice(1, 3)):
        selected = take_rows(table, rows)
        assert type(selected) is type(as_table(table))
        assert_array_equal(to_array(selected), X[rows])
    assert_array_equal(to_array(take_columns(table, [2, 0])), X[:, [2, 0]])


@pytest.mark.parametrize(
    "make_vector", [list, tuple, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array]
)
def test_take_rows_selects_from_a_vector(make_vector):
    assert np.asarray(take_rows(make_vector(["a", "b", "c"]), np.array([2, 0]))).tolist() == ["c", "a"]


def test_list_conversion_preserves_values():
    assert as_table([[1, "a"], [2.5, "b"]]).tolist() == [[1, "a"], [2.5, "b"]]
    assert as_table([[2**60 + 1, 0.5]]).tolist() == [[2**60 + 1, 0.5]]
