import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from support.tables import make_smooth_table
from xgboost import XGBClassifier

import bagboost
from bagboost import StackingRegressor, VotingRegressor
from bagboost.meta.base_learners.fitted_estimator import fit_base_estimator
from bagboost.meta.model_selection import out_of_fold

ROW_INDICES = np.arange(240)


@pytest.mark.parametrize("argument_names", [["groups"], ["time"], ["groups", "time"]])
def test_row_metadata_reaches_every_fit(argument_names):
    fit_calls = []
    predict_calls = []

    class RecordingRegressor(RegressorMixin, BaseEstimator):
        """Records its arguments. The first column of X is the row index."""

        def fit(self, X, y, groups=None, time=None):
            self.train_rows_ = X[:, 0].astype(int)
            fit_calls.append((self.train_rows_, {"groups": groups, "time": time}))
            return self

        def predict(self, X):
            predict_calls.append((self.train_rows_, X[:, 0].astype(int)))
            return X[:, 1]

    rng = np.random.default_rng(0)
    time = np.datetime64("2024-01-01") + 7 * rng.integers(12, size=240)
    groups = rng.integers(40, size=240).astype(str)
    fit_params = {name: {"groups": groups, "time": time}[name] for name in argument_names}
    X, y = make_smooth_table(240)
    model = StackingRegressor([("spy", RecordingRegressor())], final_estimator=Ridge(), random_state=0)
    model.fit(np.column_stack([ROW_INDICES, X]), y, **fit_params)

    assert len(predict_calls) >= 3
    for train_rows, test_rows in predict_calls:
        if "groups" in fit_params:
            assert not set(groups[train_rows]) & set(groups[test_rows])
        if "time" in fit_params:
            assert time[train_rows].max() < time[test_rows].min()
    for train_rows, arguments in fit_calls:
        for name, values in arguments.items():
            if name in fit_params:
                np.testing.assert_array_equal(values, fit_params[name][train_rows])
            else:
                assert values is None
    assert len({train_rows.tobytes() for train_rows, _ in fit_calls}) == len(fit_calls)
    assert model.held_out_score_.n_rows > 20


@pytest.mark.parametrize(
    ("estimator", "fit_params", "cv", "expected_n_fits"),
    [
        (bagboost.BagBoostRegressor(n_estimators=20, n_bags=3), {}, 3, 1),
        (bagboost.BagBoostRegressor(n_estimators=20, n_bags=3), {"time": ROW_INDICES}, 3, 1),
        (bagboost.BagBoostRegressor(n_estimators=20, n_bags=3), {}, KFold(3), 4),
        (bagboost.RandomForestRegressor(30), {"groups": ROW_INDICES // 3}, 3, 1),
        (bagboost.RandomForestRegressor(30, oob_score=True), {"time": ROW_INDICES}, 3, 4),
        (bagboost.RandomForestRegressor(2), {}, 3, 4),
        (RandomForestRegressor(20, oob_score=True), {}, 3, 1),
        (RandomForestRegressor(20, oob_score=True), {"groups": ROW_INDICES // 3}, 3, 4),
    ],
)
def test_stored_predictions_are_reused_only_if_valid(estimator, fit_params, cv, expected_n_fits, monkeypatch):
    fitted_names = []

    def record_and_fit(name, *arguments, **keywords):
        fitted_names.append(name)
        return fit_base_estimator(name, *arguments, **keywords)

    monkeypatch.setattr(out_of_fold, "fit_base_estimator", record_and_fit)
    VotingRegressor([("m", estimator)], cv=cv, random_state=0).fit(*make_smooth_table(240), **fit_params)
    assert len(fitted_names) == expected_n_fits


@pytest.mark.parametrize("family", ["Voting", "Stacking", "EnsembleSelection", "MixtureOfExperts", "Cascade"])
def test_class_missing_from_a_fold_gets_zero_probability(family):
    X, values = make_smooth_table(120)
    y = np.where(np.arange(120) == 5, "middle", np.where(values > 0.5, "above", "under"))
    estimators = [("linear", LogisticRegression()), ("xgboost", XGBClassifier(n_estimators=3))]
    model = getattr(bagboost, family + "Classifier")(estimators, random_state=0).fit(X, y)
    assert model.held_out_estimator_predictions_[:, 5, 1].max() == 0
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-6)
    assert model.score(X, y) > 0.8


def test_processes_give_same_model_as_threads():
    X, y = make_smooth_table(100)
    model = StackingRegressor(
        [("forest", RandomForestRegressor(3)), ("ridge", Ridge())], n_jobs=2, random_state=0
    )
    with joblib.parallel_config("loky"):
        expected = clone(model).fit(X, y).predict(X)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)


class TestFrozenEstimators:
    X, y = make_smooth_table(600)
    seen = (X[:300], y[:300])
    unseen = (X[300:], y[300:])

    @pytest.fixture
    def overfitted(self):
        return KNeighborsRegressor(1).fit(*self.seen)

    def test_frozen_estimator_is_rejected_by_default(self, overfitted):
        for estimator in (FrozenEstimator(overfitted), make_pipeline(FrozenEstimator(overfitted))):
            with pytest.raises(ValueError, match="unseen_rows=True"):
                StackingRegressor([("frozen", estimator), ("ridge", Ridge())]).fit(*self.seen)

    def test_fitted_estimator_is_refitted_unless_frozen(self, overfitted):
        model = StackingRegressor([("overfitted", overfitted), ("ridge", Ridge())]).fit(*self.seen)
        assert model.leaderboard_["overfitted"].loss > 0.5

    def test_frozen_estimator_is_used_unchanged_on_unseen_rows(self, overfitted):
        estimators = [("frozen", FrozenEstimator(overfitted)), ("ridge", Ridge())]
        stack = StackingRegressor(estimators, unseen_rows=True, final_estimator=Ridge()).fit(*self.unseen)
        assert stack.named_estimators_["frozen"] is overfitted
        auto = bagboost.AutoEnsembleRegressor(estimators, unseen_rows=True).fit(*self.unseen)
        assert auto.leaderboard_["frozen"].loss == pytest.approx(stack.leaderboard_["frozen"].loss)

    def test_vote_accepts_frozen_estimator_without_scoring(self, overfitted):
        model = VotingRegressor([("frozen", FrozenEstimator(overfitted))]).fit(*self.seen)
        assert not hasattr(model, "held_out_score_")
        np.testing.assert_allclose(model.predict(self.X), overfitted.predict(self.X))

    def test_stored_predictions_apply_only_to_training_rows_in_order(self):
        X, y = make_smooth_table(300)
        booster = bagboost.BagBoostRegressor(n_estimators=30, n_bags=3, random_state=0).fit(X, y)
        expected_loss = pytest.approx(booster.held_out_score_.value)
        model = StackingRegressor([("booster", FrozenEstimator(booster)), ("ridge", Ridge())])
        assert model.fit(X, y).leaderboard_["booster"].loss == expected_loss
        with pytest.raises(ValueError, match="unseen_rows"):
            model.fit(X[::-1], y[::-1])
        assert model.set_params(unseen_rows=True).fit(X, y).leaderboard_["booster"].loss == expected_loss

    def test_frozen_classifier_may_lack_a_class(self):
        X = np.arange(90.0)[:, None]
        y = np.repeat(["a", "b", "c"], 30)
        frozen = FrozenEstimator(GaussianNB().fit(X[y != "b"] + 0.5, y[y != "b"]))
        model = bagboost.VotingClassifier([("frozen", frozen)], unseen_rows=True).fit(X, y)
        np.testing.assert_allclose(model.predict_proba([[0], [89]]), [[1, 0, 0], [0, 0, 1]], atol=1e-6)
