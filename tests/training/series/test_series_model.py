"""Boosting from a series model, on synthetic panels whose true means are known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

import bagboost
from bagboost import (
    AutoEnsembleRegressor,
    BagBoostClassifier,
    BagBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.exceptions import UnseenCategoryWarning
from tests.support.documents import make_reviews
from tests.support.partitions import assert_same_model, fit_on_partitions

OPTIONS = {"n_jobs": 1, "random_state": 0}
N_STORES = 8


def make_panel(n_months=96, seed=0):
    """Return X, each row's mean, and a mask of the oldest three quarters."""
    rng = np.random.default_rng(seed)
    months = np.arange(n_months).repeat(N_STORES)
    stores = np.tile(np.arange(N_STORES), n_months)
    X = pd.DataFrame(
        {
            "store": np.array(list("abcdefgh"))[stores],
            "date": pd.date_range("2010-01-01", periods=n_months, freq="MS")[months],
            "price": rng.random(len(months)),
        }
    )
    levels, slopes = rng.normal(size=(2, N_STORES))
    seasons = rng.normal(size=(N_STORES, 12))
    means = (
        3 * levels[stores] + slopes[stores] * months / 12 + seasons[stores, months % 12] + 2 * (X.price > 0.5)
    )
    return X, means.to_numpy(), months < 0.75 * n_months


def add_noise(means, scale=0.2):
    return means + np.random.default_rng(1).normal(scale=scale, size=len(means))


def compute_rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


def fit_past(estimator, X, y, is_past, time_column="date"):
    return estimator.fit(X[is_past], y[is_past], time=X[time_column][is_past])


@pytest.fixture(scope="module")
def panel_model():
    X, means, is_past = make_panel()
    return fit_past(BagBoostRegressor(**OPTIONS), X, add_noise(means), is_past)


@pytest.fixture(scope="module")
def irregular_rows():
    """Rows before, in and long after training, with missing dates and stores."""
    X = make_panel(400)[0].iloc[::37].reset_index(drop=True)
    X["date"] -= pd.Timedelta(days=400)
    X.loc[3, "date"] = pd.NaT
    X.loc[5, "store"] = None
    return X


@pytest.mark.parametrize(
    "estimator",
    [
        BagBoostRegressor(),
        GradientBoostingRegressor(),
        GradientBoostingRegressor(n_estimators=50),
        GradientBoostingRegressor(loss="absolute_error"),
        GradientBoostingRegressor(loss="huber"),
        GradientBoostingRegressor(monotonic_cst={"price": 1}),
        pytest.param(AutoEnsembleRegressor(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_levels_trends_and_seasons_are_extrapolated(estimator):
    X, means, is_past = make_panel()
    model = fit_past(clone(estimator).set_params(**OPTIONS), X, add_noise(means), is_past)
    # Without extrapolation, the trends alone cause an error of about 1.
    assert compute_rmse(model.predict(X[~is_past]), means[~is_past]) < 0.4
    assert model.predict(X[is_past]).mean() == pytest.approx(means[is_past].mean(), abs=0.05)


def test_numeric_time_uses_a_month_column_as_the_season():
    X, means, is_past = make_panel()
    X = X.assign(month=X.date.dt.month, date=X.date.dt.year + X.date.dt.month / 12)
    model = fit_past(GradientBoostingRegressor(**OPTIONS), X, add_noise(means), is_past)
    assert compute_rmse(model.predict(X[~is_past]), means[~is_past]) < 0.4


@pytest.mark.parametrize("n_days", [300, 1500])
def test_one_daily_trend_is_extrapolated(n_days):
    X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=n_days)})
    means = 10 * np.arange(n_days) / n_days + (X.date.dt.day_of_week > 4).to_numpy()
    is_past = np.arange(n_days) < 0.75 * n_days
    model = fit_past(BagBoostRegressor(**OPTIONS), X, add_noise(means), is_past)
    assert compute_rmse(model.predict(X[~is_past]), means[~is_past]) < 0.2


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_growth_is_exponential_with_a_log_link(loss):
    X, means, is_past = make_panel()
    rates = 50 * np.exp(means / 5)
    y = np.random.default_rng(0).poisson(rates)
    model = fit_past(BagBoostRegressor(loss=loss, **OPTIONS), X, y, is_past)
    assert compute_rmse(np.log(model.predict(X[~is_past])), np.log(rates[~is_past])) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [BagBoostClassifier, GradientBoostingClassifier])
def test_log_odds_are_extrapolated(estimator_class):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(8000), "x": rng.normal(size=8000)})
    probabilities = expit(X.day / 1500 - 4 + X.x).to_numpy()
    is_past = X.day < 6000
    model = fit_past(estimator_class(**OPTIONS), X, rng.random(8000) < probabilities, is_past, "day")
    assert model.predict_proba(X[~is_past])[:, 1].mean() == pytest.approx(
        probabilities[~is_past].mean(), abs=0.05
    )


def test_sparse_classes_keep_their_shrinkage():
    rng = np.random.default_rng(0)
    stores = rng.integers(40, size=2000)
    X = pd.DataFrame(
        {"day": np.arange(2000) // 4, "store": pd.Categorical(stores), "x": rng.normal(size=2000)}
    )
    probabilities = expit(X.day / 100 - 4 + 3 * rng.normal(size=40)[stores] + 3 * X.x).to_numpy()
    y = rng.random(2000) < probabilities
    is_past = X.day < 375
    model = fit_past(BagBoostClassifier(n_bags=3, **OPTIONS), X, y, is_past, "day")
    optimal_loss = log_loss(y[~is_past], probabilities[~is_past])
    assert log_loss(y[~is_past], model.predict_proba(X[~is_past])) < optimal_loss + 0.12


@pytest.mark.slow
def test_quantiles_cover_later_rows():
    X, means, is_past = make_panel(240)
    y = add_noise(means, 1)
    model = fit_past(
        GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9], **OPTIONS), X, y, is_past
    )
    fractions_below = (y[~is_past, None] < model.predict(X[~is_past])).mean(axis=0)
    assert fractions_below == pytest.approx([0.1, 0.9], abs=0.08)


@pytest.mark.slow
def test_random_walks_continue_from_their_last_level_and_intervals_widen():
    walks = np.random.default_rng(0).normal(size=(120, 100)).cumsum(axis=0)
    X = pd.DataFrame(
        {"series": pd.Categorical(np.tile(np.arange(100), 120)), "step": np.arange(120).repeat(100)}
    )
    y = walks.ravel()
    is_past = X.step < 90
    model = fit_past(BagBoostRegressor(**OPTIONS), X, y, is_past, "step")
    optimal_rmse = compute_rmse(walks[89], walks[90:])
    assert compute_rmse(model.predict(X[~is_past]), y[~is_past]) < 1.1 * optimal_rmse
    assert compute_rmse(model.predict(X[is_past]), y[is_past]) < 1.5
    lower, upper = model.predict_interval(X[~is_past]).T
    assert 0.85 < np.mean((lower <= y[~is_past]) & (y[~is_past] <= upper)) < 0.98
    assert (upper - lower)[-100:].mean() > 1.3 * (upper - lower)[:100].mean()


def test_monotonic_constraint_on_time_is_obeyed():
    X = pd.DataFrame({"step": np.arange(400.0)})
    model = GradientBoostingRegressor(monotonic_cst={"step": 1}, **OPTIONS)
    model.fit(X, add_noise(np.sin(X.step / 40).to_numpy()), time=X.step)
    assert (np.diff(model.predict(X * 2)) >= 0).all()


@pytest.mark.slow
def test_all_prediction_paths_agree(panel_model, irregular_rows, tmp_path):
    expected = panel_model.predict(irregular_rows)
    assert [panel_model.predict_one(row) for row in irregular_rows.to_dict("records")] == expected.tolist()
    np.testing.assert_allclose(panel_model.member_predictions(irregular_rows).mean(axis=0)[:, 0], expected)
    bagboost.save(panel_model, tmp_path / "panel.bagboost")
    loaded = bagboost.load(tmp_path / "panel.bagboost")
    np.testing.assert_array_equal(loaded.predict(irregular_rows), expected)
    np.testing.assert_array_equal(
        loaded.predict_interval(irregular_rows), panel_model.predict_interval(irregular_rows)
    )


def test_onnx_equals_predict(panel_model, irregular_rows):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(bagboost.to_onnx(panel_model).SerializeToString())
    inputs = {
        "store": irregular_rows.store.fillna("").to_numpy(object),
        "date": irregular_rows.date.to_numpy("M8[us]").astype(np.int64),
        "price": irregular_rows.price.to_numpy(),
    }
    np.testing.assert_allclose(session.run(None, inputs)[0], panel_model.predict(irregular_rows), atol=1e-9)


def test_explanation_adds_up_to_the_prediction(panel_model, irregular_rows):
    explanation = bagboost.explain(panel_model, irregular_rows)
    np.testing.assert_allclose(
        explanation.base + explanation.values.sum(axis=1), panel_model.predict(irregular_rows)
    )


def test_shapley_values_equal_their_definition():
    X, means, is_past = make_panel()
    X = X.drop(columns="price")
    model = fit_past(
        GradientBoostingRegressor(n_estimators=1, learning_rate=1e-9, **OPTIONS), X, means, is_past
    )
    predictions = model.predict(X).reshape(-1, N_STORES)  # [month, store]
    background = predictions[: is_past.sum() // N_STORES]
    given_store = background.mean(axis=0)
    given_date = predictions.mean(axis=1, keepdims=True)
    store_values = (given_store - background.mean() + predictions - given_date) / 2
    date_values = predictions - background.mean() - store_values
    expected = np.column_stack([store_values.ravel(), date_values.ravel()])
    np.testing.assert_allclose(bagboost.explain(model, X).values, expected, atol=1e-4)


def test_importances_include_the_series_model(panel_model):
    store, date, price = panel_model.feature_importances_
    assert store > date > price > 0.02
    assert store + date + price == pytest.approx(1)


def test_unseen_series_follows_the_common_terms(panel_model):
    X = make_panel()[0][-N_STORES:].assign(price=0.2)
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        prediction = panel_model.predict(X[:1].assign(store="new"))[0]
    assert panel_model.predict(X).min() < prediction < panel_model.predict(X).max()


def test_warm_start_keeps_the_series_model():
    X, means, is_past = make_panel()
    model = GradientBoostingRegressor(n_estimators=10, warm_start=True, **OPTIONS)
    fit_past(model, X, add_noise(means), is_past)
    fit_past(model.set_params(n_estimators=50), X, add_noise(means), is_past)
    assert compute_rmse(model.predict(X[~is_past]), means[~is_past]) < 0.4


@pytest.mark.slow
@settings(max_examples=4, deadline=None)
@given(
    st.lists(st.integers(0, 384), min_size=1, max_size=3).map(sorted),
    st.sampled_from(["squared_error", "poisson"]),
)
def test_partitioning_does_not_change_the_model(split_indices, loss):
    X, means, _ = make_panel(48)
    y = np.exp(add_noise(means) / 5)
    estimator = BagBoostRegressor(n_bags=2, n_estimators=10, loss=loss, **OPTIONS)
    expected = clone(estimator).set_params(n_jobs=2).fit(X, y, time=X.date)
    assert expected.model_.merged.series is not None
    assert_same_model(
        fit_on_partitions(estimator, X, y, split_indices, time=X.date), expected, make_panel(60)[0]
    )


@pytest.mark.slow
def test_intervals_of_an_ensemble_with_text_widen_with_the_horizon():
    X, means, _ = make_panel()
    X.insert(0, "review", make_reviews(len(X))[0]["review"])
    random_walk = np.random.default_rng(2).normal(size=(len(X) // N_STORES, N_STORES)).cumsum(axis=0).ravel()
    booster = BagBoostRegressor(n_bags=3, n_estimators=20, **OPTIONS)
    model = AutoEnsembleRegressor([("boosting", booster)], **OPTIONS)
    model.fit(X, add_noise(means + random_walk), time=X.date)
    later_rows = X[-100:].assign(date=X.date.max() + pd.DateOffset(years=5))
    much_later_rows = later_rows.assign(date=X.date.max() + pd.DateOffset(years=30))
    widths, later_widths = (np.diff(model.predict_interval(rows)) for rows in (later_rows, much_later_rows))
    assert later_widths.mean() > 2 * widths.mean()
