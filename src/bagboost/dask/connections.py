"""Direct connections from the client to the workers.

A tree needs about ten round trips. As tasks, each would pass through the scheduler, so a fit keeps one
connection open to each worker instead.
"""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import TypeVar, cast

from distributed import Client
from distributed.comm import Comm, connect
from tornado.ioloop import IOLoop

from bagboost.dask.versions import make_version_check
from bagboost.dask.worker import HANDLER_NAME, install_handler

Result = TypeVar("Result")

_CONNECT_TIMEOUT_SECONDS = 5
_LIVENESS_INTERVAL_SECONDS = 1


class WorkerConnections:
    """The open connections of one fit, by worker address. A worker frees the fit's values when one closes."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._loop = cast(IOLoop, client.loop)
        self._comms: dict[str, Comm] = {}

    def close(self) -> None:
        for worker in list(self._comms):
            self._disconnect_worker(worker)

    def connect_worker(self, worker: str) -> bool:
        """Open a connection to `worker` unless there is one, and return whether it is connected."""
        if worker in self._comms:
            return True
        if worker not in self._client.nthreads():
            return False
        try:
            self._client.run(make_version_check(), workers=[worker])  # it may have joined during the fit
            self._client.run(install_handler, workers=[worker])
            self._comms[worker] = self._client.sync(self._await_worker, worker, self._open_comm(worker))
        except OSError:
            return False
        return True

    def exchange_messages(self, requests: Mapping[str, bytes]) -> dict[str, bytes]:
        """Send each worker its request concurrently, and return the responses.

        A lost worker is disconnected and has no entry in the result.
        """
        responses = {}
        for worker, response in zip(requests, self._client.sync(self._send_requests, requests), strict=True):
            if response is None:
                self._disconnect_worker(worker)
            else:
                responses[worker] = response
        return responses

    def _disconnect_worker(self, worker: str) -> None:
        self._loop.add_callback(self._comms.pop(worker).abort)

    async def _open_comm(self, worker: str) -> Comm:
        comm = await connect(worker, _CONNECT_TIMEOUT_SECONDS, **self._client.connection_args)
        await comm.write({"op": HANDLER_NAME})
        return comm

    async def _send_requests(self, requests: Mapping[str, bytes]) -> list[bytes | None]:
        return await asyncio.gather(*(self._send_request(*item) for item in requests.items()))

    async def _send_request(self, worker: str, request: bytes) -> bytes | None:
        """Return the worker's response, or None if the worker is lost."""
        comm = self._comms[worker]

        async def send_and_receive() -> bytes:
            await comm.write(request)
            return await comm.read()

        try:
            return await self._await_worker(worker, send_and_receive())
        except OSError:
            return None

    async def _await_worker(self, worker: str, coroutine: Coroutine[None, None, Result]) -> Result:
        """Await `coroutine`, or raise `ConnectionError` once the scheduler has removed `worker`.

        A frozen process keeps its connections open, and an operation may take any time. So the timeout is the
        scheduler's `worker-ttl` on heartbeats, after which it also recomputes the worker's partitions.
        """
        task = asyncio.create_task(coroutine)
        try:
            while True:
                await asyncio.wait([task], timeout=_LIVENESS_INTERVAL_SECONDS)
                if task.done():
                    return task.result()
                if worker not in await self._client.nthreads(asynchronous=True):
                    raise ConnectionError(f"The scheduler has removed the worker {worker}.")
        finally:
            task.cancel()
