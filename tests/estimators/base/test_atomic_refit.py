"""A prediction during a refit comes from the old model or the new one."""

import numpy as np
import pandas as pd
import pytest

import bagboost
from bagboost.data.schema.schema import Schema
from bagboost.estimators.base.estimator import BaseEnsemble
from bagboost.online import OnlineBaggingClassifier

OLD_X = pd.DataFrame({"city": ["Oslo", "Rome"] * 150, "size": np.arange(300) % 7})
OLD_Y = np.where(OLD_X["city"] == "Oslo", "cold", "warm")
# The new category and the new class each shift the codes of the old ones.
NEW_X = pd.DataFrame({"size": np.arange(300) % 7, "city": ["Bern", "Oslo", "Rome"] * 100})
NEW_Y = np.array(["alpine", "cold", "warm"] * 100)
ROW = {"city": "Oslo", "size": 3}
PARAMS = {"random_state": 0, "n_jobs": 1}
MODELS = [
    bagboost.RandomForestClassifier(5, **PARAMS),
    bagboost.GradientBoostingClassifier(n_estimators=10, **PARAMS),
    bagboost.BagBoostClassifier(n_estimators=10, n_bags=2, **PARAMS),
    bagboost.AdaBoostClassifier(n_estimators=3, **PARAMS),
    bagboost.VotingClassifier([("tree", bagboost.DecisionTreeClassifier())], **PARAMS),
]
for_every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def call_after(monkeypatch, owner, name, callback):
    """Run `callback` once, when the method `name` of `owner` first returns, as another thread could."""
    method = getattr(owner, name)

    def call_method(*arguments, **keywords):
        monkeypatch.undo()
        result = method(*arguments, **keywords)
        callback()
        return result

    monkeypatch.setattr(owner, name, call_method)


@pytest.mark.parametrize(
    "model", [*MODELS, OnlineBaggingClassifier(random_state=0)], ids=lambda model: type(model).__name__
)
def test_old_model_predicts_during_refit(model, monkeypatch):
    expected = model.fit(OLD_X, OLD_Y).predict_proba_one(ROW)
    results = []
    call_after(monkeypatch, type(model), "set_schema", lambda: results.append(model.predict_proba_one(ROW)))
    model.fit(NEW_X, NEW_Y)
    assert results == [expected]


@for_every_model
def test_refit_does_not_affect_running_predict(model, monkeypatch):
    expected = model.fit(OLD_X, OLD_Y).predict_proba(OLD_X)
    call_after(monkeypatch, Schema, "encode", lambda: model.fit(NEW_X, NEW_Y))
    np.testing.assert_array_equal(model.predict_proba(OLD_X), expected)
    assert len(model.classes_) == 3


@for_every_model
def test_one_row_prediction_during_refit_uses_one_model(model, monkeypatch):
    old_result = model.fit(OLD_X, OLD_Y).predict_proba_one(ROW)
    call_after(monkeypatch, Schema, "encode_one", lambda: model.fit(NEW_X, NEW_Y))
    assert model.predict_proba_one(ROW) in (old_result, model.predict_proba_one(ROW))
    assert len(model.classes_) == 3


@pytest.mark.parametrize(
    "read_model",
    [lambda model: bagboost.explain(model, OLD_X).values, lambda model: model.score(OLD_X, OLD_Y)],
    ids=["explain", "score"],
)
@for_every_model
def test_refit_does_not_affect_running_explain_or_score(model, read_model, monkeypatch):
    expected = read_model(model.fit(OLD_X, OLD_Y))
    call_after(monkeypatch, Schema, "encode", lambda: model.fit(NEW_X, NEW_Y))
    np.testing.assert_array_equal(read_model(model), expected)
    assert len(model.classes_) == 3


def test_refit_does_not_affect_running_property_read(monkeypatch):
    model = bagboost.RandomForestClassifier(5, **PARAMS).fit(OLD_X, OLD_Y)
    expected = model.feature_importances_
    call_after(monkeypatch, BaseEnsemble, "_check_fitted", lambda: model.fit(NEW_X, NEW_Y))
    np.testing.assert_array_equal(model.feature_importances_, expected)
    assert len(model.classes_) == 3


def test_refit_does_not_affect_running_staged_predict():
    model = bagboost.GradientBoostingClassifier(n_estimators=10, **PARAMS).fit(OLD_X, OLD_Y)
    stages = model.staged_predict(OLD_X)
    next(stages)
    model.fit(NEW_X, NEW_Y)
    np.testing.assert_array_equal(list(stages)[-1], OLD_Y)


@for_every_model
def test_interrupted_fit_leaves_old_model(model, monkeypatch):
    def interrupt_fit():
        raise KeyboardInterrupt

    expected = model.fit(OLD_X, OLD_Y).predict_proba_one(ROW)
    call_after(monkeypatch, type(model), "set_schema", interrupt_fit)
    with pytest.raises(KeyboardInterrupt):
        model.fit(NEW_X, NEW_Y)
    assert model.predict_proba_one(ROW) == expected
