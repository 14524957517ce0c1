"""Detection of the header row."""

import pytest
from support.table_files import (
    CLEAN_CSV,
    CLEAN_ROWS,
    REPORT_BODY,
    REPORT_HEADER,
    REPORT_ROWS,
    read_content,
    read_without_warnings,
)


@pytest.mark.parametrize(
    "title",
    [
        "Report:,Sales,Owner:,Ann,Year:,2024\n",
        "Report:,Sales,Owner:,Ann\nFrom:,2024-01-01,To:,2024-03-31\n",
        "Report,Sales,Exported,2024-05-01,Pages,3\n\n",
        "Report,Sales,Exported,2024-05-01,,\n",
    ],
)
def test_key_value_rows_are_not_the_header(title):
    assert read_content(title + CLEAN_CSV).rows() == CLEAN_ROWS


def test_undetected_header_error_names_the_flag():
    with pytest.raises(ValueError, match="--header-row 2"):
        read_content("Exported,2024-05-01\nname,n\n" + "".join(f"a,{n}\n" for n in range(30)))


def test_unnamed_column_gets_a_default_name():
    assert read_content(",a,b\nfirst,N/A,x\nsecond,2,y\n").columns == ["column_1", "a", "b"]
    assert read_content(",a,b\n0,1,x\n1,2,y\n").columns == ["column_1", "a", "b"]
    assert read_content("a,,b\nx,y,z\np,q,1\n", categorical=["b"], header_row=1).columns == [
        "a",
        "column_2",
        "b",
    ]


def test_unnamed_column_can_be_declared_categorical():
    table = read_content("a,,b\nx,2.1,z\np,2.10,q\n", categorical=["column_2"], header_row=1)
    assert table["column_2"].to_list() == ["2.1", "2.10"]


def test_names_are_not_patterns():
    assert read_content("^a$,*,row\n1,2,3\n").to_dicts() == [{"^a$": 1, "*": 2, "row": 3}]


def test_name_with_a_line_break():
    assert read_content('"two\nlines",b\n1,2\n').to_dicts() == [{"two\nlines": 1, "b": 2}]


def test_header_row_0_reads_all_rows_as_data():
    assert read_content("1.5,2.5\n3.5,4.5\n", header_row=0).height == 2


def test_single_text_column_has_a_header():
    assert read_content("only\nx\ny z\n")["only"].to_list() == ["x", "y z"]


def test_years_are_column_names():
    assert read_content("a,2020,2021\n\nx,N/A,-\ny,1,2\nz,3,4\n").columns == ["a", "2020", "2021"]


@pytest.mark.parametrize("text", [REPORT_BODY, "5.1,3.5,a\n4.9,3.0,b\n", "7,0,3\n1,1,1\n"])
def test_file_without_a_header_is_rejected(text):
    with pytest.raises(ValueError, match=r"Row 1 .* looks like the data.*--header-row 0"):
        read_content(text)
    assert read_content(text, header_row=0).height == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "land,2024,2023\nx,1,2\ny,3,4\n",
        "0,1,2\n5,5,5\n1,2,3\n",
        "id,0.9,0.5\n1,2.5,3.5\n2,1.5,1.5\n",
        "tea,milk\ntea,\n,milk\ntea,milk\n",
    ],
)
def test_header_that_resembles_data_is_detected(text):
    assert read_without_warnings(text).columns == text.partition("\n")[0].split(",")


def test_header_with_several_unnamed_columns():
    assert read_content(";;sales;n\n" + REPORT_BODY).rows() == REPORT_ROWS


def test_comment_rows_are_skipped():
    assert (
        read_content("# station 7; north; 2024; raw\n# by us\n" + REPORT_HEADER + REPORT_BODY).rows()
        == REPORT_ROWS
    )


def test_trailing_separators_add_no_column():
    assert read_content(REPORT_HEADER + REPORT_BODY.replace("\n", ";\n")).rows() == REPORT_ROWS


def test_hash_prefix_above_numbers_is_a_header():
    assert read_content("# of rooms,town\n3,x\n4,y\n").columns == ["# of rooms", "town"]


@pytest.mark.parametrize("comment", ["", "# survey\n", "# Exported: 1 May, Ann, Rome\n"])
def test_header_that_starts_with_hash_is_not_a_comment(comment):
    table = read_without_warnings(
        f"{comment}# of kids,city,plan\nnone,Rome,basic\ntwo,Oslo,plus\none,Bern,gold\n"
    )
    assert (table.columns, table.height) == (["# of kids", "city", "plan"], 3)
