"""Fits and predictions under threads, forks, interrupts and deadlines."""

import itertools
import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.partitions import get_trees
from support.tables import make_mixed_table, make_smooth_table

from bagboost import (
    BagBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
    callbacks,
)
from bagboost.exceptions import DeadlineExceeded
from bagboost.parallel.fit_scope import enter_fit_scope
from bagboost.training.boosting import train_booster


def fit_and_predict(seed):
    X, y = make_smooth_table(3000, seed=seed)
    return BagBoostRegressor(n_bags=3, n_estimators=30, n_jobs=2, random_state=0).fit(X, y).predict(X)


@pytest.mark.slow
@pytest.mark.parametrize("parameters", [{"max_depth": 5}, {"max_leaf_nodes": 9, "early_stopping": True}])
def test_boosted_trees_do_not_depend_on_thread_count(parameters, monkeypatch):
    monkeypatch.setattr(train_booster, "_MIN_BREAK_EVEN_ROWS", 1)
    X, values, _ = make_mixed_table(30_000)
    targets_by_class = {
        GradientBoostingClassifier: np.digitize(values, [-1, 1]),
        GradientBoostingRegressor: values,
    }
    for estimator_class, y in targets_by_class.items():
        model = estimator_class(n_estimators=6, subsample=0.5, n_jobs=1, random_state=0, **parameters)
        expected = get_trees(model.fit(X, y))
        for n_jobs in (2, 5):
            actual = get_trees(model.set_params(n_jobs=n_jobs).fit(X, y))
            np.testing.assert_array_equal(actual.nodes, expected.nodes)
            np.testing.assert_array_equal(actual.values, expected.values)


@pytest.mark.slow
def test_concurrent_fits_match_sequential_fits():
    expected = [fit_and_predict(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit_and_predict, range(4))), expected)


def test_concurrent_predictions_match_sequential_prediction():
    X, y = make_smooth_table(3000)
    model = GradientBoostingRegressor(n_estimators=20).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(model.predict, [X] * 8)), [model.predict(X)] * 8)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_fits_after_parent():
    expected = fit_and_predict(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_and_predict, [0]).get(120), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("class_name", "params"),
    [
        ("BagBoostRegressor", {"n_iter_no_change": 10**6}),
        ("GradientBoostingRegressor", {}),
        ("RandomForestRegressor", {}),
    ],
)
def test_interrupt_stops_long_fit(class_name, params):
    script = f"""
import signal, threading, bagboost, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(100_000, 20))
model = bagboost.{class_name}(n_estimators=1, n_jobs=2, **{params}).fit(X[:2000], X[:2000, 0])
threading.Timer(1, print, ["fitting"], dict(flush=True)).start()
try:
    model.set_params(n_estimators=200_000).fit(X, X[:, 0])
except KeyboardInterrupt:
    print("stopped", sum(thread.name.startswith("bagboost") for thread in threading.enumerate()))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "fitting\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "stopped 0\n"
        finally:
            process.kill()


@pytest.mark.parametrize(
    "estimator_class", [BagBoostRegressor, GradientBoostingRegressor, RandomForestRegressor]
)
def test_fit_stops_between_iterations_after_deadline(estimator_class, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(callbacks, "perf_counter", lambda: next(clock))
    model = estimator_class(n_estimators=500, n_jobs=2)
    with pytest.raises(DeadlineExceeded), enter_fit_scope(deadline=10):
        model.fit(*make_smooth_table(500))
    assert next(clock) < 20
    assert not hasattr(model, "schema_")
