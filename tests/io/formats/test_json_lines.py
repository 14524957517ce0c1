"""Reading JSON Lines."""

import io
import json

import pytest
from support.table_files import read_without_warnings

from bagboost import read_table


def test_too_many_absent_values_are_rejected():
    text = "".join(f'{{"key_{index}": 1}}\n' for index in range(10_000))
    with pytest.raises(ValueError, match=r"10,000 different keys.*20,000,000 absent values"):
        read_table(io.BytesIO(text.encode()))


def test_json_lines_have_no_footer():
    records = [{"name": "x", "n": 1}, {"name": "y", "n": 2}, {"name": "Total", "n": 3}, {"name": "* a note"}]
    assert read_without_warnings("\n".join(map(json.dumps, records))).height == 4
