"""Encoding of the `groups` and `time` arguments."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bagboost.data.groups import encode_groups, encode_time_ranks


@pytest.mark.parametrize(
    ("encode", "values", "message"),
    [
        (encode_groups, ["a", None], "groups contains NaN.*row 1"),
        (encode_time_ranks, ["2020-01-01", "01/02/2020"], "'01/02/2020' in row 1"),
        (encode_time_ranks, pd.to_datetime(["2020-01-01", None]), "time contains NaN.*row 1"),
    ],
)
def test_invalid_groups_or_time_are_rejected(encode, values, message):
    with pytest.raises(ValueError, match=message):
        encode(values, 2)


def test_time_ranks_are_chronological_in_every_container():
    text = ["2024-01-01T12:00+05:00", "2024-01-01T08:00Z", "2023-12-31T23:00-08:00"]
    timestamps = pd.to_datetime(text, utc=True)
    ordered = pd.Categorical(["jan", "feb", "jan"], ["dec", "jan", "feb"], ordered=True)
    for time in (
        text,
        timestamps,
        pl.Series(timestamps),
        pa.array(timestamps),
        [2**62, 2**62 + 1, 2**62],
        ordered,
    ):
        assert encode_time_ranks(time, 3).tolist() == [0, 1, 0]
