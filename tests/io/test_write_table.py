"""Writing batches to each output format."""

import csv
import zipfile

import polars as pl
import pytest

from bagboost import read_table
from bagboost.io.formats import excel_writer
from bagboost.io.write_table import write_table

FRAME = pl.DataFrame({"id": ["007", "008", "009"], "label": ["né", "a,b", None], "p": [0.25, 1e-9, 0.5]})
FORMULAS = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=1+1", '=HYPERLINK("x")']
NON_FORMULAS = ["-5", "+49 30 123", "-", "<=50K", "{=1+1}"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "XLSX"])
def test_batches_round_trip_as_one_table(tmp_path, suffix):
    write_table([FRAME[:2], FRAME[2:]], tmp_path / f"out.{suffix}")
    assert read_table(tmp_path / f"out.{suffix}").equals(FRAME)


def test_csv_formulas_are_escaped(tmp_path):
    write_table([pl.DataFrame({"=name": FORMULAS + NON_FORMULAS, "n": -1})], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'" + text for text in ["=name", *FORMULAS]] + NON_FORMULAS


def test_workbook_stores_formulas_as_text(tmp_path):
    texts = [*FORMULAS, *NON_FORMULAS, "https://example.org"]
    write_table([pl.DataFrame({"=name": texts, "long": 2**60 + 1})], tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet
    assert read_table(tmp_path / "out.xlsx", text=["=name"]).rows() == [(text, 2**60 + 1) for text in texts]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_failed_write_leaves_only_the_previous_file(tmp_path, suffix):
    def iter_failing_batches():
        yield FRAME
        raise KeyboardInterrupt

    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(iter_failing_batches(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_too_many_rows_for_a_sheet_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(excel_writer, "MAX_SHEET_ROWS", 6)
    with pytest.raises(ValueError, match="5 rows at most"):
        write_table([FRAME, FRAME], tmp_path / "out.xlsx")
