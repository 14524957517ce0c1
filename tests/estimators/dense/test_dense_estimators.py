import itertools

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from support.tables import make_smooth_table

import bagboost
from bagboost import callbacks
from bagboost.estimators.dense.linear import LinearClassifier, LinearRegressor
from bagboost.estimators.dense.mlp import MLPRegressor
from bagboost.estimators.dense.neighbors import KNeighborsRegressor
from bagboost.exceptions import DeadlineExceeded
from bagboost.parallel.fit_scope import enter_fit_scope
from bagboost.training.dense.mlp import MLPTrainer

N_TRAIN = 600


@pytest.fixture(
    params=[
        LinearRegressor(n_segments=8),
        KNeighborsRegressor(random_state=0),
        MLPRegressor(max_steps=300, n_bags=2, random_state=0),
    ],
    ids=["linear", "neighbors", "mlp"],
)
def regressor(request):
    return clone(request.param)


def test_regressor_fits_a_sparse_table(regressor):
    X, y = make_smooth_table(900)
    regressor.fit(scipy.sparse.csr_array(X[:N_TRAIN]), y[:N_TRAIN])
    assert regressor.score(X[N_TRAIN:], y[N_TRAIN:]) > 0.7


def test_saved_regressor_handles_extreme_and_missing_values(regressor, tmp_path):
    X, y = make_smooth_table(900)
    X = X * [1e300, 1e-200, 1, 1, 1, 1]
    X[:4, 0] = [np.inf, -np.inf, 1.7e308, np.nan]
    X[::9, 3] = np.nan
    y = y * 1e150
    path = tmp_path / "model.bagboost"
    bagboost.save(regressor.fit(X[:N_TRAIN], y[:N_TRAIN]), path)
    assert bagboost.load(path).score(X[N_TRAIN:], y[N_TRAIN:]) > 0.7


def test_linear_classifier_is_close_to_logistic_regression():
    X, y = make_smooth_table(2000, noise=1)
    actual = LinearClassifier().fit(X, y > 0.5).predict_proba(X)
    expected = LogisticRegression().fit(X, y > 0.5).predict_proba(X)
    assert np.abs(actual - expected).max() < 0.03


def test_mlp_stops_at_the_deadline_of_the_enclosing_scope_only(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(callbacks, "perf_counter", lambda: next(clock))
    model = MLPRegressor(max_steps=30, n_bags=2, n_jobs=2)
    with pytest.raises(DeadlineExceeded), enter_fit_scope(deadline=10):
        model.fit(*make_smooth_table(100))
    assert next(clock) < 15
    assert len(model.fit(*make_smooth_table(100)).model_.networks) == 2


def test_mlp_folds_separate_groups_when_time_is_given(monkeypatch):
    train_network = MLPTrainer._train_network
    folds = []

    def record_fold(trainer, fold, *arguments):
        folds.append(fold)
        return train_network(trainer, fold, *arguments)

    monkeypatch.setattr(MLPTrainer, "_train_network", record_fold)
    time = np.arange(120)
    groups = time // 4
    MLPRegressor(max_steps=2, n_bags=3).fit(*make_smooth_table(120), groups=groups, time=time)
    assert len(folds) == 6
    assert not any(set(groups[fold.train]) & set(groups[fold.validation]) for fold in folds)
