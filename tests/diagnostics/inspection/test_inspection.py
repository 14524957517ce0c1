"""Permutation importance and partial dependence."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import inspection
from support.diagnostics_data import TEST, TRAIN, X, Y
from support.tables import make_mixed_table

import bagboost
from bagboost import diagnostics

CONVERTERS = {
    "array": np.asarray,
    "sparse": sparse.csr_array,
    "pandas": lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1] // 2),  # a non-unique index
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table(list(X.T), list("abcd")),
    "dict": lambda X: dict(zip("abcd", X.T, strict=True)),
}
parametrize_containers = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)


def fit_tree(convert=np.asarray):
    return bagboost.DecisionTreeRegressor(max_depth=2).fit(convert(X[TRAIN]), Y[TRAIN])


@parametrize_containers
def test_permutation_importance_matches_scikit_learn(convert):
    result = diagnostics.permutation_importance(fit_tree(convert), convert(X[TEST]), Y[TEST], n_repeats=8)
    expected = inspection.permutation_importance(
        fit_tree(), X[TEST], Y[TEST], scoring="neg_mean_squared_error", n_repeats=8, random_state=0
    )
    np.testing.assert_allclose(result.rise, np.sort(expected.importances_mean)[::-1], rtol=0.1, atol=0.03)
    assert result.rise[-1] == result.low[-1] == result.high[-1] == 0  # the tree does not use this column


def test_memorized_noise_column_has_no_importance():
    forest = bagboost.RandomForestRegressor(30, random_state=0).fit(X[TRAIN], Y[TRAIN])
    result = diagnostics.permutation_importance(forest, X[TRAIN], Y[TRAIN])
    assert result.columns[0] == 0
    assert result.columns[-1] == 3
    assert abs(result[3]) < 0.03


@parametrize_containers
def test_partial_dependence_of_most_important_column_matches_scikit_learn(convert):
    tree = fit_tree(convert)
    column = diagnostics.permutation_importance(tree, convert(X[TEST]), Y[TEST]).columns[0]
    result = diagnostics.partial_dependence(tree, convert(X[TRAIN]), column)
    expected = inspection.partial_dependence(fit_tree(), X[TRAIN], [0], custom_values={0: result.values})
    np.testing.assert_allclose(result.means.T, expected["average"])


@pytest.fixture(scope="module")
def booster_and_table():
    table, y, _ = make_mixed_table(600)
    return bagboost.GradientBoostingRegressor(n_estimators=40).fit(table, y), table


def test_partial_dependence_on_category_is_mean_prediction(booster_and_table):
    booster, table = booster_and_table
    result = diagnostics.partial_dependence(booster, table, "colour")
    expected = [booster.predict(table.assign(colour=category)).mean() for category in result.values]
    np.testing.assert_allclose(result.means[:, 0], expected)


def test_partial_dependence_preserves_datetime_dtype(booster_and_table):
    result = diagnostics.partial_dependence(*booster_and_table, "day")
    assert result.to_frame()["value"].dtype == pl.Datetime
