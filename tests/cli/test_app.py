import subprocess
import sys

import polars as pl
import pytest
from support.loans import make_loans

from bagboost.cli.commands import fit as fit_module

pytestmark = pytest.mark.usefixtures("loan_files")


@pytest.mark.parametrize(
    ("command_line", "exit_code", "message"),
    [
        ("fit loans.csv", 2, "--target"),
        ("fit loans.csv -t status --tsak x", 2, "--tsak"),
        ("fit nowhere.csv -t status", 1, "nowhere.csv: No such file"),
        ("fit loans.csv -t statsu", 1, "did you mean 'status'"),
        ("fit loans.csv -t status -o loans.csv", 1, "also an input"),
        ("fit loans.csv -t status -o no/directory/m", 1, "does not exist"),
        ("fit loans.csv -t status --method magic", 1, "gradient-boosting"),
        ("fit loans.csv -t status --set learning_rat=1", 1, "did you mean 'learning_rate'"),
        ("fit loans.csv -t status --set learning_rate=-1", 1, "learning_rate"),
        ("fit loans.csv -t status --set oops", 1, "NAME=VALUE"),
        ("fit loans.csv -t status --task regression", 1, "requires numbers"),
        ("fit loans.csv -t status --drop status", 1, "is the target"),
        ("fit loans.csv -t status --weight owner", 1, "--weight requires numbers"),
        ("fit loans.csv -t status --time owner", 1, "--time requires dates"),
        ("fit loans.csv -t status --decimal x", 1, "--decimal must be"),
        ("fit loans.csv -t opened", 1, "contains dates"),
        ("fit missing.csv -t status", 1, "no value in row 5"),
        ("fit many.csv -t customer", 1, "1,000 classes"),
        ("predict loans.csv loans.csv", 1, "not a bagboost model"),
        ("predict loans.bagboost loans.csv -o loans.csv", 1, "also an input"),
        ("predict loans.bagboost loans.csv -o out.pdf", 1, "must end in"),
        ("predict loans.bagboost loans.csv --json", 1, "-o FILE"),
        ("predict loans.bagboost loans.csv --id nobody", 1, "no column 'nobody'"),
        ("predict loans.bagboost narrow.csv -o out.csv", 1, "no column 'income'"),
        ("predict loans.bagboost header.csv -o out.csv", 1, "no rows"),
        ("predict loans.bagboost text.csv -o out.csv", 1, "'lots' in row 2"),
        ("evaluate loans.bagboost loans.csv --target owner", 1, "not one of the model's classes"),
        ("evaluate loans.bagboost missing.csv", 1, "no value in row 5"),
    ],
)
def test_invalid_input_prints_one_line_without_writing(run_cli, tmp_path, command_line, exit_code, message):
    table = make_loans()
    table.with_columns(table["status"].scatter(3, None)).write_csv("missing.csv")
    table.with_columns(income=pl.lit("lots")).write_csv("text.csv")
    table.drop("income").write_csv("narrow.csv")
    table.clear().write_csv("header.csv")
    make_loans(1001).write_csv("many.csv")
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (error,) = run_cli(command_line, exit_code).splitlines()
    assert error.startswith("Error: ")
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_keyboard_interrupt_exits_with_130(run_cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(fit_module, "read_training_data", raise_interrupt)
    assert run_cli("fit loans.csv -t status", exit_code=130) == ""


def test_help_does_not_import_numerical_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "bagboost", "fit", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "Usage" in process.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "sklearn", "numba"}
