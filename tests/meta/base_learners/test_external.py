"""Other libraries' estimators as the base learner, on a frame with a category."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bagboost as bb
from bagboost.parallel.executor import Executor
from bagboost.parallel.fit_scope import get_fit_scope

RNG = np.random.default_rng(0)
X = pd.DataFrame({name: RNG.normal(size=4000) for name in "ab"})
X["kind"] = pd.Categorical(RNG.choice(list("xyz"), 4000))
Y = X["a"] + 2 * (X["kind"] == "x") + RNG.normal(size=4000) / 2


def make_one_hot_ridge():
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    return make_pipeline(encoder, Ridge())


@pytest.mark.parametrize("cat_features", [["kind"], [2]])
def test_catboost_cat_features_follow_column_subset(cat_features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    estimator = pytest.importorskip("catboost").CatBoostRegressor(
        iterations=4, depth=2, learning_rate=0.7, cat_features=cat_features, verbose=0
    )
    model = clone(bb.BaggingRegressor(estimator, 5, max_features=2, random_state=0)).fit(X, Y)
    categorical_indices = [fitted.get_cat_feature_indices() for fitted in model.estimators_]
    assert categorical_indices == [[1] if 2 in columns else [] for columns in model.member_columns_]
    assert [] in categorical_indices
    assert len({fitted.random_seed_ for fitted in model.estimators_}) == 5
    for other in (bb.RotationForestRegressor(estimator, 2), bb.CBBRegressor(estimator, 2, reducer="select")):
        assert other.set_params(random_state=0).fit(X, Y).score(X, Y) > 0.5
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_oob_intervals_have_requested_coverage():
    model = bb.BaggingRegressor(make_one_hot_ridge(), 12, oob_score=True, random_state=0).fit(
        X[:2000], Y[:2000]
    )
    low, high = model.predict_interval(X[2000:], 0.8).T
    assert np.mean((low <= Y[2000:]) & (Y[2000:] <= high)) == pytest.approx(0.8, abs=0.03)


def test_rows_are_converted_to_training_frame_type():
    model = bb.BaggingRegressor(make_one_hot_ridge(), 2).fit(X, Y)
    for rows in (X.to_dict("records"), pl.DataFrame(X[X.columns[::-1]].to_dict("list"))):
        np.testing.assert_array_equal(model.predict(rows), model.predict(X))


@pytest.mark.parametrize(("n_threads", "n_items", "threads_per_job"), [(1, 1, 1), (8, 2, 4), (2, 5, 1)])
def test_threads_are_divided_among_jobs(n_threads, n_items, threads_per_job):
    limits = Executor(n_threads).map(lambda _: get_fit_scope().max_threads, range(n_items))
    assert limits == [threads_per_job] * n_items
