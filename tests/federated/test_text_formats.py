"""Parties with text amounts and dates get the model of the parsed values, or an error."""

import numpy as np
import pandas as pd
import pytest
from support.documents import make_reviews

import bagboost
from bagboost import federated
from bagboost.federated import FederationError, Party

RNG = np.random.default_rng(0)
PARSED = pd.DataFrame(
    {
        "price": RNG.integers(1, 40, 400) * 128,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 90, 400), "D"),
    }
)
TEXT = pd.DataFrame(
    {"price": PARSED["price"].map("${:,}".format), "day": PARSED["day"].dt.strftime("%d/%m/%Y")}
)
Y = (PARSED["price"] / 1000 + PARSED["day"].dt.month).to_numpy()


def fit_forest(tables, targets, columns):
    parties = [Party(table, y, columns=columns) for table, y in zip(tables, targets, strict=True)]
    return federated.fit(bagboost.RandomForestRegressor(2, max_depth=4, random_state=0), parties)


def fit_two_parties(table, columns):
    return fit_forest([table[:200], table[200:]], np.split(Y, 2), columns)


@pytest.mark.slow
@pytest.mark.parametrize("uses_schema", [False, True])
def test_text_gives_the_model_of_the_parsed_values(uses_schema):
    columns = {"price": "number", "day": "date"}
    if uses_schema:
        columns = bagboost.RandomForestRegressor(1).fit(TEXT, Y).schema_
    actual = fit_two_parties(TEXT, columns)
    expected = fit_two_parties(PARSED, columns)
    assert len(actual.trees_.nodes) > 10
    np.testing.assert_array_equal(actual.trees_.nodes, expected.trees_.nodes)
    np.testing.assert_array_equal(actual.predict(TEXT), expected.predict(PARSED))


def test_text_amounts_give_the_local_model():
    table = TEXT[["price"]]
    expected = bagboost.RandomForestRegressor(2, max_depth=4, random_state=0).fit(table, Y)
    np.testing.assert_array_equal(
        fit_two_parties(table, {"price": "number"}).predict(table), expected.predict(table)
    )


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (["$5", "$7"], ["5 €", "7 €"], r"unit '\$' but Party 1 has '€'"),
        (["1.200", "3.400"], ["1.200", "3,5"], r"decimal mark '\.' but Party 1 has ','"),
    ],
)
def test_parties_that_write_numbers_differently_are_rejected(first, second, message):
    tables = [pd.DataFrame({"ignored": 0, "price": cells}) for cells in (first, second)]
    with pytest.raises(FederationError, match=f"column 'price', Party 0 has the {message}"):
        fit_forest(tables, [[0.0, 1.0]] * 2, {"price": "number"})


def test_free_text_uses_the_scores_of_a_public_schema():
    table, y = make_reviews(1000)
    schema = bagboost.RandomForestRegressor(1).fit(table[400:], y[400:]).schema_
    model = fit_forest([table[:200], table[200:400]], np.split(y[:400], 2), schema)
    assert model.schema_ == schema
    assert model.score(*make_reviews(200, seed=1)) > 0.8
