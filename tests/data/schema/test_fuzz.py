"""Any column is either encoded, or rejected with an error that names it."""

from datetime import UTC, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.schemas import TEXT_CELLS

from bagboost.data.schema.schema import Schema

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.filterwarnings("error::RuntimeWarning")]


TIME_ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-5))]) | st.timezones()


CELL_STRATEGIES = [
    TEXT_CELLS,
    st.text(max_size=4),
    st.booleans(),
    st.floats(),
    st.integers(-(2**70), 2**70),
    st.integers(-(2**63), 2**63 - 1),
    st.decimals(),
    st.fractions(),
    st.dates(),
    st.datetimes(timezones=TIME_ZONES),
    st.timedeltas(),
    st.times(),
    st.binary(max_size=2),
    st.uuids() | st.complex_numbers() | st.lists(st.none(), max_size=1) | st.just(10**400),
]


@st.composite
def draw_column(draw):
    """Draw cells of one or two types, with missing values."""
    strategies = draw(st.lists(st.sampled_from(CELL_STRATEGIES), min_size=1, max_size=2))
    return draw(st.lists(st.one_of(st.none(), *strategies), min_size=1, max_size=5))


def make_table(cells, library):
    try:
        return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "dict": dict}[library]({"fuzzed": cells})
    except (Exception, pl.exceptions.PanicException):  # the library cannot represent these cells
        return {"fuzzed": cells}


@pytest.mark.slow
@settings(max_examples=150)
@example([Decimal("sNaN")], [1, []], "dict", "auto")
@given(
    draw_column(),
    draw_column(),
    st.sampled_from(["pandas", "polars", "dict"]),
    st.sampled_from(["auto", ["fuzzed"]]),
)
def test_any_column_is_encoded_or_rejected_by_name(training_cells, test_cells, library, categorical):
    try:
        schema, training_matrix = Schema.infer(make_table(training_cells, library), categorical)
        encoded_matrix = schema.encode(make_table(training_cells, library))
        for feature in range(training_matrix.n_features):
            np.testing.assert_array_equal(
                encoded_matrix.get_column(feature), training_matrix.get_column(feature)
            )
        assert schema.encode(make_table(test_cells, library)).n_features == training_matrix.n_features
        assert len(schema.encode_one({"fuzzed": test_cells[0]})) == training_matrix.n_features
    except (ValueError, TypeError) as error:
        assert "fuzzed" in str(error) or "A dict must map" in str(error)
