import json

import numpy as np
import pytest
from support.tables import make_mixed_table

import bagboost
from bagboost.cli.app import run_command


@pytest.fixture
def table_arguments(tmp_path):
    X, prices, _ = make_mixed_table(120)
    X.assign(price=prices, batch=np.arange(120) // 3).to_csv(tmp_path / "sales.csv", index=False)
    return [str(tmp_path / "sales.csv"), "--target", "price"]


@pytest.mark.slow
def test_methods_are_ranked_on_the_same_rows(table_arguments, capsys):
    methods = ["--method", "decision-tree", "--method", "random-forest", "--cv", "3", "--metric", "mae"]
    assert run_command(["compare", *table_arguments, *methods, "--groups", "batch", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    best, worst = result["methods"]
    assert (best["name"], result["metric"], result["n_rows"]) == ("random-forest", "MAE", 120)
    assert best["low"] < best["loss"] < worst["loss"] < result["baseline"]
    assert run_command(["compare", *table_arguments, *methods, "--time", "day"]) == 0
    assert "On 60 held-out rows" in capsys.readouterr().out


def test_interrupt_reports_finished_methods(table_arguments, capsys, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bagboost.RandomForestRegressor, "_fit", raise_interrupt)
    assert (
        run_command(["compare", *table_arguments, "--method", "decision-tree", "--method", "random-forest"])
        == 0
    )
    captured = capsys.readouterr()
    assert "decision-tree" in captured.out
    assert "Interrupted" in captured.out + captured.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--method", "magic"], "got 'magic'"),
        (["compare", "--metric", "accuracy"], "'rmse', 'mae'"),
        (["fit", "--time-limit", "5"], "--method auto"),
        (["fit", "--method", "auto", "--time-limit", "0"], "above 0"),
    ],
)
def test_invalid_flags_are_rejected(table_arguments, capsys, arguments, message):
    assert run_command([*arguments, *table_arguments]) != 0
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("method", [["stacking"], ["auto", "--time-limit", "0.5"]])
def test_combiner_is_saved_with_its_leaderboard_score(table_arguments, capsys, tmp_path, method):
    path = tmp_path / "model.bagboost"
    assert run_command(["fit", *table_arguments, "--method", *method, "-o", str(path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["leaderboard"][0]["loss"] == result["held_out"]["value"]
    assert bagboost.load(path).get_params().get("time_limit") == (0.5 if "auto" in method else None)
    assert run_command(["predict", str(path), table_arguments[0]]) == 0
