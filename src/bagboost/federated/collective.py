"""The `Collective` whose partitions are federated parties, which disclose only masked sums."""

import itertools
import weakref
from collections.abc import Callable
from typing import NoReturn, TypeVar, cast

import numpy as np

from bagboost.engine.growing.shards import call_shards
from bagboost.engine.parallel.collective import Collective, Partitioned
from bagboost.exceptions import FederationError
from bagboost.federated.protocol.messages import ROW_INDICES_ID, ValueHandle
from bagboost.federated.protocol.party_session import TOTAL_ROWS_INDEX, OperationCall
from bagboost.federated.protocol.quantile_sketch import sketch_values
from bagboost.federated.protocol.transport import PartyConnections
from bagboost.training.boosting.shard_ops import OPERATIONS_WITHOUT_RESULT

Result = TypeVar("Result")


class FederatedCollective(Collective):
    """The parties of one fit. Calls without a result are queued, and sent with the next call that has one.

    `join_totals` is the sum of the parties' responses to the "join" request.
    """

    is_private = True

    def __init__(self, connections: PartyConnections, join_totals: np.ndarray) -> None:
        self.n_rows = int(join_totals[TOTAL_ROWS_INDEX])
        self.row_indices = cast(range, ValueHandle(ROW_INDICES_ID))
        self._connections = connections
        self._first_request_fields = {"join_totals": join_totals}
        self._value_ids = itertools.count()
        self._queued_calls: list[OperationCall] = []
        self._released_ids: list[int] = []

    def map(self, operation: Callable[..., Result], *arguments: object) -> Partitioned[Result]:
        value_id = next(self._value_ids)
        handle = ValueHandle(value_id)
        self._queued_calls.append((operation.__name__, arguments, value_id))
        weakref.finalize(handle, self._released_ids.append, value_id)
        return cast(Result, handle)

    def reduce_sum(self, operation: Callable[..., Result], *arguments: object) -> Result:
        self._queued_calls.append((operation.__name__, arguments, None))
        if operation is call_shards and arguments[1] in OPERATIONS_WITHOUT_RESULT:
            return cast(Result, None)
        return cast(Result, self._send_queued_calls())

    def gather_values(self, operation: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        return sketch_values(self, self.map(operation, *arguments))

    def gather(self, operation: Callable[..., object], *arguments: object) -> NoReturn:
        raise FederationError(
            f"This fit needs each party's own result of {operation.__name__}, but parties send only sums."
        )

    def resize_partitions(self, operation: Callable[..., int], *arguments: object) -> NoReturn:
        raise ValueError(
            "A class_weight of 0 cannot drop the parties' rows. Remove the rows of that class at each party."
        )

    def _send_queued_calls(self) -> object:
        # Popped one by one, because a finalizer may append at any time.
        released_ids = [self._released_ids.pop() for _ in range(len(self._released_ids))]
        fields = {"calls": self._queued_calls, "released_ids": released_ids, **self._first_request_fields}
        self._queued_calls = []
        self._first_request_fields = {}
        return self._connections.request_sum("sum", **fields)
