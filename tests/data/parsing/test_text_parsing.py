"""Text has the same type and values in every container, and prediction parses it in the training format."""

import csv
import io
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.partitions import make_simulated_collective

from bagboost import read_table
from bagboost.data.partitioned import PartitionedData
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import EmptyColumnWarning, TableWarning, TextColumnWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore:read_table removed the units")
NAN = float("nan")


def read_column(cells, **options):
    file = io.StringIO()
    csv.writer(file).writerows([("x", "other"), *((cell, "a") for cell in cells)])
    return read_table(io.BytesIO(file.getvalue().encode()), **options)["x"]


def infer_schema(cells):
    return Schema.infer({"x": cells})[0]


def encode_cells(schema, cells):
    """Return the features of `cells`, after checking that a batch and single rows agree."""
    matrix = schema.encode({"x": cells})
    features = np.column_stack([matrix.get_column(index) for index in range(matrix.n_features)])
    assert_array_equal([schema.encode_one({"x": cell}) for cell in cells], features)
    return features


CONTAINERS = {
    "file": lambda cells: read_column(cells).to_frame(),
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "polars": lambda cells: pl.DataFrame({"x": cells}),
    "arrow": lambda cells: pa.table({"x": cells}),
    "rows": lambda cells: [[cell] for cell in cells],
    "array": lambda cells: np.array(cells)[:, None],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["$1,234.50", "($3.00)", "N/A"], "number", [1234.5, -3, NAN]),
        (["1.234,50 €", "7,25 €"], "number", [1234.5, 7.25]),
        (["12.5%", "50%", "-"], "number", [0.125, 0.5, NAN]),
        (["20000", "99999", "?"], "number", [20000, 99999, NAN]),
        (["1.5 kg", "2.5 kg", "250 g"], "number", [1.5, 2.5, 0.25]),
        (["$56.7M", "$537K", "$1.2bn", "$950"], "number", [56.7e6, 537e3, 1.2e9, 950]),
        (["1.2M", "35K", "870"], "number", [1.2e6, 35e3, 870]),
        (["2M", "35K"], "number", [2e6, 35e3]),
        (["1,5 Mio €", "2 Mrd €"], "number", [1.5e6, 2e9]),
        (["1001E01", "1002E02"], "category", [1, 2]),
        (["TRUE", "false", ""], "boolean", [1, 0, NAN]),
        (["9:30", "1:15:02 pm"], "time", [34_200, 47_702]),
        (["5:00:10", "26:30:00", "-0:00:01.5"], "duration", [18_010, 95_400, -1.5]),
        (["1 days 02:00:00", "-1 days +23:00:00", "2 days, 0:00:01"], "duration", [93_600, -3600, 172_801]),
        (["PT1H30M", "P1DT2S", "1h 5m", "45m"], "duration", [5400, 86_402, 3900, 2700]),
        (["31/01/2024", "01/02/2024", "null"], "date", [-86_400e6, 0, NAN]),
        (["Jan 31, 2024", "Feb 1, 2024"], "date", [-86_400e6, 0]),
        (["007", "012"], "category", [1, 2]),
        (["1.1", "1.10", "1.2"], "category", [1, 2, 3]),
        (["0012E3400", "1234E5901"], "category", [1, 2]),
        (["12B", "14K", "3M"], "category", [1, 2, 3]),
        (["APAC", "EMEA", "NA"], "category", [1, 2, 3]),
        (["2001-02", "2002-03", "2011-12"], "category", [1, 2, 3]),
        (["Jan-05", "Jan-12", "Jan-19"], "category", [1, 2, 3]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_text_has_same_type_in_every_container(cells, kind, expected):
    for name, make_table in CONTAINERS.items():
        schema, matrix = Schema.infer(make_table(cells))
        assert schema.columns[0].kind == kind, name
        assert_allclose(matrix.get_column(0), expected, err_msg=name)
    assert_allclose(encode_cells(infer_schema(cells), cells)[:, 0], expected)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=6, unique=True), st.sampled_from([",.", ".,"])
)
def test_formatted_amounts_round_trip(cents, separators):
    cells = [f"{amount / 100:,.2f} €".translate(str.maketrans(",.", separators)) for amount in cents]
    assert_allclose(encode_cells(infer_schema(cells), cells)[:, 0], np.array(cents) / 100)


def test_partitions_share_one_format():
    """Only the last partition determines the decimal mark and date order; the first has another unit."""
    X = pl.DataFrame(
        {
            "mass": ["500 g", "1,250 kg", "2,500 kg", "7,5 kg"],
            "day": ["01/02/2024", "?", "03/04/2024", "31/05/2024"],
        }
    )
    collective = make_simulated_collective(4, [1, 2])
    schema = Schema.infer(PartitionedData(collective, collective.scatter_rows(X)))[0]
    assert schema == Schema.infer(X)[0]
    assert schema.encode_one({"mass": "1,250 kg", "day": "01/02/2024"})[[0, 2]].tolist() == [1.25, 2]


def test_declared_categories_are_not_parsed():
    frame = pd.DataFrame({"x": ["10", "20", "$5"]}, dtype="category")
    for X in (frame, pl.from_pandas(frame), pa.table(frame)):
        assert Schema.infer(X)[0].columns[0].kind == "category"


def test_prediction_converts_to_training_unit():
    schema = infer_schema(["1.5 kg", "2.5 kg"])
    assert_allclose(encode_cells(schema, ["2500 g", "3 kg", "4"])[:, 0], [2.5, 3, 4])


@pytest.mark.parametrize(
    ("training_cells", "cell"),
    [
        (["1.5 kg", "2.5 kg"], "3 km"),
        (["$1.50", "$2.50"], "€3.00"),
        (["1.5 °C", "2.5 °C"], "40 °F"),
        (["10%", "20%"], "15"),
        (["5.5 DR", "6.5 DR"], "5.5 CR"),
        ([1.5, 2.5], "2500 g"),
    ],
)
def test_prediction_rejects_inconvertible_unit(training_cells, cell):
    schema = infer_schema(training_cells)
    with pytest.raises(ValueError, match=f"column 'x' held numbers.* now holds '{cell}'"):
        schema.encode({"x": [cell]})
    with pytest.raises(ValueError, match=f"now holds '{cell}'"):
        schema.encode_one({"x": cell})


def test_prediction_uses_training_decimal_mark():
    assert encode_cells(infer_schema(["1,5", "2,25"]), ["1.600", "1,600"])[:, 0].tolist() == [1600, 1.6]


@pytest.mark.parametrize(
    ("training_cells", "month"), [(["31/01/2024", "15/03/2024"], 2), (["1/31/2024", "3/15/2024"], 1)]
)
def test_prediction_uses_training_date_order(training_cells, month):
    assert encode_cells(infer_schema(training_cells), ["01/02/2024"])[0, 1] == month


def test_ambiguous_dates_in_frame_are_reported():
    with pytest.warns(TextColumnWarning, match="'x' is ambiguous: '01/02/2024'"):
        assert infer_schema(["01/02/2024", "03/04/2024"]).columns[0].kind == "category"


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Asia/Kolkata", "America/New_York"])
@pytest.mark.parametrize("container", ["file", "pandas"])
def test_utc_offsets_preserve_local_time(zone, container):
    times = pd.date_range("2024-01-01", periods=40, freq="221h", tz=zone)
    schema, matrix = Schema.infer(CONTAINERS[container](list(map(str, times))))
    assert_array_equal(matrix.get_column(schema.feature_names.index("x.hour")), times.hour)
    local = list(map(str, times.tz_localize(None)))
    assert_array_equal(encode_cells(schema, local)[:, 0], matrix.get_column(0))


def test_times_with_and_without_offset_are_rejected():
    with pytest.raises(ValueError, match="'2024-01-02 10:00' has none"):
        read_column(["2024-01-01 10:00+09:00", "2024-01-02 10:00"])


@pytest.mark.parametrize("currency", ["", "$"])
@pytest.mark.parametrize("period", [2, 6, 30])
def test_debit_suffix_is_never_discarded(currency, period):
    cells = [f"{currency}{index}.75{' DR' if index % period == 0 else ''}" for index in range(60)]
    with pytest.raises((ValueError, TableWarning), match="DR"):
        read_column(cells)


def test_durations_with_two_and_three_fields_are_reported():
    cells = [f"{minutes}:10" for minutes in range(30, 60)] + [f"1:0{minutes}:10" for minutes in range(9)]
    with pytest.warns(TableWarning, match="'1:00:10' in row 32"):
        assert read_column(cells).to_list() == cells


def test_days_without_year_stay_text():
    cells = [(date(2023, 1, 1) + timedelta(offset)).strftime("%b-%d") for offset in range(365)]
    assert read_column(cells).to_list() == cells


@pytest.mark.parametrize("step", [1, 3])
def test_months_with_two_digit_years_are_dates(step):
    months = [date(year, month, 1) for year in range(2010, 2025) for month in range(1, 13, step)]
    assert read_column([month.strftime("%b-%y") for month in months]).to_list() == months


@pytest.mark.parametrize(
    "cells", [["250.10", "250.1", "8.45"], ["1e3", "1000"], ["5 kg", "5"], ["1/2/24", "01/02/24"]]
)
def test_categorical_option_keeps_cells_distinct(cells):
    assert read_column(cells, categorical=["x"]).to_list() == cells


@pytest.mark.parametrize(
    ("cells", "marker", "expected"),
    [
        (["12", "7", "000"], "000", [12, 7, None]),
        (["1,5", "-999,0"], "-999", [1.5, None]),
        (["1.5 kg", "-999 kg"], "-999", [1.5, None]),
        (["2024-01-02 10:00", "9999-12-31 00:00"], "9999-12-31 00:00", [datetime(2024, 1, 2, 10), None]),
    ],
)
def test_missing_option_applies_before_parsing(cells, marker, expected):
    assert read_column(cells, missing=[marker]).to_list() == expected


def test_interval_categories_match_with_float_edges():
    schema = infer_schema([pd.Interval(0, 18), pd.Interval(18, 40)])
    assert encode_cells(schema, [pd.Interval(18.0, 40.0), pd.Interval(0.0, 18.0)])[:, 0].tolist() == [2, 1]


@pytest.mark.parametrize("training_cells", [[1.5, 2.5], ["a", "b"], [date(2024, 1, 1), date(2024, 2, 2)]])
@pytest.mark.parametrize("cell", [None, "N/A"])
def test_column_that_becomes_all_missing_warns(training_cells, cell):
    with pytest.warns(EmptyColumnWarning, match="column 'x'"):
        infer_schema(training_cells).encode({"x": [cell, cell]})
    infer_schema([*training_cells, None]).encode({"x": [cell, cell]})
    infer_schema(training_cells).encode({"x": [cell, training_cells[0]]})


def test_array_column_that_becomes_all_missing_warns():
    schema = Schema.infer(np.array([[1, NAN, 3], [2, 5, 7]]))[0]
    with pytest.warns(EmptyColumnWarning, match="missing in column 2, which"):
        schema.encode(np.array([[NAN, NAN, NAN], [1, NAN, NAN]]))


def test_index_of_to_csv_is_not_a_feature():
    text = pd.DataFrame({"size": [0, 1, 2], "town": ["a", "b", "a"]}).to_csv().encode()
    for X in (read_table(io.BytesIO(text)), pd.read_csv(io.BytesIO(text)), pl.read_csv(text)):
        assert Schema.infer(X)[0].feature_names == ["size", "town"]
