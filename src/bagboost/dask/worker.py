"""The worker's side of a fit: it stores partitions and runs their operations while one connection is open."""

import asyncio
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeAlias, cast

import cloudpickle
import numpy as np
from dask.typing import Key
from distributed import Worker
from distributed.comm import Comm
from distributed.core import Status

from bagboost.data.containers.adapters import count_rows, take_rows
from bagboost.engine.parallel.collective import sum_results
from bagboost.engine.parallel.thread_pool import ThreadPool

HANDLER_NAME = "bagboost"

# The IDs of the two values that every partition starts with.
PARTITION_INDEX_ID = 0
FIT_ARGUMENTS_ID = 1  # the partition's rows of X, y and the other per-row arguments, by name

_CHECKSUM_SAMPLE_SIZE = 64


class ValueReference(NamedTuple):
    """An argument that each partition replaces by its stored value."""

    value_id: int


class Call(NamedTuple):
    """One partition operation, to run on every non-empty partition."""

    payload: bytes  # the pickled operation and its arguments
    empty_partitions: frozenset[int]
    result_id: int | None  # None if the result is not stored
    released_ids: tuple[int, ...] = ()  # values to delete after this call


class Request(NamedTuple):
    """Calls to run in order. The response maps partition indices to the results of the last call."""

    partitions: list[int]
    calls: list[Call]
    is_summed: bool = False  # respond with one sum, under the lowest partition index
    # Initialize the partitions from the Dask results with these keys, and respond with their checksums.
    data_keys: list[Key] | None = None


class Failure(NamedTuple):
    """The response to a request that raised."""

    partition: int
    error: BaseException


_DecodedCall: TypeAlias = tuple[Call, Callable[..., object], list[object]]


def install_handler(dask_worker: Worker) -> None:
    """Accept the connections of fits on the worker's own port, under the cluster's security settings."""

    async def serve_connection(comm: Comm) -> Status:
        loop = asyncio.get_running_loop()
        store = PartitionStore(ThreadPool(dask_worker.state.nthreads))
        executor = ThreadPoolExecutor(1, "bagboost")
        try:
            while True:
                request: Request = pickle.loads(await comm.read())
                if request.data_keys is not None:
                    for partition, key in zip(request.partitions, request.data_keys, strict=True):
                        store.add_partition(partition, dask_worker.data[key])
                await comm.write(await loop.run_in_executor(executor, store.handle_request, request))
        except (OSError, KeyError):
            # The fit has ended, or its data has moved to another worker, where the client will locate it.
            return Status.dont_reply
        finally:
            comm.abort()
            executor.submit(store.close)
            executor.shutdown(wait=False)

    dask_worker.handlers[HANDLER_NAME] = serve_connection


class PartitionStore:
    """The values of one fit's partitions on one worker."""

    def __init__(self, thread_pool: ThreadPool) -> None:
        self._thread_pool = thread_pool
        self.values: dict[int, dict[int, object]] = {}  # by partition index, then by value ID

    def add_partition(self, partition: int, fit_arguments: object) -> None:
        self.values[partition] = {PARTITION_INDEX_ID: partition, FIT_ARGUMENTS_ID: fit_arguments}

    def close(self) -> None:
        self._thread_pool.__exit__(None)
        self.values.clear()

    def handle_request(self, request: Request) -> bytes:
        """Return the pickled results or `Failure`. To the client, raising would look like a lost worker."""
        try:
            return self._run_request(request)
        except BaseException as error:  # including SystemExit from a user's function
            return _pickle_failure(Failure(request.partitions[0], error))

    def _run_request(self, request: Request) -> bytes:
        calls = _decode_calls(request.calls)
        results = self._thread_pool.map(lambda index: self._run_calls(index, calls), request.partitions)
        for result in results:
            if isinstance(result, Failure):
                return _pickle_failure(result)
        if request.data_keys:
            return pickle.dumps({index: self._compute_checksum(index) for index in request.partitions})
        response = {
            partition: result
            for partition, result in zip(request.partitions, results, strict=True)
            if partition not in request.calls[-1].empty_partitions
        }
        if request.is_summed and response:
            response = {min(response): sum_results(response.values())}
        return pickle.dumps(response, protocol=5)

    def _run_calls(self, partition: int, calls: list[_DecodedCall]) -> object:
        """Run the calls on one partition, and return the last result or the first `Failure`."""
        values = self.values[partition]
        result = None
        for call, operation, arguments in calls:
            if partition not in call.empty_partitions:
                resolved_arguments = [_resolve_argument(argument, values) for argument in arguments]
                try:
                    result = operation(*resolved_arguments)
                except Exception as error:
                    return Failure(partition, error)
                del resolved_arguments  # so that released values are freed before the next call
                if call.result_id is not None:
                    values[call.result_id] = result
            for value_id in call.released_ids:
                values.pop(value_id, None)
        return result

    def _compute_checksum(self, partition: int) -> int:
        """Hash evenly spaced rows, to detect a partition that Dask recomputed with other contents."""
        fit_arguments = cast(dict[str, np.ndarray], self.values[partition][FIT_ARGUMENTS_ID])
        last_row = count_rows(fit_arguments["X"]) - 1
        rows = np.linspace(0, last_row, _CHECKSUM_SAMPLE_SIZE).astype(int)
        samples = [
            np.asarray(take_rows(values, rows)).tolist()
            for values in fit_arguments.values()
            if np.ndim(values)
        ]
        return zlib.crc32(repr((last_row, samples)).encode())


def _decode_calls(calls: Iterable[Call]) -> list[_DecodedCall]:
    decoded_calls = []
    try:
        for call in calls:
            operation, arguments = pickle.loads(call.payload)
            decoded_calls.append((call, operation, arguments))
    except (ImportError, AttributeError) as error:
        error.add_note(
            "A Dask worker could not import a function or class that the estimator uses. Install the same "
            "version of its module on every worker, or send the module with Client.upload_file."
        )
        raise
    return decoded_calls


def _resolve_argument(argument: object, values: Mapping[int, object]) -> object:
    if isinstance(argument, ValueReference):
        return values[argument.value_id]
    if argument is ThreadPool:  # the class is sent in place of the client's pool
        return ThreadPool()
    return argument


def _pickle_failure(failure: Failure) -> bytes:
    """Pickle `failure`. An exception that does not survive pickling is replaced by its type and message."""
    try:
        payload = cloudpickle.dumps(failure)
        pickle.loads(payload)
    except Exception:
        error = RuntimeError(f"A Dask worker raised {type(failure.error).__name__}: {failure.error}")
        return pickle.dumps(Failure(failure.partition, error))
    return payload
