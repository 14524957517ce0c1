"""A row is skipped only if it is verified to be a total or a footnote."""

import io
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.table_files import REPORT_BODY, REPORT_HEADER, REPORT_ROWS, read_content, read_without_warnings

from bagboost import read_table
from bagboost.exceptions import TableWarning
from bagboost.io.formats import csv as csv_format
from bagboost.io.layout.row_filter import iter_data_blocks
from bagboost.io.options import ReadOptions
from bagboost.io.sources import open_raw_table


def test_total_row_is_skipped_with_a_warning():
    with pytest.warns(TableWarning, match="Row 5"):
        assert read_content("a,b\nx,1\ny,2\nz,3\nTotal,6\n").height == 3
    assert read_content("a,b\nTotal,1\ny,2\nz,3\nTotal,6\n").height == 4


@pytest.mark.parametrize(
    "footer",
    [
        "Summe;;60,00 €;55\n",
        "Gesamtergebnis;-;60,00 €;55\n",
        "Total (10 rows);;60,00 €;55\nAverage;;6,00 €;5\n",
        ";;60,00 €;55\n",
        "Yhteensä;;60,00 €;55\n",
        "Total;;60,00 €;55\n;;;\nQuelle: Amt;;;\n",
        "Total;;60,00 €;55\nAll prices are net;;;\n",
        ";;;\n* provisional;;;\nSee page 2;;;\n",
        "\nAll prices are net\n\nPrinted on Monday\n",
        "Total;;60,00 €;55\nSource: our books\n",
    ],
)
def test_footer_is_skipped(footer):
    with pytest.warns(TableWarning, match="left out"):
        assert read_content(REPORT_HEADER + REPORT_BODY + footer).rows() == REPORT_ROWS


def test_subtotals_are_skipped_with_the_grand_total():
    with pytest.warns(TableWarning, match="Rows 4, 6, 7 were"):
        table = read_content("a,n\nN,1\nN,2\nN Total,3\nS,4\nS Total,4\nGrand Total,7\n")
    assert table.rows() == [("N", 1), ("N", 2), ("S", 4)]


@pytest.mark.parametrize(
    "last_row",
    ["Ann Lee;;;", "K11;Total;1,00 €;1", "Average;;1,00 €;1", "K11;Ulm;60,00 €;55", ";;999,00 €;999"],
)
def test_row_that_only_resembles_a_footer_is_data(last_row):
    assert read_without_warnings(f"{REPORT_HEADER}{REPORT_BODY}{last_row}\n").height == 11


@pytest.mark.parametrize("end", ["Ann Lee\n", "\nSource: x\nK11;Ulm;1,00 €;1\n"])
def test_short_row_that_is_not_a_footnote_is_rejected(end):
    with pytest.raises(ValueError, match="--ragged"):
        read_content(REPORT_HEADER + REPORT_BODY + end)


@pytest.mark.parametrize(
    "last_row",
    [
        "Total,218,102",
        "Total,,",
        "Sum,1,2",
        "#5 bolt,,",
        "Re: offer,,",
        "* Star,,",
        "Beta,1073,297",
        ",1073,5",
    ],
)
def test_unverified_total_is_data(last_row):
    text = "company,revenue,staff\nAlpha,213,87\nBeta,200,45\nGamma,344,62\nDelta,316,103\n"
    assert read_without_warnings(f"{text}{last_row}\n").height == 5


def test_total_with_one_value_that_is_not_a_sum_is_kept_with_a_warning():
    with pytest.warns(TableWarning, match="--skip-row 4"):
        assert read_table(io.BytesIO(b"name,a,b\nx,1,5\ny,2,7\nTotal,3,6\n")).height == 3


def test_unlabeled_sum_of_the_only_numeric_column_is_skipped():
    with pytest.warns(TableWarning, match="Row 7 was left out as totals"):
        assert read_table(io.BytesIO(b"name,n\na,1\nb,2\nc,3\nd,4\ne,5\n,15\n")).height == 5


@pytest.mark.parametrize("values", [[9, -7, 4, -3, 1, -1, 3], [-1.5, 1.5, *[0.1, -0.1] * 400, 0.7]])
def test_last_signed_value_that_equals_the_sum_by_chance_is_data(values):
    text = "id,change\n" + "".join(f"p{index},{value}\n" for index, value in enumerate(values))
    assert read_without_warnings(text)["change"].to_list() == values


def test_one_column_has_no_footer():
    assert read_without_warnings("x\n1\n2\n3\n4\n5\n15\n").height == 6


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.integers(-(10**7), 10**7).filter(bool), min_size=2, max_size=12),
    st.sampled_from(["{}", "$ {}", "{} kg", "Fr. {}"]),
    st.sampled_from([",.", ".,"]),
    st.sampled_from([0, 100]),
    st.integers(20, 300),
)
def test_total_is_skipped_only_if_it_is_the_sum(cents, template, marks, error, block_characters):
    amounts = [
        f"{value / 100:,.2f}".translate(str.maketrans(",.", marks))
        for value in [*cents, sum(cents) + error * 7]
    ]
    labels = [*(f"item_{index}" for index in range(len(cents))), "Total"]
    lines = (f"{label};{template.format(amount)}\n" for label, amount in zip(labels, amounts, strict=True))
    file = io.BytesIO(("name;amount\n" + "".join(lines)).encode())
    options = ReadOptions(separator=";")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(csv_format, "BLOCK_CHARACTERS", block_characters)
        with open_raw_table(file, options) as raw_table:
            row_count = sum(block.height for block in iter_data_blocks(raw_table, options))
    assert row_count == len(cents) + bool(error)
