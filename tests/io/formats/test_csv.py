"""Separators, quotes and ragged rows of delimited text."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.table_files import (
    read_column,
    read_content,
    read_without_warnings,
)

from bagboost import read_table
from bagboost.exceptions import TableWarning
from bagboost.io.formats import csv as csv_format


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_comma_in_a_title_is_not_the_separator(separator):
    rows = "".join(f"a{n}{separator}{n},25{separator}x\n" for n in range(30))
    table = read_content(f"Exported 1 May, 2024\n\nname{separator}n{separator}kind\n{rows}")
    assert table["n"].to_list() == [n + 0.25 for n in range(30)]


def test_character_absent_from_the_header_is_not_the_separator():
    assert read_content("id,tags\n" + "".join(f"{n},a;b;c;d\n" for n in range(30))).row(0) == (0, "a;b;c;d")
    assert read_content("n;at\n" + "".join(f"{n};a, b, c, d\n" for n in range(30))).row(0) == (
        0,
        "a, b, c, d",
    )


def test_one_column_of_decimal_commas_is_not_split():
    assert read_content("price\n1,5\n2\n1.003,25\n").to_dict(as_series=False) == {"price": [1.5, 2, 1003.25]}


def test_leading_zero_after_the_sampled_rows_is_detected():
    assert read_column(*range(1000, 1500), "0999")[-2:] == ["1499", "0999"]


def test_short_row_after_the_sampled_rows_is_rejected():
    with pytest.raises(ValueError, match="Row 502 has 1 cells"):
        read_content("a,b\n" + '"x,y",1\n' * 500 + '"x,y"\n')


@pytest.mark.parametrize("row", ["4,x", "4,x,y,z", "4,x,y,", '"4,5",x'])
def test_ragged_row_is_rejected_unless_skipped(row):
    text = f"a,b,c\n1,p,q\n2,p,\n{row}\n3,p,q\n"
    with pytest.raises(ValueError, match=r"Row 4 has . cells.*--ragged skip"):
        read_content(text)
    assert read_content(text, ragged="skip")["a"].to_list() == [1, 2, 3]


def test_short_rows_can_be_padded():
    assert read_content("a,b,c\n1,p,q\n2,p\n", ragged="pad").rows() == [(1, "p", "q"), (2, "p", None)]


def test_error_does_not_advise_skipping_every_row():
    with pytest.raises(ValueError, match="one name for each column"):
        read_without_warnings("id,price\n1,2,5\n2,3,5\n3,4,5\n")


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(*[st.text('ab,;" \n', max_size=6).map("<{}>".format)] * 2), min_size=1, max_size=20),
    st.sampled_from(",;\t"),
    st.integers(1, 200),
)
def test_cells_agree_with_the_csv_module_at_any_block_size(rows, separator, size):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("p", "q"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_format, "BLOCK_CHARACTERS", size)
        assert read_content(file.getvalue(), separator=separator).rows() == rows


def test_row_numbers_count_lines_across_blocks(monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 40)
    text = "a,b\n" + '1,"x\ny"\n' * 10 + "\n" + "2,z\n" * 30 + "oops,z\n"
    with pytest.raises(ValueError, match="'oops' in row 53"):
        read_content(text)


@pytest.mark.slow
@pytest.mark.parametrize("quote", ["", '"'])
def test_large_cell_in_the_first_row_is_read(quote):
    cell = "x;y " * 2_500_000 + "z"
    table = read_table(io.BytesIO(f"text,n\n{quote}{cell}{quote},1\nshort,2\n".encode()))
    assert table.rows() == [(cell, 1), ("short", 2)]


def test_row_above_the_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(csv_format, "MAX_ROW_CHARACTERS", 100)
    with pytest.raises(ValueError, match="limit of 100 characters"):
        read_table(io.BytesIO(b"text,n\n" + b"x" * 100 + b",1\n"))


@pytest.mark.parametrize(
    "titles",
    [
        ["nut", '"Open', "bolt", 'pipe 5"', "washer"],
        ['"Open', 'pipe 5"'],
        ["nut", '"Open', "bolt"],
        ['"Open" door', "bolt", '5" by 3"'],
        ['"', "bolt", '"'],
    ],
)
def test_unpaired_quotes_in_tsv_are_literal(titles):
    text = "id\ttitle\tprice\n" + "".join(f"{index}\t{title}\t4\n" for index, title in enumerate(titles))
    assert read_without_warnings(text)["title"].to_list() == titles


def test_quoted_line_breaks_in_tsv_stay_in_their_cell():
    assert read_without_warnings('id\ttext\n1\t"two\nlines"\n2\t"a ""b"""\n')["text"].to_list() == [
        "two\nlines",
        'a "b"',
    ]


def test_quotes_that_join_full_csv_rows_are_reported():
    with pytest.warns(TableWarning, match="joins lines 2 to 4"):
        read_table(io.BytesIO(b'id,title,price\n1,"Open,4\n2,bolt,5\n3,pipe 5",6\n4,nut,7\n'))


def test_quoted_line_break_at_a_block_boundary_is_not_reported(monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 1)
    assert read_without_warnings('a,b\n1,"x\ny"\n2,z\n')["b"].to_list() == ["x\ny", "z"]


def test_quote_that_closes_inside_a_later_cell_is_reported():
    with pytest.warns(TableWarning, match="joins lines 2 to 3"):
        read_table(io.BytesIO(b'a,b\n1,"Open\n2,big" door\n3,x\n'))


@pytest.mark.parametrize(("separator", "quote"), [("\t", '"'), ("\t", ""), (",", '"'), (" ", '"')])
def test_row_names_without_header_cell(separator, quote):
    rows = [["'size'", "'price'"], *([f"'r{index}'", str(index), str(index + 4)] for index in range(9))]
    text = "".join(separator.join(row) + "\n" for row in rows).replace("'", quote)
    assert read_without_warnings(text, separator=separator)["size"].to_list() == list(range(9))


def test_row_names_with_one_column():
    assert read_without_warnings('"x"\n"1"\t5\n"2"\t6\n"3"\t7\n')["x"].to_list() == [5, 6, 7]


def test_row_names_are_not_assumed_in_unquoted_text():
    with pytest.raises(ValueError, match="--header-row 2"):
        read_without_warnings("Sales\treport\nname\tkind\ttown\na\tx\tu\nb\ty\tv\n")
