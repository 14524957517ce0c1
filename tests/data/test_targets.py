"""Encoding of class labels and regression targets."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays, integer_dtypes, unsigned_integer_dtypes
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from bagboost.data.array_checks import to_numpy_array
from bagboost.data.groups import encode_groups
from bagboost.data.targets import encode_classes, encode_known_classes, encode_numeric_targets

VECTOR_FACTORIES = [
    list,
    np.array,
    pd.Series,
    pd.Categorical,
    pd.array,
    pl.Series,
    pa.array,
    lambda values: np.array(values, object),
    lambda values: pa.chunked_array([values[:1], values[1:]]),
]


@pytest.mark.parametrize("make_vector", VECTOR_FACTORIES)
@pytest.mark.parametrize("labels", [["b", "a", "c"], [True, False, True], [7, -3, 2**60], [2.0, 0.0, 5.0]])
def test_label_encoding_matches_numpy_unique(make_vector, labels):
    labels = labels * 100
    classes, codes = encode_classes(make_vector(labels), 300)
    expected_classes, expected_codes = np.unique(labels, return_inverse=True)
    assert classes.tolist() == expected_classes.tolist()
    assert type(classes.tolist()[0]) is type(labels[0])
    assert codes.dtype == np.int32
    assert_array_equal(codes, expected_codes)
    assert_array_equal(encode_known_classes(make_vector(labels[:2]), classes, 2), expected_codes[:2])
    assert_array_equal(encode_groups(make_vector(labels), 300), expected_codes)
    assert to_numpy_array(make_vector(labels)).tolist() == labels


@pytest.mark.slow
@settings(derandomize=True, deadline=None)
@given(arrays(integer_dtypes() | unsigned_integer_dtypes(), 6))
def test_integer_labels_of_any_dtype_round_trip(y):
    classes, codes = encode_classes(y, 6)
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[codes], y)


def test_column_vector_of_labels_warns():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        assert encode_classes(pd.DataFrame({"y": ["a", "a"]}), 2)[0].tolist() == ["a"]


def test_numeric_targets_preserve_shape():
    assert_array_equal(encode_numeric_targets(pl.Series([1, 2]), 2), [1, 2])
    assert_array_equal(
        encode_numeric_targets(pd.DataFrame({"a": [1, 2], "b": [True, False]}), 2), [[1, 1], [2, 0]]
    )
    assert encode_numeric_targets([[1], [2]], 2).shape == (2, 1)


@pytest.mark.parametrize(
    ("encode", "values", "message"),
    [
        (encode_classes, None, "requires y to be passed, but the target y is None"),
        (encode_classes, [1, 0.5], "Unknown label type: continuous.*row 1"),
        (encode_classes, ["a", float("nan")], "NaN or missing.*row 1"),
        (encode_classes, pd.array([True, None]), "NaN or missing.*row 1"),
        (encode_classes, np.array([1, np.inf]), "infinity in row 1"),
        (encode_classes, [1, 2, 3], "X has 2 rows but y has 3"),
        (encode_classes, np.eye(2), "y should be a 1d array"),
        (encode_classes, np.array([1j, 2j]), "Complex data not supported"),
        (
            lambda y, n_rows: encode_known_classes(y, np.array(["a"]), n_rows),
            ["a", "b"],
            "y_val holds the label 'b' in row 1",
        ),
        (encode_numeric_targets, pl.Series([1, None]), "NaN or missing.*row 1"),
        (encode_numeric_targets, [1, -np.inf], "infinity in row 1"),
        (encode_numeric_targets, ["1", "many"], "'many' in row 1"),
    ],
)
def test_invalid_target_is_rejected(encode, values, message):
    with pytest.raises(ValueError, match=message):
        encode(values, 2)
