"""Running the fits of base estimators as Dask tasks. A table is sent once, however many jobs read it."""

import io
import pickle
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import TypeAlias, TypeVar

import cloudpickle
from dask.base import tokenize
from distributed import Client, Future, as_completed
from distributed.comm import CommClosedError
from sklearn import config_context, get_config

from bagboost.callbacks import Deadline
from bagboost.dask.reservation import Reservation
from bagboost.dask.versions import make_version_check
from bagboost.data.containers.adapters import count_rows
from bagboost.engine.histogram.binned_dataset import BinnedDataset
from bagboost.engine.histogram.binned_rows import BinnedRows
from bagboost.engine.matrix.feature_matrix import FeatureMatrix
from bagboost.engine.parallel.thread_pool import ThreadPool, split_range
from bagboost.parallel.fit_scope import enter_fit_scope, get_fit_scope
from bagboost.typing import TableLike

Item = TypeVar("Item")
Result = TypeVar("Result")
_Batch: TypeAlias = tuple[int, int]  # the start and stop indices of one task's items

_TASKS_PER_THREAD = 4
_MAX_ATTEMPTS = 3
_PROCESS_LOCAL_TYPES = (ThreadPool, threading.local)  # a task gets new, empty instances


class DaskRunner:
    """The `RemoteRunner` of one fit to the in-memory table `X`."""

    def __init__(self, client: Client, X: TableLike, reservation: Reservation) -> None:
        self._client = client
        self._X = X
        self._reservation = reservation
        self._tables_by_id: dict[int, Future] = {}  # by the `id` of a table that is alive on the client
        self._features_by_token: dict[str, Future] = {}  # only the first matrix with all rows of X

    def __call__(
        self, job: Callable[[Item], Result], items: Sequence[Item], on_done: Callable[[], object]
    ) -> list[Result]:
        self._client.wait_for_workers(1)
        batches = split_range(len(items), _TASKS_PER_THREAD * sum(self._client.nthreads().values()))
        results: dict[_Batch, list[Result]] = {}
        for _ in range(_MAX_ATTEMPTS):
            batch_by_future: dict[Future, _Batch] = {}
            try:
                pending_batches = [batch for batch in batches if batch not in results]
                batch_by_future = self._submit_batches(job, items, pending_batches)
                for future in as_completed(batch_by_future, loop=self._client.loop):
                    batch = batch_by_future[future]
                    results[batch] = future.result()
                    for _ in results[batch]:
                        on_done()
                return [result for batch in batches for result in results[batch]]
            except (CancelledError, CommClosedError):  # a worker that stored or was receiving a table is lost
                self._tables_by_id.clear()
                self._features_by_token.clear()
            finally:
                self._client.cancel([future for future in batch_by_future if not future.done()])
        raise RuntimeError(
            f"The workers that stored the table were lost {_MAX_ATTEMPTS} times. See the workers' logs; if "
            "they ran out of memory, add workers or memory."
        )

    def _submit_batches(
        self, job: Callable[[Item], Result], items: Sequence[Item], batches: list[_Batch]
    ) -> dict[Future, _Batch]:
        buffer = io.BytesIO()
        pickler = _JobPickler(buffer, self._X)
        pickler.dump((job, items, get_config(), Deadline(get_fit_scope().deadline)))
        tables = {table_id: self._get_table_future(table) for table_id, table in pickler.tables.items()}
        payload = self._scatter_value(buffer.getvalue())
        # copy() is atomic; a finalizer may remove an entry at any time.
        live_tables = [*self._tables_by_id.copy().values(), *self._features_by_token.values()]
        self._reservation.update(self._client.nthreads(), live_tables)
        arguments = (make_version_check(), payload, tables)
        return {self._client.submit(run_jobs, *arguments, *batch, pure=False): batch for batch in batches}

    def _get_table_future(self, table: object) -> Future:
        """Return the workers' copy of `table`, sending it if necessary. It is released with `table`."""
        table_id = id(table)
        if table_id not in self._tables_by_id:
            self._tables_by_id[table_id] = self._send_table(table)
            weakref.finalize(table, DaskRunner._release_table, weakref.ref(self), table_id)
        return self._tables_by_id[table_id]

    @staticmethod
    def _release_table(runner_reference: "weakref.ref[DaskRunner]", table_id: int) -> None:
        if runner := runner_reference():
            runner._tables_by_id.pop(table_id, None)

    def _send_table(self, table: object) -> Future:
        if isinstance(table, BinnedRows):  # it contains memory addresses; see `_rebuild_binned_dataset`
            return self._scatter_value(table.column_arrays)
        if not isinstance(table, FeatureMatrix) or table.n_rows != count_rows(self._X):
            return self._scatter_value(table)
        # Estimators that are fitted one after another each encode X, usually into identical features.
        token = tokenize(table.storage, table.column_indices, table.n_categories)
        if token in self._features_by_token:
            return self._features_by_token[token]
        future = self._scatter_value(table)
        if not self._features_by_token:
            self._features_by_token[token] = future
        return future

    def _scatter_value(self, value: object) -> Future:
        """Send `value` to one worker. The others fetch it when a task depends on it."""
        return self._client.scatter([value], hash=False)[0]


class _JobPickler(cloudpickle.Pickler):
    """Pickles a job without its tables, which it collects in `tables` by their `id`."""

    def __init__(self, buffer: io.BytesIO, X: TableLike) -> None:
        super().__init__(buffer)
        self._X = X
        self.tables: dict[int, object] = {}

    def persistent_id(self, value: object) -> int | None:
        if value is self._X or type(value) in (FeatureMatrix, BinnedRows):
            self.tables[id(value)] = value
            return id(value)
        return None

    def reducer_override(self, value: object) -> object:
        if type(value) in _PROCESS_LOCAL_TYPES:
            return type(value), ()
        if type(value) is BinnedDataset:
            return _rebuild_binned_dataset, (vars(value),)
        return super().reducer_override(value)


class _JobUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, tables: Mapping[int, object]) -> None:
        super().__init__(io.BytesIO(payload))
        self._tables = tables

    def persistent_load(self, table_id: int) -> object:
        return self._tables[table_id]


def _rebuild_binned_dataset(fields: dict) -> BinnedDataset:
    """Build the dataset from its fields, in which `bins` holds only the columns of each shard."""
    dataset = BinnedDataset(**fields)
    bins = [
        BinnedRows(stop - start, dataset.layout, columns)
        for (start, stop), columns in zip(dataset.shard_ranges, fields["bins"], strict=True)
    ]
    return replace(dataset, bins=bins)


def run_jobs(
    check_version: Callable[[], None], payload: bytes, tables: Mapping[int, object], start: int, stop: int
) -> list[object]:
    """The Dask task: run the pickled job on `items[start:stop]`, on one thread."""
    check_version()  # the worker may have joined during the fit
    job, items, sklearn_config, deadline = _JobUnpickler(payload, tables).load()
    with enter_fit_scope(max_threads=1, deadline=deadline.end_time), config_context(**sklearn_config):
        return [job(item) for item in items[start:stop]]
