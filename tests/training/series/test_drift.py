"""The warning for a date column that is not passed as `time`."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bagboost
from bagboost import (
    AutoEnsembleRegressor,
    BagBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from bagboost.exceptions import TimeDriftWarning
from tests.support.partitions import fit_on_partitions

OPTIONS = {"n_jobs": 1, "random_state": 0}
N_ROWS = 600


def make_table(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"date": pd.date_range("2018-01-01", periods=N_ROWS), "x": rng.normal(size=N_ROWS)}
    ), rng


def make_drifting_table():
    X, rng = make_table()
    return X, np.cumsum(0.2 + rng.normal(size=N_ROWS))


@pytest.mark.parametrize(
    "estimator_class",
    [
        BagBoostRegressor,
        GradientBoostingRegressor,
        pytest.param(AutoEnsembleRegressor, marks=pytest.mark.slow),
    ],
)
def test_drift_warns_once_and_is_saved(estimator_class, tmp_path):
    X, y = make_drifting_table()
    with pytest.warns(TimeDriftWarning, match="column 'date'.*time=.*--time") as records:
        model = estimator_class(**OPTIONS).fit(X, y)
    assert [record.filename for record in records if record.category is TimeDriftWarning] == [__file__]
    # Trees predict about the last level of the earlier rows.
    last_level_rmse = np.sqrt(np.mean((y[480:] - y[479]) ** 2))
    assert model.time_drift_.forward_loss == pytest.approx(last_level_rmse, rel=0.5)
    assert model.time_drift_.random_loss < last_level_rmse / 2
    bagboost.save(model, tmp_path / "model.bagboost")
    assert bagboost.load(tmp_path / "model.bagboost").time_drift_ == model.time_drift_


def test_drift_of_classes_warns():
    X, _ = make_table()
    with pytest.warns(TimeDriftWarning, match="log loss"):
        GradientBoostingClassifier(n_estimators=5, **OPTIONS).fit(X, (X.x > 0) ^ (X.index >= 480))


@pytest.mark.parametrize("seed", range(5))
def test_no_warning_for_seasons_and_growing_noise(seed):
    X, rng = make_table(seed)
    y = X.x + (X.date.dt.day_of_week > 4) + rng.normal(size=N_ROWS) * np.linspace(0.1, 3, N_ROWS)
    with warnings.catch_warnings(action="error"):
        model = GradientBoostingRegressor(n_estimators=5, **OPTIONS).fit(X, y)
    assert not hasattr(model, "time_drift_")


@pytest.mark.slow
def test_trend_is_not_reported_as_a_leak():
    X, y = make_drifting_table()
    model = BagBoostRegressor(n_bags=2, **OPTIONS).fit(X, y, time=X.date)
    assert bagboost.diagnose(model, X, y, time=X.date, quick=True).leaks == []


@pytest.mark.slow
def test_no_warning_with_time():
    X, y = make_drifting_table()
    with warnings.catch_warnings(action="error"):
        BagBoostRegressor(**OPTIONS).fit(X, y, time=X.date)


@pytest.mark.filterwarnings("ignore::bagboost.exceptions.TimeDriftWarning")
def test_drift_does_not_depend_on_the_partitioning():
    X, y = make_drifting_table()
    expected = GradientBoostingRegressor(n_estimators=5, **OPTIONS).fit(X, y)
    actual = fit_on_partitions(GradientBoostingRegressor(n_estimators=5, **OPTIONS), X, y, [100, 350])
    assert actual.time_drift_ == expected.time_drift_


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bagboost.exceptions.TimeDriftWarning")
def test_diagnose_gives_both_losses():
    X, y = make_drifting_table()
    model = BagBoostRegressor(n_bags=3, **OPTIONS).fit(X, y)
    summary = bagboost.diagnose(model, X, y, quick=True).summary
    assert f"{model.time_drift_.forward_loss:.4g}" in summary
    assert f"{model.time_drift_.random_loss:.4g}" in summary
