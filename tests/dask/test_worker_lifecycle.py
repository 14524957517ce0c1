"""A fit keeps its workers and their data, survives their loss, and reports their errors."""

import importlib
import itertools
import logging
import os
import signal
import time
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.comm import CommClosedError
from sklearn.base import BaseEstimator, clone
from support.dask_frames import partition_frame, wait_until
from support.partitions import assert_same_model
from support.tables import make_mixed_table, make_smooth_table

import bagboost as bb
from bagboost.dask import connections, fit, predict
from bagboost.parallel.fit_scope import get_fit_scope

X, Y = make_smooth_table(1500)
CHUNKED = da.from_array(X, (250, -1))
BOOSTER = bb.GradientBoostingRegressor(n_estimators=3, random_state=0)


@contextmanager
def start_cluster(n_workers, **scheduler_options):
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, **scheduler_options},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def call_before_exchange(monkeypatch, callback, exchange_index=10):
    """Call `callback` with the workers' addresses before one round trip, and return a list for its result."""
    exchange_messages = connections.WorkerConnections.exchange_messages
    indices = itertools.count()
    results = []

    def call_and_exchange(self, requests):
        if next(indices) == exchange_index:
            results.append(callback(sorted(requests)))
        return exchange_messages(self, requests)

    monkeypatch.setattr(connections.WorkerConnections, "exchange_messages", call_and_exchange)
    return results


def kill_worker_before_exchange(monkeypatch, client, exchange_index):
    """Send SIGKILL to a worker that has partitions, and return a list that is non-empty afterwards."""
    client.wait_for_workers(2)
    process_ids = client.run(os.getpid)
    return call_before_exchange(
        monkeypatch, lambda workers: os.kill(process_ids[workers[0]], signal.SIGKILL), exchange_index
    )


class ScriptedEstimator(BaseEstimator):
    def __init__(self, script):
        self.script = script

    def fit(self, X, y):
        self.result_ = self.script(X)


def get_idle_state(client):
    """Return whether the scheduler is idle, for `idle_timeout`, and the workers that `adapt()` may retire."""

    def inspect_scheduler(dask_scheduler):
        dask_scheduler.check_idle()  # the first call only notes recent transitions
        return dask_scheduler.check_idle() is not None, dask_scheduler.workers_to_close(target=0)

    return client.run_on_scheduler(inspect_scheduler)


def test_fit_on_partitions_reserves_its_workers_until_it_ends(monkeypatch):
    with start_cluster(3) as client:
        calls = call_before_exchange(
            monkeypatch, lambda _: wait_until(lambda: get_idle_state(client) == (False, []))
        )
        fit(clone(BOOSTER), CHUNKED, Y, client=client)
        assert calls
        wait_until(lambda: get_idle_state(client)[0])


def test_work_on_the_client_reserves_the_workers_and_leaves_their_threads_free():
    with start_cluster(2) as client:

        def run_script(X):
            wait_until(lambda: get_idle_state(client) == (False, []))
            return client.submit(len, "abc").result(timeout=60)

        assert fit(ScriptedEstimator(run_script), X, Y, client=client).result_ == 3


def test_failed_fit_releases_its_tasks_while_the_traceback_is_alive():
    with start_cluster(1) as client:
        with pytest.raises(ZeroDivisionError) as raised:
            fit(ScriptedEstimator(lambda X: 1 / 0), X, Y, client=client)
        wait_until(lambda: not client.cluster.workers[0].state.tasks and get_idle_state(client)[0])
        assert raised.traceback


def test_tasks_start_an_adaptive_cluster_without_workers():
    model = bb.RandomForestRegressor(3, random_state=0)
    with start_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert_same_model(fit(clone(model), X, Y, client=client), model.fit(X, Y), X)


def test_memory_manager_keeps_the_replicas_of_a_table_between_rounds():
    with start_cluster(3) as client:

        def count_replicas():
            return max(len(workers) for key, workers in client.who_has().items() if key.startswith("ndarray"))

        def run_script(X):
            get_fit_scope().remote_runner(lambda row: X[row, 0], [0], lambda: None)
            wait_until(lambda: count_replicas() == 3)
            client.amm.run_once()
            time.sleep(0.5)  # a drop is asynchronous
            return count_replicas()

        assert fit(ScriptedEstimator(run_script), X, Y, client=client).result_ == 3


@pytest.mark.parametrize(
    ("estimator_class", "table"), [(bb.GradientBoostingRegressor, CHUNKED), (bb.BagBoostRegressor, X)]
)
def test_loss_that_workers_cannot_import_raises_their_error(
    client, estimator_class, table, tmp_path, monkeypatch
):
    client.wait_for_workers(2)
    (tmp_path / "client_only_loss.py").write_text(
        "def compute_loss(y, raw):\n    return raw - y, y * 0 + 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    model = estimator_class(n_estimators=2, loss=importlib.import_module("client_only_loss").compute_loss)
    with pytest.raises(ModuleNotFoundError, match="client_only_loss"):
        fit(model, table, Y, client=client)


def test_exception_that_cannot_be_unpickled_is_reported_by_name(client):
    class LossError(Exception):
        def __init__(self, code, reason):
            super().__init__(f"{code}: {reason}")

    def compute_loss(y, raw):
        raise LossError(7, "no gradient")

    with pytest.raises(RuntimeError, match="LossError: 7: no gradient"):
        fit(clone(BOOSTER).set_params(loss=compute_loss), CHUNKED, Y, client=client)


@pytest.mark.parametrize("operation", ["partitions", "tasks", "predict"])
def test_version_skew_is_named(client, operation, monkeypatch):
    message = f"worker .* runs bagboost {bb.__version__}, but the client runs bagboost 99.0"
    model = clone(BOOSTER).fit(X, Y)
    monkeypatch.setattr(bb, "__version__", "99.0")
    with pytest.raises(RuntimeError, match=message):
        if operation == "predict":
            predict(model, CHUNKED).compute(scheduler=client)
        else:
            fit(model, CHUNKED if operation == "partitions" else X, Y, client=client)


def test_worker_that_only_the_client_cannot_reach_is_named(monkeypatch):
    async def refuse_connection(*arguments, **options):
        raise ConnectionRefusedError

    monkeypatch.setattr(connections, "connect", refuse_connection)
    with start_cluster(1) as client, pytest.raises(OSError, match="cannot be reached from the client"):
        fit(clone(BOOSTER), CHUNKED, Y, client=client)


def test_frozen_worker_is_lost_once_the_scheduler_removes_it(client, monkeypatch):
    client.wait_for_workers(2)
    process_ids = client.run(os.getpid)

    def freeze_worker(workers):
        os.kill(process_ids[workers[0]], signal.SIGSTOP)
        # What worker-ttl does to a worker without a nanny: its process and connections stay.
        client.sync(client.cluster.scheduler.remove_worker, workers[0], stimulus_id="worker-ttl", close=False)
        return process_ids[workers[0]]

    frozen = call_before_exchange(monkeypatch, freeze_worker)
    try:
        model = fit(clone(BOOSTER), CHUNKED, Y, client=client)
    finally:
        os.kill(frozen[0], signal.SIGKILL)  # its nanny restarts it
    assert_same_model(model, clone(BOOSTER).fit(X, Y), X)
    client.wait_for_workers(2)


def test_table_is_sent_again_if_the_receiving_worker_is_lost(client, monkeypatch):
    scatter = client.scatter

    def fail_once(*arguments, **options):
        monkeypatch.setattr(client, "scatter", scatter)
        raise CommClosedError

    monkeypatch.setattr(client, "scatter", fail_once)
    model = bb.RandomForestRegressor(3, random_state=0)
    assert_same_model(fit(clone(model), X, Y, client=client), model.fit(X, Y), X)


def test_killed_worker_does_not_change_the_model(client, monkeypatch):
    table, y, _ = make_mixed_table(1500)
    model = bb.BagBoostRegressor(n_bags=2, n_estimators=12, random_state=0)
    kills = kill_worker_before_exchange(monkeypatch, client, 200)
    actual = fit(clone(model), partition_frame(table.assign(y=y), [400, 800, 1100]), "y", client=client)
    assert kills
    assert_same_model(actual, model.fit(table, y), table)


def test_partition_that_is_recomputed_differently_stops_the_fit(client, monkeypatch):
    zeros = da.zeros((1500, 3), chunks=(375, 3))
    unseeded = zeros.map_blocks(lambda block: np.random.default_rng().random(block.shape))
    kill_worker_before_exchange(monkeypatch, client, 20)
    with pytest.raises(RuntimeError, match="rows were different when Dask recomputed them"):
        fit(clone(BOOSTER), unseeded, Y, client=client)
