"""Empty rows are retained for prediction and skipped for training."""

import json

import pandas as pd
import polars as pl
import pytest
from support.table_files import read_without_warnings
from xlsxwriter import Workbook

from bagboost import DecisionTreeRegressor, save
from bagboost.cli.app import run_command


def write_workbook(frame, path):
    with Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(index, 0, row)


def write_sparse_json_lines(frame, path):
    records = ({key: value for key, value in row.items() if value is not None} for row in frame.to_dicts())
    path.write_text("\n".join(map(json.dumps, records)))


WRITERS = {
    "polars_csv": pl.DataFrame.write_csv,
    "pandas_csv": lambda frame, path: pd.DataFrame(frame.to_dict(as_series=False)).to_csv(path, index=False),
    "xlsx": write_workbook,
    "json_lines": pl.DataFrame.write_ndjson,
    "sparse_json_lines": write_sparse_json_lines,
    "parquet": pl.DataFrame.write_parquet,
}


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
@pytest.mark.parametrize("file_format", WRITERS)
def test_predict_writes_one_row_per_input_row(file_format, names, tmp_path):
    training = pl.DataFrame({"a": range(60), "b": [index % 5 for index in range(60)]})[names]
    model = DecisionTreeRegressor(random_state=0, n_jobs=1).fit(training, training["a"] + 0.5)
    save(model, tmp_path / "model")
    X = pl.DataFrame({"a": [None, 1, None, None, 50, None], "b": [None, 1, None, None, 2, None]})[names]
    if file_format == "xlsx":
        X = X.head(-1)  # a sheet has no record of a trailing empty row
    WRITERS[file_format](X, tmp_path / "input")
    assert not run_command(
        ["predict", *map(str, (tmp_path / "model", tmp_path / "input", "-o", tmp_path / "out.csv"))]
    )
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].to_list() == pytest.approx(model.predict(X))


def test_fit_skips_empty_rows(tmp_path):
    (path := tmp_path / "train.csv").write_text("a,y\n1,0.5\n,\n2,1.5\n3,2.5\n,\n")
    arguments = ["--target", "y", "--method", "decision-tree", "-o", str(tmp_path / "model")]
    assert not run_command(["fit", str(path), *arguments])


def test_bare_separators_are_a_row_but_a_blank_line_is_not():
    assert read_without_warnings("a,b\n1,1\n,\n\n50,2\n\n").rows() == [(1, 1), (None, None), (50, 2)]
