"""Text amounts and dates give the local model, although no single partition shows their format."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support.partitions import assert_same_model

import bagboost as bb
from bagboost.dask import fit, predict

RNG = np.random.default_rng(0)
# In the first half, every date has two readings and no amount has a decimal comma.
DAYS = np.concatenate([RNG.integers(1, 13, 300), RNG.integers(1, 29, 300)])
MONTHS = RNG.integers(1, 13, 600)
AMOUNTS = RNG.integers(1000, 9999, 600)
X = pd.DataFrame(
    {
        "day": [f"{day:02}/{month:02}/2024" for day, month in zip(DAYS, MONTHS, strict=True)],
        "price": [f"{amount:,} €".replace(",", ".") for amount in AMOUNTS[:300]]
        + [f"{amount},50 €" for amount in AMOUNTS[300:]],
        "rate": ["n/a"] * 300 + [f"{rate}%" for rate in RNG.integers(100, size=300)],
        "time": pd.date_range("2024-03-01", periods=600, freq="7h", tz="Europe/Paris").astype(str),
    }
)
Y = MONTHS + AMOUNTS / 1000


@pytest.mark.parametrize(
    "model",
    [
        bb.GradientBoostingRegressor(n_estimators=4, random_state=0),
        bb.RandomForestRegressor(4, max_depth=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_partitioned_text_gives_the_local_model(client, model):
    partitioned = dd.from_pandas(X, 4)
    actual = fit(clone(model), partitioned, Y, client=client)
    expected = clone(model).fit(X, Y)
    assert [encoder.kind for encoder in actual.schema_.encoders] == ["date", "number", "number", "date"]
    assert_same_model(actual, expected, X)
    np.testing.assert_array_equal(predict(actual, partitioned).compute(scheduler=client), expected.predict(X))
