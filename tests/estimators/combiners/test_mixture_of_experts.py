import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from support.tables import make_smooth_table

from bagboost import MixtureOfExpertsRegressor
from bagboost.meta.combining import mixture_of_experts
from bagboost.training.dense.softmax_regression import fit_softmax_regression


def test_two_linear_experts_learn_absolute_value():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 1))
    experts = [("a", LinearRegression()), ("b", LinearRegression())]
    model = MixtureOfExpertsRegressor(experts, cv=2, n_init=1, random_state=0).fit(X, np.abs(X[:, 0]))
    assert model.leaderboard_["a"].loss ** 2 == pytest.approx(1 / 12, rel=0.15)
    assert model.held_out_score_.value**2 < 1e-3
    assert sorted(expert.coef_[0] for expert in model.estimators_) == pytest.approx([-1, 1], abs=0.02)
    assert model.gate_weights([[-0.8], [0.8]]).max(axis=1).min() > 0.99


def test_em_never_decreases_likelihood(monkeypatch):
    # `log_likelihood_curve_` omits an iteration that decreases the likelihood, so record every one.
    log_likelihoods = []

    def fit_and_record(*arguments):
        gate, log_likelihood = fit_softmax_regression(*arguments)
        log_likelihoods.append(log_likelihood)
        return gate, log_likelihood

    monkeypatch.setattr(mixture_of_experts, "fit_softmax_regression", fit_and_record)
    experts = [(name, LinearRegression()) for name in "abc"]
    MixtureOfExpertsRegressor(experts, cv=None, n_init=1, random_state=0).fit(*make_smooth_table(300))
    assert len(log_likelihoods) > 10
    assert np.diff(log_likelihoods).min() > -1e-9


def test_gate_finds_region_of_each_frozen_expert():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = np.where(X[:, 0] > 0, X[:, 1], -X[:, 1])
    experts = [
        (f"slope {slope}", FrozenEstimator(LinearRegression().fit(X + 9, slope * (X[:, 1] + 9))))
        for slope in (1, -1)
    ]
    model = MixtureOfExpertsRegressor(experts, unseen_rows=True, random_state=0).fit(X, y)
    assert model.gate_weights([[0.8, 0.5], [-0.8, 0.5]]).argmax(axis=1).tolist() == [0, 1]
    assert model.held_out_score_.value < model.leaderboard_.members[0].loss / 2
