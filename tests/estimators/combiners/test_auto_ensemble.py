import sys

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor
from support.tables import make_mixed_table, make_smooth_table

import bagboost
from bagboost import AutoEnsembleClassifier, AutoEnsembleRegressor, callbacks
from bagboost.estimators.combiners import auto_ensemble
from bagboost.estimators.combiners.portfolio import EstimatorFactory, build_portfolio
from bagboost.exceptions import DeadlineExceeded, IncompletePortfolioWarning
from bagboost.meta.combining import portfolio_search, runtime_estimation


class FailingRegressor(DummyRegressor):
    """Raises its `constant`."""

    def fit(self, X, y):
        raise self.constant


class FakeClock:
    seconds = 0.0


class SlowRidge(Ridge):
    """Advances the fake clock by `alpha` seconds per 1,000 rows."""

    def fit(self, X, y):
        FakeClock.seconds += self.alpha * len(X) / 1000
        return super().fit(X, y)


@pytest.fixture
def fake_clock(monkeypatch):
    FakeClock.seconds = 0.0
    for module in (auto_ensemble, portfolio_search, runtime_estimation, callbacks):
        monkeypatch.setattr(module, "perf_counter", lambda: FakeClock.seconds)


@pytest.fixture
def small_portfolio(monkeypatch):
    """Keep every estimator of the portfolio, with few iterations."""
    small_params = {"n_estimators": 16, "learning_rate": 0.3, "max_steps": 60, "n_bags": 2}

    def build_small_portfolio(*arguments):
        entries = build_portfolio(*arguments)
        for entry in entries:
            names = small_params.keys() & entry.estimator.get_params().keys()
            entry.estimator.set_params(**{name: small_params[name] for name in names})
        return entries

    monkeypatch.setattr(auto_ensemble, "build_portfolio", build_small_portfolio)


@pytest.mark.slow
@pytest.mark.usefixtures("small_portfolio")
def test_default_portfolio_is_reproducible_on_raw_table(tmp_path, monkeypatch):
    X, _, y = make_mixed_table(1150)
    X = X[:150]
    y = y[:150]
    model, threaded = (AutoEnsembleClassifier(random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert not model.skipped_
    assert len(model.leaderboard_.members) >= 10
    assert model.score(X, y) > 0.85
    assert model.held_out_score_.value < 0.7 * model.held_out_score_.baseline
    monkeypatch.setitem(sys.modules, "skops.io", None)
    bagboost.save(model, tmp_path / "model.bagboost")
    expected = model.predict_proba(X)
    for other in (threaded, bagboost.load(tmp_path / "model.bagboost")):
        np.testing.assert_array_equal(other.predict_proba(X), expected)
    assert list(model.predict_proba_one(X.iloc[3].to_dict()).values()) == pytest.approx(expected[3])


@pytest.mark.slow
@pytest.mark.usefixtures("small_portfolio")
def test_default_portfolio_respects_grouped_time_series():
    time = np.arange(160)
    model = AutoEnsembleRegressor(random_state=0).fit(*make_smooth_table(160), time=time, groups=time // 2)
    assert not model.skipped_
    assert np.isnan(model.held_out_estimator_predictions_[:, :80]).all()
    assert model.held_out_score_.value < 0.7 * model.held_out_score_.baseline


def test_portfolio_shrinks_for_large_tables():
    factory = EstimatorFactory(is_classifier=True, categorical_features="auto")
    small, large = (
        {entry.name: entry.estimator for entry in build_portfolio(factory, n_rows, 30, 2, is_extended=False)}
        for n_rows in (1000, 10**6)
    )
    assert large.keys() < small.keys()
    assert large["extra_trees"].min_samples_leaf > small["extra_trees"].min_samples_leaf


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "time_limit", "expected_skipped"),
    [
        (ValueError("invalid"), None, ["failing"]),
        (KeyboardInterrupt(), None, ["failing", "knn"]),
        (DeadlineExceeded(), 600, ["failing", "knn"]),
    ],
)
def test_finished_estimators_survive_an_exception(error, time_limit, expected_skipped, recwarn):
    X, y = make_smooth_table(200)
    estimators = [
        ("ridge", Ridge()),
        ("failing", FailingRegressor(constant=error)),
        ("knn", KNeighborsRegressor()),
    ]
    model = AutoEnsembleRegressor(estimators, time_limit=time_limit, n_jobs=1).fit(X, y)
    assert model.score(X, y) > 0.6
    assert list(model.skipped_) == expected_skipped
    assert len(model.leaderboard_.members) == 3 - len(expected_skipped)
    if time_limit is None:
        assert recwarn.pop(IncompletePortfolioWarning).filename == __file__


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("error", [ValueError("invalid"), KeyboardInterrupt()])
def test_fit_raises_if_no_estimator_finishes(error):
    model = AutoEnsembleRegressor([("failing", FailingRegressor(constant=error))], n_jobs=1)
    with pytest.raises(type(error)):
        model.fit(*make_smooth_table(50))
    assert not hasattr(model, "schema_")


@pytest.mark.usefixtures("fake_clock")
def test_estimator_that_would_exceed_time_limit_is_skipped():
    estimators = [("fast", SlowRidge(0.1)), ("slow", SlowRidge(5)), ("medium", SlowRidge(0.5))]
    model = AutoEnsembleRegressor(estimators, time_limit=60, n_jobs=1).fit(*make_smooth_table(5000))
    assert list(model.skipped_) == ["slow"]
    assert "expected" in model.skipped_["slow"]
    assert FakeClock.seconds < 60


@pytest.mark.usefixtures("fake_clock")
def test_first_estimator_that_would_exceed_time_limit_gets_a_sample():
    model = AutoEnsembleRegressor([("only", SlowRidge(1))], time_limit=40, n_jobs=1)
    with pytest.warns(IncompletePortfolioWarning, match="of the 20,000 rows"):
        model.fit(*make_smooth_table(20_000))
    assert FakeClock.seconds < 40
    assert 1000 < np.isfinite(model.held_out_predictions_).sum() < 10_000 < len(model.held_out_predictions_)


@pytest.mark.usefixtures("fake_clock")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_deadline_only_lets_running_fits_finish(n_jobs):
    started = []
    finished = []

    class SuperlinearRidge(Ridge):
        """Takes no time on the sample of the trial fit."""

        def fit(self, X, y):
            if len(X) > 1000:
                started.append(self)
                FakeClock.seconds += 100
                super().fit(X, y)
                finished.append(self)
            return super().fit(X, y)

    estimators = [("ridge", Ridge()), ("slow", SuperlinearRidge()), ("late", Ridge(2))]
    model = AutoEnsembleRegressor(estimators, time_limit=60, n_jobs=n_jobs).fit(*make_smooth_table(2000))
    assert model.skipped_ == {"slow": "out of time", "late": "out of time"}
    assert 1 <= len(started) == len(finished) <= n_jobs


def test_underconfident_estimator_is_calibrated():
    X, values = make_smooth_table(1500)
    y = values > 0.5
    estimators = [("baseline", DummyClassifier()), ("underconfident", LogisticRegression(C=1e-3))]
    model = AutoEnsembleClassifier(estimators, random_state=0).fit(X[:500], y[:500])
    assert list(model.named_estimators_) == ["underconfident"]
    reference = LogisticRegression().fit(X[:500], y[:500])
    loss = log_loss(y[500:], model.predict_proba(X[500:]))
    reference_loss = log_loss(y[500:], reference.predict_proba(X[500:]))
    assert loss < 1.15 * reference_loss < model.leaderboard_["underconfident"].loss
