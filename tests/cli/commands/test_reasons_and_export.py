import json
import shlex

import numpy as np
import onnxruntime
import polars as pl
import pytest

import bagboost
from bagboost.cli.app import run_command


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    debt = random.integers(100, size=400)
    job = random.choice(["clerk", "none"], 400)
    status = np.where(debt + np.where(job == "none", 30, 0) + random.normal(size=400) * 5 > 75, "bad", "good")
    table = pl.DataFrame({"=debt": debt, "job": job, "status": status})
    table.write_csv("loans.csv")
    assert (
        run_command(
            shlex.split("fit loans.csv -t status --positive bad --set n_estimators=20 --set n_bags=2 -o m")
        )
        == 0
    )
    return table


def test_reasons_follow_the_positive_class(table):
    assert run_command(["predict", "m", "loans.csv", "--reasons", "3", "-o", "out.csv"]) == 0
    output = pl.read_csv("out.csv")
    is_positive = output["prediction"] == "bad"
    assert output.filter(is_positive)["reason_1"].str.contains("raises the chance of bad").all()
    assert output.filter(~is_positive)["reason_1"].str.contains("lowers the chance of bad").all()
    max_debt_index = table["=debt"].arg_max()
    assert output["reason_1"][max_debt_index].startswith(f"'=debt = {table['=debt'][max_debt_index]} raises")


def test_exported_model_gives_same_predictions(table, capsys):
    capsys.readouterr()
    assert run_command(["export", "m", "-o", "m.onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"] == ["=debt", "job"]
    inputs = {"=debt": table["=debt"].to_numpy() * 1.0, "job": table["job"].to_numpy()}
    predicted = onnxruntime.InferenceSession("m.onnx").run(["prediction"], inputs)[0]
    assert run_command(["export", "m", "-o", "m"]) == 1
    np.testing.assert_array_equal(predicted, bagboost.load("m").predict(table))
