"""`bagboost fit` with --stream and --checkpoint."""

import json
import subprocess
import sys
import time

import joblib
import numpy as np
import polars as pl
import pytest
from support.partitions import assert_same_model
from support.tables import make_mixed_table

import bagboost
from bagboost.cli.app import run_command
from bagboost.cli.support import memory_limits
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.exceptions import TableWarning
from bagboost.io import out_of_core
from bagboost.io.formats import csv as csv_format
from bagboost.io.options import ReadOptions

X, _, LABELS = make_mixed_table(2000)
FRAME = pl.from_pandas(X).with_columns(
    y=LABELS,
    w=np.arange(2000) % 4,
    key=np.array([f"k{i}" for i in range(2000)]),
    count=pl.when(pl.col("amount") > -1).then(pl.col("amount").cast(int)),
    huge=pl.when(pl.col("amount") < 1).then(pl.int_range(2000) + 2**60),
    late=np.where(np.arange(2000) < 1900, np.arange(2000) % 5, 0.25),
)
SMALL_MODEL_FLAGS = ["--set", "n_estimators=4", "--set", "n_bags=2"]


def run_fit(capsys, *arguments):
    """Return the JSON result, or standard error after a failure."""
    exit_code = run_command(["fit", *map(str, arguments), "--target", "y", "--json"])
    out, err = capsys.readouterr()
    return json.loads(out) if exit_code == 0 else err


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streamed_fit_equals_in_memory_fit(suffix, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr(out_of_core, "_BATCH_CELLS", 5000)
    path = tmp_path / f"rows.{suffix}"
    flags = [*SMALL_MODEL_FLAGS, "--weight", "w", "--id", "key", "--positive", "low"]
    getattr(FRAME, f"write_{suffix}")(path)
    in_memory = run_fit(capsys, path, *flags, "--cost", "fn=3,fp=1", "-o", tmp_path / "in_memory")
    monkeypatch.setattr(memory_limits, "get_memory_limit", lambda: 400_000)
    streamed = run_fit(capsys, path, *flags, "--cost", "fn=3,fp=1", "-o", tmp_path / "streamed")
    assert (streamed["verdict"], bool(in_memory["verdict"])) == (None, True)
    assert all(streamed[key] == in_memory[key] for key in ("columns", "held_out", "threshold"))
    models = [bagboost.load(tmp_path / name) for name in ("streamed", "in_memory")]
    # The checksum includes rows of weight 0, which streaming drops.
    models[0].target_checksum_ = models[1].target_checksum_
    assert_same_model(*models, FRAME)


@pytest.mark.parametrize(
    "text", ["a;b;c\n1.601;2,5;x\n2.502;3,25;y\n", 'a,b,c\n1.601,"2,5",x\n2.502,"3,25",y\n']
)
def test_spooled_columns_are_memory_mapped_with_inferred_locale(text, tmp_path):
    (path := tmp_path / "rows.csv").write_text(text)
    with out_of_core.Spool() as spool:
        frame = out_of_core.read_spooled_table(path, ReadOptions(), spool, []).frame
        assert frame.rows() == bagboost.read_table(path).rows() == [(1601, 2.5, "x"), (2502, 3.25, "y")]
        assert np.shares_memory(frame["a"].to_numpy(), np.frombuffer(spool._maps[-1], np.uint8))


@pytest.mark.slow
def test_parquet_directory_is_read_as_one_table(tmp_path, capsys, monkeypatch):
    frame = X.assign(y=LABELS, incomplete=X["incomplete"].where(X.index > 170).astype(object))
    frame = frame.sort_values("colour", kind="stable")
    for colour, rows in frame.groupby("colour"):
        (directory := tmp_path / "rows" / f"colour={colour}").mkdir(parents=True)
        for file_index, row_indices in enumerate(np.array_split(np.arange(len(rows)), 12)):
            rows.drop(columns="colour").iloc[row_indices].to_parquet(directory / f"part.{file_index}.parquet")
    frame.to_parquet(tmp_path / "rows" / "_unfinished.parquet")
    monkeypatch.setattr(memory_limits, "get_memory_limit", lambda: 400_000)
    assert run_fit(capsys, tmp_path / "rows", *SMALL_MODEL_FLAGS, "-o", tmp_path / "model")["verdict"] is None
    features = frame[[*X.columns.drop("colour"), "colour"]]
    expected = bagboost.BagBoostClassifier(n_estimators=4, n_bags=2, random_state=0).fit(features, frame["y"])
    assert_same_model(bagboost.load(tmp_path / "model"), expected, features)
    assert run_command(["predict", *(str(tmp_path / name) for name in ("model", "rows"))]) == 0
    assert pl.read_csv(capsys.readouterr().out.encode())["prediction"].to_list() == list(
        expected.predict(features)
    )
    assert run_command(
        ["predict", *map(str, (tmp_path / "model", tmp_path / "rows", "-o", directory / "part.0.parquet"))]
    )
    assert "is also an input" in capsys.readouterr().err
    X.to_parquet(directory / "other.parquet")
    assert "has the column" in run_fit(capsys, tmp_path / "rows")
    (tmp_path / "empty").mkdir()
    assert "no files that end in .parquet" in run_fit(capsys, tmp_path / "empty")


def test_memory_limit_reduces_thread_count(tmp_path, capsys, monkeypatch):
    thread_counts = []
    create_context = BaseEnsemble._create_context
    monkeypatch.setattr(
        BaseEnsemble,
        "_create_context",
        lambda self: thread_counts.append(self.n_jobs) or create_context(self),
    )
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    FRAME.write_parquet(path := tmp_path / "rows.parquet")
    run_fit(capsys, path, *SMALL_MODEL_FLAGS, "--stream", "-o", tmp_path / "unlimited")
    monkeypatch.setattr(memory_limits, "get_memory_limit", lambda: 400_000)
    run_fit(capsys, path, *SMALL_MODEL_FLAGS, "-o", tmp_path / "limited")
    assert thread_counts == [None, 1]
    assert (tmp_path / "unlimited").read_bytes() == (tmp_path / "limited").read_bytes()


def test_streaming_skips_totals_row(tmp_path):
    lines = ["name,a,b", "gap,,1", *(f"n{i},{i},{i / 2}" for i in range(1, 9)), "Yhteensä,36,19"]
    (path := tmp_path / "rows.csv").write_text("\n".join(lines), "utf-8")
    with out_of_core.Spool() as spool, pytest.warns(TableWarning, match="Row 11 was left out as totals"):
        table = out_of_core.read_spooled_table(path, ReadOptions(), spool, [])
    assert (table.frame["b"].max(), table.row_numbers.to_list()) == (4, list(range(2, 11)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stream", "--scheduler", "unused"], "pass a directory of Parquet files"),
        (["--checkpoint", "fit", "--scheduler", "unused"], "cannot keep a checkpoint"),
        (["--stream", "--report", "page.html"], "--report requires the table in memory"),
        (["--stream", "--method", "gradient-boosting", "--cost", "fn=2,fp=1"], "--method bagboost"),
        (["--checkpoint", "rows.csv"], "also an input or output"),
        (["--checkpoint", "fit", "--method", "bagging"], "bagboost or gradient-boosting"),
    ],
)
def test_incompatible_flags_are_rejected(flags, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("rows.csv")
    assert message in run_fit(capsys, "rows.csv", *flags)


@pytest.mark.slow
def test_fit_resumed_after_sigkill_writes_same_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_parquet("rows.parquet")
    flags = ["rows.parquet", "--stream", "--method", "gradient-boosting", "--set", "n_estimators=1500"]
    script = (
        "from bagboost.training.boosting import checkpoint\n"
        "from bagboost.cli.app import main\n"
        "checkpoint.SECONDS_BETWEEN_SAVES = 0\n"
        "main()"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "fit",
        *flags,
        "--target",
        "y",
        "--checkpoint",
        "fit",
        "-o",
        "a",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not (tmp_path / "fit").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    with np.load("fit") as saved:
        assert 0 < next(len(saved[name]) for name in saved if name.endswith("validation_losses")) < 1499
    run_fit(capsys, *flags, "--checkpoint", "fit", "-o", "a")
    run_fit(capsys, *flags, "-o", "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not (tmp_path / "fit").exists()
