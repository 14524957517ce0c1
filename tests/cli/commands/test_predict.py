import io
import sys

import numpy as np
import polars as pl
import pytest
from support.loans import FAST_FIT_FLAGS, SHALLOW_FIT_FLAGS, make_loans, make_noisy_loans

import bagboost
from bagboost.io.formats import csv as csv_format

pytestmark = pytest.mark.usefixtures("loan_files")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_batched_output_matches_estimator(run_cli, suffix, monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 3000)
    X = make_loans(seed=1).drop("status", "bank")
    X.write_csv("new.csv")
    assert run_cli(f"predict loans.bagboost new.csv -o out.{suffix} --json")["n_rows"] == 400
    output = bagboost.read_table(f"out.{suffix}")
    model = bagboost.load("loans.bagboost")
    assert output.columns == ["customer", "prediction", "probability_bad", "probability_good"]
    assert output["customer"].equals(X["customer"])
    assert output["prediction"].to_list() == model.predict(X).tolist()
    np.testing.assert_allclose(output[:, 2:], model.predict_proba(X), rtol=1e-6)


def test_european_dialect_on_stdin_gives_same_predictions(run_cli, monkeypatch):
    table = make_loans().with_columns(owner=" " + pl.col("owner").str.to_titlecase()).rename(str.upper)
    text = "Kredite für März\n\n" + table.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%y")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("cp1252"))))
    assert run_cli("predict loans.bagboost -") == run_cli("predict loans.bagboost loans.csv")


def test_unseen_categories_are_counted_across_batches(run_cli, monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 3000)
    owner = pl.when(pl.int_range(400) % 4 == 0).then(pl.lit("heir")).otherwise("owner")
    make_loans().with_columns(owner=owner).write_csv("t.csv")
    (notice,) = run_cli("predict loans.bagboost t.csv -o out.csv --json")["notices"]
    assert "'owner'" in notice
    assert "100 row" in notice
    assert "'heir'" in notice


def test_multi_label_model_is_rejected(run_cli):
    X = make_loans().select("income")
    y = make_loans().select("owner", "status").to_numpy()
    forest = bagboost.RandomForestClassifier(3).fit(X, y)
    for function, arguments in (
        (bagboost.diagnose, (X, y)),
        (bagboost.explain, (X,)),
        (bagboost.to_onnx, ()),
    ):
        with pytest.raises(ValueError, match="Fit a model to each column"):
            function(forest, *arguments)
    bagboost.save(forest, "m")
    assert "several columns of classes" in run_cli("predict m loans.csv", exit_code=1)


@pytest.mark.slow
def test_quantile_model_has_one_column_per_quantile(run_cli):
    flags = f"--method gradient-boosting --set loss=quantile --set 'quantile=[0.1, 0.9]' {FAST_FIT_FLAGS}"
    assert run_cli(f"fit loans.csv -t income -o m --json {flags}")["held_out"]["metric"] == "pinball loss"
    assert run_cli("predict m loans.csv").startswith("prediction_0.1,prediction_0.9\n")
    assert "pinball loss" in run_cli("evaluate m loans.csv")


def test_unnamed_columns_are_matched_by_position(run_cli):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = bagboost.GradientBoostingRegressor(n_estimators=5).fit(X, X[:, 0])
    bagboost.save(model, "m")
    pl.DataFrame(X).with_row_index("n").write_csv("t.csv")
    output = pl.read_csv(run_cli("predict m t.csv --id n").encode())
    np.testing.assert_allclose(output["prediction"], model.predict(X))
    assert "2 unnamed columns" in run_cli("predict m t.csv", exit_code=1)


def test_cross_validated_method_has_calibrated_intervals(run_cli):
    make_noisy_loans().write_csv("t.csv")
    new_rows = make_noisy_loans(900, seed=1)
    new_rows.write_csv("new.csv")
    run_cli(f"fit t.csv -t debt --method gradient-boosting {SHALLOW_FIT_FLAGS} -o m")
    output = pl.read_csv(run_cli("predict m new.csv --coverage 0.8").encode())
    assert 0.75 < new_rows["debt"].is_between(output["low"], output["high"]).mean() < 0.86
