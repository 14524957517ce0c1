import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from support.tables import make_mixed_table, make_smooth_table
from xgboost import XGBClassifier

import bagboost
from bagboost import CascadeClassifier, StackingClassifier, StackingRegressor, VotingRegressor
from bagboost.data.schema.schema import Schema

TREE_ESTIMATORS = [
    ("tree", bagboost.DecisionTreeRegressor(max_depth=3)),
    ("forest", bagboost.RandomForestRegressor(20)),
]


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [StackingClassifier, CascadeClassifier])
def test_default_estimators_save_without_skops(estimator_class, tmp_path, monkeypatch):
    X, _, y = make_mixed_table(300)
    model = estimator_class(cv=2, n_jobs=1, random_state=0).fit(X, y)
    monkeypatch.setitem(sys.modules, "skops.io", None)
    bagboost.save(model, tmp_path / "model.bagboost")
    loaded = bagboost.load(tmp_path / "model.bagboost")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert str(loaded.leaderboard_) == str(model.leaderboard_.drop_timings())
    assert "fit s" in str(model.leaderboard_)


def test_equal_fits_write_equal_files(tmp_path):
    for name in "ab":
        bagboost.save(
            StackingRegressor(TREE_ESTIMATORS, random_state=0).fit(*make_smooth_table(100)), tmp_path / name
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_loaded_model_encodes_rows_once_for_all_builtin_estimators(tmp_path, monkeypatch):
    X, y = make_smooth_table(100)
    bagboost.save(VotingRegressor(TREE_ESTIMATORS, cv=None).fit(X, y), tmp_path / "model.bagboost")
    loaded = bagboost.load(tmp_path / "model.bagboost")
    calls = []
    encode = Schema.encode
    monkeypatch.setattr(Schema, "encode", lambda *arguments: calls.append(arguments) or encode(*arguments))
    loaded.predict(X)
    assert len(calls) == 1


def test_unscored_refit_removes_leaderboard():
    model = VotingRegressor([("ridge", Ridge())]).fit(*make_smooth_table(50))
    assert not hasattr(model.set_params(cv=None).fit(*make_smooth_table(50)), "leaderboard_")


@pytest.mark.slow
def test_external_estimators_accept_any_container():
    X, _, y = make_mixed_table(300)
    X = X[["amount", "incomplete", "colour"]].astype({"colour": "category"})
    catboost = CatBoostClassifier(10, cat_features=["colour"], verbose=0, allow_writing_files=False)
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), ("passthrough", ["amount"]))
    estimators = [
        ("catboost", catboost),
        ("catboost_pipeline", make_pipeline("passthrough", catboost)),
        ("lightgbm", LGBMClassifier(n_estimators=10, verbose=-1)),
        ("xgboost", XGBClassifier(n_estimators=10, enable_categorical=True)),
        ("svm", make_pipeline(encoder, LinearSVC())),
    ]
    model = (
        clone(StackingClassifier(estimators, passthrough=True, cv=2)).set_params(catboost__depth=2).fit(X, y)
    )
    assert model.named_estimators_["catboost"].get_params()["depth"] == 2
    assert model.score(X, y) > 0.8
    expected = model.predict_proba(X)
    reordered = pl.from_pandas(X.astype({"colour": str})).select("colour", "incomplete", "amount", extra=1)
    np.testing.assert_allclose(model.predict_proba(reordered), expected)
    row_index = int(X["incomplete"].isna().argmax())
    for row in (reordered.row(row_index, named=True), X.iloc[row_index].tolist()):
        assert list(model.predict_proba_one(row).values()) == pytest.approx(expected[row_index])
    with pytest.raises(ValueError, match="amount"):
        model.predict(X.drop(columns="amount"))


@pytest.mark.parametrize("container", [list, pd.Series])
@pytest.mark.parametrize(
    ("estimator_class", "last_step"),
    [(StackingClassifier, LogisticRegression()), (StackingRegressor, Ridge())],
)
def test_pipelines_accept_documents(container, estimator_class, last_step):
    y = np.arange(60) % 2
    documents = container([f"{'good' if label else 'poor'} number{row % 7}" for row, label in enumerate(y)])
    model = estimator_class([("words", make_pipeline(CountVectorizer(), last_step))], cv=2).fit(documents, y)
    assert model.score(documents, y) > 0.95
    assert model.predict_one("good") == pytest.approx(1, abs=0.1)
