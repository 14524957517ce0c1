"""The `Collective` whose partitions are on Dask workers."""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import TypeVar, cast

import numpy as np

from bagboost.dask.session import ClusterSession
from bagboost.engine.parallel.collective import Collective, Partitioned, get_item, sum_results

Result = TypeVar("Result")


class DaskCollective(Collective):
    """The partitions of a session, with `row_counts` rows by partition index. Empty ones are skipped."""

    def __init__(self, session: ClusterSession, row_counts: Mapping[int, int]) -> None:
        self._session = session
        self._empty_partitions = frozenset(
            partition for partition in range(session.n_partitions) if not row_counts.get(partition)
        )
        bounds = pairwise(accumulate(row_counts.values(), initial=0))
        row_ranges = {partition: range(*pair) for partition, pair in zip(row_counts, bounds, strict=True)}
        self.n_rows = sum(row_counts.values())
        self.row_indices = self.map(get_item, row_ranges, session.partition_index)

    def map(self, operation: Callable[..., Result], *arguments: object) -> Partitioned[Result]:
        return cast(Result, self._session.defer_operation(operation, arguments, self._empty_partitions))

    def reduce_sum(self, operation: Callable[..., Result], *arguments: object) -> Result:
        sums = self._session.run_operation(operation, arguments, self._empty_partitions, is_summed=True)
        return sum_results(sums.values())

    def update_partitions(self, operation: Callable[..., Result], *arguments: object) -> Result:
        sums = self._session.run_operation(
            operation, arguments, self._empty_partitions, is_summed=True, is_update=True
        )
        return sum_results(sums.values())

    def gather(self, operation: Callable[..., Result], *arguments: object) -> list[Result]:
        return list(self._session.run_operation(operation, arguments, self._empty_partitions).values())

    def resize_partitions(self, operation: Callable[..., int], *arguments: object) -> Collective:
        row_counts = self._session.run_operation(operation, arguments, self._empty_partitions)
        return DaskCollective(self._session, row_counts)

    def reduce_max(self, operation: Callable[..., object], *arguments: object) -> np.ndarray:
        maxima = np.array(self.gather(operation, *arguments), np.float64).max(axis=0)
        return maxima.reshape(-1) + 0.0  # adding 0.0 turns -0.0 into 0.0
