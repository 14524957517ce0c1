"""Encoding with a `Schema`, and the validation of its input and fields."""

import dataclasses
import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support.schemas import make_mixed_columns, to_dense

from bagboost.data.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


def test_encode_one_equals_encode():
    frame = pl.DataFrame(make_mixed_columns(200)).with_columns(
        size=pl.Series(["s", "l"] * 100, dtype=pl.Enum(["s", "l"]))
    )
    schema, matrix = Schema.infer(frame)
    kinds = "number number number boolean category date date date duration time number category"
    assert [column.kind for column in schema.columns] == kinds.split()
    assert len(schema.feature_names) == len(schema.source_columns) == matrix.n_features
    for row, expected in zip(frame.iter_rows(named=True), to_dense(matrix), strict=True):
        assert_array_equal(schema.encode_one(row), expected)
        assert_array_equal(schema.encode_one(list(row.values())), expected)
        assert_array_equal(schema.encode_one(pd.Series(row, dtype=object)), expected)
    with pytest.raises(ValueError, match=r"missing 1 column.*'size'"):
        schema.encode_one(frame.drop("size").row(0, named=True))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (None, "Expected 2D array"),
        (np.ones((0, 2)), r"0 sample\(s\)"),
        (np.ones((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required."),
        (np.ones((3, 2), complex), "Complex data not supported"),
        (np.ones((3, 1)), "X has 1 features, but Forest is expecting 2 features as input"),
        ([[1, 2], [3]], "Row 1 has 1 values"),
        ([[1, 2], [3, "ask"]], "column 1 held numbers, but it now holds 'ask' in row 1"),
        ([[1, date(2020, 1, 1)]], "column 1 held numbers, but it now holds dates"),
        ("rows.csv", "read_table"),
    ],
)
def test_invalid_table_is_rejected(X, message):
    with pytest.raises(ValueError, match=message):
        Schema.infer(np.eye(2))[0].encode(X, "Forest")


def test_schema_round_trips_through_builtin_values_and_pickle():
    columns = make_mixed_columns(50)
    schema, matrix = Schema.infer(columns)

    def rebuild_from_fields(value):
        if dataclasses.is_dataclass(value):
            return type(value)(
                **{
                    field.name: rebuild_from_fields(getattr(value, field.name))
                    for field in dataclasses.fields(value)
                }
            )
        if type(value) in (list, tuple):
            return type(value)(map(rebuild_from_fields, value))
        assert type(value) in (type(None), bool, int, float, str)
        return value

    for copy in (rebuild_from_fields(schema), pickle.loads(pickle.dumps(schema))):
        assert copy == schema
        assert_array_equal(to_dense(copy.encode(columns)), to_dense(matrix))


def test_inconsistent_fields_are_rejected():
    schema, _ = Schema.infer(make_mixed_columns(50))
    with pytest.raises(ValueError, match="inconsistent: encoder_indices"):
        dataclasses.replace(schema, encoders=[])
    with pytest.raises(ValueError, match="inconsistent: column_names"):
        dataclasses.replace(schema, column_names=["a"])
    with pytest.raises(ValueError, match=r"inconsistent: .*column_status"):
        dataclasses.replace(schema, column_status=[0] * 11)
    with pytest.raises(ValueError, match="inconsistent: encoder_indices"):
        dataclasses.replace(schema, encoder_indices=[-1] * 11)
