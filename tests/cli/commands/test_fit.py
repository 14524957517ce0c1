import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.documents import make_reviews
from support.loans import FAST_FIT_FLAGS, make_loans, make_noisy_loans

import bagboost

pytestmark = pytest.mark.usefixtures("loan_files")


@pytest.mark.slow
def test_output_describes_columns(run_cli):
    lines = run_cli(f"fit loans.csv --target status {FAST_FIT_FLAGS}").splitlines()
    descriptions = {line.split()[0]: " ".join(line.split()[1:]) for line in lines if line.startswith("  ")}
    assert descriptions["income"] == "number"
    assert descriptions["owner"] == "category (2)"
    assert descriptions["opened"] == "date"
    assert "set aside: constant" in descriptions["bank"]
    assert "set aside: identifier" in descriptions["customer"]


@pytest.mark.slow
def test_output_ends_with_verdict(run_cli):
    lines = run_cli(f"fit loans.csv --target status {FAST_FIT_FLAGS}").splitlines()
    assert any(line.startswith("Held-out log loss") for line in lines)
    assert [line for line in lines if not line.startswith(" ")][-1].startswith("Verdict: balanced")


@pytest.mark.slow
def test_model_file_is_reproducible(run_cli):
    run_cli(f"fit loans.csv -t status --id customer -o m --json {FAST_FIT_FLAGS}")
    assert Path("m").read_bytes() == Path("loans.bagboost").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bagboost", "gradient-boosting"])
@pytest.mark.parametrize("flags", ["", "--groups shop", "--time opened", "--weight shop"])
def test_held_out_score_has_no_leakage(run_cli, method, flags):
    table = make_loans().with_columns(shop=pl.int_range(400) % 20)
    command_line = f"fit t.parquet -t status --method {method} --json {flags} {FAST_FIT_FLAGS}"
    table.write_parquet("t.parquet")
    result = run_cli(command_line)
    assert result["held_out"]["value"] < 0.7 * result["held_out"]["baseline"]
    feature_names = [column["name"] for column in result["columns"]]
    assert "opened" in feature_names
    assert ("shop" in feature_names) == ("shop" not in flags)
    table.with_columns(pl.col("status").shuffle(0)).write_parquet("t.parquet")
    score = run_cli(command_line)["held_out"]
    assert score["value"] > 0.95 * score["baseline"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "flags", "task"),
    [
        (pl.col("income") * 2, "", "regression"),
        (pl.int_range(400) % 50, "", "regression"),
        (pl.int_range(400) % 3, "", "classification"),
        (pl.int_range(400) % 3, "--task regression", "regression"),
        (pl.int_range(400) % 3 / 2, "--task classification", "classification"),
        (pl.col("income") > 3000, "", "classification"),
    ],
)
def test_task_carries_through_all_commands(run_cli, target, flags, task):
    make_loans().with_columns(status=target).write_csv("t.csv")
    assert run_cli(f"fit t.csv -t status -o m --json {flags} {FAST_FIT_FLAGS}")["task"] == task
    assert run_cli("predict m t.csv").count("\n") == 401
    main_score = run_cli("evaluate m t.csv --json")["scores"][0]
    assert main_score["metric"] == {"regression": "RMSE", "classification": "log loss"}[task]


@pytest.mark.slow
def test_flags_configure_estimator(run_cli):
    make_loans().with_columns(shop=pl.int_range(400) % 4).write_csv("t.csv")
    flags = "--categorical shop --drop Owner --set max_depth=2 --set random_state=7"
    run_cli(f"fit t.csv -t status -o m {flags} {FAST_FIT_FLAGS}")
    model = bagboost.load("m")
    kinds = {column.name: column.kind for column in model.schema_.columns}
    assert kinds["shop"] == "category"
    assert "owner" not in kinds
    assert (model.max_depth, model.random_state) == (2, 7)


def test_progress_bar_fits_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "76")
    X = make_loans().select("income")
    y = make_loans()["status"]
    bagboost.GradientBoostingClassifier(verbose=True, random_state=0).fit(X, y)
    assert re.search(r"\d+/\d+ rounds \d:\d\d:\d\d round .* held out \d\.\d{4}", capsys.readouterr().err)
    bagboost.BagBoostClassifier(n_bags=2, verbose=True).fit(X, y)
    assert re.search(r"2/2 members \d:\d\d:\d\d\s*$", capsys.readouterr().err)


def test_large_table_is_scored_on_one_fold(run_cli):
    make_loans(2500).write_csv("t.csv")
    score = run_cli(f"fit t.csv -t status --method gradient-boosting --json {FAST_FIT_FLAGS}")["held_out"]
    assert score["n_rows"] == 500
    assert score["value"] < 0.5 * score["baseline"]


@pytest.mark.slow
def test_small_table_is_scored_on_three_folds(run_cli, monkeypatch):
    row_counts = []
    original_fit = bagboost.AdaBoostClassifier._fit

    def record_fit(model, dataset, context):
        row_counts.append(dataset.n_rows)
        return original_fit(model, dataset, context)

    monkeypatch.setattr(bagboost.AdaBoostClassifier, "_fit", record_fit)
    make_noisy_loans().write_csv("t.csv")
    result = run_cli("fit t.csv -t status --method adaboost --json")
    assert result["held_out"]["n_rows"] == 600
    assert row_counts == [600, 400, 400, 400]


@pytest.mark.slow
def test_free_text_is_detected_or_named(run_cli):
    table, y = make_reviews(400)
    table.assign(tags=table.review.str.replace(" ", "_"), y=y).to_csv("t.csv", index=False)
    run_cli(f"fit t.csv -t y -o m --text Tags {FAST_FIT_FLAGS}")
    assert list(bagboost.load("m").schema_.text_encoders) == [1, 2]
    table, y = make_reviews(100, seed=1)
    table.assign(tags=table.review.str.replace(" ", "_")).to_csv("new.csv", index=False)
    run_cli("predict m new.csv -o p.csv")
    assert (pl.read_csv("p.csv")["prediction"].to_numpy() == y).mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "n_notices"), [("--id", 1), ("--groups", 0)])
def test_repeated_id_column_gives_notice_that_names_groups(run_cli, flag, n_notices):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 12)
    columns = {name: rng.normal(size=60)[patients] + rng.normal(0, 0.01, 720) for name in "abcy"}
    pl.DataFrame({"patient": patients, **columns}).write_csv("visits.csv")
    notices = run_cli(f"fit visits.csv -t y {flag} patient --json {FAST_FIT_FLAGS}")["notices"]
    assert sum("'patient'" in notice and "--groups" in notice for notice in notices) == n_notices


@pytest.mark.slow
def test_count_table_is_scored_like_its_expanded_rows(run_cli):
    table = {
        "plan": list("aabbcc"),
        "sex": list("ffmmff"),
        "y": [0, 1] * 3,
        "count": [90, 10, 10, 90, 50, 50],
    }
    pl.DataFrame(table).write_csv("counts.csv")
    result = run_cli(
        "fit counts.csv -t y --weight count --protected sex --set n_bags=4 --report r.html --json"
    )
    expected_entropy = (-2 * (0.9 * np.log(0.9) + 0.1 * np.log(0.1)) + np.log(2)) / 3
    assert result["held_out"]["value"] == pytest.approx(expected_entropy, abs=0.03)
