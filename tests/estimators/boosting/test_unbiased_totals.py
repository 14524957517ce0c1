"""Predicted totals, large and corrupt targets, and the scores of losses other than the squared error."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance, root_mean_squared_error
from support.partitions import assert_same_model, fit_on_partitions

import bagboost
from bagboost import AutoEnsembleRegressor, BagBoostRegressor, GradientBoostingRegressor
from bagboost.diagnostics import scores
from bagboost.exceptions import WildTargetWarning

OPTIONS = {"n_jobs": 1, "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 3))
WEIGHTS = RNG.uniform(0.05, 1, 1500)
AMOUNTS = np.exp(0.7 * X[:, 0]) * RNG.lognormal(5, 1, 1500)
CLAIMS = AMOUNTS * (RNG.random(1500) < 0.2)
LEVELS = 100 + 10 * X[:, 0] + RNG.normal(size=1500)
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


@pytest.fixture(params=["BagBoost", "GradientBoosting"])
def model(request):
    if request.param == "BagBoost":
        return BagBoostRegressor(n_bags=3, n_estimators=40, **OPTIONS)
    return GradientBoostingRegressor(n_estimators=40, **OPTIONS)


@pytest.mark.parametrize("loss", ["squared_error", *POWERS])
def test_weighted_total_of_each_target_is_unbiased(model, loss):
    y = np.column_stack([AMOUNTS if loss == "gamma" else CLAIMS, LEVELS])
    model.set_params(loss=loss).fit(X, y, WEIGHTS)
    np.testing.assert_allclose(WEIGHTS @ model.predict(X), WEIGHTS @ y, rtol=0.01)


@pytest.mark.parametrize("thresholds", [[1000], [100, 1000]])
def test_class_probabilities_add_up_to_class_counts(thresholds):
    labels = np.digitize(AMOUNTS, thresholds)
    model = bagboost.GradientBoostingClassifier(n_estimators=20, **OPTIONS).fit(X, labels)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=0), np.bincount(labels), rtol=0.01)


def test_unregularized_poisson_trees_preserve_total_without_correction():
    model = GradientBoostingRegressor(loss="poisson", n_estimators=10, l2_regularization=0, **OPTIONS)
    for predictions in model.fit(X, AMOUNTS).staged_predict(X):
        assert predictions.sum() == pytest.approx(AMOUNTS.sum(), rel=1e-5)


def test_warm_start_of_saved_corrected_model_equals_single_fit(tmp_path):
    model = GradientBoostingRegressor(loss="tweedie", n_estimators=20, warm_start=True, **OPTIONS)
    expected = clone(model).fit(X, CLAIMS).predict(X)
    bagboost.save(model.set_params(n_estimators=10).fit(X, CLAIMS), tmp_path / "model.bagboost")
    assert model.model_.unshifted_init_score is not None
    resumed = bagboost.load(tmp_path / "model.bagboost").set_params(n_estimators=20).fit(X, CLAIMS)
    np.testing.assert_allclose(resumed.predict(X), expected, rtol=1e-9)
    np.testing.assert_allclose(list(resumed.staged_predict(X))[-1], expected, rtol=1e-9)


def test_correction_and_isolation_do_not_depend_on_partitions():
    y = np.where(np.arange(1500) % 700 == 1, 1e15, CLAIMS)
    model = BagBoostRegressor(loss="tweedie", n_bags=2, n_estimators=8, **OPTIONS)
    with pytest.warns(WildTargetWarning, match="in row 701"):
        partitioned = fit_on_partitions(clone(model), X, y, [400, 600], sample_weight=WEIGHTS)
    with pytest.warns(WildTargetWarning):
        model.fit(X, y, WEIGHTS)
    assert_same_model(partitioned, model, X)
    assert partitioned.held_out_score_ == model.held_out_score_


@pytest.mark.parametrize("segment_level", [5000, 1e7])
def test_rare_segment_is_learned_without_warning(model, segment_level):
    is_in_segment = np.arange(1500) < 5
    table = np.column_stack([X, is_in_segment])
    y = np.where(is_in_segment, segment_level, LEVELS)
    with warnings.catch_warnings():
        warnings.simplefilter("error", WildTargetWarning)
        model.set_params(min_samples_leaf=3).fit(table, y)
    assert model.predict(table).sum() == pytest.approx(y.sum(), rel=0.01)
    assert model.predict(table[:5]).mean() > 0.6 * segment_level


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), shape=st.floats(0.8, 3))
def test_pareto_tail_counts_in_full(seed, shape):
    y = np.random.default_rng(seed).pareto(shape, 300)
    model = GradientBoostingRegressor(n_estimators=2, **OPTIONS).fit(X[:300], y)
    assert model.predict(X[:300]).sum() == pytest.approx(y.sum(), rel=0.01)


def test_rate_over_tiny_exposure_counts_in_full(model):
    exposures = np.append(1e-5, WEIGHTS[1:])
    counts = np.append(1, np.random.default_rng(0).poisson(WEIGHTS[1:]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bagboost.exceptions.NoSignalWarning)
        warnings.simplefilter("error", WildTargetWarning)
        model.set_params(loss="poisson").fit(X, counts / exposures, exposures)
    assert exposures @ model.predict(X) == pytest.approx(counts.sum(), rel=0.01)


@pytest.mark.parametrize(
    "estimator",
    [
        BagBoostRegressor(n_bags=3, n_estimators=40, **OPTIONS),
        pytest.param(AutoEnsembleRegressor(cv=2, **OPTIONS), marks=pytest.mark.slow),
    ],
)
def test_corrupt_target_is_scored_but_affects_no_prediction(estimator):
    table = X[:200]
    y = np.where(np.arange(200) == 7, 1e9, LEVELS[:200])
    with pytest.warns(WildTargetWarning, match=r"1e\+09 in row 7"):
        estimator.fit(table, y)
    assert root_mean_squared_error(LEVELS[:200], estimator.predict(table)) < 3
    expected_score = root_mean_squared_error(y, estimator.held_out_predictions_)
    assert estimator.held_out_score_.value == pytest.approx(expected_score)
    assert np.diff(estimator.predict_interval(table)).mean() < 20


def test_auto_ensemble_corrects_total_of_biased_estimators():
    median_model = GradientBoostingRegressor(loss="absolute_error", n_estimators=5)
    model = AutoEnsembleRegressor([("median", median_model)], cv=2, **OPTIONS).fit(X, AMOUNTS, WEIGHTS)
    assert WEIGHTS @ model.predict(X) == pytest.approx(WEIGHTS @ AMOUNTS, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "power"), POWERS.items())
def test_deviance_is_reported_and_intervals_are_not_negative(loss, power):
    y = AMOUNTS if loss == "gamma" else CLAIMS
    model = BagBoostRegressor(loss=loss, n_bags=3, n_estimators=20, **OPTIONS).fit(X, y, WEIGHTS)
    score = model.held_out_score_
    constant = np.full(1500, np.average(y, weights=WEIGHTS))
    expected = [
        mean_tweedie_deviance(y, predictions, sample_weight=WEIGHTS, power=power)
        for predictions in (model.held_out_predictions_, constant)
    ]
    assert score.metric.lower() == f"{loss} deviance"
    assert [score.value, score.baseline] == pytest.approx(expected)
    assert scores(model, X, y, sample_weight=WEIGHTS)[score.metric].value == pytest.approx(score.value)
    assert model.predict_interval(X).min() >= 0


def test_custom_loss_is_reported_on_its_own_scale():
    def compute_expectile_derivatives(y, raw):
        costs = np.where(raw < y, 4.0, 1.0)
        return costs * (raw - y), costs

    model = BagBoostRegressor(loss=compute_expectile_derivatives, n_bags=2, n_estimators=10, **OPTIONS)
    errors = model.fit(X, LEVELS).held_out_predictions_ - LEVELS
    assert model.held_out_score_.metric == "custom loss"
    assert model.held_out_score_.value == pytest.approx(np.mean(np.where(errors < 0, 4, 1) * errors**2 / 2))


def test_custom_loss_with_log_link_is_reported_relative_to_best_constant():
    y = np.random.default_rng(0).poisson(np.exp(0.5 * X[:, 0]))
    model = BagBoostRegressor(
        loss=lambda y, raw: (np.exp(raw) - y, np.exp(raw)), n_bags=2, n_estimators=10, **OPTIONS
    ).fit(X, y)
    deviances = [
        mean_tweedie_deviance(y, predictions, power=1)
        for predictions in (np.exp(model.held_out_predictions_), np.full(1500, y.mean()))
    ]
    assert model.held_out_score_.value == pytest.approx((deviances[0] - deviances[1]) / 2)
    assert model.held_out_score_.baseline == 0
