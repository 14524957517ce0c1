"""The client's record of partition operations, from which the values of a lost worker are recomputed."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import cloudpickle

from bagboost.dask.worker import FIT_ARGUMENTS_ID, Call, ValueReference
from bagboost.engine.parallel.thread_pool import ThreadPool

_MIN_COMPACTION_LENGTH = 1000


class RemoteHandle:
    """A `Partitioned` value on the workers. They delete it after the handle is garbage-collected."""

    def __init__(self, value_id: int) -> None:
        self.value_id = value_id


class _LogEntry(NamedTuple):
    call: Call
    input_ids: list[int]
    output_id: int | None  # the value that the call creates or modifies


class CallLog:
    """Queues calls, tracks which values are still referenced, and retains the calls that produced those.

    A round trip is `flush_queue`, then sending its calls, then `commit`. Until `commit`, `get_replay_calls`
    restores the state before those calls.
    """

    def __init__(self) -> None:
        self._value_ids = itertools.count(FIT_ARGUMENTS_ID + 1)
        self._handles: WeakValueDictionary[int, RemoteHandle] = WeakValueDictionary()
        self._unreleased_ids: set[int] = set()
        self._stored_ids: set[int] = set()  # the values on the workers at the last commit
        self._queued: list[_LogEntry] = []
        self._in_flight: list[_LogEntry] = []
        self._committed: list[_LogEntry] = []
        self._compaction_length = _MIN_COMPACTION_LENGTH

    def queue_map(
        self, operation: Callable[..., object], arguments: tuple, empty_partitions: frozenset[int]
    ) -> RemoteHandle:
        """Queue a call whose result stays on the workers, and return its handle."""
        handle = RemoteHandle(next(self._value_ids))
        self._handles[handle.value_id] = handle
        self._unreleased_ids.add(handle.value_id)
        call = Call(_encode_call(operation, arguments), empty_partitions, handle.value_id)
        self._queued.append(_LogEntry(call, _list_input_ids(arguments), handle.value_id))
        return handle

    def queue_query(
        self,
        operation: Callable[..., object],
        arguments: tuple,
        empty_partitions: frozenset[int],
        is_update: bool,
    ) -> None:
        """Queue a call whose result goes to the client. If `is_update`, it modifies its first argument."""
        call = Call(_encode_call(operation, arguments), empty_partitions, None)
        output_id = arguments[0].value_id if is_update else None
        self._queued.append(_LogEntry(call, _list_input_ids(arguments), output_id))

    def flush_queue(self) -> list[Call]:
        """Return the queued calls. They also release the values whose handles were garbage-collected."""
        self._in_flight = self._queued
        self._queued = []
        released_ids = self._unreleased_ids.difference(self._handles)
        self._unreleased_ids -= released_ids
        return _schedule_releases(self._in_flight, released_ids)

    def commit(self) -> None:
        """Record that every partition has run the flushed calls."""
        self._committed += [entry for entry in self._in_flight if entry.output_id is not None]
        self._in_flight = []
        self._stored_ids = set(self._unreleased_ids)
        if len(self._committed) > self._compaction_length:
            self._committed = _select_dependencies(self._committed, self._stored_ids)
            self._compaction_length = 2 * len(self._committed) + _MIN_COMPACTION_LENGTH

    def get_replay_calls(self) -> list[Call]:
        """Return the calls that bring a new partition to the state of the last commit."""
        entries = _select_dependencies(self._committed, self._stored_ids)
        created_ids = {entry.call.result_id for entry in entries if entry.call.result_id is not None}
        return _schedule_releases(entries, created_ids - self._stored_ids)


def _encode_call(operation: Callable[..., object], arguments: tuple) -> bytes:
    return cloudpickle.dumps((operation, [_encode_argument(argument) for argument in arguments]))


def _encode_argument(argument: object) -> object:
    if isinstance(argument, RemoteHandle):
        return ValueReference(argument.value_id)
    if isinstance(argument, ThreadPool):
        return ThreadPool  # each partition creates its own
    return argument


def _list_input_ids(arguments: tuple) -> list[int]:
    return [argument.value_id for argument in arguments if isinstance(argument, RemoteHandle)]


def _select_dependencies(entries: Sequence[_LogEntry], value_ids: Iterable[int]) -> list[_LogEntry]:
    """Return, in order, the entries on which the given values depend, directly or indirectly."""
    required_ids = set(value_ids)
    selected = []
    for entry in reversed(entries):
        if entry.output_id in required_ids:
            required_ids.update(entry.input_ids)
            selected.append(entry)
    return selected[::-1]


def _schedule_releases(entries: Sequence[_LogEntry], value_ids: set[int]) -> list[Call]:
    """Return the calls, with each value released by its last user, or by the first call if it has none."""
    calls = []
    remaining_ids = value_ids
    for index in reversed(range(len(entries))):
        entry = entries[index]
        if index == 0:
            released_ids = remaining_ids
        else:
            released_ids = remaining_ids.intersection([*entry.input_ids, entry.output_id])
        calls.append(entry.call._replace(released_ids=tuple(released_ids)))
        remaining_ids = remaining_ids - released_ids
    return calls[::-1]
