"""Tasks that tell the scheduler which workers and data a fit is using.

A fit computes outside of tasks, on the client or over direct connections. Without a running task, the
scheduler would close at its `idle_timeout`, `adapt()` would retire workers, and the Active Memory Manager
would drop all replicas of a table but one.
"""

import time
from collections.abc import Iterable
from itertools import product
from typing import Self

from distributed import Client, Future, get_worker, secede
from distributed.core import Status

_POLL_INTERVAL_SECONDS = 0.1
_STOPPED_STATUSES = (Status.closing, Status.closed, Status.failed)


class Reservation:
    """Context manager for one fit's seceded tasks. It starts by reserving every worker."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._tasks: dict[tuple[str | None, Future | None], Future] = {}

    def __enter__(self) -> Self:
        self.update(self._client.nthreads())
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.release()
        self._tasks.clear()

    def update(self, workers: Iterable[str], data: Iterable[Future] = ()) -> None:
        """Reserve `workers`, with a replica of all `data` on each, and release all other workers and data."""
        # One task may run on any worker, so that an adaptive cluster without workers starts one.
        required = {(None, None), *product(workers, [None, *data])}
        for worker, dependency in required:
            task = self._tasks.get((worker, dependency))
            if task is None or task.done():
                self._tasks[worker, dependency] = self._client.submit(
                    reserve_worker, dependency, workers=worker, priority=1, pure=False
                )
        for key in self._tasks.keys() - required:
            self._tasks.pop(key).release()


def reserve_worker(dependency: object) -> None:
    """Run, outside the worker's thread pool, until the client releases the task or disconnects."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()
    while task.state in ("executing", "long-running") and worker.status not in _STOPPED_STATUSES:
        time.sleep(_POLL_INTERVAL_SECONDS)
