import logging

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    """A client of two worker processes on the loopback interface, which their nannies restart.

    While the cluster is open, `silence_logs` also silences `caplog`, so it must not outlive the module.
    """
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
