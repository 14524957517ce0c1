"""Matching columns by name, and resolving references to columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.schemas import to_dense

from bagboost.data.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def frame():
    names = [3, ("a", 1), "price", pd.Timestamp("2020-01-01")]
    return pd.DataFrame(np.random.default_rng(0).random((5, 4)), columns=names)


def test_frames_are_matched_by_name(frame):
    schema, matrix = Schema.infer(frame)
    for variant in (
        frame.iloc[:, ::-1],
        frame.assign(extra=[[1]] * 5),
        frame.rename(columns=str),
        frame.values,
    ):
        assert_array_equal(to_dense(schema.encode(variant)), to_dense(matrix))


def test_column_reference_is_a_name_before_an_index(frame):
    schema, _ = Schema.infer(frame)
    assert [schema.get_column_index(key, "p") for key in (3, 1, "price", -1)] == [0, 1, 2, 3]


def test_unknown_column_reference_names_the_parameter(frame):
    schema, _ = Schema.infer(frame)
    with pytest.raises(ValueError, match="monotonic_cst refers to 'cost'"):
        schema.get_column_index("cost", "monotonic_cst")


def test_missing_column_error_suggests_a_similar_name(frame):
    schema, _ = Schema.infer(frame)
    with pytest.raises(ValueError, match="Is 'Price' meant to be 'price'"):
        schema.encode(frame.rename(columns={"price": "Price"}))


def test_duplicate_names_are_rejected(frame):
    schema, _ = Schema.infer(frame)
    for method in (Schema.infer, schema.encode):
        with pytest.raises(ValueError, match="duplicate column names: 'price'"):
            method(pd.concat([frame, frame[["price"]]], axis=1))


@pytest.mark.parametrize("categorical_features", ["a", ["b"], [5], [True], 0])
def test_invalid_categorical_features_are_rejected(categorical_features):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.infer(np.eye(2), categorical_features)
