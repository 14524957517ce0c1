"""A warm start gives codes to new categories, which the earlier trees still treat as missing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support.partitions import assert_same_model, fit_on_partitions

import bagboost as bb
from bagboost.exceptions import UnseenCategoryWarning, WarmStartWarning

# Subset splits in both fits, target encodings in the second, and target encodings in both.
CATEGORY_COUNTS = [(3, 6), (20, 70), (40, 300)]
ESTIMATORS = [
    bb.GradientBoostingRegressor(n_estimators=10, warm_start=True, random_state=0),
    bb.GradientBoostingRegressor(n_estimators=10, projections=True, warm_start=True, random_state=0),
    bb.RandomForestRegressor(n_estimators=10, max_depth=8, warm_start=True, random_state=0),
]


def make_sales(n_stores, n_rows=3000):
    """Return rows of the first `n_stores` stores, whose names sort in the reverse order, and of no store."""
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 10, 1000)
    stores = rng.integers(n_stores + 1, size=n_rows)
    names = [f"store {999 - store}" if store else None for store in stores]
    X = pd.DataFrame({"price": rng.normal(size=n_rows), "store": names, "area": rng.normal(size=n_rows)})
    return X, effects[stores] + 3 * X["price"].to_numpy() + X["area"].to_numpy()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("n_old", "n_total"), CATEGORY_COUNTS)
def test_earlier_trees_predict_as_before(estimator, n_old, n_total):
    model = clone(estimator).fit(*make_sales(n_old))
    X, y = make_sales(n_total)
    with pytest.warns(UnseenCategoryWarning):
        expected = model.predict(X)
    with pytest.warns(WarmStartWarning, match="added no tree"):
        model.fit(X, y)
    assert model.schema_.columns[1].n_categories == n_total
    assert_array_equal(model.predict(X), expected)
    assert_allclose([model.predict_one(row) for row in X[:50].to_dict("records")], expected[:50])


@pytest.mark.slow
@pytest.mark.parametrize(("n_old", "n_total"), CATEGORY_COUNTS)
def test_booster_learns_new_categories(n_old, n_total, tmp_path):
    model = clone(ESTIMATORS[0]).fit(*make_sales(n_old))
    X, y = make_sales(n_total, 9000)
    model.set_params(n_estimators=120).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.97
    bb.save(model, tmp_path / "model.bagboost")
    assert_array_equal(bb.load(tmp_path / "model.bagboost").predict(X), model.predict(X))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("n_old", "n_total"), CATEGORY_COUNTS[1:])
def test_partitioned_warm_start_matches_local_fit(estimator, n_old, n_total):
    X, y = make_sales(n_total)
    models = [clone(estimator).fit(*make_sales(n_old)).set_params(n_estimators=14) for _ in range(2)]
    assert_same_model(fit_on_partitions(models[0], X, y, [5, 1200]), models[1].fit(X, y), X)


def test_series_model_predicts_new_series_as_before():
    rng = np.random.default_rng(0)
    days = np.repeat(np.arange(200), 8)
    stores = np.tile(np.arange(8), 200)
    X = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    X["store"] = [f"store {store}" for store in stores]
    y = rng.normal(size=8)[stores] * days + rng.normal(size=len(X))
    is_old = stores < 6
    model = clone(ESTIMATORS[0]).fit(X[is_old], y[is_old], time=X["date"][is_old])
    assert model.model_.series is not None
    with pytest.warns(UnseenCategoryWarning):
        expected = model.predict(X)
    with pytest.warns(WarmStartWarning, match="added no tree"):
        model.fit(X, y, time=X["date"])
    assert_array_equal(model.predict(X), expected)
    assert model.set_params(n_estimators=100).fit(X, y, time=X["date"]).score(X, y) > 0.99
