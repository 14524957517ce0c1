"""The built-in column encoders, and the interface for adding one."""

import dataclasses
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.schemas import infer_features, to_dense

from bagboost.data.schema.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    DatetimeEncoder,
    NumericEncoder,
)
from bagboost.data.schema.column_filter import RETAINED
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import UnseenCategoryWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "zone", ["America/New_York", "Australia/Lord_Howe", "dateutil/Europe/Paris", "+05:30"]
)
def test_calendar_components_match_pandas_in_any_unit_and_zone(zone):
    times = pd.Series(pd.date_range("2021-01-01", periods=9000, freq="61min", tz="UTC")).dt.tz_convert(zone)
    schema, matrix = Schema.infer(times.to_frame("t"))
    result = to_dense(matrix)
    components = ["month", "day", "weekday", "hour", "minute"]
    assert schema.feature_names == ["t", *(f"t.{component}" for component in components)]
    assert_array_equal(
        result[:, 1:],
        [[value.month, value.day, value.weekday(), value.hour, value.minute] for value in times],
    )
    assert_array_equal(np.diff(result[:, 0]), 61 * 60e6)
    for unit in ("s", "ms", "ns"):
        converted = times.dt.tz_convert("Asia/Tokyo").dt.as_unit(unit).to_frame("t")
        assert_array_equal(to_dense(schema.encode(converted)), result)
        assert_array_equal(schema.encode_one([converted["t"][5]]), result[5])
    naive = times.dt.tz_localize(None).to_frame("t")
    assert_array_equal(to_dense(schema.encode(naive))[:, 1:], result[:, 1:])
    assert_array_equal(to_dense(schema.encode(naive))[:99], result[:99])
    assert_array_equal(schema.encode_one({"t": str(naive["t"][5])}), result[5])


def test_timestamps_keep_microsecond_resolution():
    close = np.datetime64("2250-01-01", "us") + np.arange(50)
    schema, matrix = Schema.infer(close[:, None])
    assert schema.feature_names == ["x0"]
    assert_array_equal(np.diff(to_dense(matrix)[:, 0]), 1)


def test_extreme_dates_have_correct_components():
    distant = pl.DataFrame({"d": [date(1, 1, 1), date(9999, 12, 31), date(2024, 2, 29)]})
    assert_array_equal(infer_features(distant)[:, 1:], [[1, 1, 0], [12, 31, 4], [2, 29, 3]])
    assert_array_equal(infer_features(distant.cast(pl.String)), infer_features(distant))


def test_categories_are_matched_by_value():
    schema, matrix = Schema.infer({"a": ["yes", "no", "NO", None], "n": [10, 1, 2, 1]}, ["n"])
    assert_array_equal(to_dense(matrix), [[3, 3], [2, 1], [1, 2], [0, 1]])
    assert matrix.get_column(0).dtype == np.uint8
    X_new = pd.DataFrame({"a": pd.Categorical([" Yes", "No", "No", "NO"], ["x", "No", "NO", " Yes"])})
    X_new["n"] = [1.0, 2.0, 7.0, np.nan]
    with pytest.warns(UnseenCategoryWarning, match=r"'a' in 2 row.*'No'.*'n' in 1 row") as records:
        assert_array_equal(to_dense(schema.encode(X_new)), [[3, 1], [0, 2], [0, 0], [1, 0]])
    assert len(records) == 1
    assert_array_equal(schema.encode_one({"a": "YES", "n": "10"}), [3, 3])
    with pytest.warns(UnseenCategoryWarning):
        assert_array_equal(schema.encode_one(["maybe", 2.0]), [0, 2])


@pytest.mark.parametrize("count", [255, 256, 257])
def test_category_codes_use_smallest_dtype(count):
    text = [f"v{code:03}" for code in range(count)] * 2
    for X in (
        pl.DataFrame({"a": text}),
        np.array(text)[:, None],
        pd.DataFrame({"a": text}, dtype="category"),
    ):
        codes = Schema.infer(X)[1].get_column(0)
        assert codes.dtype == (np.uint8 if count < 256 else np.uint16)
        assert codes.tolist() == list(range(1, count + 1)) * 2


def test_ordered_categories_keep_their_order():
    frame = pd.DataFrame({"a": pd.Categorical(["high", "low", None], ["low", "mid", "high"], ordered=True)})
    for X in (frame, pa.table(frame)):
        schema, matrix = Schema.infer(X)
        assert_array_equal(to_dense(matrix)[:, 0], [2, 0, np.nan])
        assert_array_equal(to_dense(schema.encode({"a": ["mid", "low"]}))[:, 0], [1, 0])
        assert schema.category_counts.tolist() == [0]


@pytest.mark.parametrize(
    ("encoder_class", "arguments", "message"),
    [
        (NumericEncoder, ["x"], "kind must be one of"),
        (NumericEncoder, ["number", 2**64], "origin must be an integer"),
        (CategoricalEncoder, [(1, 1.0)], "categories must be distinct"),
        (DatetimeEncoder, [0, None, ("x",)], "calendar_components must be a subset"),
    ],
)
def test_invalid_encoder_fields_are_rejected(encoder_class, arguments, message):
    with pytest.raises(ValueError, match=message):
        encoder_class(*arguments)


@dataclasses.dataclass(frozen=True)
class TextLengthEncoder(ColumnEncoder):
    kind = "text"

    def get_feature_names(self, column_name):
        return [f"{column_name}.characters", f"{column_name}.words"]

    def encode(self, values, label, unseen):
        cells = values.to_numpy()
        return [np.array([len(cell) for cell in cells]), np.array([len(cell.split()) for cell in cells])]


def test_schema_supports_a_new_encoder_with_several_features():
    schema = Schema(
        ["note", "town"], [TextLengthEncoder(), CategoricalEncoder(("Ulm",))], [0, 1], [RETAINED] * 2
    )
    assert schema.feature_names == ["note.characters", "note.words", "town"]
    assert schema.source_columns.tolist() == [0, 0, 1]
    assert schema.category_counts.tolist() == [0, 0, 1]
    assert [column.kind for column in schema.columns] == ["text", "category"]
    matrix = schema.encode({"note": ["a b", "word"], "town": ["Ulm", None]})
    assert_array_equal(to_dense(matrix), [[3, 2, 1], [4, 1, 0]])
    assert_array_equal(schema.encode_one({"note": "a b", "town": "Ulm"}), [3, 2, 1])
