"""A Parquet file that pandas wrote is typed like the frame that it stores."""

import gzip
import json
from datetime import timedelta, timezone
from io import BytesIO

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bagboost
from bagboost.cli.app import run_command
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import TableWarning
from bagboost.io.formats import pandas_metadata

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "amount": RNG.random(60),
        "color": pd.Categorical(RNG.choice(["red", "blue"], 60)),
        "size": pd.Categorical.from_codes(RNG.choice([-1, 0, 2, 3], 60), ["S", "M", "L", "XL"], ordered=True),
        "store": pd.Categorical.from_codes(RNG.integers(-1, 3, 60), [30, 4, 2**60 + 1]),
        "grade": pd.Categorical(RNG.choice([2, 10, 5], 60), ordered=True),
        "dose": pd.Categorical(RNG.choice([0.1, 2.5], 60)),
        "time": pd.date_range("2024-01-01", periods=60, freq="7h", tz="Asia/Tokyo"),
    },
    index=RNG.permutation(60),
)


def run_fit(capsys, path, *flags):
    exit_code = run_command(["fit", str(path), "--method", "decision-tree", "--json", *map(str, flags)])
    output = capsys.readouterr()
    assert exit_code == 0, output.err
    return json.loads(output.out)


def test_file_has_the_schema_of_the_frame(tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet", row_group_size=25)
    assert Schema.infer(bagboost.read_table(tmp_path / "rows.parquet"))[0] == Schema.infer(FRAME)[0]


def test_compressed_stream_has_the_schema_of_the_frame():
    table = bagboost.read_table(BytesIO(gzip.compress(FRAME.to_parquet())))
    assert Schema.infer(table)[0] == Schema.infer(FRAME)[0]


def test_directory_with_and_without_index_columns_has_the_schema_of_the_frame(tmp_path):
    FRAME[:30].reset_index(drop=True).to_parquet(tmp_path / "part.0.parquet")
    FRAME[30:].to_parquet(tmp_path / "part.1.parquet")
    assert Schema.infer(bagboost.read_table(tmp_path))[0] == Schema.infer(FRAME)[0]


@pytest.mark.parametrize("flag", ["--stream", "--no-stream"])
def test_command_predicts_like_a_model_of_the_frame(flag, tmp_path, capsys):
    path = tmp_path / "rows.parquet"
    FRAME.to_parquet(path)
    run_fit(capsys, path, "--target", "amount", flag, "-o", tmp_path / "model")
    X = FRAME.drop(columns="amount")
    expected = bagboost.DecisionTreeRegressor(random_state=0).fit(X, FRAME["amount"])
    assert bagboost.load(tmp_path / "model").schema_.columns == expected.schema_.columns
    assert run_command(["predict", str(tmp_path / "model"), str(path)]) == 0
    predictions = pl.read_csv(capsys.readouterr().out.encode())["prediction"]
    np.testing.assert_allclose(predictions, expected.predict(X))


@pytest.mark.parametrize("flag", ["--stream", "--no-stream"])
def test_index_columns_can_be_named_by_flags(flag, tmp_path, capsys):
    path = tmp_path / "rows.parquet"
    FRAME.rename_axis("key").set_index(["amount", "color"], append=True).to_parquet(path)
    result = run_fit(capsys, path, "--target", "amount", "--id", "key", flag, "-o", tmp_path / "model")
    assert [column["name"] for column in result["columns"]] == ["size", "store", "grade", "dose", "time"]
    assert run_command(["predict", str(tmp_path / "model"), str(path)]) == 0
    assert pl.read_csv(capsys.readouterr().out.encode())["key"].to_list() == FRAME.index.tolist()


@pytest.mark.parametrize("flag", ["--stream", "--no-stream"])
def test_stored_text_is_parsed_and_categorical_text_is_not(flag, tmp_path, capsys):
    prices = [f"${price:,}" for price in range(1000, 1030)] * 2
    FRAME[["amount"]].assign(price=prices, band=pd.Categorical(prices)).to_parquet(tmp_path / "rows.parquet")
    result = run_fit(capsys, tmp_path / "rows.parquet", "--target", "amount", flag)
    assert [column["kind"] for column in result["columns"]] == ["number", "category"]


def test_model_of_unnamed_columns_ignores_the_index(tmp_path, capsys):
    X = FRAME[["amount"]]
    X.to_parquet(tmp_path / "rows.parquet")
    bagboost.save(
        bagboost.DecisionTreeRegressor().fit(X.to_numpy(), X["amount"].to_numpy()), tmp_path / "model"
    )
    assert run_command(["predict", str(tmp_path / "model"), str(tmp_path / "rows.parquet")]) == 0


@pytest.mark.slow
def test_categorical_integer_target_has_integer_classes(tmp_path, capsys):
    FRAME.assign(label=pd.Categorical(np.arange(60) % 12)).to_parquet(tmp_path / "rows.parquet")
    assert run_fit(capsys, tmp_path / "rows.parquet", "--target", "label")["classes"] == list(range(12))


def test_categorical_numbers_serve_as_quantities_and_weights(tmp_path, capsys):
    FRAME.to_parquet(path := tmp_path / "rows.parquet")
    assert run_fit(capsys, path, "--target", "grade", "--task", "regression", "--weight", "dose")["held_out"]


def test_order_without_pyarrow_is_reported(monkeypatch):
    monkeypatch.setattr(pandas_metadata, "find_spec", lambda name: None)
    with pytest.warns(TableWarning, match="'size' is read as unordered: pyarrow"):
        table = bagboost.read_table(BytesIO(FRAME[["size"]].to_parquet()))
    assert Schema.infer(table)[0].columns[0].kind == "category"


def test_conflicting_orders_are_reported(tmp_path):
    for index, order in enumerate(("ab", "ba")):
        column = pd.Categorical(["a", "b"], list(order), ordered=True)
        pd.DataFrame({"size": column}).to_parquet(tmp_path / f"part.{index}.parquet")
    with pytest.warns(TableWarning, match="categories differ between files"):
        assert bagboost.read_table(tmp_path)["size"].to_list() == ["a", "b", "a", "b"]


@pytest.mark.parametrize("offset", ["+05:30", "+05:45", "-09:30"])
def test_fractional_hour_offset_keeps_instants_and_local_times(offset):
    times = pd.Series(pd.to_datetime(["2024-01-01 23:45", "2024-07-01 00:10"])).dt.tz_localize(offset)
    column = bagboost.read_table(BytesIO(times.to_frame("time").to_parquet()))["time"]
    assert [time.isoformat() for time in column] == [time.isoformat() for time in times]


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_fit_reads_a_fractional_hour_offset(flags, tmp_path):
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=200, freq="7h", tz="+05:30")})
    frame.assign(y=frame["time"].dt.hour + 0.5).to_parquet(path := tmp_path / "rows.parquet")
    arguments = ["--target", "y", "--method", "gradient-boosting", "--set", "n_estimators=30", *flags]
    assert not run_command(["fit", str(path), *arguments, "-o", str(tmp_path / "model")])
    predictions = bagboost.load(tmp_path / "model").predict(frame)
    assert frame["time"].dt.hour.corr(pd.Series(predictions)) > 0.9


def test_fractional_hour_offset_in_a_directory_is_rejected(tmp_path):
    times = FRAME["time"].dt.tz_convert(timezone(timedelta(hours=5, minutes=30)))
    times.to_frame().to_parquet(tmp_path / "part.0.parquet")
    with pytest.raises(ValueError, match=r"UTC offset \+05:30 is read only from a single file"):
        bagboost.read_table(tmp_path)
