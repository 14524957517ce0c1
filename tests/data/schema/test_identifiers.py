"""Text that is nearly unique per row is dropped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.schemas import to_dense

from bagboost.data.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"row-{row}" for row in range(100)],
            "serial": [f"{row:03}" for row in range(100)],
            "number": np.arange(100),
            "price": [" ", *map(str, rng.random(99))],
            "version": ["1.1", "1.10"] * 50,
            "town": [f"t{row % 70}" for row in range(100)],
            "seen": ["x", None] * 50,
            "same": "x",
        }
    )


def test_identifiers_are_dropped_and_measurements_are_retained(frame):
    schema, matrix = Schema.infer(frame)
    assert list(schema.set_aside) == ["id", "serial", "same"]
    assert schema.category_counts.tolist() == [0, 0, 2, 70, 1]
    assert_array_equal(to_dense(schema.encode(frame.drop(columns=["id", "same"]))), to_dense(matrix))


def test_small_table_has_no_identifiers(frame):
    assert "id" not in Schema.infer(frame[:8])[0].set_aside


def test_categorical_feature_is_not_an_identifier(frame):
    assert "id" not in Schema.infer(frame, ["id"])[0].set_aside


def test_text_cell_among_distinct_numbers_is_rejected(frame):
    frame.loc[4, "price"] = "ask"
    with pytest.raises(ValueError, match=r"'ask' in row 4.*'price'"):
        Schema.infer(frame)
