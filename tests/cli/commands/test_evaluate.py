import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from support.loans import FAST_FIT_FLAGS, make_loans

import bagboost
from bagboost.cli.app import run_command

pytestmark = pytest.mark.usefixtures("loan_files")


def get_scores(result, field="value"):
    return {score["metric"]: score[field] for score in result["scores"]}


def test_classification_scores_match_scikit_learn(run_cli):
    table = make_loans(seed=2).with_columns(w=pl.int_range(400) % 3)
    table.with_columns(pl.col("status").str.to_uppercase()).write_csv("t.csv")
    model = bagboost.load("loans.bagboost")
    y = table["status"].to_numpy()
    weights = table["w"].to_numpy()
    expected = {
        "log loss": metrics.log_loss(y, model.predict_proba(table), sample_weight=weights),
        "accuracy": metrics.accuracy_score(y, model.predict(table), sample_weight=weights),
        "AUC": metrics.roc_auc_score(y, model.predict_proba(table)[:, 1], sample_weight=weights),
    }
    assert get_scores(run_cli("evaluate loans.bagboost t.csv --weight w --json")) == pytest.approx(expected)


@pytest.mark.slow
def test_regression_scores_match_scikit_learn(run_cli):
    run_cli(f"fit loans.csv -t income -o m {FAST_FIT_FLAGS}")
    y = make_loans()["income"]
    predictions = bagboost.load("m").predict(make_loans())
    expected = {
        "RMSE": metrics.root_mean_squared_error(y, predictions),
        "MAE": metrics.mean_absolute_error(y, predictions),
        "R2": metrics.r2_score(y, predictions),
    }
    assert get_scores(run_cli("evaluate m loans.csv --json")) == pytest.approx(expected)


@pytest.fixture
def single_row(tmp_path):
    row = make_loans(seed=2).filter(pl.col("status") == "good").head(1)
    row.write_csv(tmp_path / "row.csv")
    return row


@pytest.mark.slow
def test_classification_baseline_uses_training_targets(run_cli, single_row):
    run_cli(f"fit loans.csv -t status --positive bad --cost fn=5,fp=2 -o m {FAST_FIT_FLAGS}")
    baselines = get_scores(run_cli("evaluate m row.csv --json"), "baseline")
    assert baselines["log loss"] == pytest.approx(-np.log((make_loans()["status"] == "good").mean()))
    assert (baselines["accuracy"], baselines["cost per row"]) == (0, 2)


@pytest.mark.slow
def test_regression_baseline_uses_training_targets(run_cli, single_row):
    run_cli(f"fit loans.csv -t income -o m {FAST_FIT_FLAGS}")
    baselines = get_scores(run_cli("evaluate m row.csv --json"), "baseline")
    assert baselines["RMSE"] == pytest.approx(abs(single_row["income"][0] - make_loans()["income"].mean()))


def test_only_training_table_gets_notice(run_cli):
    (notice,) = run_cli("evaluate loans.bagboost loans.csv --json")["notices"]
    assert "rows that the model was fitted on" in notice
    make_loans(399).write_csv("t.csv")
    assert not run_cli("evaluate loans.bagboost t.csv --json")["notices"]


RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {"size": RANDOM.random(200), "city": RANDOM.choice(["Oslo", "Rome"], 200), "label": ["no", "yes"] * 100}
)


@pytest.mark.parametrize(
    ("table", "is_reported"),
    [
        (TABLE.reverse(), True),
        (TABLE.head(80), True),
        (TABLE.with_columns(size=RANDOM.random(200)), False),
    ],
    ids=["reordered", "subset", "equal_targets"],
)
def test_training_rows_are_identified_by_features_and_targets(table, is_reported, tmp_path, capsys):
    model = bagboost.RandomForestClassifier(5, random_state=0).fit(TABLE.drop("label"), TABLE["label"])
    bagboost.save(model, tmp_path / "model")
    table.write_csv(tmp_path / "rows.csv")
    assert (
        run_command(["evaluate", str(tmp_path / "model"), str(tmp_path / "rows.csv"), "--target", "label"])
        == 0
    )
    assert ("fitted on" in " ".join(capsys.readouterr().err.split())) is is_reported
