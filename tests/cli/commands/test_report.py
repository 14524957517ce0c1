"""`bagboost report`, and the diagnostics and report of `bagboost fit`."""

import re
from pathlib import Path

import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier
from support.loans import SHALLOW_FIT_FLAGS, make_loans, make_noisy_loans

import bagboost

FIT_WITH_COSTS = "fit loans.csv -t status --positive BAD --cost fn=5,fp=1 --protected marital --id id -o m"
NEW_ROWS = make_noisy_loans(900, seed=1)


@pytest.fixture(autouse=True)
def write_tables(tmp_path):
    make_noisy_loans().write_csv(tmp_path / "loans.csv")
    NEW_ROWS.write_csv(tmp_path / "next.csv")


def read_report():
    return Path("r.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bagboost", "gradient-boosting"])
def test_decision_options_apply_to_all_outputs(run_cli, method):
    result = run_cli(
        f"{FIT_WITH_COSTS} --time day --method {method} {SHALLOW_FIT_FLAGS} --report r.html --json"
    )
    assert result["positive"] == "bad"
    assert result["threshold"] < 0.35
    assert "marital" in result["not_features"]
    married, single = result["fairness"]["marital"]["groups"]
    assert single["selection_rate"] > married["selection_rate"]
    assert f"is {result['threshold']:.1%} or more" in read_report()
    output = pl.read_csv(run_cli("predict m next.csv --coverage 0.9").encode())
    assert (output["prediction"] == "bad").equals(output["probability_bad"] >= result["threshold"])
    assert 0.85 < output["plausible"].str.contains(NEW_ROWS["status"]).mean() < 0.97


@pytest.mark.slow
def test_report_distinguishes_training_rows_from_new_rows(run_cli):
    run_cli(f"{FIT_WITH_COSTS} --time day --set n_bags=2 {SHALLOW_FIT_FLAGS}")
    for file_name, is_unseen in (("loans.csv", False), ("next.csv", True)):
        assert run_cli(f"report m {file_name} -o r.html --json")["unseen_rows"] is is_unseen
        assert "By marital" in read_report()
    accuracy = bagboost.load("m").score(NEW_ROWS, NEW_ROWS["status"])
    assert f"<b>{accuracy:.1%}</b>" in read_report()


@pytest.mark.slow
def test_imported_model_requires_unseen_rows(run_cli):
    external_model = DecisionTreeClassifier(max_depth=2).fit(
        make_loans().select("income"), make_loans()["status"]
    )
    bagboost.save(bagboost.from_model(external_model), "m")
    make_loans(seed=2).write_csv("t.csv")
    command_line = "report m t.csv -t status -o r.html"
    assert "--unseen-rows" in run_cli(command_line, exit_code=1)
    output = run_cli(f"{command_line} --unseen-rows")
    assert "400 held-out rows; guessing" in output
    assert "on training rows" not in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "verdict"),
    [("--method gradient-boosting --set n_estimators=2", "underfit"), ("--method decision-tree", "overfit")],
)
def test_printed_remedy_flags_reduce_loss(run_cli, flags, verdict):
    command_line = f"fit loans.csv -t status {flags}"
    pattern = rf"Verdict: {verdict}.*Remedy: [^(]*\((.*?)\)\. That"
    remedy_flags = re.search(pattern, run_cli(command_line), re.DOTALL)[1]
    original_loss = run_cli(f"{command_line} --json")["held_out"]["value"]
    assert run_cli(f"{command_line} {remedy_flags} --json")["held_out"]["value"] < 0.9 * original_loss


@pytest.mark.slow
def test_fit_warns_about_target_leakage(run_cli):
    make_noisy_loans().with_columns(written_off=pl.col("status") == "bad").write_csv("t.csv")
    assert "'written_off' gives the target away" in run_cli(f"fit t.csv -t status {SHALLOW_FIT_FLAGS}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        make_noisy_loans(2),
        make_noisy_loans(12),
        make_noisy_loans(60).with_columns(debt=1.0, status=pl.lit("bad")),
    ],
)
@pytest.mark.parametrize(("target", "task"), [("status", "classification"), ("debt", "regression")])
def test_degenerate_table_gets_report(run_cli, table, target, task):
    table.write_csv("t.csv")
    result = run_cli(f"fit t.csv -t {target} --task {task} --report r.html --json {SHALLOW_FIT_FLAGS}")
    assert f"Verdict: {result['verdict']}" in read_report()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t status --positive worse", "'bad', 'good'"),
        ("-t status --cost fn=5,fp=1", "requires --positive"),
        ("-t status --positive bad --cost 5", "fn=5,fp=1"),
        ("-t status --positive bad --cost fn=5,fp=0", "above 0"),
        ("-t status --positive bad --cost fn=5,fp=1,fn=2", "fn=5,fp=1"),
        ("-t debt --positive bad", "only to classification"),
        ("-t status --protected sex", "no column 'sex'"),
        ("-t status --protected status", "is the target"),
        ("-t status --report loans.csv", "also an input"),
        ("-t status --report next.csv", "HTML file"),
        ("-t status --report same.html -o same.html", "both"),
        ("-t status --report no/r.html", "does not exist"),
    ],
)
def test_invalid_flags_are_rejected_before_fit(run_cli, tmp_path, flags, message):
    assert message in run_cli(f"fit loans.csv -o m {flags}", exit_code=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loans.csv", "next.csv"]
