"""The values and types that `read_table` gives to text cells."""

from datetime import UTC, date, datetime, time, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.table_files import read_column, read_content, read_frames

from bagboost.data.parsing import dates
from bagboost.data.parsing.column_parser import ExpectedType
from bagboost.data.parsing.locale_inference import FileDialect
from bagboost.exceptions import TableWarning


@pytest.fixture
def year_2026(monkeypatch):
    monkeypatch.setattr(dates, "date", SimpleNamespace(today=lambda: date(2026, 6, 1)))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,600"], [1234.5, 1600]),
        (["1.234,5", "1.600"], [1234.5, 1600]),
        (["0,125", "1,600"], [0.125, 1.6]),
        (["1\u00a0234,5", "1'000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["(12.5)", "3-", "\u22124", "\uff15", "1e3", "-inf"], [-12.5, -3, -4, 5, 1000, -float("inf")]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["12 kg", "7.5 kg"], [12, 7.5]),
        (["1", "?", "n/a", "NaN", "#DIV/0!", "None"], [1, None, None, None, None, None]),
        (["9007199254740993", "N/A"], [9007199254740993, None]),
        (["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/24", "1/2/99"], [date(2024, 1, 31), date(1999, 1, 2)]),
        (["01.02.24"], [date(2024, 2, 1)]),
        (["01.02.45", "01.02.24"], [date(1945, 2, 1), date(2024, 2, 1)]),
        (["24/01/02", "99/12/31"], [date(2024, 1, 2), date(1999, 12, 31)]),
        (["13/01/02", "31/12/99"], [date(2002, 1, 13), date(1999, 12, 31)]),
        (["2024-03", "Mar-24", "March 2024", "März 2024", "03/2024", "2024M03"], [date(2024, 3, 1)] * 6),
        (["1 Feb 2024", "February 1st, 2024", "01-Feb-24", "2024/2/1"], [date(2024, 2, 1)] * 4),
        (
            ["1/31/2024 12:05 AM", "1/2/2024 1:00:30 PM"],
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 2, 13, 0, 30)],
        ),
        (["2024-01-02T03:00:00.5-01:30"], [datetime(2024, 1, 2, 4, 30, 0, 500000, UTC)]),
        (["2024-01-02T03:00:00Z", "2024-01-02T05:00:00+02:00"], [datetime(2024, 1, 2, 3, tzinfo=UTC)] * 2),
        (["2 Jan 2024 03:00 -0130"], [datetime(2024, 1, 2, 4, 30, tzinfo=UTC)]),
        (["9:30", "1:15:02 pm"], [time(9, 30), time(13, 15, 2)]),
    ],
)
def test_formatted_values_are_parsed(cells, values):
    assert read_column(*cells) == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12,-", "1.200,-", "13,50", "5,00-"], [12, 1200, 13.5, -5]),
        (["Fr. 12.\u2013", "Fr. 1'234.50"], [12, 1234.5]),
        (["kr 1 234,50", "kr -12,00"], [1234.5, -12]),
        (["A$1,200.50", "A$5"], [1200.5, 5]),
        (["$ (1,234.50)", "$ -", "$ 12.00"], [-1234.5, 0, 12]),
        (["(1 234,50) €", "3,00 €"], [-1234.5, 3]),
        (["£1,200", "£950"], [1200, 950]),
        (["12kg", "13.5kg"], [12, 13.5]),
        (["%12,5", "%50"], [0.125, 0.5]),
        (["1", "#WERT!", "#¡DIV/0!", "n. a."], [1, None, None, None]),
        (["2024-01-02", "0000-00-00"], [date(2024, 1, 2), None]),
        (
            [
                "1 févr. 2024",
                "1 de febrero de 2024",
                "01FEB2024",
                "2024年2月1日",
                "2024. 02. 01.",
                "1-fev-24",
            ],
            [date(2024, 2, 1)] * 6,
        ),
        (
            ["31.1.2024 13.05", "31.01.2024 13:05 Uhr", "31/01/2024 1:05 p. m."],
            [datetime(2024, 1, 31, 13, 5)] * 3,
        ),
        (["SET-01", "SET-02"], ["SET-01", "SET-02"]),
        (["12A", "14B"], ["12A", "14B"]),
    ],
)
def test_localized_values_are_parsed(cells, values):
    assert read_column(*cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "99999"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["1.2.10", "1.3.11"],
        ["2010-11", "2011-12", "2012-13"],
        ["1234-01", "5678-02"],
        ["Jan", "May"],
        ["DE", "NA", "FR"],
        ["None", "Brick"],
        ["Yes", "yes"],
        ["36 months", "60 months"] * 3,
        ["10.0.0.1", "192.168.1.1"],
    ],
)
def test_codes_and_labels_remain_text(cells):
    assert read_column(*cells) == cells


@pytest.mark.parametrize(
    ("cells", "option", "values"),
    [
        (["1.600", "950"], {"decimal": ","}, [1600, 950]),
        (["1,600", "2,450"], {"decimal": ","}, [1.6, 2.45]),
        (["01/02/2024", "03/04/2024"], {"date_order": "mdy"}, [date(2024, 1, 2), date(2024, 3, 4)]),
        (["24/01/31", "24/02/15"], {"date_order": "ymd"}, [date(2024, 1, 31), date(2024, 2, 15)]),
        (["31-01-24", "15-02-24"], {"date_order": "dmy"}, [date(2024, 1, 31), date(2024, 2, 15)]),
        (["01/02/2024", "2024-03-14"], {"date_order": "dmy"}, [date(2024, 2, 1), date(2024, 3, 14)]),
    ],
)
def test_ambiguity_error_names_the_flag(cells, option, values):
    flag = "--" + next(iter(option)).replace("_", "-")
    with pytest.raises(ValueError, match=f"'x' is ambiguous: '{cells[0]}' in row 2.*{flag}"):
        read_column(*cells)
    assert read_column(*cells, **option) == values


def test_dotted_dates_with_a_possible_leading_year_are_ambiguous(year_2026):
    with pytest.raises(ValueError, match="'dmy' for 2031-01-24 or --date-order 'ymd' for 2024-01-31"):
        read_column("24.01.31", "24.02.15")


def test_century_of_two_digit_years(year_2026):
    def read_years(*cells, **options):
        return [day.year for day in read_column(*(f"1/31/{year:02}" for year in cells), **options)]

    assert read_years(20, 36) == [2020, 2036]
    assert read_years(37, 70, 5) == [1937, 1970, 2005]
    with pytest.raises(ValueError, match=r"'1/31/31' in row 2 may be in 1931 or 2031.*--last-year"):
        read_years(31, 45, 60, 75, 90, 5)
    assert read_years(31, 45, 5, last_year=2026) == [1931, 1945, 2005]
    assert read_years(25, 35, 55, last_year=2080) == [2025, 2035, 2055]
    (frame,) = read_frames("d,n\n1/31/55,1\n", {"d": ExpectedType("date")}, FileDialect(last_year=2080))
    assert frame["d"][0].year == 2055


@pytest.mark.slow
def test_date_order_applies_only_to_dates_with_the_same_separator():
    text = "born,start\n01.04.97,24/07/30\n14.06.05,24/08/02\n"
    with pytest.raises(ValueError, match="'start' is ambiguous"):
        read_content(text)
    assert read_content(text, date_order="ymd").row(1) == (date(2005, 6, 14), date(2024, 8, 2))
    assert read_content(text.replace(".", "/")).row(1) == (date(2005, 6, 14), date(2002, 8, 24))
    columns = {"born": ExpectedType("date"), "start": ExpectedType("date")}
    (frame,) = read_frames(text, columns, FileDialect(date_order="ymd", date_separators="/"))
    assert frame.row(1) == (date(2005, 6, 14), date(2024, 8, 2))
    with pytest.raises(ValueError, match="'start' is ambiguous"):
        read_frames(text, columns, FileDialect(date_order="dmy", date_separators="."))


def test_year_month_column_does_not_resolve_the_date_order():
    with pytest.raises(ValueError, match="'day' is ambiguous"):
        read_content("a,b,day\n03/2024,Mär-24,24/01/02\n")


def test_three_decimals_in_csv_are_a_fraction_unless_they_end_in_zero():
    assert read_content("x,y\n1.125,a\n2.375,b\n")["x"].to_list() == [1.125, 2.375]
    with pytest.raises(ValueError, match="--decimal"):
        read_content("x,y\n1.600,a\n950,b\n")


def test_unparsable_cells_are_reported_with_their_rows():
    cells = [*range(50), "ask Bob", *range(50), "tbd"]
    with pytest.raises(ValueError, match="'ask Bob' in row 52, 'tbd' in row 103"):
        read_column(*cells)
    assert read_column(*cells, missing=["ask bob", "TBD"]).count(None) == 2
    assert read_column(*cells, categorical=["x"]) == list(map(str, cells))
    assert len(read_column(*cells, skip_rows=[52, 103])) == 100


def test_text_after_the_sampled_floats_is_detected():
    with pytest.raises(ValueError, match="'x' in row 502"):
        read_column(*[0.5] * 500, "x")
    assert read_column(*[0.5] * 500, "N/A", "1,234.5")[-2:] == [None, 1234.5]


@pytest.mark.slow
def test_large_text_column_is_cleaned():
    names = [f"name {i}x" for i in range(120_000)]
    assert read_column(*names) == names
    assert read_column(*names, "N/A")[-1] is None
    assert read_column(*names, "padded ")[-1] == "padded"


def test_leading_zero_among_quantities_is_reported():
    with pytest.warns(TableWarning, match="'07' in row 4"):
        assert read_column(5, 120, "07") == ["5", "120", "07"]


def test_rating_scale_with_text_is_categorical():
    with pytest.warns(TableWarning, match="'3\\+' in row 5"):
        assert read_column(*["0", "1", "2", "3+"] * 10)[:4] == ["0", "1", "2", "3+"]


def test_numeric_missing_marker():
    assert read_column(1, -999, missing=["-999"]) == [1, None]
    assert read_column("1,5", -999, missing=["-999"]) == [1.5, None]
    assert read_column(0.5, "-999.0", missing=["-999"]) == [0.5, None]


def test_leading_zero_is_reported_in_a_column_with_text():
    with pytest.warns(TableWarning, match="'007' in row 42"):
        read_column(*range(40), "007", "twelve")


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_round_trip(values, marks):
    cells = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    assert read_column(*cells) == [float(f"{value:.2f}") for value in values]


def test_percentage_without_a_sign_is_rejected():
    with pytest.raises(ValueError, match="'15' in row 22"):
        read_column(*(f"{n}%" for n in range(20)), 15)
    assert read_column("5%", "0") == [0.05, 0]


@pytest.mark.parametrize("date_format", ["%d/%m/%y", "%y-%m-%d"])
def test_consecutive_dates_resolve_the_date_order(date_format):
    days = [date(2024, 1, 31) + timedelta(n) for n in range(45)]
    assert read_column(*(day.strftime(date_format) for day in days)) == days
    assert read_column("24/01/31", "24/02/15", "24/03/01", date_order="dmy")[0] == date(2031, 1, 24)


@pytest.mark.parametrize("day", [1, 15, 25])
def test_monthly_dates_over_many_years_are_ambiguous(day):
    with pytest.raises(ValueError, match="--date-order"):
        read_column(*(f"{day:02}/{month:02}/{year:02}" for year in range(3, 25) for month in range(1, 13)))


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.dates(date(2001, 1, 1), date(2026, 1, 1)), min_size=1, max_size=30),
    st.sampled_from(["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]),
)
def test_two_digit_years_are_correct_or_rejected(days, date_format):
    try:
        parsed_dates = read_column(*(day.strftime(date_format) for day in days))
    except ValueError as error:
        assert "--date-order" in str(error)
    else:
        assert parsed_dates == days
