"""Formatted amounts parse to the same value in a batch, in one row and in a stream."""

import warnings
from decimal import Decimal
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bagboost import read_table
from bagboost.data.containers.object_parsing import read_objects
from bagboost.data.parsing.formats import TextFormat
from bagboost.data.schema.column_encoders import NumericEncoder
from bagboost.data.schema.schema import Schema
from bagboost.exceptions import TableWarning
from bagboost.online.stream.incremental_schema import IncrementalSchema


def read_cells(cells, **options):
    text = "amount\tname\n" + "".join(f"{cell}\tAnn\n" for cell in cells)
    return read_table(BytesIO(text.encode()), **options)["amount"].to_list()


def encode_stream(*batches):
    frames = [pd.DataFrame({"amount": batch}) for batch in batches]
    columns = IncrementalSchema.from_first_batch(frames[0], None)
    encoded = []
    for index, frame in enumerate(frames):
        columns, rows = columns.encode_training_batch(
            frame, np.zeros(len(frame), np.int32), 2, "Model", index == 0
        )
        encoded.append(rows)
    return columns, encoded


def test_percentages_equal_their_decimal_literals():
    assert read_cells([f"{count}%" for count in range(100)]) == [count / 100 for count in range(100)]


def test_magnitudes_are_exact():
    assert read_cells(["1.1M", "8.2M", "4.1B", "1.5e2K"]) == [1_100_000, 8_200_000, 4_100_000_000, 150_000]


@pytest.mark.parametrize(("cells", "unit"), [(["1.5 kg", "2 kg"], "kg"), (["€1.50", "€2"], "€")])
def test_read_table_warns_of_removed_unit(cells, unit):
    with pytest.warns(TableWarning, match=rf"'amount': '{unit}'.*text=\['amount'\]"):
        assert read_cells(cells) == [1.5, 2]


def test_read_table_does_not_warn_if_no_unit_is_lost():
    with warnings.catch_warnings(action="error"):
        assert read_cells(["1.5 kg", "2 kg"], text=["amount"]) == ["1.5 kg", "2 kg"]
        assert read_cells(["15%", "20%"]) == [0.15, 0.2]


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    amount=st.decimals(0, 10**7, places=3),
    n_decimals=st.integers(0, 3),
    sign=st.sampled_from(["", "-"]),
    template=st.sampled_from(["${}", "{} €", "{}%", "{} kg", "{}"]),
    decimal_mark=st.sampled_from(".,"),
)
def test_one_cell_and_batch_parse_to_the_exact_amount(amount, n_decimals, sign, template, decimal_mark):
    amount = round(amount, n_decimals)
    unit = template.format("").strip()
    digits = f"{amount:,}".translate(str.maketrans(".,", ",." if decimal_mark == "," else ".,"))
    cell = sign + template.format(digits)
    expected = float(Decimal(f"{sign}{amount}") / (100 if unit == "%" else 1))
    encoder = NumericEncoder(text_format=TextFormat(unit=unit, decimal=decimal_mark))
    assert encoder.encode_one(cell, "column 'a'", {}) == [expected]
    # A missing-value marker sends the whole batch to the general parser.
    assert encoder.encode(read_objects([cell, "n/a"], "column 'a'"), "column 'a'", {})[0][0] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$12", "$1,200.50"], [12, 1200.5]),
        (["2 kg", "500 g"], [2, 0.5]),
        (["15%", "n/a"], [0.15, np.nan]),
        (["1,5", "1.234"], [1.5, 1234]),
        (["1h 30m", "2h"], [5400, 7200]),
        (["n/a", "", "2.5"], [np.nan, np.nan, 2.5]),
        (["13/01/2024", "01/02/2024"], [0, 19 * 86_400e6]),
    ],
)
def test_stream_parses_text_in_the_format_of_its_first_value(cells, expected):
    for batches in ([cells], [[cell] for cell in cells]):
        _, encoded = encode_stream(*batches)
        np.testing.assert_array_equal(np.concatenate([rows.values[:, 0] for rows in encoded]), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["10115", "01067"],
        ["1:05:10", "26:05:10"],
        ["1 year", "10+ years"],
        ["2011-12", "2012-13"],
        ["true", "unknown"],
    ],
)
def test_stream_keeps_codes_and_labels_as_categories(cells):
    assert encode_stream(cells)[0].encoders[0].categories == tuple(cells)


def test_stream_categories_after_leading_marker_do_not_depend_on_batches():
    assert encode_stream(["n/a", "red"])[0].encoders == encode_stream(["n/a"], ["red"])[0].encoders


def test_integer_beyond_float_precision_is_exact_with_missing_markers():
    encoder = NumericEncoder(origin=2**53, text_format=TextFormat(missing=("-999",)))
    assert encoder.encode_one(str(2**53 + 1), "column 'a'", {}) == [1]


def test_decimal_codes_that_differ_in_leading_zeros_stay_distinct():
    assert read_cells(["038.9", "38.9", "250.1"]) == ["038.9", "38.9", "250.1"]


def test_rare_leading_zero_is_found_beyond_the_sample_size(monkeypatch):
    monkeypatch.setattr("bagboost.data.schema.text_columns._MAX_SAMPLED_VALUES", 4)
    cells = [*map(str, range(10_000, 10_500)), "01067"] * 2
    assert "01067" in Schema.infer({"zip": cells})[0].encoders[0].categories
