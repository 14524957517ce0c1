import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support.calibration import FAST_PARAMS, make_loans
from support.tables import make_mixed_table

import bagboost
from bagboost.meta.calibration.conformal import CalibrationData


def make_heteroscedastic(n_rows, seed):
    """The mean depends on the first column, and the noise on the second."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 2 * X[:, 0] + np.where(X[:, 1] > 0, 3, 0.5) * rng.normal(size=n_rows)


def is_covered(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


X_TEST, Y_TEST = make_heteroscedastic(6000, 1)


@pytest.fixture(
    scope="module",
    params=[
        bagboost.BagBoostRegressor(**FAST_PARAMS),
        bagboost.RandomForestRegressor(50, oob_score=True, min_samples_leaf=10, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def regressor(request):
    return request.param.fit(*make_heteroscedastic(3000, 0))


def test_intervals_have_requested_coverage(regressor):
    assert 0.88 < is_covered(regressor.predict_interval(X_TEST), Y_TEST).mean() < 0.93
    assert is_covered(regressor.predict_interval(X_TEST, 0.5), Y_TEST).mean() == pytest.approx(0.5, abs=0.04)


def test_interval_width_adapts_to_noise(regressor):
    bounds = regressor.predict_interval(X_TEST)
    is_noisy = X_TEST[:, 1] > 0
    for rows in (is_noisy, ~is_noisy):
        assert 0.85 < is_covered(bounds, Y_TEST)[rows].mean() < 0.96
    assert np.ptp(bounds[is_noisy], axis=1).mean() > 3 * np.ptp(bounds[~is_noisy], axis=1).mean()


def test_loaded_model_predicts_same_intervals(regressor, tmp_path):
    bagboost.save(regressor, tmp_path / "model")
    loaded = bagboost.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(X_TEST), regressor.predict_interval(X_TEST))


@pytest.mark.parametrize(
    "case", ["sparse", "two_targets", "quantiles", "huge_targets", "zero_weights", "time"]
)
def test_intervals_have_requested_coverage_in_special_cases(case):
    X, y = make_heteroscedastic(3000, 0)
    model = bagboost.BagBoostRegressor(**FAST_PARAMS)
    fit_params = {}
    match case:
        case "sparse":
            X = sparse.csr_array(X)
        case "two_targets":
            y = np.column_stack([y, -100 * y])
        case "quantiles":
            model.set_params(loss="quantile", quantile=[0.2, 0.8])
        case "huge_targets":
            y = y * 1e200
        case "zero_weights":
            fit_params["sample_weight"] = np.arange(1500) % 3
        case "time":
            fit_params["time"] = np.arange(1500)
    bounds = model.fit(X[:1500], y[:1500], **fit_params).predict_interval(X[1500:])
    assert bounds.shape == (*y[1500:].shape, 2)
    assert 0.87 < is_covered(bounds, y[1500:]).mean() < 0.95


def test_intervals_need_calibration_without_held_out_predictions():
    X, y, _ = make_mixed_table(3000)
    model = bagboost.GradientBoostingRegressor(n_estimators=30).fit(X[:1000], y[:1000])
    with pytest.raises(ValueError, match="calibrate"):
        model.predict_interval(X)
    bounds = model.calibrate(X[1000:2000], y[1000:2000]).predict_interval(X[2000:])
    assert 0.87 < is_covered(bounds, y[2000:]).mean() < 0.94


def test_too_few_calibration_rows_are_rejected():
    X, y, _ = make_mixed_table(1018)
    model = bagboost.GradientBoostingRegressor(n_estimators=30).fit(X[:1000], y[:1000])
    with pytest.raises(ValueError, match="needs 19 held-out rows"):
        model.calibrate(X[1000:], y[1000:]).predict_interval(X)


def test_sets_cover_minority_class_as_often_as_majority_class():
    model = bagboost.BagBoostClassifier(**FAST_PARAMS).fit(*make_loans(4000, 0))
    X, y = make_loans(10_000, 1)
    sets = model.predict_set(X)
    for code, label in enumerate(model.classes_):
        assert 0.87 < sets[y == label, code].mean() < 0.93
    assert sets.sum(axis=1).mean() < 1.4


def test_coverage_outside_unit_interval_is_rejected():
    X, y = make_loans(200, 0)
    with pytest.raises(ValueError, match="coverage"):
        bagboost.BagBoostClassifier(**FAST_PARAMS).fit(X, y).predict_set(X, 90)


@given(st.integers(1, 40), st.sampled_from([0.5, 0.8, 0.9, 0.95]))
def test_leave_one_out_coverage_is_exact(n_rows, coverage):
    scores = np.random.default_rng(n_rows).random(n_rows + 1)
    probabilities = np.column_stack([scores, 1 - scores])
    n_covered = 0
    for row in range(n_rows + 1):
        calibration = CalibrationData(np.delete(probabilities, row, 0), np.zeros(n_rows, int))
        sets = calibration.predict_sets(probabilities[[row]], coverage)
        n_covered += sets[0, 0]
        assert sets[0, 1]  # a class without calibration rows cannot be excluded
    assert n_covered == np.ceil(round(coverage * (n_rows + 1), 9))
