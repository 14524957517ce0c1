"""A dict of series keeps the types that its series declare."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bagboost import DecisionTreeRegressor
from bagboost.data.containers.adapters import as_table, take_rows
from bagboost.data.schema.schema import Schema

FRAME = pd.DataFrame(
    {
        "time": pd.date_range("2024-01-01", periods=4, freq="7h", tz="Asia/Tokyo"),
        "store": pd.Categorical([30, 10, None, 20]),
        "size": pd.Categorical(
            ["small", "large", "medium", None], ["small", "medium", "large"], ordered=True
        ),
        "serial": pd.array([2**60 + 1, None, 2**60 + 2, 2**60 + 3], "Int64"),
        "flag": pd.array([True, None, False, False], "boolean"),
    }
).set_axis([7, 5, 9, 8])
POLARS_FRAME = pl.from_pandas(FRAME[["time", "serial", "flag"]]).with_columns(
    kind=pl.Series(["b", "a", "c", None], dtype=pl.Enum(["c", "b", "a"]))
)
LISTS = {
    "count": [1, None, 2.5, 4],
    "word": ["a", "b", None, "a"],
    "day": [date(2024, 1, day) for day in (1, 2, 3, 9)],
    "second": np.arange(4).astype("M8[s]"),
}


def split_frame(frame):
    names = frame.column_names if isinstance(frame, pa.Table) else frame.columns
    return {name: frame[name] for name in names}


def infer_encoders(X):
    schema = Schema.infer(X)[0]
    return [schema.get_encoder(index) for index in range(schema.n_columns)]


parametrize_frames = pytest.mark.parametrize(
    "frame",
    [FRAME, POLARS_FRAME, pa.Table.from_pandas(FRAME, preserve_index=False)],
    ids=["pandas", "polars", "arrow"],
)


@parametrize_frames
def test_dict_of_series_and_lists_has_the_types_of_both(frame):
    assert infer_encoders(split_frame(frame) | LISTS) == infer_encoders(frame) + infer_encoders(LISTS)


@parametrize_frames
def test_dict_of_series_predicts_like_the_frame(frame):
    X = split_frame(frame)
    model = DecisionTreeRegressor(min_samples_leaf=1).fit(frame, [0.0, 1.0, 2.0, 3.0])
    assert model.predict(take_rows(X | LISTS, [3, 0, 1])).tolist() == [3, 0, 1]


@parametrize_frames
def test_series_of_two_libraries_keep_their_types(frame):
    polars_columns = {f"polars_{column.name}": column for column in POLARS_FRAME}
    assert infer_encoders(split_frame(frame) | polars_columns) == infer_encoders(frame) + infer_encoders(
        POLARS_FRAME
    )


@pytest.mark.parametrize("make_column", [list, pd.Series, pl.Series, pa.array])
def test_masked_column_keeps_its_mask(make_column):
    X = {"store": np.ma.array([1, -999, 2], mask=[False, True, False]), "word": make_column(["a", "b", "a"])}
    assert Schema.infer(X, ["store"])[0].columns[0].n_categories == 2


def test_series_with_permuted_indices_are_rejected():
    with pytest.raises(ValueError, match=r"index of X\['flag'\].*different order"):
        as_table({"time": FRAME["time"], "flag": FRAME["flag"].sort_index()})


def test_series_with_unrelated_indices_are_paired_by_position():
    X = {"a": pd.Series([1, 2], index=[5, 5]), "b": pd.Series([3, 4], index=["x", "y"])}
    assert as_table(X).to_numpy().tolist() == [[1, 3], [2, 4]]


def test_polars_enum_is_an_unordered_category():
    X = pd.DataFrame({"kind": pd.Categorical(["b", "a", "c", None])})
    assert infer_encoders(POLARS_FRAME[["kind"]]) == infer_encoders(X)


def test_boolean_series_selects_categorical_features_by_name():
    X = pd.DataFrame({"amount": [1, 2, 4], "store": [3, 1, 2]})
    schema = Schema.infer(X, pd.Series({"store": True, "amount": False}))[0]
    assert [column.kind for column in schema.columns] == ["number", "category"]
