"""`predict` parses a file with the missing markers, units and conventions of training."""

from pathlib import Path

import polars as pl
import pytest

import bagboost
from bagboost.cli.app import run_command


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit_model(cells, *flags, method="decision-tree"):
    """Fit a model that predicts each cell's index plus 0.5."""
    targets = [cells.index(cell) + 0.5 for cell in cells]
    pl.DataFrame({"x": cells, "y": targets}).write_csv("train.csv")
    assert run_command(["fit", "train.csv", "-t", "y", "--method", method, "-o", "m.bagboost", *flags]) == 0


def predict_cells(cells):
    """The predictions, or None if the command fails."""
    pl.DataFrame({"x": cells, "other": 1}).write_csv("new.csv")
    if run_command(["predict", "m.bagboost", "new.csv", "-o", "out.csv"]):
        return None
    return pl.read_csv("out.csv")["prediction"].to_list()


@pytest.mark.parametrize("flags", [(), ("--stream",)])
def test_missing_markers_apply_at_prediction(flags):
    fit_model([*map(str, range(30)), *["-999"] * 5], "--missing", "-999", "--missing", "unknown", *flags)
    assert predict_cells(["-999", "-999.0", "unknown", "0"]) == [30.5, 30.5, 30.5, 0.5]
    model = bagboost.load("m.bagboost")
    assert model.predict({"x": [-999, 0]}).tolist() == [30.5, 0.5]
    assert [model.predict_one({"x": cell}) for cell in (-999, "unknown")] == [30.5, 30.5]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["voting", "bagboost"])
def test_base_estimators_store_missing_markers(method):
    fit_model(["1", "2", "-999"] * 30, "--missing", "-999", method=method)
    marked, missing, lowest = bagboost.load("m.bagboost").predict({"x": [-999.0, None, 1.0]})
    assert marked == missing > lowest


def test_unit_is_converted_or_rejected(capsys):
    fit_model([f"{index}.5 kg" for index in range(30)])
    assert predict_cells(["2500 g", "7.5 kg"]) == [2.5, 7.5]
    assert bagboost.load("m.bagboost").predict_one({"x": "2500 g"}) == 2.5
    assert predict_cells(["2500 m"]) is None
    assert "'x' held numbers in 'kg' in training" in " ".join(capsys.readouterr().err.split())


def test_unit_is_rejected_after_bare_numbers():
    fit_model([f"{index}.5" for index in range(30)])
    assert predict_cells(["2500 g"]) is None


def test_decimal_codes_stay_distinct():
    fit_model(["250.1", "250.10", "8.45", "008.45"] * 10, "--categorical", "x")
    assert predict_cells(["250.10", "008.45", "250.1"]) == [1.5, 3.5, 0.5]


def test_durations_below_24_hours_stay_durations():
    fit_model([f"{hours}:00:00" for hours in range(30)])
    assert predict_cells(["2:00:00"]) == [2.5]


def test_command_applies_format_learned_in_python():
    X = {"x": [f"{index}.5 kg" for index in range(30)]}
    bagboost.save(bagboost.DecisionTreeRegressor().fit(X, range(30)), "m.bagboost")
    assert predict_cells(["2500 g"]) == [2]


def test_model_fitted_on_read_table_accepts_same_file_format():
    Path("train.csv").write_text("x,y\n" + "".join(f"{index}%,{index}\n" for index in range(30)))
    table = bagboost.read_table("train.csv")
    bagboost.save(bagboost.DecisionTreeRegressor().fit(table[["x"]], table["y"]), "m.bagboost")
    assert predict_cells(["15%"]) == [15]


@pytest.mark.slow
def test_parquet_text_stores_markers_with_its_unit():
    cells = [*(f"{index}.5 kg" for index in range(30)), *["-999"] * 5]
    pl.DataFrame({"x": cells, "y": [cells.index(cell) + 0.5 for cell in cells]}).write_parquet("t.parquet")
    flags = ["--method", "decision-tree", "--missing", "-999", "-o", "m.bagboost"]
    assert run_command(["fit", "t.parquet", "-t", "y", *flags]) == 0
    assert bagboost.load("m.bagboost").predict({"x": ["-999", "2500 g"]}).tolist() == [30.5, 2.5]
