"""The encoding of a stream's columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.streams import (
    BAGGING,
    X,
    Y,
    train_in_batches,
)

from bagboost.online import (
    HoeffdingTreeClassifier,
)


def test_model_is_independent_of_container():
    model = train_in_batches(BAGGING, [0, 500])
    expected = model.predict_proba(X[:500])
    for table in (pl.from_pandas(X[:500]), X[:500].astype({"city": "category"}), X[:500].to_dict("records")):
        np.testing.assert_array_equal(
            train_in_batches(BAGGING, [0, 7, 500], table).predict_proba(table), expected
        )
    np.testing.assert_array_equal(model.predict_proba(X[:500][X.columns[::-1]].assign(more=1)), expected)
    assert list(model.predict_proba_one(X.iloc[99].to_dict()).values()) == expected[99].tolist()


def test_numeric_frames_equal_their_array():
    values = np.random.default_rng(0).integers(5, size=(600, 3)).astype(float)
    values[:, 2] = values[:, 2] > 2
    frame = pd.DataFrame(values).astype({1: "int8"})
    expected = train_in_batches(BAGGING, [0, 600], values).predict_proba(values)
    for table in (frame, frame.astype({2: bool}), frame.astype({0: "Float64"}), pl.DataFrame(values)):
        np.testing.assert_array_equal(
            train_in_batches(BAGGING, [0, 9, 600], table).predict_proba(table), expected
        )


def test_integer_text_read_as_categories_warns():
    with pytest.warns(UserWarning, match="'count' spells numbers"):
        HoeffdingTreeClassifier().fit([{"count": str(value)} for value in range(300)], Y[:300])
