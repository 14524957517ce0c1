"""Sparse input is validated and never modified."""

import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.schemas import infer_features

from bagboost.data.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


def make_csr_with_duplicates():
    return sparse.csr_array(([1.0, 2.0, 0.0, 5.0, -5.0, 4.0], [1, 1, 0, 2, 2, 3], [0, 3, 6]), (2, 4))


def test_duplicate_entries_are_summed_without_modifying_input():
    X = make_csr_with_duplicates()
    assert_array_equal(infer_features(X), [[3, 0], [0, 4]])
    assert X.indices.tolist() == [1, 1, 0, 2, 2, 3]


def test_out_of_range_column_index_is_rejected():
    X = make_csr_with_duplicates()
    X.indices[0] = 99
    with pytest.raises(ValueError, match="corrupt"):
        Schema.infer(X)
