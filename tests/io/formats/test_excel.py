"""Reading workbooks."""

import io
import zipfile
from datetime import timedelta

import pytest
from support.table_files import CLEAN_NAMES, CLEAN_ROWS, create_workbook, read_content
from xlsxwriter import Workbook

from bagboost import read_table
from bagboost.exceptions import TableWarning
from bagboost.io.formats import excel


def test_leading_zeros_of_a_number_format_are_retained():
    file = io.BytesIO()
    with Workbook(file) as workbook:
        workbook.add_worksheet("notes").write("A1", "Read me")
        sheet = workbook.add_worksheet("data")
        for j, (name, number_format) in enumerate(
            {"id": "00000", "zip": r"00\-000", "price": "0.00"}.items()
        ):
            sheet.write(2, j + 1, name)
            sheet.write_column(
                3, j + 1, [123, None, 123456], workbook.add_format({"num_format": number_format})
            )
    with pytest.warns(TableWarning, match="leading zero"):
        assert read_content(file.getvalue()).rows() == [
            ("00123", "00-123", 123),
            ("123456", "123-456", 123456),
        ]


def test_floats_are_exact_in_a_column_with_numeric_text():
    values = [1.234, 1e-12, 0.1 + 0.25, *range(2000)]
    table = read_content(
        create_workbook(a=[["x", "y"], *([value, 1] for value in values), ["12,5", 1]], b=[]), sheet="a"
    )
    assert table["x"].to_list() == [*values, 12.5]


@pytest.mark.slow
def test_sheet_above_the_cell_limit_is_rejected():
    file = io.BytesIO()
    with Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(ValueError, match="XFD1048576"):
        read_content(file.getvalue())


def test_workbook_above_the_size_limit_is_rejected(monkeypatch):
    content = create_workbook(data=[CLEAN_NAMES, *CLEAN_ROWS])
    size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
    monkeypatch.setattr(excel, "MAX_WORKBOOK_BYTES", size - 1)
    with pytest.raises(ValueError, match="unpacks to"):
        read_content(content)


@pytest.mark.slow
def test_formatted_empty_cell_is_ignored_by_the_sheet_limit():
    file = io.BytesIO()
    with Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["a", "b"])
        sheet.write_row("A2", [1, 2])
        sheet.write_blank("Z1048576", None, workbook.add_format({"bold": True}))
    assert read_table(io.BytesIO(file.getvalue())).rows() == [(1, 2)]


def test_sheet_with_merged_cells_has_complete_typed_columns():
    file = io.BytesIO()
    with Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("A1:A2", "region")
        sheet.merge_range("B1:C1", "This year")
        sheet.write_row("B2", ["n", "took"])
        sheet.merge_range("A3:A4", "north")
        sheet.write("A5", "south")
        sheet.write_column("B3", [1, 2, 4])
        sheet.write_column("C3", [0.25, 1.5, 2], workbook.add_format({"num_format": "[h]:mm"}))
    assert read_content(file.getvalue()).to_dict(as_series=False) == {
        "region": ["north", "north", "south"],
        "n": [1, 2, 4],
        "took": [timedelta(days) for days in (0.25, 1.5, 2)],
    }
