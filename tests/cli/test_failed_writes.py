"""A failed write names its destination and leaves no partial file; a closed stream loses no model."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bagboost
from bagboost.cli.app import run_command
from bagboost.io.out_of_core import Spool

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
requires_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")

FIT = ["fit", "rows.csv", "--target", "column_0", "--method", "decision-tree"]
PREDICT = ["predict", "model.bagboost", "rows.csv"]
OUTPUTS = [
    *((PREDICT, f"out.{suffix}") for suffix in ("csv", "tsv", "csv.gz", "parquet", "xlsx")),
    (FIT, "out.bagboost"),
    (["export", "model.bagboost"], "out.onnx"),
    (["report", "model.bagboost", "rows.csv"], "out.html"),
]


@pytest.fixture(autouse=True)
def fitted_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(np.random.default_rng(0).random((200, 3))).write_csv("rows.csv")
    assert run_command([*FIT, "-o", "model.bagboost"]) == 0


@contextmanager
def limit_resource(resource_id, limit):
    original = resource.getrlimit(resource_id)
    resource.setrlimit(resource_id, (limit, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource_id, original)


def run_process(arguments, redirection="", **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "bagboost", *arguments]
    return subprocess.run(command, text=True, check=False, **{"stderr": subprocess.PIPE, **options})


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "name"), OUTPUTS)
def test_file_size_limit_keeps_the_previous_output(arguments, name, tmp_path, capsys):
    assert run_command([*arguments, "-o", name]) == 0
    previous = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with limit_resource(resource.RLIMIT_FSIZE, 200):
        exit_code = run_command([*arguments, "-o", name])
    assert exit_code == 1
    assert capsys.readouterr().err.splitlines()[-1] == f"Error: Cannot write {name}: File too large."
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == previous


@requires_full_device
@pytest.mark.parametrize(("arguments", "name"), OUTPUTS[:5])
def test_full_device_is_reported_with_the_output_path(arguments, name, capsys):
    Path(name).symlink_to("/dev/full")
    assert run_command([*arguments, "-o", name]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == f"Error: Cannot write {name}: No space left on device."


@pytest.mark.slow
def test_failed_workbook_write_prints_one_line():
    process = run_process(
        [*PREDICT, "-o", "out.xlsx"], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert process.stderr == "Error: Cannot write out.xlsx: File too large.\n"


def test_failed_spool_write_names_the_temporary_directory(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with limit_resource(resource.RLIMIT_FSIZE, 200):
        exit_code = run_command([*FIT, "--stream"])
    assert exit_code == 1
    assert f"Cannot write a temporary file in {tmp_path}" in capsys.readouterr().err


def test_spool_holds_more_columns_than_file_descriptors():
    values = np.random.default_rng(0).random((1000, 601))
    with limit_resource(resource.RLIMIT_NOFILE, 256), Spool() as spool:
        columns = [spool.store_column(pl.Series(column)) for column in values]
    assert np.array_equal(columns, values)


@pytest.mark.slow
def test_directory_holds_more_files_than_file_descriptors():
    for index in range(300):
        pl.DataFrame({"a": [index]}).write_parquet(f"parts/key={index}/part.parquet", mkdir=True)
    with limit_resource(resource.RLIMIT_NOFILE, 256):
        assert bagboost.read_table("parts").rows() == [(index, index) for index in range(300)]


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["", "2>&1", ">&- 2>&-"])
def test_fit_saves_the_model_with_closed_streams(redirection):
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = run_process([*FIT, "-o", "new.bagboost"], redirection, stdout=write_end)
    os.close(write_end)
    assert process.returncode == 0
    assert "Error" not in process.stderr
    assert bagboost.load("new.bagboost").n_features_in_ == 2


@pytest.mark.slow
@requires_full_device
def test_fit_saves_the_model_and_fails_with_full_stdout():
    process = run_process([*FIT, "--json", "-o", "new.bagboost"], ">/dev/full")
    assert process.returncode == 1
    assert process.stderr.endswith("Error: Cannot write standard output: No space left on device.\n")
    assert bagboost.load("new.bagboost").n_features_in_ == 2


@pytest.mark.slow
def test_predictions_to_closed_stdout_fail():
    process = run_process(PREDICT, ">&-")
    assert process.returncode == 1
    assert process.stderr == "Error: Cannot write standard output: Bad file descriptor.\n"
