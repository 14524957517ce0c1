import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support.tables import make_mixed_table, make_smooth_table

from bagboost import BagBoostClassifier, BagBoostRegressor, GradientBoostingRegressor, explain
from bagboost.exceptions import NoSignalWarning

pytestmark = pytest.mark.filterwarnings("ignore::bagboost.exceptions.NoSignalWarning")


@pytest.mark.slow
def test_prediction_is_mean_of_independently_stopped_boosters():
    X, y = make_smooth_table(1000, noise=1)
    model = BagBoostRegressor(random_state=0).fit(X, y)
    assert len(model.estimators_) == 12
    assert len({estimator.n_estimators_ for estimator in model.estimators_}) > 3
    np.testing.assert_allclose(model.predict(X), np.mean(model.member_predictions(X), axis=0)[:, 0])
    np.testing.assert_array_equal(model.member_predictions(X)[2, :, 0], model.estimators_[2].predict(X))
    X_new, y_new = make_smooth_table(5000, seed=1, noise=1)
    assert model.score(X_new, y_new) > GradientBoostingRegressor(random_state=0).fit(X, y).score(X_new, y_new)
    assert model.held_out_score_.value == pytest.approx(
        np.sqrt(np.mean((model.held_out_predictions_ - y) ** 2))
    )


@pytest.mark.slow
def test_random_labels_do_not_beat_baseline():
    gains = []
    for seed in range(12):
        X, _, _ = make_mixed_table(200, seed)
        score = (
            BagBoostClassifier(random_state=seed)
            .fit(X, np.random.default_rng(seed + 99).integers(2, size=200))
            .held_out_score_
        )
        gains.append(score.baseline - score.value)
    assert np.mean(gains) < 0.002


@pytest.mark.slow
def test_oof_score_has_no_optimistic_bias():
    X_new, y_new = make_smooth_table(4000, seed=99, noise=2)
    optimism = []
    for seed in range(12):
        X, y = make_smooth_table(300, seed=seed, noise=2)
        model = BagBoostClassifier(random_state=seed).fit(X, y > 0.5)
        optimism.append(log_loss(y_new > 0.5, model.predict_proba(X_new)) - model.held_out_score_.value)
    assert np.mean(optimism) < 0.005


def test_rejecting_all_boosters_gives_prior_with_warning():
    X = np.arange(240)[:, None]
    y = np.arange(240) % 3 == 0
    with pytest.warns(NoSignalWarning, match="same for every row"):
        model = BagBoostClassifier(random_state=0, min_samples_leaf=1).fit(X, y)
    assert (model.rejected_, model.estimators_) == (list(range(12)), [])
    np.testing.assert_allclose(model.predict_proba(X), [[2 / 3, 1 / 3]] * 240)


@pytest.mark.slow
def test_groups_prevent_leakage_in_oof_score():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 8)
    X = pd.DataFrame({"noise": rng.normal(size=100)[groups], "person": [f"p{group}" for group in groups]})
    y = rng.normal(size=100)[groups] + rng.normal(0, 1e-3, 800)  # exact copies would be grouped anyway
    leaky_score, grouped_score = (
        BagBoostRegressor(random_state=0).fit(X, y, groups=argument).held_out_score_
        for argument in (None, groups)
    )
    assert leaky_score.value < 0.5 * leaky_score.baseline
    assert grouped_score.value > 0.97 * grouped_score.baseline


@pytest.fixture(scope="module")
def drift_fit():
    """A model fitted with `time` on rows whose target shifts in the newest 4%, and those rows."""
    X, y = make_smooth_table(2000)
    time = np.arange(2000) // 10
    is_shifted = time >= 192
    X[:, 5] = is_shifted
    y[is_shifted] += 5
    return BagBoostRegressor(random_state=0).fit(X, y, time=time), X, y, is_shifted


@pytest.mark.slow
def test_time_split_has_no_oof_predictions_for_oldest_rows(drift_fit):
    model, *_ = drift_fit
    assert np.isnan(model.held_out_predictions_[:1000]).all()


def test_time_split_predicts_newest_rows_from_the_past(drift_fit):
    model, _, y, is_shifted = drift_fit
    assert np.mean((y - model.held_out_predictions_)[is_shifted]) > 4


def test_time_refit_includes_newest_rows(drift_fit):
    model, X, y, is_shifted = drift_fit
    assert abs(np.mean((y - model.predict(X))[is_shifted])) < 0.5


def test_copy_with_selected_boosters_keeps_matching_estimators():
    X, y = make_smooth_table(300)
    model = BagBoostRegressor(n_bags=4, n_estimators=5, random_state=0).fit(X, y)
    subset = model.copy_with_model(model.model_.select_estimators(np.array([1, 3])))
    assert subset.estimators_ == [model.estimators_[1], model.estimators_[3]]
    np.testing.assert_allclose(subset.predict(X), model.member_predictions(X)[[1, 3], :, 0].mean(axis=0))


def test_high_cardinality_noise_does_not_leak():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": pd.Categorical(rng.integers(700, size=2000))})
    y = rng.integers(2, size=2000)
    score = BagBoostClassifier(random_state=0).fit(X, y).held_out_score_
    assert score.value > 0.995 * score.baseline


def test_single_group_is_rejected():
    with pytest.raises(ValueError, match="two values of groups"):
        BagBoostRegressor().fit(*make_smooth_table(50), groups=[1] * 50)


def test_single_row_gives_constant_without_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert BagBoostRegressor().fit([[1.0]], [3.0]).predict([[2.0]]) == pytest.approx([3.0])


def test_projections_fit_oblique_boundary():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1)) + 0.1 * rng.normal(size=(3000, 6))
    y = X[:, 0] > X[:, 1]
    oblique, axis_aligned = (
        BagBoostClassifier(n_bags=4, projections=argument, random_state=0).fit(X[:600], y[:600])
        for argument in ("auto", False)
    )
    assert oblique.score(X[600:], y[600:]) > 0.96 > 0.9 > axis_aligned.score(X[600:], y[600:])
    assert oblique.feature_importances_[:2].sum() > 0.8


def test_monotonic_constraint_holds_for_average():
    X, y = make_smooth_table(800)
    grid = np.repeat(X[:30], 60, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 60), 30)
    model = BagBoostRegressor(n_bags=4, monotonic_cst={1: 1}, random_state=0).fit(X, y)
    assert (np.diff(model.predict(grid).reshape(30, 60)) >= -1e-12).all()


@pytest.mark.parametrize("projections", [True, np.True_])
def test_projections_are_rejected_under_constraints(projections):
    with pytest.raises(ValueError, match="projections cannot obey"):
        BagBoostRegressor(monotonic_cst={1: 1}, projections=projections).fit(*make_smooth_table(50))


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", [BagBoostRegressor, GradientBoostingRegressor])
def test_auto_subsample_allows_for_large_min_samples_leaf(estimator_class):
    (X, y) = make_smooth_table(1000)
    new_data = make_smooth_table(2000, seed=1)
    sampled, unsampled = (
        estimator_class(min_samples_leaf=200, subsample=subsample, random_state=0).fit(X, y)
        for subsample in ("auto", 1.0)
    )
    assert sampled.score(*new_data) > 0.99 * unsampled.score(*new_data) > 0.6


def test_projection_attributions_match_true_category_effects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {name: np.where(rng.random(2000) < 0.1, "rare", "usual") for name in "ab"}
        | {"x": rng.normal(size=2000)}
    )
    effects = np.column_stack([3.0 * (X["a"] == "rare"), 3.0 * (X["b"] == "rare"), X["x"]])
    model = BagBoostRegressor(n_bags=4, random_state=0).fit(
        X, effects.sum(axis=1) + 0.3 * rng.normal(size=2000)
    )
    errors = explain(model, X[:300]).values - (effects - effects.mean(axis=0))[:300]
    assert np.abs(errors).mean() < 0.08
