"""Reading a table in full and in batches."""

import gzip
import io
import json
import sys
from datetime import date

import polars as pl
import pytest
from support.table_files import CLEAN_CSV, CLEAN_NAMES, CLEAN_ROWS, create_workbook, read_content, read_frames

from bagboost import read_table
from bagboost.data.parsing.column_parser import ExpectedType
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.io.formats import csv as csv_format

EUROPEAN_CSV = """Verkäufe 2024;;;;;
;;;;;
 id ;city;price;count;day;ok
007; São Paulo ;1.234,50 €;1.600;02.01.24;TRUE

012;Köln, Süd;-0,25 €;-4;13.02.24;FALSE
113;N/A;#NV;25.000;-;TRUE
;;;;;
"""


def create_parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "european": EUROPEAN_CSV,
    "windows": EUROPEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "bom": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": EUROPEAN_CSV.replace(";", "\t").encode("utf-16"),
    "old mac": CLEAN_CSV.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "titles": "Sales\nExported,2024-05-01\n\n" + CLEAN_CSV,
    "group names": "who,,what,,when,\n" + CLEAN_CSV,
    "sep line": "sep=;\n" + EUROPEAN_CSV,
    "spaces": CLEAN_CSV.replace(",", ", ").replace(",  Süd", ", Süd"),
    "closing separator": CLEAN_CSV.replace("\n", ",\n"),
    "decomposed": CLEAN_CSV.replace("ö", "o\u0308"),
    "json lines": "\n".join(
        json.dumps(dict(zip(CLEAN_NAMES, row, strict=True)), default=str) for row in CLEAN_ROWS
    ),
    "parquet": create_parquet(pl.DataFrame(CLEAN_ROWS, CLEAN_NAMES, orient="row")),
    "xlsx": create_workbook(
        notes=[["Read me"], ["by", "us"]], data=[["Sales"], [], CLEAN_NAMES, *CLEAN_ROWS]
    ),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_file_variants_give_the_same_table(name):
    table = read_content(FILE_VARIANTS[name])
    assert table.rows() == CLEAN_ROWS
    assert table.schema == pl.DataFrame(CLEAN_ROWS, CLEAN_NAMES, orient="row").schema


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN_CSV.encode())))
    assert read_table("-").rows() == CLEAN_ROWS


def test_path_is_not_a_glob_pattern(tmp_path):
    (tmp_path / "a [1]*.parquet").write_bytes(FILE_VARIANTS["parquet"])
    assert read_table(tmp_path / "a [1]*.parquet").rows() == CLEAN_ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,a\n1,2\n", "named 'a'"),
        (b'a,b\n1,2\n3,"x\n4,5\n', "Row 3 opens a quote"),
        (b'{"a": 1}\n{"a": \n', "Row 2 is not a JSON object"),
        (FILE_VARIANTS["gzip"][:-20], "truncated"),
        (FILE_VARIANTS["parquet"][:-20], "truncated"),
        (FILE_VARIANTS["xlsx"][:-200], "cannot be opened"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a CSV"),
        (",".join(f"c{i}" for i in range(20_001)).encode(), "limit is 20,000"),
        (create_workbook(a=[CLEAN_NAMES, *CLEAN_ROWS], b=[CLEAN_NAMES, *CLEAN_ROWS]), "--sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_is_rejected(content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_batches_have_the_expected_types():
    columns = {"Zip": ExpectedType("text", ["01234", "NA", " x"]), "n": ExpectedType("number")}
    (frame,) = read_frames("n,extra,zip\n007,?,99999\n,?,NA\n2,?, x\n3,?,n/a\n", columns)
    assert frame.rows() == [("99999", 7), ("NA", None), (" x", 2), (None, 3)]
    with pytest.raises(ValueError, match="held numbers in training, but has 'low' in row 2"):
        read_frames("n,zip\nlow,1\n", columns)


def test_later_batch_resolves_the_date_order(monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 40)
    text = "d,y\n" + "".join(f"{day:02}/02/2024,a\n" for day in range(1, 20))
    frames = read_frames(text, {"d": ExpectedType("date")})
    assert len(frames) > 3
    assert pl.concat(frames)["d"].to_list() == [date(2024, 2, day) for day in range(1, 20)]


def test_training_conventions_resolve_ambiguous_values():
    columns = {"d": ExpectedType("date"), "n": ExpectedType("number")}
    (frame,) = read_frames("d;n\n01/02/2024;1.600\n", columns, FileDialect(";", ",", "dmy"))
    assert frame.rows() == [(date(2024, 2, 1), 1600)]
    with pytest.raises(ValueError, match="--decimal"):
        read_frames("d;n\n01/02/2024;1.600\n", columns, FileDialect(",", ".", "dmy"))
