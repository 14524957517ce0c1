"""Parsing many columns at once."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.table_files import read_content

from bagboost.io import column_typing

CELLS = "7|-3|0|007|1.5|1,5|0.25|1.600|1,600|1e3||NA|nan|?|inf|true|none|DE|a b| x|é|2024-01".split("|")  # noqa: SIM905


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bagboost.exceptions.TableWarning")
@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.lists(
        st.lists(st.sampled_from(CELLS), min_size=1, max_size=2).map(lambda pair: (pair * 3)[:3]),
        min_size=2,
        max_size=3,
    )
)
def test_stacked_parsing_equals_parsing_by_column(columns):
    names = "abc"[: len(columns)]
    text = "".join(";".join(row) + "\r" for row in [names, *zip(*columns, strict=True)])

    def get_result(max_unstacked_columns):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(column_typing, "_MAX_UNSTACKED_COLUMNS", max_unstacked_columns)
            try:
                table = read_content(text, header_row=1, separator=";")
            except ValueError as error:
                return str(error)
        return table.columns, table.rows()

    assert get_result(0) == get_result(99)
