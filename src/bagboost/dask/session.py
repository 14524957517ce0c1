"""The client's side of a fit on partitions: it routes calls to the workers, and restores lost partitions."""

import pickle
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Self, TypeVar, cast

from distributed import Client, Future

from bagboost.dask.call_log import CallLog, RemoteHandle
from bagboost.dask.connections import WorkerConnections
from bagboost.dask.reservation import Reservation
from bagboost.dask.worker import FIT_ARGUMENTS_ID, PARTITION_INDEX_ID, Failure, Request
from bagboost.exceptions import RowError

Result = TypeVar("Result")

_MAX_RESTORE_ATTEMPTS = 4  # per partition and round trip
_MAX_CONNECTION_FAILURES = 3  # for a worker that still sends heartbeats to the scheduler
_LOCATE_INTERVAL_SECONDS = 0.1
_NO_WORKER = ""


class ClusterSession:
    """Runs operations on all partitions. Use it in a `with` block, after which the workers free its values.

    `futures` holds each partition's arguments of `fit`, and `row_counts` its number of rows.
    """

    def __init__(
        self, client: Client, futures: Sequence[Future], row_counts: Sequence[int], reservation: Reservation
    ) -> None:
        self.n_partitions = len(futures)
        self.partition_index = RemoteHandle(PARTITION_INDEX_ID)
        self.fit_arguments = RemoteHandle(FIT_ARGUMENTS_ID)
        self._client = client
        self._futures = futures
        self._row_offsets = list(accumulate(row_counts, initial=0))
        self._reservation = reservation
        self._connections = WorkerConnections(client)
        self._call_log = CallLog()
        self._worker_by_partition: dict[int, str] = {}  # without the partitions that must be restored
        self._checksums: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    def defer_operation(
        self, operation: Callable[..., object], arguments: tuple, empty_partitions: frozenset[int]
    ) -> RemoteHandle:
        """Return a handle to the operation's result. The call is sent with the next `run_operation`."""
        return self._call_log.queue_map(operation, arguments, empty_partitions)

    def run_operation(
        self,
        operation: Callable[..., Result],
        arguments: tuple,
        empty_partitions: frozenset[int],
        *,
        is_summed: bool = False,
        is_update: bool = False,
    ) -> dict[int, Result]:
        """Return the results by partition index, in order; if `is_summed`, one partial sum per worker.

        `is_update` declares that the operation modifies its first argument, so that it is replayed.
        """
        self._call_log.queue_query(operation, arguments, empty_partitions, is_update)
        calls = self._call_log.flush_queue()
        pending = set(range(self.n_partitions))
        restore_counts = Counter[int]()
        results: dict[int, object] = {}
        while pending:
            if lost_partitions := sorted(pending - self._worker_by_partition.keys()):
                restore_counts.update(lost_partitions)
                self._check_restore_counts(restore_counts)
                self._restore_partitions(lost_partitions)
            results |= self._send_requests(pending, lambda indices: Request(indices, calls, is_summed))
            pending -= self._worker_by_partition.keys()  # only the partitions of lost workers remain
        self._call_log.commit()
        return cast(dict[int, Result], dict(sorted(results.items())))

    def _check_restore_counts(self, restore_counts: Counter[int]) -> None:
        [(partition, count)] = restore_counts.most_common(1)
        if count > _MAX_RESTORE_ATTEMPTS:
            raise RuntimeError(
                f"The worker of the partition that starts at row {self._row_offsets[partition]:,} was lost "
                f"{_MAX_RESTORE_ATTEMPTS} consecutive times. See the workers' logs; if they ran out of "
                "memory, add workers or memory."
            )

    def _restore_partitions(self, partitions: list[int]) -> None:
        """Initialize `partitions` on the workers that now have their rows, and replay the committed calls."""
        calls = self._call_log.get_replay_calls()
        self._worker_by_partition |= self._locate_partitions(partitions)

        def make_request(indices: list[int]) -> Request:
            return Request(indices, calls, data_keys=[self._futures[index].key for index in indices])

        checksums = cast(dict[int, int], self._send_requests(set(partitions), make_request))
        for partition, checksum in checksums.items():
            if self._checksums.setdefault(partition, checksum) != checksum:
                raise RuntimeError(
                    "A worker was lost, and its rows were different when Dask recomputed them. Seed every "
                    "random operation that produces X and y, or write them to Parquet first."
                )

    def _locate_partitions(self, partitions: list[int]) -> dict[int, str]:
        """Wait until each partition's rows are on a connected worker, and return those workers."""
        futures = {partition: self._futures[partition] for partition in partitions}
        heartbeat_times: defaultdict[str, set[float]] = defaultdict(set)
        while True:
            for future in futures.values():
                if error := future.exception():  # blocks until the future is computed
                    raise error
            workers_by_key = self._client.who_has(list(futures.values()))
            locations = {
                partition: min(workers_by_key.get(future.key) or [_NO_WORKER])
                for partition, future in futures.items()
            }
            workers = set(locations.values())
            self._reservation.update({*self._worker_by_partition.values(), *workers} - {_NO_WORKER})
            unreachable = [worker for worker in workers if not self._connections.connect_worker(worker)]
            if not unreachable:
                return locations
            self._check_unreachable_workers(unreachable, heartbeat_times)
            time.sleep(_LOCATE_INTERVAL_SECONDS)

    def _check_unreachable_workers(
        self, workers: Iterable[str], heartbeat_times: defaultdict[str, set[float]]
    ) -> None:
        """Add to `heartbeat_times`, and raise `OSError` for a worker that only the client cannot reach.

        A frozen worker sends no new heartbeats, so this waits until it resumes or the scheduler removes it.
        """
        worker_info = self._client.scheduler_info(n_workers=-1)["workers"]
        for worker in worker_info.keys() & workers:
            heartbeat_times[worker].add(worker_info[worker]["last_seen"])
            if len(heartbeat_times[worker]) >= _MAX_CONNECTION_FAILURES:
                raise OSError(
                    f"The worker {worker} cannot be reached from the client, and a fit connects to workers "
                    "directly. Run it on a machine inside the cluster's network."
                )

    def _send_requests(
        self, partitions: set[int], make_request: Callable[[list[int]], Request]
    ) -> dict[int, object]:
        """Send each worker a request for its `partitions`, and return the merged responses.

        The partitions of lost workers are removed from `_worker_by_partition`.
        """
        partitions_by_worker = defaultdict(list)
        for partition in sorted(partitions & self._worker_by_partition.keys()):
            partitions_by_worker[self._worker_by_partition[partition]].append(partition)
        requests = {
            worker: pickle.dumps(make_request(indices)) for worker, indices in partitions_by_worker.items()
        }
        payloads = self._connections.exchange_messages(requests)
        if lost_workers := requests.keys() - payloads.keys():
            self._worker_by_partition = {
                partition: worker
                for partition, worker in self._worker_by_partition.items()
                if worker not in lost_workers
            }
        responses = [pickle.loads(payload) for payload in payloads.values()]
        if failures := [response for response in responses if isinstance(response, Failure)]:
            partition, error = min(failures, key=lambda failure: failure.partition)
            if isinstance(error, RowError):
                error = error.with_row_offset(self._row_offsets[partition])
            raise error
        return {partition: result for response in responses for partition, result in response.items()}
